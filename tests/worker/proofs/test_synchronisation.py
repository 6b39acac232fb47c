import linecache

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import PartitionSpec

from tests.worker.launches import problems_of
from tests.worker.pairs import ANY, DMA, clean, copy, f32, finds, ones, rows

SLOTS = [pltpu.VMEM((2, 8, 128), jnp.float32), DMA((2,))]
GPU = {"target": "mosaic-gpu"}


def streamed(kernel, **options):
    call = pl.pallas_call(kernel, f32(32, 128), in_specs=[ANY], scratch_shapes=SLOTS, **options)
    return call(ones(32, 128))


def fetch(x_hbm, slots, sems, i):
    return pltpu.make_async_copy(x_hbm.at[pl.ds(8 * i, 8)], slots.at[i % 2], sems.at[i % 2])


@finds("dma-unpaired", "Prefetch into another slot")
def test_double_buffering_reads_the_wrong_slot(bug):
    def kernel(x_hbm, y_ref, slots, sems):
        fetch(x_hbm, slots, sems, 0).start()

        @pl.loop(0, 4)
        def _(i):
            pl.when(i < 3)(lambda: fetch(x_hbm, slots, sems, i + 1).start())
            fetch(x_hbm, slots, sems, i).wait()
            y_ref[pl.ds(8 * i, 8)] = slots[(i + 1 if bug else i) % 2]  # blamed

    return streamed(kernel)


@finds("dma-unpaired", "Start the first copy before the first wait")
def test_the_first_copy_is_never_started(bug):
    def kernel(x_hbm, y_ref, slots, sems):
        i = pl.program_id(0)
        pl.when(i == (1 if bug else 0))(lambda: fetch(x_hbm, slots, sems, 0).start())  # blamed
        pl.when(i < 3)(lambda: fetch(x_hbm, slots, sems, i + 1).start())
        fetch(x_hbm, slots, sems, i).wait()  # blamed
        y_ref[...] = slots[i % 2]

    return streamed(kernel, grid=(4,), out_specs=rows())


@finds("dma-unpaired", "the last step prefetches on `sems[0]`")
def test_one_prefetch_too_many(bug):
    def kernel(x_hbm, y_ref, slots, sems):
        i = pl.program_id(0)
        pl.when(i == 0)(lambda: fetch(x_hbm, slots, sems, 0).start())

        @pl.when(i < (4 if bug else 3))  # blamed
        def _():
            fetch(x_hbm, slots, sems, (i + 1) % 4).start()  # blamed

        fetch(x_hbm, slots, sems, i).wait()
        y_ref[...] = slots[i % 2]

    return streamed(kernel, grid=(4,), out_specs=rows())


@finds("dma-unpaired", "before the copy out of it is awaited")
def test_a_buffer_is_refilled_while_it_is_sent(bug):
    def kernel(x_ref, y_hbm, slots, sems):
        sends = [pltpu.make_async_copy(slots.at[0], y_hbm.at[i], sems.at[i]) for i in range(2)]
        for i, send in enumerate(sends):
            slots[0] = x_ref[...] + i  # blamed
            send.start()  # blamed
            if not bug:
                send.wait()
        for send in sends if bug else ():
            send.wait()

    return pl.pallas_call(kernel, f32(2, 8, 128), out_specs=ANY, scratch_shapes=SLOTS)(ones(8, 128))


@finds("dma-unpaired", "waits for 8 KiB, and they carry 4 KiB")
def test_a_wait_describes_a_larger_copy(bug):
    def kernel(x_hbm, y_ref, sem):
        for i in range(1 if bug else 2):
            pltpu.async_copy(x_hbm.at[i], y_ref.at[i], sem)  # blamed
        pltpu.make_async_copy(x_hbm, y_ref, sem).wait()  # blamed

    call = pl.pallas_call(
        kernel, f32(2, 8, 128), in_specs=[ANY], scratch_shapes=[DMA], input_output_aliases={0: 0}
    )
    return call(ones(2, 8, 128))


@finds("dma-unpaired", "waits for 4, and 3 is signalled")
def test_a_wait_outnumbers_the_signals(bug):
    def kernel(x_ref, y_ref, ready):
        pl.loop(0, 3 if bug else 4)(lambda _: pl.semaphore_signal(ready))  # blamed
        pl.semaphore_wait(ready, 4)  # blamed
        copy(x_ref, y_ref)

    return pl.pallas_call(kernel, f32(8, 128), scratch_shapes=[pltpu.SemaphoreType.REGULAR])(
        ones(8, 128)
    )


