import linecache

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.machine import launching, run
from tests.releases import needs_triton
from tests.worker.launches import problems_of
from tests.worker.pairs import ANY, TRITON, clean, copy, f32, finds, fixed, ones, plt, rows

TILE = pl.BlockSpec((8, 128), lambda i, k: (i, k))
ACCUMULATOR = pltpu.VMEM((8, 128), jnp.float32)


def row_sums(kernel, *scratch, blocks=(2, 3), **options):
    out = f32(8 * blocks[0], 128)
    call = pl.pallas_call(
        kernel,
        out,
        grid=blocks,
        in_specs=[TILE],
        out_specs=rows(),
        scratch_shapes=scratch,
        **options,
    )
    return call(ones(8 * blocks[0], 128 * blocks[1]))


def zero(ref):
    ref[...] = jnp.zeros_like(ref)


@finds("read-before-init", "grid step (0, 0) reads `y_ref`")
def test_the_reset_comes_a_step_late(bug):
    def kernel(x_ref, y_ref):
        is_first = pl.program_id(1) == (3 if bug else 0)  # blamed

        @pl.when(is_first)  # blamed
        def _():
            zero(y_ref)

        y_ref[...] += x_ref[...]  # blamed

    return row_sums(kernel)


@finds("read-before-init", "`top`")
def test_one_of_two_scratch_buffers_is_not_reset(bug):
    def kernel(x_ref, y_ref, total, top):
        @pl.when(pl.program_id(1) == 0)
        def _():
            zero(total)
            if not bug:
                zero(top)

        top[...] = jnp.maximum(top[...], x_ref[...])  # blamed
        total[...] += jnp.exp(x_ref[...] - top[...])
        y_ref[...] = total[...]

    return row_sums(kernel, ACCUMULATOR, ACCUMULATOR)


@finds("read-before-init")
def test_multiplying_by_zero_does_not_reset(bug):
    def kernel(x_ref, y_ref):
        is_later = pl.program_id(1) > 0
        old = y_ref[...] * is_later if bug else jnp.where(is_later, y_ref[...], 0)  # blamed
        y_ref[...] = old + x_ref[...]

    return row_sums(kernel)


@finds("read-before-init", "`half`")
def test_half_of_a_scoped_buffer_is_written(bug):
    def kernel(x_ref, y_ref):
        def scoped(half):
            half[: 4 if bug else 8] = x_ref[: 4 if bug else 8]  # blamed
            y_ref[...] = half[...]  # blamed

        pl.run_scoped(scoped, ACCUMULATOR)

    return pl.pallas_call(kernel, f32(8, 128))(ones(8, 128))


@finds("read-before-init", "`y_ref`")
def test_aliasing_does_not_preload_a_tpu_block(bug):
    def kernel(x_ref, y_ref):
        y_ref[...] = (y_ref if bug else x_ref)[...] + 1  # blamed

    call = pl.pallas_call(
        kernel,
        f32(16, 128),
        grid=(2,),
        in_specs=[rows()],
        out_specs=rows(),
        input_output_aliases={0: 0},
    )
    return call(ones(16, 128))


@finds("read-before-init", "parallel grid axis 0")
def test_scratch_is_carried_along_a_parallel_axis(bug):
    def kernel(x_ref, y_ref, carry):
        pl.when((pl.program_id(0) == 0) & (pl.program_id(1) == 0))(lambda: zero(carry))
        carry[...] += x_ref[...]
        y_ref[...] = carry[...]

    kinds = "parallel" if bug else "arbitrary", "arbitrary"
    params = pltpu.CompilerParams(dimension_semantics=kinds)  # blamed
    return pl.pallas_call(
        kernel,
        f32(24, 128),
        grid=(3, 1),
        in_specs=[TILE],
        out_specs=rows(),
        scratch_shapes=[ACCUMULATOR],
        compiler_params=params,
    )(ones(24, 128))


@finds("read-before-init", target="triton")
def test_atomics_add_to_an_unwritten_output(bug):
    def kernel(x_ref, _, y_ref):
        plt.atomic_add(y_ref, 0, x_ref[...].sum())  # blamed

    aliases = {} if bug else {1: 0}
    call = pl.pallas_call(
        kernel,
        f32(1),
        grid=(4,),
        in_specs=[rows(), fixed(1)],
        input_output_aliases=aliases,
        compiler_params=TRITON,
    )
    return call(ones(32, 128), ones(1))


@finds("read-before-init", "`total`", target="mosaic-gpu")
def test_gpu_scratch_is_added_to_unwritten(bug):
    def kernel(x_ref, y_ref, total):
        if not bug:
            zero(total)

        @pl.loop(0, 3)
        def _(i):
            total[...] += x_ref[i]  # blamed

        y_ref[...] = total[...]

    scratch = [plgpu.SMEM((128,), jnp.float32)]
    return plgpu.kernel(kernel, out_type=f32(128), scratch_types=scratch)(ones(3, 128))


