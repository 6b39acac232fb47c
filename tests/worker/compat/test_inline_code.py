import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, llvm, memref, nvvm

from tests.worker.data.computing import computed
from tests.worker.launches import problems_of
from tests.worker.pairs import clean, f32, finds, ones

GPU = {"target": "mosaic-gpu"}
ROW = plgpu.SMEM((128,), jnp.float32)
STRIDED = plgpu.Layout.WG_STRIDED((128,), 1)


def ptx(text, *scalars):
    @plgpu.inline_mgpu(arg_types=[plgpu.Layout.WG_SPLAT] * len(scalars))
    def emit(_, *given):
        operands, kinds = [each.registers.item() for each in given], ",".join("r" * len(given))
        llvm.inline_asm(ir.Type.parse("!llvm.void"), operands, text, kinds, has_side_effects=True)

    emit(*scalars)


@plgpu.inline_mgpu(
    arg_types=(plgpu.RefType(), STRIDED),
    return_type=plgpu.ShapeDtypeStruct((128,), jnp.float32, STRIDED),
)
def times_first(_, scale, row):
    return row * memref.load(scale, [arith.constant(ir.IndexType.get(), 0)])


def two_threads(first, second, *scratch, x=None):
    def kernel(x_ref, y_ref, row, *others):
        refs = x_ref, y_ref, row, *others
        pl.when(lax.axis_index("wg") == 0)(lambda: first(*refs))
        pl.when(lax.axis_index("wg") == 1)(lambda: second(*refs))

    options = {"scratch_types": [ROW, *scratch], "num_threads": 2, "thread_name": "wg"}
    return plgpu.kernel(kernel, out_type=f32(128), **options)(ones(128) if x is None else x)


@finds("data-race", "Move the marked signal below the store", **GPU)
def test_a_named_barrier_orders_only_what_comes_before_it(bug):
    def writer(x_ref, y_ref, row):
        if bug:
            ptx("bar.arrive 8, 256;")
        row[...] = x_ref[...]  # blamed
        if not bug:
            ptx("bar.arrive $0, 256;", lax.axis_index("wg") + 8)

    def reader(x_ref, y_ref, row):
        ptx("barrier.sync.aligned 8, 256;")
        y_ref[...] = row[...]  # blamed

    return two_threads(writer, reader)


@finds("mgpu-barrier", "gets 160 of 256 lanes", **GPU)
def test_a_warp_brings_32_lanes(bug):
    lanes = 256 if bug else 160

    def writer(x_ref, y_ref, row):
        row[...] = x_ref[...]
        plgpu.warp_map(lambda warp: pl.when(warp == 0)(lambda: ptx(f"bar.arrive 8, {lanes};")))

    def reader(x_ref, y_ref, row):
        ptx(f"bar.sync 8, {lanes};")  # blamed
        y_ref[...] = row[...]

    return two_threads(writer, reader)


@finds("mgpu-barrier", "for its next use", **GPU)
def test_a_named_barrier_is_used_again_too_early(bug):
    def waiter(x_ref, y_ref, row, told):
        ptx("bar.sync 8, 256;")
        plgpu.barrier_arrive(told)
        ptx("bar.sync 8, 256;")
        y_ref[...] = x_ref[...]

    def arriver(x_ref, y_ref, row, told):
        ptx("bar.arrive 8, 256;")
        if not bug:
            plgpu.barrier_wait(told)
        ptx("bar.arrive 8, 256;")  # blamed
        if bug:
            plgpu.barrier_wait(told)

    return two_threads(waiter, arriver, plgpu.Barrier())


@finds("missing-commit-smem", **GPU)
def test_an_inline_proxy_fence_commits_and_another_fence_does_not(bug):
    @plgpu.inline_mgpu()
    def fence(_):
        nvvm.fence_proxy(nvvm.ProxyKind.async_shared, space=nvvm.SharedSpace.shared_cta)
        mgpu.warpgroup_barrier()

    def kernel(x_ref, y_ref, row):
        row[...] = x_ref[...]
        ptx("fence.acq_rel.cta;") if bug else fence()
        plgpu.copy_smem_to_gmem(row, y_ref)  # blamed
        plgpu.wait_smem_to_gmem(0)

    return plgpu.kernel(kernel, out_type=f32(128), scratch_types=[ROW])(ones(128))


@finds("data-race", "`row`", **GPU)
def test_inline_code_that_reads_one_ref_hides_no_race_on_another(bug):
    def writer(x_ref, y_ref, row, scale, told):
        if bug:
            plgpu.barrier_arrive(told)
        row[...] = x_ref[...]  # blamed
        if not bug:
            plgpu.barrier_arrive(told)

    def reader(x_ref, y_ref, row, scale, told):
        scale[...] = x_ref[...]
        plgpu.barrier_wait(told)
        y_ref[...] = times_first(scale, row[...])

    return two_threads(writer, reader, ROW, plgpu.Barrier())


@clean(**GPU)
def test_inline_code_waits_for_a_bulk_copy():
    def kernel(x_ref, y_ref, row):
        row[...] = x_ref[...]
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(row, y_ref)
        ptx("cp.async.bulk.wait_group 0;")

    return plgpu.kernel(kernel, out_type=f32(128), scratch_types=[ROW])(ones(128))


def test_the_data_run_waits_at_named_barriers():
    def reader(x_ref, y_ref, row):
        for _ in range(2):
            ptx("bar.sync 8, 256;")
            row[...] *= 2
            ptx("fence.proxy.async; bar.arrive 9, 256;")

    def writer(x_ref, y_ref, row):
        row[...] = x_ref[...]
        for _ in range(2):
            ptx("bar.arrive 8, 256; bar.sync 9, 256;")
            row[...] += 1
        y_ref[...] = row[...]

    x = np.arange(128, dtype=np.float32)
    result = computed(lambda x: two_threads(reader, writer, x=x), x, **GPU)
    np.testing.assert_array_equal(result, 4 * x + 3)


@pytest.mark.parametrize("text", ["@p bar.sync 8, 256;", "mbarrier.arrive.b64 _, [8];"])
def test_ordering_that_has_no_model_gets_a_note(text):
    def writer(x_ref, y_ref, row):
        row[...] = x_ref[...]
        ptx(text)

    def reader(x_ref, y_ref, row):
        ptx(text)
        y_ref[...] = row[...]

    [note] = problems_of(lambda: two_threads(writer, reader), **GPU)
    assert note.rule == "partial-check" and "races between threads" in note.message


def test_an_inline_read_of_what_another_thread_writes_gets_a_note():
    def writer(x_ref, y_ref, row):
        row[...] = x_ref[...]

    def reader(x_ref, y_ref, row):
        y_ref[...] = times_first(row, x_ref[...])

    [note] = problems_of(lambda: two_threads(writer, reader), **GPU)
    assert note.rule == "partial-check" and "accesses to `row` race" in note.message