def around_a_ring(kernel, *scratch):
    call = pl.pallas_call(kernel, f32(8, 128), scratch_shapes=scratch)
    mesh, whole = jax.sharding.get_abstract_mesh(), PartitionSpec()
    mesh = jax.sharding.AbstractMesh((4,), ("x",), abstract_device=mesh.abstract_device)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.shard_map(call, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)(
            ones(8, 128)
        )


@finds("data-race", "`inbox`")
def test_a_remote_copy_is_read_before_it_arrives(bug):
    def kernel(x_ref, y_ref, inbox, sent, received):
        peer = (lax.axis_index("x") + 1) % 4
        send = pltpu.async_remote_copy(x_ref, inbox, sent, received, (peer,))
        send.wait_send() if bug else send.wait()
        y_ref[...] = inbox[...]  # blamed
        if bug:
            send.wait_recv()

    return around_a_ring(kernel, pltpu.VMEM((8, 128), jnp.float32), DMA, DMA)


@finds("data-race", "Check where this copy goes")
def test_a_signal_that_cannot_come_later_is_not_blamed(bug):
    def kernel(x_ref, y_ref, slots, free, done, sent, received):
        me = lax.axis_index("x")
        slots[0] = x_ref[...]
        pl.semaphore_signal(free, device_id=((me + 3) % 4,))
        local = pltpu.async_copy(slots.at[0], y_ref, done)
        pl.semaphore_wait(free, 1)
        target, peer = slots.at[0 if bug else 1], (me + 1) % 4
        pltpu.async_remote_copy(x_ref, target, sent, received, (peer,)).wait()  # blamed
        local.wait()

    slots = pltpu.VMEM((2, 8, 128), jnp.float32)
    return around_a_ring(kernel, slots, pltpu.SemaphoreType.REGULAR, DMA, DMA, DMA)


@finds("dma-unpaired", "on `received`, before the marked use")
def test_a_remote_copy_is_read_and_its_arrival_never_awaited(bug):
    def kernel(x_ref, y_ref, inbox, sent, received):
        send = pltpu.async_remote_copy(
            x_ref, inbox, sent, received, ((lax.axis_index("x") + 1) % 4,)
        )
        send.wait_send() if bug else send.wait()
        y_ref[...] = inbox[...]  # blamed

    return around_a_ring(kernel, pltpu.VMEM((8, 128), jnp.float32), DMA, DMA)


def test_of_two_copies_on_a_semaphore_the_one_without_a_wait_is_blamed():
    def kernel(x_hbm, y_hbm, tile, sem):
        pltpu.async_copy(x_hbm, tile, sem)
        tile[...] += 1
        pltpu.async_copy(tile, y_hbm, sem).wait()

    options = {"in_specs": [ANY], "scratch_shapes": [pltpu.VMEM((8, 128), jnp.float32), DMA]}
    call = pl.pallas_call(kernel, f32(8, 128), out_specs=ANY, **options)
    (problem,) = problems_of(call, f32(8, 128))
    assert "x_hbm, tile" in linecache.getline(__file__, problem.places[0][1].row)


@finds("dma-unpaired", "the prefetch's condition and the loop's bound")
def test_a_loop_ends_before_its_guarded_prefetch_expects(bug):
    def kernel(x_hbm, y_ref, slots, sems):
        fetch(x_hbm, slots, sems, 0).start()
        y_ref[...] = jnp.zeros_like(y_ref)

        @pl.loop(0, 3 if bug else 4)  # blamed
        def _(i):
            pl.when(i < 3)(lambda: fetch(x_hbm, slots, sems, i + 1).start())  # blamed
            fetch(x_hbm, slots, sems, i).wait()
            y_ref[pl.ds(8 * i, 8)] = slots[i % 2]

    return streamed(kernel)


@clean()
def test_one_device_sends_and_another_receives():
    def kernel(x_ref, y_ref, sent, received):
        send = pltpu.make_async_remote_copy(x_ref, y_ref, sent, received, (1,))
        pl.when(lax.axis_index("x") == 1)(send.wait_recv)
        pl.when(lax.axis_index("x") == 0)(send.start)
        pl.when(lax.axis_index("x") == 0)(send.wait_send)
        pl.when(lax.axis_index("x") != 1)(lambda: copy(x_ref, y_ref))

    return around_a_ring(kernel, DMA, DMA)


