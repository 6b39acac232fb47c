import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from tests.worker.launches import problems_of
from tests.worker.pairs import ANY, DMA, TRITON, clean, f32, finds, fixed, ones, plt, rows

COLUMNS = pl.BlockSpec((8, 128), lambda k: (0, k))


@finds("ref-index-out-of-range", "rows 8:16 of `x_ref`, which has 8 | Drop the offset")
def test_a_block_is_indexed_like_the_whole_array(bug):
    def kernel(x_ref, y_ref):
        start = pl.program_id(0) * (8 if bug else 0)  # blamed
        y_ref[...] = x_ref[pl.ds(start, 8), :]  # blamed

    return pl.pallas_call(kernel, f32(16, 128), grid=(2,), in_specs=[rows()], out_specs=rows())(
        ones(16, 128)
    )


@finds("ref-index-out-of-range", "loop iteration 4 writes rows 4:5 of `y_ref`")
def test_a_while_loop_runs_once_too_often(bug):
    def kernel(x_ref, y_ref):
        def step(i):
            y_ref[i] = x_ref[0]  # blamed
            return i + 1

        lax.while_loop(lambda i: i <= (4 if bug else 3), step, 0)  # blamed

    return pl.pallas_call(kernel, f32(4, 128))(ones(1, 128))


@finds("ref-index-out-of-range", "reads elements 64:128 of `x_ref`", target="triton")
def test_computed_offsets_are_loaded_without_a_mask(bug):
    def kernel(x_ref, y_ref):
        offsets = pl.program_id(0) * 64 + jnp.arange(64)
        values = plt.load(x_ref.at[offsets], mask=None if bug else offsets < 100)  # blamed
        plt.store(y_ref.at[offsets], values, mask=offsets < 100)

    return pl.pallas_call(kernel, f32(100), grid=(2,), compiler_params=TRITON)(ones(100))


@finds("ref-index-out-of-range", "columns 0:32", target="triton")
def test_a_mask_covers_one_of_two_axes(bug):
    def kernel(x_ref, y_ref):
        r, c = jnp.arange(16)[:, None], jnp.arange(32)[None, :]
        inside = (r < 10) & (c < (32 if bug else 20))  # blamed
        y_ref[...] = plt.load(x_ref.at[r, c], mask=inside, other=0.0)

    return pl.pallas_call(kernel, f32(16, 32), compiler_params=TRITON)(ones(10, 20))


@finds("ref-index-out-of-range", "`stages`", target="mosaic-gpu")
def test_a_slot_does_not_wrap_around(bug):
    def kernel(x_ref, y_ref, stages):
        @pl.loop(0, 3)
        def _(i):
            slot = i % (3 if bug else 2)  # blamed
            stages[slot] = x_ref[i]
            y_ref[i] = stages[slot]

    scratch = [plgpu.SMEM((2, 128), jnp.float32)]
    return plgpu.kernel(kernel, out_type=f32(3, 128), scratch_types=scratch)(ones(3, 128))


@finds("ref-index-out-of-range", "reads rows 32:48 of `x_hbm`")
def test_a_copy_runs_past_its_source(bug):
    def kernel(x_hbm, y_ref, sem):
        pltpu.async_copy(x_hbm.at[pl.ds(pl.program_id(0) * 16, 16)], y_ref, sem).wait()  # blamed

    call = pl.pallas_call(
        kernel, f32(48, 128), grid=(3,), in_specs=[ANY], out_specs=rows(16), scratch_shapes=[DMA]
    )
    return call(ones(40 if bug else 48, 128))


@finds("ref-index-out-of-range", "reads elements 4:5 of `scales`")
def test_a_scalar_fetched_ahead_is_used_after_the_last(bug):
    def kernel(scales, x_ref, y_ref):
        i = pl.program_id(0)
        following = scales[i + 1]  # blamed
        y_ref[...] = x_ref[...] * (following if bug else jnp.where(i < 3, following, 1.0))

    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), rows()]
    return pl.pallas_call(kernel, f32(32, 128), grid=(4,), in_specs=specs, out_specs=rows())(
        ones(4), ones(32, 128)
    )


