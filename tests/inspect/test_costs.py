"""The counts of bytes and FLOPs, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.description import describe
from tests.releases import needs_triton
from tests.worker.launches import capture
from tests.worker.pairs import ANY, TRITON, copy, f32

M, K, N = 1024, 2048, 512


def cost(call, *arguments, **options):
    (launch,) = capture(lambda *values: call(*values), *arguments, **options)
    return describe(launch)["cost"]


def counts(found):
    return found["bytes_moved"], found["flops"], found["left_out"]


def accumulate(a_ref, b_ref, c_ref):
    c_ref[...] += jnp.dot(a_ref[...], b_ref[...], preferred_element_type=c_ref.dtype)


def tiling(bm, bk, bn, m=M):
    return {
        "grid": (pl.cdiv(m, bm), N // bn, K // bk),
        "in_specs": [
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bk, bn), lambda i, j, k: (k, j)),
        ],
        "out_specs": pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
    }


def matmul(bm, bk, bn, dtype="bfloat16", m=M, chip="v5e", **options):
    out = f32(m, N).update(dtype="int32" if dtype == "int8" else "float32")
    call = pl.pallas_call(accumulate, out, **tiling(bm, bk, bn, m), **options)
    return cost(call, f32(m, K).update(dtype=dtype), f32(K, N).update(dtype=dtype), chip=chip)


def matmul_bytes(bm, bk, bn):
    """A block stays while only a later grid axis, which it does not follow, moves."""
    left = M * K * (1 if bk == K else N // bn)
    right = K * N * (1 if (bk, bn) == (K, N) else M // bm)
    return 2 * (left + right) + 4 * M * N


TILES = [(128, 128, 128), (256, 512, 256), (128, K, 128), (128, K, N), (M, K, N)]


@pytest.mark.parametrize("tiles", TILES)
def test_a_matmul(tiles):
    assert counts(matmul(*tiles)) == (matmul_bytes(*tiles), 2 * M * K * N, None)


@pytest.mark.parametrize("tiles", TILES[1:])
def test_a_matmul_in_an_inner_pipeline(tiles):
    def kernel(*refs):
        pltpu.emit_pipeline(accumulate, **tiling(*tiles))(*refs)

    call = pl.pallas_call(kernel, f32(M, N), in_specs=[ANY, ANY], out_specs=ANY)
    found = cost(call, f32(M, K).update(dtype="bfloat16"), f32(K, N).update(dtype="bfloat16"))
    assert counts(found) == (matmul_bytes(*tiles), 2 * M * K * N, None)


@pytest.mark.parametrize(("chip", "cores"), [("v5e", 1), ("v6e", 1), ("v5p", 2)])
def test_the_times_follow_from_the_figures_of_jax(chip, cores):
    core = pltpu.get_tpu_info_for_chip(pltpu.ChipVersion(chip), cores)
    for dtype, rate in [("bfloat16", core.bf16_ops_per_second), ("int8", core.int8_ops_per_second)]:
        found = matmul(256, 512, 256, dtype, chip=chip)
        assert found["compute_seconds"] == 2 * M * K * N / (cores * rate)
        bandwidth = cores * core.mem_bw_bytes_per_second
        assert found["memory_seconds"] == found["bytes_moved"] / bandwidth


def test_a_ragged_block_is_multiplied_whole_but_moved_in_part():
    found = matmul(128, K, N, m=300)
    assert counts(found) == (2 * (300 * K + K * N) + 4 * 300 * N, 2 * 384 * K * N, None)
    assert found["padding_bytes"] == 84 * (2 * K + 4 * N)


def test_a_narrow_array_is_padded_to_whole_tiles():
    found = cost(pl.pallas_call(copy, f32(64, 32)), f32(64, 32))
    assert found["padding_bytes"] / found["block_bytes"] == 0.75


def square(x_ref, o_ref):
    o_ref[...] += x_ref[...] @ x_ref[...]


def squares(control, grid=(8, 8), table=None):
    """How many products of two tiles `control(work, table)` leads to, and what is left out."""

    def kernel(table_ref, x_ref, o_ref):
        control(lambda *_: square(x_ref, o_ref), table_ref)

    spec, tile = pltpu.PrefetchScalarGridSpec(1, grid=grid), f32(128, 128)
    call = pl.pallas_call(kernel, tile, grid_spec=spec)
    found = cost(call, f32(8).update(dtype="int32"), tile, values=[table, None])
    return found["flops"] / (2 * 128**3), found["left_out"]


def test_conditions_and_loops_count_as_often_as_they_run():
    ids = pl.program_id
    assert squares(lambda work, _: pl.when(ids(1) <= ids(0))(work)) == (36, None)
    assert squares(lambda work, _: pl.loop(0, ids(0) + 1)(work), grid=(8,)) == (36, None)
    assert squares(lambda work, _: pl.loop(0, 10**6)(work)) == (64 * 10**6, None)
    assert squares(lambda work, _: pl.loop(0, 9)(lambda i: pl.when(i % 3 == 0)(work))) == (
        192,
        None,
    )


def test_work_that_follows_a_table_counts_only_if_the_table_is_known():
    def by_table(work, table):
        pl.loop(0, table[pl.program_id(0)])(work)

    assert squares(by_table, (8,), np.arange(8, dtype=np.int32)) == (28, None)
    assert squares(by_table, (8,)) == (0, "a loop whose length depends on data")
    either = squares(lambda work, table: jax.lax.cond(table[0] > 0, work, work), (8,))
    assert either == (8, None)
    assert squares(lambda work, table: pl.when(table[0] > 0)(work), (8,))[0] == 0


@needs_triton
def test_a_triton_matmul_reaches_hbm_once_for_each_array():
    def kernel(a_ref, b_ref, c_ref):
        def step(k, total):
            return total + a_ref[:, pl.ds(64 * k, 64)] @ b_ref[pl.ds(64 * k, 64), :]

        c_ref[...] = jax.lax.fori_loop(0, K // 64, step, jnp.zeros((64, 64)))

    call = pl.pallas_call(kernel, f32(M, N), **tiling(64, K, 64), compiler_params=TRITON)
    found = cost(call, f32(M, K), f32(K, N), target="triton")
    assert counts(found) == (4 * (2 * M * K * N // 64 + M * N), 2 * M * K * N, None)
    assert found["memory_seconds"] == 4 * (M * K + K * N + M * N) / found["bandwidth"]


def test_the_hopper_matmul_of_jax():
    from jax.experimental.pallas.ops.gpu import hopper_matmul_mgpu as hopper

    config = hopper.TuningConfig(64, 64, 64, 2)  # two warpgroups share a tile of 64 by 128
    a, b = f32(M, K).update(dtype="float16"), f32(K, N).update(dtype="float16")
    found = cost(lambda *both: hopper.matmul(*both, None, config), a, b, target="mosaic-gpu")
    moved = 2 * (M * K * N // 128 + K * N * M // 64 + M * N)
    assert counts(found) == (moved, 2 * M * K * N, None)


@pytest.mark.parametrize("in_pairs", [False, True])
def test_the_blackwell_matmul_of_jax(in_pairs):
    from jax.experimental.pallas.ops.gpu import blackwell_matmul_mgpu as blackwell

    config = blackwell.TuningConfig(128, 128, 64, 2, in_pairs)
    a, b = f32(M, K).update(dtype="float16"), f32(K, N).update(dtype="float16")
    options = {"target": "mosaic-gpu", "chip": "b200"}
    found = cost(lambda *both: blackwell.matmul_kernel(*both, config), a, b, **options)
    assert counts(found)[1:] == (2 * M * K * N, None)


def test_each_thread_counts():
    def kernel(x_ref, o_ref):
        rows = pl.ds(128 * jax.lax.axis_index("thread"), 128)
        o_ref[rows] = x_ref[rows]

    call = plgpu.kernel(kernel, out_type=f32(384), num_threads=3, thread_name="thread")
    assert counts(cost(call, f32(384), target="mosaic-gpu")) == (2 * 4 * 384, 0, None)