@clean()
def test_a_slot_counter_in_smem_is_followed():
    def kernel(x_hbm, y_ref, slots, sems, slot_ref):
        i = pl.program_id(0)

        @pl.when(i == 0)
        def _():
            slot_ref[0] = 0
            fetch(x_hbm, slots, sems, 0).start()

        slot = slot_ref[0]
        pl.when(i < 3)(lambda: fetch(x_hbm, slots, sems, i + 1).start())
        pltpu.make_async_copy(slots.at[slot], slots.at[slot], sems.at[slot]).wait()
        y_ref[...] = slots[slot]
        slot_ref[0] = 1 - slot

    scratch = [*SLOTS, pltpu.SMEM((1,), jnp.int32)]
    return pl.pallas_call(
        kernel, f32(32, 128), grid=(4,), in_specs=[ANY], out_specs=rows(), scratch_shapes=scratch
    )(ones(32, 128))


def staged(kernel, barrier=None, **options):
    scratch = [plgpu.SMEM((2, 128), jnp.float32), barrier or plgpu.Barrier()]
    return plgpu.kernel(kernel, out_type=f32(2, 128), scratch_types=scratch, **options)(
        ones(2, 128)
    )


@finds("mgpu-missing-wait", "Move the `plgpu.barrier_wait` on `barrier`", **GPU)
def test_smem_is_read_before_the_barrier(bug):
    def kernel(x_ref, y_ref, smem, barrier):
        plgpu.copy_gmem_to_smem(x_ref, smem, barrier)  # blamed
        if not bug:
            plgpu.barrier_wait(barrier)
        y_ref[...] = smem[...]  # blamed
        if bug:
            plgpu.barrier_wait(barrier)

    return staged(kernel)


@finds("mgpu-barrier", "2 of 3 arrivals | Set `num_arrivals=2`", **GPU)
def test_a_barrier_expects_an_arrival_too_many(bug):
    def kernel(x_ref, y_ref, smem, barrier):
        for i in range(2):
            plgpu.copy_gmem_to_smem(x_ref.at[i], smem.at[i], barrier)
        plgpu.barrier_wait(barrier)  # blamed
        copy(smem, y_ref)

    scratch = [
        plgpu.SMEM((2, 128), jnp.float32),
        plgpu.Barrier(num_arrivals=3 if bug else 2),  # blamed
    ]
    return plgpu.kernel(kernel, out_type=f32(2, 128), scratch_types=scratch)(ones(2, 128))


@finds("mgpu-barrier", "a second time", **GPU)
def test_two_copies_share_a_barrier_for_one(bug):
    def kernel(x_ref, y_ref, smem, barrier):
        for i in range(2):
            plgpu.copy_gmem_to_smem(x_ref.at[i], smem.at[i], barrier)  # blamed
        plgpu.barrier_wait(barrier)
        copy(smem, y_ref)

    return staged(kernel, plgpu.Barrier(num_arrivals=1 if bug else 2))


def through_one_slot(arrivals=2, first_wait=1):
    """One thread fills both rows of a slot, and the other copies them out and frees it."""

    def kernel(x_ref, y_ref, smem, full, free):
        @pl.when(lax.axis_index("thread") == 0)
        def _():
            @pl.loop(0, 4)
            def _(i):
                pl.when(i >= first_wait)(lambda: plgpu.barrier_wait(free))
                plgpu.copy_gmem_to_smem(x_ref.at[0], smem.at[0], full)
                plgpu.copy_gmem_to_smem(x_ref.at[1], smem.at[1], full)

        @pl.when(lax.axis_index("thread") == 1)
        def _():
            @pl.loop(0, 4)
            def _(i):
                plgpu.barrier_wait(full)
                copy(smem, y_ref)
                plgpu.commit_smem()
                plgpu.barrier_arrive(free)

    barriers = [plgpu.Barrier(num_arrivals=arrivals), plgpu.Barrier()]
    scratch = [plgpu.SMEM((2, 128), jnp.float32), *barriers]
    threads = {"num_threads": 2, "thread_name": "thread"}
    call = plgpu.kernel(kernel, out_type=f32(2, 128), scratch_types=scratch, **threads)
    return [each.help for each in problems_of(call, f32(2, 128), **GPU)]


def test_the_remedy_for_an_overrun_fits_its_cause():
    assert through_one_slot() == []
    assert "`full` `num_arrivals=2`" in through_one_slot(arrivals=1)[0]
    assert "the marked condition skips a wait" in through_one_slot(first_wait=2)[0]