def test_a_prefetched_index_is_checked_when_it_is_known():
    def kernel(table, x_ref, y_ref):
        y_ref[...] = x_ref[pl.ds(table[0], 8)]

    call = pl.pallas_call(kernel, f32(8, 128), grid_spec=pltpu.PrefetchScalarGridSpec(1, grid=(1,)))
    found = {
        start: problems_of(call, np.zeros(1, np.int32), f32(32, 128), values=[np.int32([start])])
        for start in (24, 25)
    }
    assert found[24] == [] and "reads rows 25:33" in found[25][0].label


def reduce_columns(combine, dtype=jnp.float32):
    def kernel(x_ref, y_ref):
        @pl.when(pl.program_id(0) == 0)
        def _():
            y_ref[...] = jnp.zeros_like(y_ref)

        column = 128 * pl.program_id(0) + lax.broadcasted_iota(jnp.int32, (8, 128), 1)
        y_ref[...] += combine(x_ref[...], column).astype(jnp.float32)

    return pl.pallas_call(kernel, f32(8, 1), grid=(3,), in_specs=[COLUMNS], out_specs=fixed(8, 1))(
        jnp.ones((8, 300), dtype)
    )


@finds("grid-coverage", "reads columns 300:384 of `x_ref`")
def test_multiplying_by_zero_is_not_a_mask(bug):
    def combine(x, column):
        inside = column < 300
        kept = x * inside.astype(x.dtype) if bug else jnp.where(inside, x, 0)  # blamed
        return kept.sum(axis=1, keepdims=True)  # blamed

    return reduce_columns(combine)


@finds("grid-coverage")
def test_a_mask_lets_one_column_through(bug):
    def combine(x, column):
        inside = column <= (300 if bug else 299)  # blamed
        return jnp.where(inside, jnp.exp(x), 0).max(axis=1, keepdims=True)

    return reduce_columns(combine)


@clean(jnp.int32, jnp.int8)
def test_zero_does_cancel_an_integer(dtype):
    def combine(x, column):
        return (x.astype(jnp.float32) * (column < 300).astype(jnp.float32)).sum(
            axis=1, keepdims=True
        )

    return reduce_columns(combine, dtype)


@finds("grid-coverage", "of `b_ref`, the padding after its 200 rows")
def test_one_side_of_a_ragged_product_is_masked(bug):
    def kernel(a_ref, b_ref, c_ref):
        k = pl.program_id(0)
        inside = 128 * k + jnp.arange(128) < 200
        a = jnp.where(inside[None, :], a_ref[...], 0)
        b = b_ref[...] if bug else jnp.where(inside[:, None], b_ref[...], 0)
        c_ref[...] = jnp.where(k == 0, 0, c_ref[...]) + a @ b  # blamed

    call = pl.pallas_call(
        kernel, f32(8, 128), grid=(2,), in_specs=[COLUMNS, rows(128)], out_specs=fixed(8, 128)
    )
    return call(ones(8, 200), ones(200, 128))


@clean()
def test_padding_rows_stay_in_the_padding():
    def kernel(a_ref, b_ref, c_ref):
        c_ref[...] = jax.nn.softmax((b_ref[...] @ a_ref[...].T).T, axis=1)

    call = pl.pallas_call(
        kernel, f32(20, 128), grid=(3,), in_specs=[rows(), fixed(128, 128)], out_specs=rows()
    )
    return call(ones(20, 128), ones(128, 128))


@clean()
def test_padding_may_be_zeroed_in_place():
    def kernel(x_ref, y_ref):
        x_ref[pl.ds(20, 4), :] = jnp.zeros((4, 128))
        y_ref[...] = x_ref[...].sum(axis=0, keepdims=True)

    return pl.pallas_call(kernel, f32(1, 128), in_specs=[fixed(24, 128)])(ones(20, 128))


