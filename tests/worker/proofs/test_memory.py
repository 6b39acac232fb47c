import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from tests.worker.launches import problems_of
from tests.worker.pairs import ANY, TRITON, copy, f32, finds, fixed, ones, rows

MIB = 2**20


def limited(size):
    return pltpu.CompilerParams(vmem_limit_bytes=size)


@finds("tpu-vmem-capacity", "x_ref (8192, 128) takes 2 x 4 MiB")
def test_a_narrow_block_is_padded_to_128_lanes(bug):
    spec = pl.BlockSpec((8192 if bug else 4096, 1), lambda i: (i, 0))  # blamed
    grid = (2**13 if bug else 2**14,)
    call = pl.pallas_call(
        copy,
        f32(2**26, 1),
        grid=grid,
        in_specs=[spec],
        out_specs=spec,
        compiler_params=limited(10 * MIB),
    )
    return call(ones(2**26, 1))


@finds("tpu-vmem-capacity", "`vmem_limit_bytes` allows 6 MiB")
def test_a_pipeline_has_buffers_too(bug):
    def kernel(x_hbm, y_hbm):
        spec = pl.BlockSpec((4096 if bug else 2048, 128), lambda i: (i, 0))  # blamed
        pltpu.emit_pipeline(copy, grid=(2 if bug else 4,), in_specs=[spec], out_specs=[spec])(
            x_hbm, y_hbm
        )

    return pl.pallas_call(
        kernel, f32(8192, 128), in_specs=[ANY], out_specs=ANY, compiler_params=limited(6 * MIB)
    )(ones(8192, 128))


@finds("tpu-vmem-capacity", "at least 16.01 MiB of VMEM, and v4 has 16 MiB", chip="v4")
def test_nested_scopes_add_up_and_consecutive_ones_do_not(bug):
    half = pltpu.VMEM((2048, 1024), jnp.float32)

    def kernel(x_ref, y_ref):
        def through(buffer, then=lambda: None):
            pltpu.sync_copy(x_ref, buffer.at[:8, :128])
            then()
            y_ref[...] = buffer[:8, :128]

        def second():
            pl.run_scoped(through, half)  # blamed

        pl.run_scoped(lambda buffer: through(buffer, second if bug else list), half)  # blamed
        second()

    return pl.pallas_call(kernel, f32(8, 128))(ones(8, 128))


@finds("tpu-smem-capacity", "table (300000,)")
def test_a_prefetched_table_outgrows_smem(bug):
    def kernel(table, x_ref, y_ref):
        copy(x_ref, y_ref)

    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,  # blamed
        grid=(1,),
    )
    return pl.pallas_call(kernel, f32(8, 128), grid_spec=grid)(
        jnp.zeros(300_000 if bug else 1000, jnp.int32), ones(8, 128)
    )


@pytest.mark.parametrize(("chip", "fits"), [("a100", False), ("h100", True)])
def test_shared_memory_depends_on_the_chip(chip, fits):
    scratch = [plgpu.SMEM((200, 256), jnp.float32)]
    call = plgpu.kernel(lambda x, y, _: copy(x, y), out_type=f32(128), scratch_types=scratch)
    problems = problems_of(call, f32(128), target="mosaic-gpu", chip=chip)
    assert [problem.rule for problem in problems] == ([] if fits else ["mgpu-smem-capacity"])


@finds("triton-shared-memory", "(256, 256) takes 256 KiB", target="triton")
def test_a_triton_dot_stages_its_right_operand(bug):
    def kernel(a_ref, b_ref, c_ref):
        c_ref[...] = a_ref[...] @ b_ref[...]  # blamed

    k = 256 if bug else 64
    return pl.pallas_call(kernel, f32(16, 256), compiler_params=TRITON)(ones(16, k), ones(k, 256))


def test_a_block_that_never_moves_has_one_buffer():
    def kernel(big_ref, x_ref, y_ref):
        copy(x_ref, y_ref)

    specs = [fixed(8192, 128), rows()]
    call = pl.pallas_call(
        kernel,
        f32(16, 128),
        grid=(2,),
        in_specs=specs,
        out_specs=rows(),
        compiler_params=limited(5 * MIB),
    )
    assert problems_of(call, f32(16384, 128), f32(16, 128)) == []


@pytest.mark.parametrize(
    ("shape", "verdicts"),
    [((2**20, 128), [True]), ((16384, 128), [False]), ((16384, 1), [])],
    ids=["too large for VMEM", "may stay in VMEM", "laid out anew in VMEM"],
)
def test_blocks_surely_count_against_the_limit_only_if_their_array_is_in_hbm(shape, verdicts):
    spec = pl.BlockSpec((8192, shape[1]), lambda i: (i, 0))
    options = {"in_specs": [spec], "out_specs": spec, "compiler_params": limited(10 * MIB)}
    call = pl.pallas_call(copy, f32(*shape), grid=(shape[0] // 8192,), **options)
    assert [problem.is_certain for problem in problems_of(call, f32(*shape))] == verdicts


def test_scratch_that_only_hands_a_value_on_takes_no_room():
    def kernel(x_ref, y_ref, between):
        copy(x_ref, between)
        copy(between, y_ref)

    scratch, x = [pltpu.VMEM((2048, 1024), jnp.float32)], f32(2048, 1024)
    call = pl.pallas_call(kernel, x, scratch_shapes=scratch, compiler_params=limited(20 * MIB))
    assert problems_of(call, x) == []


def large_blocks(rows):
    spec = pl.BlockSpec((rows, 1024), lambda i: (i, 0))
    x = f32(rows * 64, 1024)
    return pl.pallas_call(copy, x, grid=(64,), in_specs=[spec], out_specs=spec), x


@pytest.mark.parametrize(("chip", "limit"), [("v5e", 16), ("v5p", 16), ("v6e", 32), ("7x", 32)])
def test_the_default_limit_of_the_chip_is_in_force(chip, limit):
    assert problems_of(*large_blocks(limit * 64), chip=chip) == []
    (problem,) = problems_of(*large_blocks(limit * 64 + 8), chip=chip)
    assert f"{chip} allows {limit} MiB without `vmem_limit_bytes`" in problem.message
    assert problem.is_certain