@finds("mgpu-barrier", "nothing in the kernel arrives on it", **GPU)
def test_a_producer_never_tells_its_consumer(bug):
    def kernel(x_ref, y_ref, smem, barrier):
        @pl.when(lax.axis_index("thread") == 0)
        def _():
            copy(x_ref, smem)
            if not bug:
                plgpu.barrier_arrive(barrier)

        @pl.when(lax.axis_index("thread") == 1)
        def _():
            plgpu.barrier_wait(barrier)  # blamed
            copy(smem, y_ref)

    return staged(kernel, num_threads=2, thread_name="thread")


@finds("mgpu-missing-wait", "a copy to `y_ref` is still running", **GPU)
def test_the_last_store_is_left_running(bug):
    def kernel(x_ref, y_ref, smem, _):
        copy(x_ref, smem)
        plgpu.commit_smem()
        for i in range(2):
            plgpu.copy_smem_to_gmem(smem.at[i], y_ref.at[i])
        plgpu.wait_smem_to_gmem(1 if bug else 0)  # blamed

    return staged(kernel)


@finds("mgpu-missing-wait", "`plgpu.wait_smem_to_gmem(0)` before the store", **GPU)
def test_smem_is_refilled_while_it_is_stored(bug):
    def kernel(x_ref, y_ref, smem, _):
        @pl.loop(0, 2)
        def _(i):
            plgpu.wait_smem_to_gmem(1 if bug else 0, wait_read_only=True)  # blamed
            smem[0] = x_ref[i]  # blamed
            plgpu.commit_smem()
            plgpu.copy_smem_to_gmem(smem.at[0], y_ref.at[i])

        plgpu.wait_smem_to_gmem(0)

    return staged(kernel)


@finds("missing-commit-smem", **GPU)
def test_a_store_follows_the_commit(bug):
    def kernel(x_ref, y_ref, smem, _):
        smem[0] = x_ref[0]
        plgpu.commit_smem()  # blamed
        smem[1] = x_ref[1]  # blamed
        if not bug:
            plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem, y_ref)  # blamed
        plgpu.wait_smem_to_gmem(0)

    return staged(kernel)


@finds("missing-commit-smem", "`wgmma` reads `smem` after a store", **GPU)
def test_wgmma_reads_an_uncommitted_store(bug):
    def kernel(x_ref, y_ref, smem, total):
        copy(x_ref, smem)
        if not bug:
            plgpu.commit_smem()
        plgpu.wgmma(total, smem, smem)  # blamed
        y_ref[...] = total[...]

    layout = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)
    scratch = [
        plgpu.SMEM((64, 64), jnp.float16, transforms=layout),
        plgpu.ACC((64, 64), jnp.float32),
    ]
    return plgpu.kernel(kernel, out_type=f32(64, 64), scratch_types=scratch)(
        jnp.ones((64, 64), jnp.float16)
    )


@clean(**GPU)
def test_a_thread_reads_what_a_later_one_stores_to_gmem():
    def kernel(x_ref, y_ref, _, ready):
        @pl.when(lax.axis_index("thread") == 0)
        def _():
            plgpu.barrier_wait(ready)
            y_ref[0] = y_ref[1]

        @pl.when(lax.axis_index("thread") == 1)
        def _():
            y_ref[1] = x_ref[1]
            plgpu.barrier_arrive(ready)

    return staged(kernel, num_threads=2, thread_name="thread")


@finds("dma-unpaired", "device 1 waits for 2, and 1 is signalled")
def test_a_device_waits_for_two_neighbours_and_greets_one(bug):
    def kernel(x_ref, y_ref):
        barrier = pltpu.get_barrier_semaphore()
        for offset in (1,) if bug else (1, 3):
            pl.semaphore_signal(barrier, device_id=((lax.axis_index("x") + offset) % 4,))  # blamed
        pl.semaphore_wait(barrier, 2)  # blamed
        copy(x_ref, y_ref)

    return around_a_ring(kernel)


@finds("mgpu-missing-wait", "Give this spec `delay_release=1`", **GPU)
def test_a_pipeline_refills_what_wgmma_reads(bug):
    tiled = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)

    def kernel(x_gmem, y_gmem, total):
        def step(_, block):
            plgpu.wgmma(total, block, block)  # blamed
            plgpu.wgmma_wait(1)  # blamed

        delay = 0 if bug else 1
        spec = plgpu.BlockSpec((64, 64), lambda k: (k, 0), transforms=tiled, delay_release=delay)
        plgpu.emit_pipeline(step, grid=(4,), in_specs=[spec], max_concurrent_steps=2)(x_gmem)
        y_gmem[...] = total[...]

    call = plgpu.kernel(kernel, out_type=f32(64, 64), scratch_types=[plgpu.ACC((64, 64))])
    return call(jnp.ones((256, 64), jnp.float16))


