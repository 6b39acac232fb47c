"""Long kernels. Their first operand says which mistake to make, and at which step."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import AbstractMesh, PartitionSpec

from tests.worker.pairs import ANY, DMA, f32, ones

SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
STEPS = 40


def planter(plan_ref, mistakes):
    def makes(mistake, step):
        return (plan_ref[0] == mistakes.index(mistake) + 1) & (plan_ref[1] == step)

    return makes


def block(ref, number):
    return ref.at[pl.ds(number * 8, 8)]


COPYING = ["early read", "late wait", "no store", "wrong slot", "stray", "twice", "signal"]
COPYING += ["unwritten", "false multiple", "lost sum", "reads back", "stale note"]


def copying(plan, pages, *, slots, as_grid, in_place, parts):
    """Fetches pages through a ring of slots. It stores each, and the sum of each four."""
    steps = STEPS // parts

    def step(first, i, plan_ref, pages_ref, x, y, z, taken, given, total, unset, notes, sems, flag):
        makes = planter(plan_ref, COPYING)

        def fetch(j):
            page = pages_ref[first + j] + STEPS * makes("stray", first + j)
            return pltpu.make_async_copy(block(x, page), taken.at[j % slots], sems.at[0, j % slots])

        def store(j):
            page = pages_ref[jnp.maximum(first + j - makes("twice", first + j), 0)]
            return pltpu.make_async_copy(given.at[j % 2], block(y, page), sems.at[1, j % 2])

        def await_store(j):
            pl.when(~makes("no store", first + j))(store(j).wait)

        for ahead in range(slots - 1):
            pl.when(i == 0)(fetch(ahead).start)
        pl.when(i + slots - 1 < steps)(lambda: fetch(i + slots - 1).start())
        pl.when(~makes("early read", first + i))(fetch(i).wait)
        pl.when((i >= 2) & ~makes("late wait", first + i))(lambda: await_store(i - 2))
        pl.when(~makes("stale note", first + i))(lambda: notes.__setitem__(i, i % slots))
        value = taken[(notes[i] + makes("wrong slot", first + i)) % slots]
        given[i % 2] = value
        pl.when(makes("unwritten", first + i))(lambda: given.__setitem__(i % 2, unset[...]))
        pl.when((i % 4 == 0) | makes("lost sum", first + i))(
            lambda: total.__setitem__(..., 0 * ones(8, 128))
        )
        total[...] += value
        pl.when(makes("early read", first + i))(fetch(i).wait)
        pl.when((i >= 2) & makes("late wait", first + i))(lambda: await_store(i - 2))
        pl.when(~makes("no store", first + i))(store(i).start)
        pl.when(makes("signal", first + i))(lambda: pl.semaphore_signal(flag))

        @pl.when(makes("reads back", first + i))
        def _():
            pltpu.sync_copy(block(y, pages_ref[first + i]), total)

        @pl.when(i % 4 == 3)
        def _():
            start = pl.multiple_of((first + i) // 4 * 8 - makes("false multiple", first + i), 8)
            pltpu.sync_copy(total, z.at[pl.ds(start, 8)])

        for behind in (1, 0):
            pl.when(i == steps - 1)(lambda behind=behind: await_store(i - behind))

    def kernel(*refs):
        first = pl.program_id(0) * steps
        if as_grid:
            step(first, pl.program_id(1), *refs)
        else:
            lax.fori_loop(0, steps, lambda i, _: step(first, i, *refs), None)

    vmem = [pltpu.VMEM((*n, 8, 128), jnp.float32) for n in ([slots], [2], [], [])]
    return pl.pallas_call(
        kernel,
        (f32(STEPS * 8, 128), f32(STEPS * 2, 128)),
        grid=(parts, steps if as_grid else 1),
        in_specs=[SMEM, SMEM, ANY],
        out_specs=(ANY, ANY),
        scratch_shapes=[
            *vmem,
            pltpu.SMEM((steps,), jnp.int32),
            DMA((2, slots)),
            pltpu.SemaphoreType.REGULAR,
        ],
        input_output_aliases={2: 0} if in_place else {},
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "arbitrary")),
    )(plan, pages, ones(STEPS * 8, 128))


SPECIALISED = ["no wait", "early release", "no release", "wrong tile", "no fence", "no drain"]
PROGRAMS, TILES, DEPTH = 3, 6, 12


def specialised(plan, *, slots, consumers):
    """Each program sums its tiles, which one warpgroup fetches for the others."""

    def kernel(plan_ref, x, y, taken, given, full, empty):
        makes, thread = planter(plan_ref, SPECIALISED), lax.axis_index("thread")

        @pl.loop(0, TILES)
        def _(turn):
            tile = turn * PROGRAMS + lax.axis_index("program")

            def produce(k):
                number = turn * DEPTH + k
                is_due = (number >= slots) & ~makes("no release", tile * DEPTH + k)
                pl.when(is_due)(lambda: plgpu.barrier_wait(empty.at[number % slots]))
                source = x.at[pl.ds(tile * 64, 64), pl.ds(k * 64, 64)]
                plgpu.copy_gmem_to_smem(source, taken.at[number % slots], full.at[number % slots])

            def consume(k, total):
                slot, step = (turn * DEPTH + k) % slots, tile * DEPTH + k

                def release():
                    plgpu.commit_smem()
                    plgpu.barrier_arrive(empty.at[slot])

                pl.when(~makes("no wait", step))(lambda: plgpu.barrier_wait(full.at[slot]))
                pl.when(makes("early release", step))(release)
                total += taken[slot]
                pl.when(makes("no wait", step))(lambda: plgpu.barrier_wait(full.at[slot]))
                pl.when(~makes("early release", step))(release)
                return total

            pl.when(thread == consumers)(lambda: pl.loop(0, DEPTH)(produce))

            @pl.when(thread < consumers)
            def _():
                def here(mistake):
                    return makes(mistake, tile * DEPTH + plan_ref[1] % DEPTH)

                total = lax.fori_loop(0, DEPTH, consume, 0 * ones(64, 64))
                pl.when(~here("no drain"))(lambda: plgpu.wait_smem_to_gmem(0))
                given[thread] = total
                pl.when(~here("no fence"))(plgpu.commit_smem)
                rows = pl.ds((tile ^ here("wrong tile")) * 64, 64)
                plgpu.copy_smem_to_gmem(given.at[thread], y.at[rows, pl.ds(thread * 64, 64)])

        plgpu.wait_smem_to_gmem(0)

    scratch = [
        plgpu.SMEM((slots, 64, 64), jnp.float32),
        plgpu.SMEM((consumers, 64, 64), jnp.float32),
        plgpu.Barrier(num_barriers=slots),
        plgpu.Barrier(num_arrivals=consumers, num_barriers=slots),
    ]
    rows = PROGRAMS * TILES * 64
    return plgpu.kernel(
        lambda *refs: pl.run_scoped(
            lambda *own: kernel(*refs, *own), *scratch, collective_axes="thread"
        ),
        out_type=f32(rows, consumers * 64),
        grid=(PROGRAMS,),
        grid_names=("program",),
        num_threads=consumers + 1,
        thread_name="thread",
    )(plan, ones(rows, DEPTH * 64))


CAUSAL = ["no wait", "fewer fetches", "more fetches", "early release"]
BLOCKS = 24


def causal(plan, *, slots, tiles, blocks=BLOCKS):
    """Each tile is longer than the last. A mistake lies in a range of them."""

    def kernel(plan_ref, x, y, taken, given, full, empty):
        thread, program = lax.axis_index("thread"), lax.axis_index("program")

        def work(turn, done):
            tile = turn * (blocks // tiles) + program
            length = tile + 1

            def makes(mistake):
                is_within = (plan_ref[1] <= tile) & (tile <= plan_ref[2])
                return (plan_ref[0] == CAUSAL.index(mistake) + 1) & is_within

            def produce(k):
                slot = (done + k) % slots
                pl.when(done + k >= slots)(lambda: plgpu.barrier_wait(empty.at[slot]))
                source = x.at[pl.ds(k % blocks * 64, 64)]
                plgpu.copy_gmem_to_smem(source, taken.at[slot], full.at[slot])

            def consume(k, total):
                slot = (done + k) % slots
                is_late, is_early = (makes(each) & (k == tile // 2) for each in CAUSAL[::3])
                pl.when(~is_late)(lambda: plgpu.barrier_wait(full.at[slot]))
                pl.when(is_early)(lambda: plgpu.barrier_arrive(empty.at[slot]))
                total += taken[slot]
                plgpu.commit_smem()
                pl.when(is_late)(lambda: plgpu.barrier_wait(full.at[slot]))
                pl.when(~is_early)(lambda: plgpu.barrier_arrive(empty.at[slot]))
                return total

            # The wrong lengths leave each slot where it would be, so only the counts tell.
            fetches = length + slots * (1 * makes("more fetches") - makes("fewer fetches"))
            pl.when(thread == 1)(lambda: pl.loop(0, fetches)(produce))

            @pl.when(thread == 0)
            def _():
                given[...] = lax.fori_loop(0, length, consume, 0 * ones(64, 64))
                plgpu.commit_smem()
                plgpu.copy_smem_to_gmem(given, y.at[pl.ds(tile * 64, 64)])
                plgpu.wait_smem_to_gmem(0)

            return done + length

        lax.fori_loop(0, tiles, work, 0)

    scratch = [plgpu.SMEM((*n, 64, 64), jnp.float32) for n in ([slots], [])]
    scratch += [plgpu.Barrier(num_barriers=slots)] * 2
    return plgpu.kernel(
        lambda *refs: pl.run_scoped(
            lambda *own: kernel(*refs, *own), *scratch, collective_axes="thread"
        ),
        out_type=f32(blocks * 64, 64),
        grid=(blocks // tiles,),
        grid_names=("program",),
        num_threads=2,
        thread_name="thread",
    )(plan, ones(blocks * 64, 64))


RING = ["no permit", "early read", "same block", "no store"]


def ring(plan, *, devices):
    """Each device streams blocks to the next through two slots, and the next stores them."""

    def kernel(plan_ref, x, y, slots, sent, received, permit):
        me, makes = lax.axis_index("d"), planter(plan_ref, RING)
        right, left = ({"d": (me + each) % devices} for each in (1, devices - 1))
        pl.semaphore_signal(permit, 2, device_id=left)

        @pl.loop(0, STEPS)
        def _(i):
            def here(mistake):
                return makes(mistake, i) & (me == 1)

            copy = pltpu.make_async_remote_copy(
                block(x, i), slots.at[i % 2], sent, received.at[i % 2], right
            )
            pl.when(~here("no permit"))(lambda: pl.semaphore_wait(permit))
            copy.start()
            pl.when(here("no permit"))(lambda: pl.semaphore_wait(permit))
            pl.when(~here("early read"))(copy.wait)
            target = block(y, i ^ here("same block"))
            pl.when(~here("no store"))(lambda: pltpu.sync_copy(slots.at[i % 2], target))
            pl.when(here("early read"))(copy.wait)
            pl.semaphore_signal(permit, device_id=left)

        pl.semaphore_wait(permit, 2)

    launch = pl.pallas_call(
        kernel,
        f32(STEPS * 8, 128),
        in_specs=[SMEM, ANY],
        out_specs=ANY,
        scratch_shapes=[
            pltpu.VMEM((2, 8, 128), jnp.float32),
            DMA,
            DMA((2,)),
            pltpu.SemaphoreType.REGULAR,
        ],
    )
    mesh, whole = AbstractMesh((devices,), ("d",)), PartitionSpec()
    on_mesh = jax.shard_map(launch, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return on_mesh(plan, ones(STEPS * 8, 128))


def pipelined(*, grid, shape, resets_at):
    """Sums the blocks of each row in an `emit_pipeline`."""

    def step(x_ref, y_ref):
        pl.when(pl.program_id(1) == resets_at)(lambda: y_ref.__setitem__(..., 0 * ones(8, 128)))
        y_ref[...] += x_ref[...]

    pipeline = pltpu.emit_pipeline(
        step,
        grid=grid,
        in_specs=[pl.BlockSpec((8, 128), lambda i, k: (i, k))],
        out_specs=[pl.BlockSpec((8, 128), lambda i, k: (i, 0))],
    )
    launch = pl.pallas_call(
        lambda x, y: pipeline(x, y), f32(shape[0], 128), in_specs=[ANY], out_specs=ANY
    )
    return launch(ones(*shape))
