import pytest

from pallint.errors import PallintError
from pallint.trace.options import LaunchCounts
from pallint.trace.session import run_program

PROGRAM = """
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[:8] + x_ref[...][:8]

    x = jnp.ones((24, 128))
    pl.pallas_call(kernel, x[:8])(x)
    if jax.default_backend() == "gpu":
        assert jax.devices()[0].compute_capability == "8.0"
"""


SPLIT_COPY = """
    from jax.experimental.pallas import tpu as pltpu

    x = jnp.ones((8, 128))
    hbm, flag = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def start(x_ref, o_ref, done):
        pltpu.make_async_copy(x_ref, o_ref, done).start()

    outputs = x, pltpu.SemaphoreType.DMA(())
    jax.jit(pl.pallas_call(start, outputs, in_specs=[hbm], out_specs=(hbm, flag))).lower(x)
"""

BOTH_FAMILIES = """
    from jax.experimental.pallas import tpu as pltpu
    import on_gpu

    assert not hasattr(jax.devices()[0], "core_count")
    assert on_gpu.multiprocessors() == 132
    x = jnp.ones((8, 128))
    pl.pallas_call(lambda x_ref, o_ref: pltpu.sync_copy(x_ref, o_ref), x)(x)
"""
ON_GPU = """
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def multiprocessors():
        return jax.devices()[0].core_count
"""
LARGE_BLOCKS = """
    def copy(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    x = jax.ShapeDtypeStruct((65536, 2048), jnp.float32)
    spec = pl.BlockSpec((2048, 2048), lambda i: (i, 0))
    jax.eval_shape(pl.pallas_call(copy, x, grid=(32,), in_specs=[spec], out_specs=spec), x)
"""


def test_figures_that_differ_by_chip_stay_apart(project):
    options = project.options(chips=("v5e", "v6e"))
    result = run_program([project.write("main.py", LARGE_BLOCKS)], options)
    [found] = result.findings
    assert "allows 16 MiB" in found.message and found.notes[-2] == "on v5e"
    assert found.notes[-1].startswith("on v6e: ") and "allows 32 MiB" in found.notes[-1]
    assert result.counts == LaunchCounts(full=1)


def test_each_file_of_a_program_can_ask_about_its_own_kind_of_chip(project):
    project.write("on_gpu.py", ON_GPU)
    result = run_program([project.write("main.py", BOTH_FAMILIES)], project.options(None))
    assert (result.findings, result.counts) == ([], LaunchCounts(full=1))


def test_a_launch_that_cannot_be_compiled_alone_gets_a_note(project):
    result = run_program([project.write("main.py", SPLIT_COPY)], project.options(compile=True))
    assert {(each.name, each.severity) for each in result.findings} == {("partial-check", "note")}
    assert any("compile" in each.message for each in result.findings)


def test_one_run_tells_on_which_chips_a_kernel_fails(project):
    result = run_program([project.write("main.py", PROGRAM)], project.options(None, ("v4", "a100")))
    [found] = result.findings
    assert found.notes[-1] == "on a100"
    assert not any("AssertionError" in line for line in result.warnings)


DOUBLING = """
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 2

    x = jnp.ones((8, 128))
    plgpu.kernel(kernel, out_type=x)(x)
"""


def test_a_right_kernel_compiles_for_a_gpu_past_the_b200(project, has_compiler):
    if not has_compiler("mosaic-gpu"):
        pytest.skip("the CUDA plugin is not installed")
    options = project.options(None, ("rtxpro6000",), compile=True)
    assert run_program([project.write("main.py", DOUBLING)], options).findings == []


def test_a_compiler_that_is_older_than_the_chip_is_no_fault_of_the_kernel(project, has_compiler):
    if not has_compiler("mosaic-gpu"):
        pytest.skip("the CUDA plugin is not installed")
    options = project.options(None, ("vr200",), compile=True)
    with pytest.raises(PallintError, match="older than the vr200"):
        run_program([project.write("main.py", DOUBLING)], options)
