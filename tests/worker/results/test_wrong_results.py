"""Which failures are led back to a kernel, in one suite under `pallint run -m pytest`."""

import json
import os
import subprocess
import sys

import pytest

# Each test has a kernel of its own, which is wrong on its second step.
HEADER = """
    import unittest
    import numpy as np
    import pytest
    from jax._src import public_test_util
    from jax.sharding import AxisType, PartitionSpec as P

    x, case = jnp.arange(2048.0).reshape(16, 128), unittest.TestCase()
    close = np.testing.assert_allclose

    def by_columns(function):
        mesh = jax.make_mesh((2,), ("d",), (AxisType.Auto,))
        spec = P(None, "d")
        return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
"""
TEST = """
    def test_{name}():
        def kernel(x_ref, y_ref):
            y_ref[...] = x_ref[...] + 5000 * pl.program_id(0)  # store {name}
        def f(v=x, **options):
            spec = pl.BlockSpec((8, 128), lambda i: (i, 0))
            specs = dict(grid=(2,), in_specs=[spec], out_specs=spec, **options)
            like = jax.ShapeDtypeStruct(v.shape, v.dtype)
            return pl.pallas_call(kernel, like, **specs)(v)  # launch {name}
"""
ON_THE_STORE = {
    "numpy_testing": "close(f(), x)",
    "equality": "np.testing.assert_array_equal(jax.jit(f)(x), x)",
    "swapped": "close(x, np.asarray(f()))",
    "numpy_predicate": "assert np.allclose(f(), x), 'differs'",
    "jax_predicate": "assert jnp.allclose(f(), x, atol=1e-3)",
    "verdict_in_a_variable": "ok = jnp.array_equal(f(), x)\nassert ok",
    "unittest": "case.assertTrue(np.allclose(f(), x))",
    "helper_of_jax": "public_test_util.check_close({'y': f()}, {'y': x})",
    "raised_anew": "def check(y):\n try: close(y, x)\n except AssertionError: return 'differs'\n"
    "assert not check(f())",
    "under_an_if": "if not np.allclose(f(), x):\n raise ValueError('differs')",
    "by_hand": "y = f()\nerror = abs(y - x).max()\nassert error < 1e-3",
    "reshaped": "close(np.array(f(), float).ravel(), x.ravel())",
    "narrowed": "cut = lambda v: v.astype('bfloat16').astype('f')\nclose(cut(f()), cut(x))",
    "transposed": "close(f(x * 0).T, 0)",
    "cropped": "close(f(x * 0)[:10], 0)",
    "gathered": "close(f()[::-2], x[::-2])",
    "sharded": "v = jnp.zeros((16, 256))\nclose(jax.jit(by_columns(f))(v), v)",
    "not_the_last_launch": "y = f()\nf(-x)\nclose(y, x)",
    "interpreted": "close(f(interpret=True), x)",
}
ON_THE_LAUNCH = {
    "summed": "close(f().sum(0), x.sum(0))",
    "scaled_in_numpy": "close(np.array(jax.jit(lambda: f() * 3)()), x * 3)",
}
NO_FINDING = {
    "expected": "with pytest.raises(AssertionError):\n close(f(), x)",
    "caught": "try: close(f(), x)\nexcept AssertionError: pass",
    "xfailed": "if not np.allclose(f(), x):\n pytest.xfail('known')",
}
UNRELATED = {
    "other_arrays": "np.asarray(f())\nclose(np.ones(3), 2)",
    "equal_by_chance": "y = np.asarray(f(x * 0))\nclose(x, jnp.zeros((16, 128)).at[8:].set(5000))",
    "later_assertion": "assert not np.allclose(f(), x)\nassert x.ndim == 3",
    "other_half": "assert np.allclose(f(), f()) and x.ndim == 3",
    "shapes": "close(f(), x[:8])",
    "types": "y = f()\nassert y.dtype == x.shape",
}


@pytest.fixture(scope="module")
def findings(shared_project):
    """For each test: the rule of each finding in it, and the line's comment."""
    text = HEADER
    for name, body in {**ON_THE_STORE, **ON_THE_LAUNCH, **NO_FINDING, **UNRELATED}.items():
        text += TEST.format(name=name) + "".join(f"        {line}\n" for line in body.split("\n"))
    shared_project.write("test_suite.py", text)
    command = [sys.executable, "-m", "pallint", "run", "--output-format=json", "-m", "pytest"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    root = shared_project.root
    done = subprocess.run([*command, "--tb=line"], capture_output=True, cwd=root, env=environment)
    lines, found = (root / "test_suite.py").read_text().split("\n"), {}
    for each in (e for e in json.loads(done.stdout) if e["severity"] != "note"):
        row = each["location"]["row"]
        name = next(line[9:-3] for line in lines[row - 1 :: -1] if line.startswith("def test_"))
        found.setdefault(name, []).append((each["name"], lines[row - 1].partition("# ")[2]))
    return found


@pytest.mark.parametrize("name", ON_THE_STORE)
def test_wrong_elements_lead_to_their_store(findings, name):
    assert findings[name] == [("wrong-result", f"store {name}")]


@pytest.mark.parametrize("name", ON_THE_LAUNCH)
def test_a_trace_that_ends_outside_leads_to_the_launch(findings, name):
    assert findings[name] == [("wrong-result", f"launch {name}")]


@pytest.mark.parametrize("name", NO_FINDING)
def test_a_comparison_that_may_fail_is_no_finding(findings, name):
    assert name not in findings


@pytest.mark.parametrize("name", UNRELATED)
def test_another_failure_is_not_held_against_the_kernel(findings, name):
    assert findings[name] == [("trace-failed", "")]
