"""Which launches are proved with their real integers, from one run of many small programs."""

import pytest

from pallint.trace.session import run_program, trace_files

# Each program has a launch of its own, of which block 4 and block -1 lie outside the array.
HEADER = """
    import functools
    import numpy as np
    from jax import lax
    from jax.experimental.pallas import tpu as pltpu
    from jax.sharding import AxisType, PartitionSpec as P

    x = jnp.ones((32, 128))
    good, bad = np.array([0, 1], np.int32), np.array([0, 4], np.int32)

    def copy(*refs):
        refs[-1][...] = refs[-2][...]

    def gather(order, x=x):
        picked = pl.BlockSpec((8, 128), lambda i, order: (order[i], 0))
        rows = pl.BlockSpec((8, 128), lambda i, _: (i, 0))
        spec = pltpu.PrefetchScalarGridSpec(1, (2,), [picked], rows)
        out = jax.ShapeDtypeStruct((16, 128), x.dtype)
        return pl.pallas_call(copy, out, grid_spec=spec)(order, x)

    def copied(x=x):
        return pl.pallas_call(copy, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    def table(y):
        return y[0, :2].astype("int32") - 1

    def on_mesh(function):
        mesh = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Auto,) * 2)
        spec = P(("a", "b"))
        return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
"""
WRONG = {
    "second_call": "gather(good); gather(bad)",
    "second_jitted_call": "f = jax.jit(gather); f(good); f(good); f(bad)",
    "compiled_ahead": "f = jax.jit(gather).lower(good).compile(); f(good); f(bad)",
    "from_a_launch": "gather(table(copied(x * 6)))",
    "beside_a_result": "gather(jnp.asarray(bad), copied())",
    "beside_one_under_jit": "jax.jit(lambda t: gather(t + 1, copied()))(bad - 1)",
    "after_logging": "y = copied()\nloss = float(y.sum())\nprint(y[0, 0], loss)\ngather(bad, y)",
    "after_numpy": "def main():\n y = np.asarray(copied())\n gather(bad)\nmain()",
    "read_in_a_loop": "for t in (good, bad):\n y = np.asarray(gather(t))",
    "returned_in_a_loop": "def f(t):\n return np.array(gather(t))\nfor t in good, bad: y = f(t)",
    "in_a_scan": "lax.scan(lambda y, t: (copied(y), gather(t, y)), x, np.stack([good, bad]))",
    "in_a_branch": "jax.jit(lambda p, t: lax.cond(p, gather, lambda _: x[:16], t))(True, bad)",
    "batched": "jax.vmap(gather)(np.stack([good, bad]))",
    "backward": (
        "f = jax.custom_vjp(lambda t, v: v)\n"
        "f.defvjp(lambda t, v: (v, t), lambda t, g: (None, jnp.tile(gather(t, g), (2, 1))))\n"
        "jax.jit(jax.grad(lambda v, t: f(t, copied(lax.stop_gradient(v)) + v).sum()))(x, bad)"
    ),
    "in_a_ref": "r = jax.new_ref(jnp.asarray(bad)); jax.jit(lambda: gather(r[...], copied()))()",
    "in_a_thread": "import threading; threading.Timer(0.3, gather, [bad]).start()",
    "at_exit": "import atexit; atexit.register(gather, bad)",
}
MADE_UP = {
    "eager": "gather(table(copied()))",
    "jitted": "jax.jit(lambda: gather(table(copied())))()",
    "closed_over": "t = table(copied()); jax.jit(lambda: gather(t))()",
    "moved": "gather(jax.device_put(table(copied()), jax.devices()[1]))",
    "carried": "lax.scan(lambda t, _: (table(copied()), gather(t)), good, length=2)",
    "looped": "lax.while_loop(lambda t: t[1] > -2, lambda t: table(gather(t)) + t, good)",
    "chosen": "gather(lax.cond(copied()[0, 0] == 1, lambda: good, lambda: bad))",
    "stored": "r = jax.new_ref(jnp.asarray(good)); r[...] = table(copied()); gather(r[...])",
    "stored_by_a_kernel": (
        "def fill(r):\n"
        " pl.pallas_call(lambda t_ref: pltpu.sync_copy(t_ref, r), [])(good)\n"
        "gather(jax.jit(pl.run_state(fill))(bad))"
    ),
    "on_a_mesh": "jax.jit(on_mesh(lambda v: gather(table(copied(v)))))(jnp.ones((32, 128)))",
}
MANY = "f = jax.jit(gather)\nfor i in range(40): f(np.array([i % 8, i // 8]), jnp.ones((64, 128)))"
REPEATED = "f = jax.jit(gather)\nfor _ in range(100): f(good)"
UNAFFECTED = {
    "after_a_stand_in": "copied(); gather(bad)",
    "beside_a_stand_in": "gather(jnp.asarray(bad), copied())",
    "jitted_beside_one": "jax.jit(lambda t: gather(t + 1, copied()))(bad - 1)",
    "scanned_beside_one": "lax.scan(lambda y, t: (copied(y), gather(t, y)), x, bad[None])",
}
SUITE = """
    import unittest

    def load_tests(*_):
        return unittest.TestSuite(unittest.FunctionTestCase(lambda n=n: __import__(n)) for n in {})

    unittest.main()
"""


def found_in(project, programs, main, **options):
    for name, text in programs.items():
        project.write(f"{name}.py", HEADER + f"\n{text}\n".replace("\n", "\n    "))
    result = run_program([project.write("main.py", main)], project.options(**options))
    return [each for each in result.findings if not each.name.startswith("launch-")]


@pytest.fixture(scope="module")
def findings(shared_project):
    true, made_up = {**WRONG, "many": MANY, "repeated": REPEATED}, {**MADE_UP, **UNAFFECTED}
    found = found_in(shared_project, true, "".join(f"import {name}\n" for name in true))
    found += found_in(shared_project, made_up, SUITE.format(list(made_up)), simulate=False)
    return lambda name: [f for f in found if f.place.filename.endswith(f"/{name}.py")]


def errors(found):
    return [each.name for each in found if each.severity != "note"]


@pytest.mark.parametrize("name", [*WRONG, *UNAFFECTED])
def test_a_real_table_is_checked(findings, name):
    assert errors(findings(name)) == ["grid-coverage"]


@pytest.mark.parametrize("name", MADE_UP)
def test_a_table_that_comes_of_a_stand_in_is_not_trusted(findings, name):
    assert errors(findings(name)) == []
    assert any("may derive from a stand-in" in each.message for each in findings(name))


def test_a_finding_names_the_call_that_led_to_it(shared_project, findings):
    (found,) = findings("second_jitted_call")
    lines = (shared_project.root / "second_jitted_call.py").read_text().split("\n")
    spans = (each.place.span for each in found.related)
    assert "f(bad)" in [lines[a.row - 1][a.column - 1 : b.column - 1] for a, b in spans]


def test_a_note_says_when_there_are_too_many_tables(findings):
    assert ["more than 32" in each.message for each in findings("many")] == [True]
    assert findings("repeated") == []


def test_the_tables_of_an_entry_are_checked(project):
    functions = """
    # pallint: trace f32[32,128]
    def wrong(x):
        return jax.jit(gather)(jnp.arange(2) * 4, x)

    # pallint: trace i32[2], f32[32,128]
    def unknown(order, x):
        return gather(order - 1, x)
    """
    result = trace_files([project.write("kernels.py", HEADER + functions)], [], project.options())
    (found,) = [each for each in result.findings if each.severity != "note"]
    assert found.name == "grid-coverage" and "4" in found.label
