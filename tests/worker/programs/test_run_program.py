"""One program that makes launches in every way, under `pallint run`."""

import json

import pytest

from pallint.trace.options import LaunchCounts
from pallint.trace.session import run_program

PROGRAM = """
    import functools, json, sys
    import numpy as np
    from jax.experimental.pallas import tpu as pltpu
    from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
    import helpers

    jax.config.update("jax_platforms", "tpu")
    seen = {}
    x = jnp.ones((8, 128))

    def launch(kernel, x, **options):
        return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), **options)(x)

    def applying(function):
        def kernel(x_ref, o_ref):
            o_ref[...] = function(x_ref[...])
        return functools.partial(launch, kernel)

    def copy(*refs):
        refs[-1][...] = refs[-2][...]

    @jax.jit
    def gather(order, x):
        picked = pl.BlockSpec((8, 128), lambda i, order: (order[i], 0))
        spec = pltpu.PrefetchScalarGridSpec(
            1, (2,), [picked], pl.BlockSpec((8, 128), lambda i, _: (i, 0))
        )
        return pl.pallas_call(copy, x, grid_spec=spec, interpret=True)(order, x)

    seen["interpreted"] = float(applying(lambda v: jnp.cumsum(v, 1))(x, interpret=True)[0, -1])
    gather(jnp.array([0, 7]), jnp.ones((16, 128)))

    jax.jit(applying(lambda v: jnp.cumsum(v, 0)))(x)
    jax.vmap(applying(lambda v: jnp.cumprod(v, 0)))(x[None])
    jax.lax.scan(lambda c, _: (applying(lambda v: jnp.sort(v, 0))(c), None), x, length=2)
    jax.eval_shape(applying(lambda v: jnp.sort(v, 1)), x)
    jax.grad(lambda v: jax.jit(applying(jnp.exp))(v).sum())(x)
    seen["after a trace error"] = applying(lambda v: v + ä)(x).shape
    helpers.misaligned(jnp.ones((8, 256)))

    mesh = jax.make_mesh((4,), ("rows",), (AxisType.Auto,))
    wide = jax.device_put(jnp.ones((32, 128)), NamedSharding(mesh, P("rows")))
    on_mesh = functools.partial(
        jax.shard_map, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"), check_vma=False
    )
    on_mesh(applying(lambda v: v + jax.lax.axis_index("rows")))(wide)
    on_mesh(applying(lambda v: jnp.cumprod(v, 1)))(wide)
    jax.jit(lambda v: pl.pallas_call(copy, jax.ShapeDtypeStruct(v.shape, v.dtype))(v))(wide)

    def never_called(x):
        return pl.pallas_call(copy, x)(x)

    device = jax.devices("tpu")[0]
    seen["device"] = jax.default_backend(), device.platform, device.device_kind, jax.device_count()
    seen["arguments"] = sys.argv[1:]
    with open(sys.argv[1], "w") as file:
        json.dump(seen, file)
    print("the program's own output")
    assert applying(jnp.negative)(x)[0, 0] == -1
"""
HELPERS = """
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...]

    def misaligned(x):
        spec = pl.BlockSpec((8, 64), lambda i: (0, i))
        return pl.pallas_call(kernel, x, grid=(4,), in_specs=[spec], out_specs=spec)(x)
"""


@pytest.fixture(scope="module")
def result(shared_project):
    shared_project.write("helpers.py", HELPERS)
    argv = [shared_project.write("main.py", PROGRAM), str(shared_project.root / "seen"), "--flag"]
    return run_program(argv, shared_project.options(None, ("v6e",), inspect=True))


@pytest.fixture(scope="module")
def seen(shared_project, result):
    return json.loads((shared_project.root / "seen").read_text())


def test_one_run_reports_every_broken_launch_where_it_is_broken(shared_project, result):
    assert shared_project.lines(result) == [
        ("grid-coverage", "lambda i, order: (order[i], 0)"),
        ("kernel-rejected", "ä"),
        ("missing-custom-vjp", "jax.grad(lambda v: jax.jit(applying(jnp.exp))(v).sum())(x)"),
        ("sharded-operand", "pl.pallas_call(copy, jax.ShapeDtypeStruct(v.shape, v.dtype))"),
        ("tpu-block-alignment", "pl.BlockSpec((8, 64), lambda i: (0, i))"),
        ("unsupported-primitive", "jnp.cumprod(v, 0)"),
        ("unsupported-primitive", "jnp.cumprod(v, 1)"),
        ("unsupported-primitive", "jnp.cumsum(v, 0)"),
        ("unsupported-primitive", "jnp.cumsum(v, 1)"),
        ("unsupported-primitive", "jnp.sort(v, 0)"),
        ("unsupported-primitive", "jnp.sort(v, 1)"),
    ]


def test_a_finding_names_the_chip_the_real_types_and_the_launch(result):
    found = next(each for each in result.findings if each.name == "tpu-block-alignment")
    assert "lowering for TPU (v6e) with f32[8,256]" in found.notes[0]
    assert found.related[-1].message == "the launch"


def test_interpret_mode_keeps_its_true_result(seen):
    assert seen["interpreted"] == 128


def test_a_launch_that_fails_to_trace_returns_its_declared_shape(seen):
    assert seen["after a trace error"] == [8, 128]


def test_the_program_sees_the_chosen_chip_and_its_own_arguments(seen):
    assert seen["device"] == ["tpu", "tpu", "TPU v6 lite", 4]
    assert seen["arguments"][1:] == ["--flag"]


def test_it_ends_where_it_first_reads_an_array_after_a_rejected_launch(shared_project, result):
    ending = ("partial-check", "applying(jnp.negative)(x)[0, 0] == -1")
    assert ending in shared_project.lines(result, notes=True)


def test_it_says_what_it_reached(shared_project, result):
    assert result.counts == LaunchCounts(full=1, partial=12, unreached=1)
    assert ("launch-not-reached", "pl.pallas_call(copy, x)") in shared_project.lines(
        result, notes=True
    )
    assert result.files == [str(shared_project.root / name) for name in ("helpers.py", "main.py")]
    assert len(result.launches) >= 10