@finds("read-before-init", "is used as an index")
def test_an_unwritten_counter_is_an_index(bug):
    def kernel(x_ref, y_ref, cursor):
        if not bug:
            cursor[0] = 1
        y_ref[...] = x_ref[cursor[0]]  # blamed

    return pl.pallas_call(kernel, f32(8, 128), scratch_shapes=[pltpu.SMEM((1,), jnp.int32)])(
        ones(2, 8, 128)
    )


@finds("output-never-written", "nothing is stored to `y_ref[0:8, :]`")
def test_the_last_step_never_comes(bug):
    def kernel(x_ref, y_ref, total):
        pl.when(pl.program_id(1) == 0)(lambda: zero(total))
        total[...] += x_ref[...]

        @pl.when(pl.program_id(1) == pl.num_programs(1) - (0 if bug else 1))  # blamed
        def _():
            y_ref[...] = total[...]

    return row_sums(kernel, ACCUMULATOR)


@finds("output-never-written", "`y_ref[24:32, :]`")
def test_a_loop_stops_short(bug):
    def kernel(x_ref, y_ref):
        def chunk(i, _):
            y_ref[pl.ds(8 * i, 8)] = x_ref[pl.ds(8 * i, 8)]  # blamed

        lax.fori_loop(0, 3 if bug else 4, chunk, None)  # blamed

    return pl.pallas_call(kernel, f32(32, 128))(ones(32, 128))


@finds("output-never-written", "parts of `y_ref")
def test_a_strided_store_leaves_gaps(bug):
    def kernel(x_ref, y_ref):
        y_ref[pl.ds(0, 8, stride=2)] = x_ref[...]  # blamed
        if not bug:
            y_ref[pl.ds(1, 8, stride=2)] = x_ref[...]

    return pl.pallas_call(kernel, f32(16, 128))(ones(8, 128))


@finds("output-never-written", "`y_ref[99:100]`", target="triton")
def test_a_store_mask_is_one_short(bug):
    def kernel(x_ref, y_ref):
        offsets = pl.program_id(0) * 64 + jnp.arange(64)
        inside = offsets < (99 if bug else 100)  # blamed
        values = plt.load(x_ref.at[offsets], mask=inside)
        plt.store(y_ref.at[offsets], values, mask=inside)  # blamed

    return pl.pallas_call(kernel, f32(100), grid=(2,), compiler_params=TRITON)(ones(100))


@finds("output-never-written", "`y_ref[3:4, :]`", target="mosaic-gpu")
def test_a_gpu_grid_is_one_short(bug):
    def kernel(x_ref, y_ref):
        y_ref[lax.axis_index("row")] = x_ref[lax.axis_index("row")]

    return plgpu.kernel(
        kernel,
        out_type=f32(4, 128),
        grid=(3 if bug else 4,),  # blamed
        grid_names=("row",),
    )(ones(4, 128))


@finds("output-never-written", "`y_hbm[16:24, :]`")
def test_a_pipeline_body_skips_a_step(bug):
    def body(x_ref, y_ref):
        pl.when(pl.program_id(0) < (2 if bug else 3))(lambda: copy(x_ref, y_ref))  # blamed

    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(body, grid=(3,), in_specs=[rows()], out_specs=[rows()])(x_hbm, y_hbm)

    return pl.pallas_call(kernel, f32(24, 128), in_specs=[ANY], out_specs=ANY)(ones(24, 128))


@finds("result-stored-in-input", "`velocity_ref`")
def test_state_is_updated_in_an_input(bug):
    def kernel(x_ref, velocity_ref, y_ref):
        velocity_ref[...] += x_ref[...]  # blamed
        y_ref[...] = (x_ref if bug else velocity_ref)[...]

    return pl.pallas_call(kernel, f32(8, 128))(ones(8, 128), ones(8, 128))


@finds("accumulator-reset", "Add with `+=` here")
def test_an_assignment_stands_for_an_addition(bug):
    def kernel(x_ref, y_ref):
        pl.when(pl.program_id(1) == 0)(lambda: zero(y_ref))
        y_ref[...] = x_ref[...] + (0 if bug else y_ref[...])  # blamed

    return row_sums(kernel)


@finds("accumulator-reset", "only under `pl.when(pl.program_id(1) == 0)`")
def test_the_reset_tests_the_wrong_axis(bug):
    def kernel(x_ref, y_ref, total):
        @pl.when(pl.program_id(0 if bug else 1) == 0)  # blamed
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += x_ref[...]
        pl.when(pl.program_id(1) == 2)(lambda: copy(total, y_ref))

    return row_sums(kernel, ACCUMULATOR)