@finds("mgpu-missing-wait", "Call `plgpu.commit_smem_to_gmem_group()`", **GPU)
def test_a_wait_does_not_count_a_copy_that_joins_no_group(bug):
    def kernel(x_ref, y_ref, smem, _):
        smem[0] = x_ref[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(smem.at[0], y_ref, commit_group=False)  # blamed
        if not bug:
            plgpu.commit_smem_to_gmem_group()
        plgpu.wait_smem_to_gmem(0)

    scratch = [plgpu.SMEM((2, 128), jnp.float32), plgpu.Barrier()]
    return plgpu.kernel(kernel, out_type=f32(128), scratch_types=scratch)(ones(128))


def test_the_arrival_that_frees_a_buffer_is_blamed_and_not_the_one_before_it():
    def kernel(x_gmem, y_gmem, tile, full, free, other):
        @pl.when(lax.axis_index("thread") == 0)
        def _():
            plgpu.barrier_wait(full)
            plgpu.copy_smem_to_gmem(tile, y_gmem)
            plgpu.barrier_arrive(other)
            plgpu.barrier_arrive(free)
            plgpu.wait_smem_to_gmem(0)

        @pl.when(lax.axis_index("thread") == 1)
        def _():
            plgpu.copy_gmem_to_smem(x_gmem.at[0], tile, full)
            plgpu.barrier_wait(full)
            plgpu.barrier_wait(free)
            plgpu.copy_gmem_to_smem(x_gmem.at[1], tile, full)
            plgpu.barrier_wait(full)
            plgpu.barrier_wait(other)

    scratch = [plgpu.SMEM((128,), jnp.float32), *[plgpu.Barrier()] * 3]
    threads = {"num_threads": 2, "thread_name": "thread"}
    call = plgpu.kernel(kernel, out_type=f32(128), scratch_types=scratch, **threads)
    (found,) = problems_of(call, f32(2, 128), **GPU)
    assert "barrier_arrive(free)" in linecache.getline(__file__, found.places[0][1].row)


@clean()
def test_a_copy_signals_a_regular_semaphore():
    def kernel(x_hbm, y_ref, done):
        pltpu.make_async_copy(x_hbm, y_ref, done).start()
        pl.semaphore_wait(done, 1)

    scratch = [pltpu.SemaphoreType.REGULAR]
    return pl.pallas_call(kernel, f32(8, 128), in_specs=[ANY], scratch_shapes=scratch)(ones(8, 128))


@finds("read-before-init", "a ref is read before it is written")
def test_an_empty_ref_starts_unwritten(bug):
    def kernel(x_ref, y_ref):
        total = jax.empty_ref(f32(8, 128), memory_space=pltpu.VMEM)
        if not bug:
            total[...] = x_ref[...]
        y_ref[...] = total[...]  # blamed

    return pl.pallas_call(kernel, f32(8, 128))(ones(8, 128))


@clean(**GPU)
def test_two_warpgroups_store_and_send_the_same():
    def kernel(x_gmem, y_gmem, tile):
        tile[...] = x_gmem[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(tile, y_gmem)
        plgpu.wait_smem_to_gmem(0)

    scratch = [plgpu.SMEM((64, 64), jnp.float32)]
    call = plgpu.kernel(
        kernel, out_type=f32(64, 64), scratch_types=scratch, num_threads=2, thread_name="wg"
    )
    return call(ones(64, 64))


@finds("mgpu-barrier", "an arrival that nothing waits for", **GPU)
def test_a_barrier_completes_again_and_again_for_nobody(bug):
    def kernel(x_gmem, y_gmem, done):
        @pl.when(lax.axis_index("wg") == 0)
        def _():
            y_gmem[...] = x_gmem[...]
            for _ in range(3):
                plgpu.barrier_arrive(done)  # blamed
                if not bug:
                    plgpu.barrier_wait(done)

    scratch = [plgpu.Barrier()]
    call = plgpu.kernel(
        kernel, out_type=f32(64, 64), scratch_types=scratch, num_threads=2, thread_name="wg"
    )
    return call(ones(64, 64))
