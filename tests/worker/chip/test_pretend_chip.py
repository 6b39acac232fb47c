"""What a program sees of the chip, and what happens when a hook does not fit JAX."""

import pytest

from pallint.trace.files import Files
from pallint.trace.findings.blame import Records
from pallint.trace.findings.result import result_of
from pallint.trace.plan.outlines import Outlines
from pallint.trace.session import run_program
from pallint.worker.protocol import WorkerStarted
from tests.releases import needs_triton

TPU = """
    import contextlib, io
    from jax._src import test_util as jtu
    from jax.experimental import mesh_utils
    from jax.experimental.pallas import tpu as pltpu

    with jtu.assert_global_configs_unchanged():
        devices = jax.devices("tpu")
    assert jtu.is_device_tpu_at_least(7) and jtu.test_device_matches(["tpu"])
    assert not jtu.is_device_cuda() and not hasattr(devices[0], "compute_capability")
    assert [(*each.coords, each.core_on_chip) for each in devices[1::2]] == [
        (0, 0, 0, 1), (1, 0, 0, 1), (0, 1, 0, 1), (1, 1, 0, 1)
    ]
    assert str(devices[3]) == "TPU_3(process=0,(1,0,0,1))"
    assert devices[0].memory_stats()["bytes_limit"] > 90 * 2**30
    assert mesh_utils.create_device_mesh((2, 4)).shape == (2, 4)
    x = jnp.ones((8, 128))
    kernel = lambda x_ref, o_ref: pltpu.sync_copy(x_ref, o_ref)
    copy = jax.jit(pl.pallas_call(kernel, x, debug=True))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        compiled = copy.lower(x).compile({"xla_tpu_enable_log_recorder": "true"})
    assert "Mosaic module" in printed.getvalue()
    jax.jit(pl.pallas_call(kernel, x, input_output_aliases={0: 0}), donate_argnums=0)(x)
    assert x.is_deleted()
    assert "tpu_custom_call" in compiled.as_text()
"""
GPU = """
    from jax._src import test_util as jtu
    from jax.experimental.mosaic.gpu import profiler
    from jax.experimental.pallas import mosaic_gpu as plgpu

    assert jtu.test_device_matches(["cuda"]) and jtu.is_cuda_compute_capability_equal("10.0")
    assert repr(jax.local_devices(backend="gpu")[1]) == "CudaDevice(id=1)"

    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 3

    x = jnp.ones(128)
    params = plgpu.CompilerParams(profile_space=8, profile_dir=".")
    launch = plgpu.kernel(kernel, out_type=x, compiler_params=params)
    result, milliseconds = profiler.measure(launch, iterations=2)(x)
    assert result.shape == x.shape and len(milliseconds) == 2 and min(milliseconds) > 0
    jax.jit(jnp.negative).trace(x).lower(lowering_platforms=("gpu",))
"""
ASKS_EARLY = """
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    before = jax.default_backend()
    {late_import}
    x = jnp.ones((8, 128))
    pl.pallas_call(kernel, x, interpret=True)(x)
    assert before == jax.default_backend() == jax.devices()[0].platform == "{platform}"
"""
MISFITS = """
    from _pallint_worker.compat.names import PALLAS_CORE, Private
    from _pallint_worker.process.patching import Patch, apply, wraps

    apply(Patch("", wraps(print), [Private(PALLAS_CORE, "Renamed")]))
    apply(Patch("", wraps(print), [Private("jax._src.moved", "function")]))
    apply(Patch("", wraps(print), [Private(PALLAS_CORE, "BlockSpec.renamed")]))
    apply(Patch("", wraps(print), [Private(PALLAS_CORE, "NotYet", since=(99,))]))
    apply(Patch("", wraps(print), [Private(PALLAS_CORE, "ForAPlace")], is_needed=False))
    apply(Patch("", wraps(print), [Private(PALLAS_CORE, "BlockSpec.for_a_place")], is_needed=False))
"""
ONE_MISFIT = """
    from _pallint_worker.compat.names import PALLAS_CORE, Private
    from _pallint_worker.process.patching import Patch, apply, wraps

    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    x = jnp.ones((8, 128))
    pl.pallas_call(kernel, x)(x)
    apply(Patch("", wraps(print), [Private(PALLAS_CORE, "Renamed")], is_needed={}))
"""
BUG_IN_A_HOOK = """
    from _pallint_worker.errors import origins

    def kernel(x_ref, o_ref):
        o_ref[...] = jnp.cumsum(x_ref[...], 1)

    x = jnp.ones((8, 128))
    pl.pallas_call(kernel, x)(x)
    origins._NEAR = None
    pl.BlockSpec((8, 128))
"""


@pytest.mark.parametrize(("chip", "program"), [("7x", TPU), ("b200", GPU)], ids=["7x", "b200"])
def test_guards_and_libraries_see_the_chip(project, chip, program):
    options = project.options(None, (chip,), devices=8)
    result = run_program([project.write("main.py", program)], options)
    assert project.lines(result) == []
    assert result.counts.full == sum(result.counts) > 0
    assert [line for line in result.warnings if "put down to" in line] == []


@pytest.mark.parametrize(
    ("late_import", "platform"),
    [
        ("pass", "tpu"),
        pytest.param("from jax.experimental.pallas import triton", "gpu", marks=needs_triton),
    ],
)
def test_the_chip_never_changes(project, late_import, platform):
    program = ASKS_EARLY.format(late_import=late_import, platform=platform)
    result = run_program([project.write("main.py", program)], project.options(None))
    assert (project.lines(result), result.warnings) == ([], [])


def test_a_hook_that_does_not_fit_is_reported(project):
    warnings = run_program([project.write("main.py", MISFITS)], project.options()).warnings
    assert len(warnings) == 3
    for name, line in zip(("Renamed", "moved.function", "renamed"), warnings, strict=True):
        assert name in line


@pytest.mark.parametrize("is_needed", [True, False])
def test_no_launch_is_checked_in_full_without_a_needed_hook(project, is_needed):
    program = project.write("main.py", ONE_MISFIT.format(is_needed))
    result = run_program([program], project.options())
    assert [each.name for each in result.findings] == ["partial-check"] * is_needed
    assert (result.counts.full, result.counts.partial) == (not is_needed, is_needed)


def test_a_bug_in_a_hook_is_owned_up_to_and_costs_no_earlier_finding(project):
    result = run_program([project.write("main.py", BUG_IN_A_HOOK)], project.options())
    assert [name for name, _ in project.lines(result)] == [
        "internal-error",
        "unsupported-primitive",
    ]


def test_a_stopped_program_keeps_its_own_words(project):
    words = "See https://example.org/setup, note: it needs data in loader.py:3"
    script = project.write("main.py", f"raise ValueError({words!r})", imports="")
    [found] = run_program([script], project.options()).findings
    assert found.message.endswith(f"ValueError: {words}")


def test_a_jax_that_is_too_old_is_named_once(project):
    script, options = project.write("main.py", ASKS_EARLY), project.options()
    log = Records([WorkerStarted("0.6.2")] * 2)
    result = result_of(log, Outlines(Files(), options.target), options, [script])
    assert (result.findings, result.is_only_read) == ([], True)
    assert result.warnings == [
        "tracing needs jax 0.7.2 or newer; with 0.6.2, the code was only read"
    ]