@finds("accumulator-reset", "grid step (1, 0) starts another block")
def test_the_reset_happens_only_once(bug):
    def kernel(x_ref, y_ref, total):
        i, k = pl.program_id(0), pl.program_id(1)

        @pl.when((k == 0) & (i == 0) if bug else k == 0)  # blamed
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += x_ref[...]
        pl.when(k == 2)(lambda: copy(total, y_ref))

    return row_sums(kernel, ACCUMULATOR)


@finds("accumulator-reset", "(0, 1) stores it, and grid step (0, 2) adds")
def test_the_sum_is_stored_too_early(bug):
    def kernel(x_ref, y_ref, total):
        pl.when(pl.program_id(1) == 0)(lambda: zero(total))
        total[...] += x_ref[...]

        @pl.when(pl.program_id(1) == (1 if bug else 2))  # blamed
        def _():
            y_ref[...] = total[...]

    return row_sums(kernel, ACCUMULATOR)


@finds("accumulator-reset", "before the first addition")
def test_the_reset_follows_the_first_addition(bug):
    def kernel(x_ref, y_ref):
        k = pl.program_id(1)
        pl.when(k == 0)(lambda: zero(y_ref))
        y_ref[...] += x_ref[...]
        pl.when(k == (0 if bug else -1))(lambda: zero(y_ref))  # blamed

    return row_sums(kernel)


@finds("accumulator-reset", "loop iteration 1", target="triton")
def test_a_loop_overwrites_its_sum(bug):
    def kernel(x_ref, y_ref):
        zero(y_ref)

        @pl.loop(0, 3)
        def _(k):
            y_ref[...] = x_ref[k] + (0 if bug else y_ref[...])  # blamed

    return pl.pallas_call(kernel, f32(128), compiler_params=TRITON)(ones(3, 128))


@finds("accumulator-reset", "pipeline step 1")
def test_a_pipeline_resets_on_every_step(bug):
    def body(x_ref, y_ref):
        pl.when(pl.program_id(1) <= (9 if bug else 0))(lambda: zero(y_ref))  # blamed
        y_ref[...] += x_ref[...]

    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(body, grid=(2, 3), in_specs=[TILE], out_specs=[rows()])(x_hbm, y_hbm)

    return pl.pallas_call(kernel, f32(16, 128), in_specs=[ANY], out_specs=ANY)(ones(16, 384))


def test_a_pipeline_without_pipelining_keeps_its_sum_and_gets_a_note():
    def body(x_ref, y_ref):
        pl.when(pl.program_id(1) == 0)(lambda: zero(y_ref))
        y_ref[...] += x_ref[...]

    def kernel(x_hbm, y_hbm):
        specs = {"in_specs": [TILE], "out_specs": [rows()]}
        pltpu.emit_pipeline(body, grid=(2, 3), no_pipelining=True, **specs)(x_hbm, y_hbm)

    call = pl.pallas_call(kernel, f32(16, 128), in_specs=[ANY], out_specs=ANY)
    (note,) = problems_of(call, f32(16, 384))
    assert note.rule == "partial-check" and "`no_pipelining`" in note.message


@finds("accumulator-reset", "grid step (0, 300) overwrites")
def test_one_stray_reset_is_found_in_a_large_grid(bug):
    def kernel(x_ref, y_ref):
        k = pl.program_id(1)
        pl.when((k == 0) | (k == (300 if bug else -1)))(lambda: zero(y_ref))  # blamed
        y_ref[...] += x_ref[...]

    return row_sums(kernel, blocks=(100, 400))


@clean("inclusive", "exclusive")
def test_a_scan_carries_its_total_from_block_to_block(kind):
    def kernel(x_ref, y_ref, carry):
        pl.when(pl.program_id(1) == 0)(lambda: zero(carry))
        y_ref[...] = carry[...] + (x_ref[...] if kind == "inclusive" else 0)
        carry[...] += x_ref[...]

    call = pl.pallas_call(
        kernel,
        f32(16, 256),
        grid=(2, 2),
        in_specs=[TILE],
        out_specs=TILE,
        scratch_shapes=[ACCUMULATOR],
    )
    return call(ones(16, 256))


@clean()
def test_a_recurrence_fills_each_block_over_several_steps():
    def kernel(x_ref, y_ref, state):
        i, k = pl.program_id(0), pl.program_id(1)
        pl.when((i == 0) & (k == 0))(lambda: zero(state))
        state[...] = jnp.tanh(state[...] + x_ref[...])
        y_ref[k] = state[...]

    out = pl.BlockSpec((2, 8, 128), lambda i, k: (i, 0, 0))
    call = pl.pallas_call(
        kernel,
        f32(4, 8, 128),
        grid=(2, 2),
        in_specs=[TILE],
        out_specs=out,
        scratch_shapes=[ACCUMULATOR],
    )
    return call(ones(16, 256))