@finds("grid-coverage", "the padding after its 20 rows")
def test_a_pipeline_sums_its_padding(bug):
    def body(x_ref, y_ref):
        row = 16 * pl.program_id(0) + lax.broadcasted_iota(jnp.int32, (16, 128), 0)
        x = x_ref[...] if bug else jnp.where(row < 20, x_ref[...], 0)
        y_ref[...] = jnp.broadcast_to(x.sum(axis=0, keepdims=True), (8, 128))  # blamed

    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(body, grid=(2,), in_specs=[rows(16)], out_specs=[rows()])(x_hbm, y_hbm)

    return pl.pallas_call(kernel, f32(16, 128), in_specs=[ANY], out_specs=ANY)(ones(20, 128))


@finds("grid-coverage", "elements 64:128 of `y_ref`, which has 100", target="triton")
def test_triton_stores_a_ragged_block_unmasked(bug):
    def kernel(x_ref, y_ref):
        inside = 64 * pl.program_id(0) + jnp.arange(64) < 100
        x = plt.load(x_ref, mask=inside)
        plt.store(y_ref, x + 1, mask=None if bug else inside)  # blamed

    spec = pl.BlockSpec((64,), lambda i: (i,))
    return pl.pallas_call(
        kernel, f32(100), grid=(2,), in_specs=[spec], out_specs=spec, compiler_params=TRITON
    )(ones(100))


@finds("read-before-init", "no `other`", target="triton")
def test_a_masked_load_without_other_is_summed(bug):
    def kernel(x_ref, y_ref):
        x = plt.load(x_ref, mask=jnp.arange(128) < 100, other=None if bug else 0.0)  # blamed
        y_ref[0] = x.sum()

    return pl.pallas_call(kernel, f32(1), in_specs=[fixed(128)], compiler_params=TRITON)(ones(100))


@finds("grid-coverage", "3 chunks of 32 leave out columns 96:100", target="triton")
def test_a_reducing_loop_drops_the_remainder(bug):
    def kernel(x_ref, y_ref):
        chunks = x_ref.shape[1] // 32  # blamed

        def add(k, total):
            return total + x_ref[:, pl.ds(32 * k, 32)].sum(axis=1)

        y_ref[...] = lax.fori_loop(0, chunks, add, jnp.zeros(8))  # blamed

    return pl.pallas_call(kernel, f32(8), compiler_params=TRITON)(ones(8, 100 if bug else 96))


@clean()
def test_pooling_may_drop_the_remainder():
    def kernel(x_ref, y_ref):
        @pl.loop(0, 3)
        def _(i):
            y_ref[i] = x_ref[pl.ds(8 * i, 8)].max(axis=0)

    return pl.pallas_call(kernel, f32(3, 128))(ones(28, 128))


@finds("ref-index-out-of-range", "and that reaches `y_ref`")
def test_a_loop_may_load_ahead_if_it_drops_the_last_load(bug):
    def kernel(x_ref, y_ref):
        def step(i, carried):
            total, current = carried
            return total + current, x_ref[i + 1]  # blamed

        total, ahead = lax.fori_loop(0, 4, step, (jnp.zeros((8, 128)), x_ref[0]))
        y_ref[...] = total + ahead if bug else total

    return pl.pallas_call(kernel, f32(8, 128))(ones(4, 8, 128))


@clean()
def test_a_stride_of_zero_repeats_a_row():
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[pl.ds(1, 8, stride=0), :]

    return pl.pallas_call(kernel, f32(8, 128))(ones(2, 128))


@finds("ref-index-out-of-range", "`pl.program_id(0) + 1` lies past the end")
def test_a_load_beyond_the_end_may_be_masked(bug):
    def kernel(x_ref, y_ref):
        following = pl.program_id(0) + 1
        beyond = x_ref[following]  # blamed
        y_ref[...] = jnp.where(following < 4 + bug, beyond, 0.0)

    call = pl.pallas_call(kernel, f32(32, 128), grid=(4,), out_specs=rows())
    return call(ones(4, 8, 128))