@pytest.mark.parametrize("way", ["when", "loop", "index"])
def test_what_an_unknown_table_decides_gets_a_note_that_names_it(way):
    def kernel(n_ref, x_ref, y_ref, spare):
        if way == "when":
            pl.when(n_ref[0] > 0)(lambda: zero(spare))
        elif way == "loop":
            lax.fori_loop(0, n_ref[0], lambda i, _: zero(spare), None)
        else:
            spare[pl.ds(n_ref[0], 4)] = x_ref[:4]
        y_ref[...] = spare[...]

    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), fixed(8, 128)]
    call = pl.pallas_call(kernel, f32(8, 128), in_specs=specs, scratch_shapes=[ACCUMULATOR])
    [note] = problems_of(call, jnp.ones(1, jnp.int32), ones(8, 128))
    assert (note.rule, note.cause) == ("partial-check", "values") and "`n_ref`" in note.message
    assert "n_ref[0]" in linecache.getline(__file__, note.location.row)


def test_an_unknown_primitive_may_write_its_ref_and_gets_a_note():
    def kernel(y_ref, spare):
        plgpu.inline_mgpu(arg_types=(plgpu.RefType(),))(lambda context, ref: context.fill(ref))(
            spare
        )
        y_ref[...] = spare[...]

    call = plgpu.kernel(kernel, out_type=f32(128), scratch_types=[plgpu.SMEM((128,), jnp.float32)])
    [note] = problems_of(call, target="mosaic-gpu")
    assert note.cause == "unmodelled" and "`inline_mgpu`: what this does to `spare`" in note.message


def test_rows_beyond_a_prefetched_length_may_stay_unwritten():
    def kernel(length, x_ref, y_ref):
        pl.when(8 * pl.program_id(0) < length[0])(lambda: copy(x_ref, y_ref))

    grid = pltpu.PrefetchScalarGridSpec(1, grid=(4,), in_specs=[rows()], out_specs=rows())
    call, length = pl.pallas_call(kernel, f32(32, 128), grid_spec=grid), np.array([10], np.int32)
    assert problems_of(call, length, f32(32, 128), values=[length]) == []


@needs_triton
def test_a_body_that_outlasts_the_work_says_so_and_still_tries_the_last_step(monkeypatch):
    monkeypatch.setattr(run, "MOST_WORK", 5000)
    monkeypatch.setattr(launching, "_MOST_TEAMS", 1000)

    def kernel(x_ref, y_ref):
        y_ref[pl.program_id(0)] = x_ref[pl.program_id(0) + 1]

    call = pl.pallas_call(kernel, f32(50_000, 128), grid=(50_000,), compiler_params=TRITON)
    problems = problems_of(call, f32(50_000, 128), target="triton")
    assert [problem.rule for problem in problems] == ["ref-index-out-of-range", "partial-check"]


def test_scratch_that_is_passed_by_keyword_has_its_own_name():
    def kernel(y_gmem, *, unset):
        y_gmem[...] = unset[...]

    scratch = {"unset": plgpu.SMEM((128,), jnp.float32)}
    call = plgpu.kernel(kernel, out_type=f32(128), scratch_types=scratch)
    (problem,) = problems_of(call, target="mosaic-gpu")
    assert problem.message.startswith("`unset` is read")


@finds("read-before-init", "`count` is read before")
def test_an_input_is_no_mask_for_an_unwritten_integer(bug):
    def kernel(x_ref, y_ref, count):
        if not bug:
            count[0] = 3
        y_ref[...] = jnp.exp(2 * x_ref[...]) * count[0]  # blamed

    scratch = [pltpu.SMEM((1,), jnp.int32)]
    return pl.pallas_call(kernel, f32(8, 128), scratch_shapes=scratch)(ones(8, 128))


@finds("read-before-init", "`words")
def test_a_mask_of_zeros_clears_unwritten_integers_but_not_their_bits_as_floats(bug):
    def kernel(x_ref, y_ref, words):
        words[:8] = jnp.zeros((8, 128), jnp.int32)
        loaded = words[...] << 16  # blamed
        values = pltpu.bitcast(loaded, jnp.float32) if bug else loaded.astype(jnp.float32)
        is_live = lax.broadcasted_iota(jnp.int32, (8, 16), 1) < 8
        y_ref[...] = jnp.where(is_live, x_ref[...], 0) @ values

    scratch = [pltpu.VMEM((16, 128), jnp.int32)]
    return pl.pallas_call(kernel, f32(8, 128), scratch_shapes=scratch)(ones(8, 16))
