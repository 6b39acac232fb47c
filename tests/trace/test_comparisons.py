"""Which failures are put down to a stand-in, in one suite under `pytest --pallint`."""

import re

import pytest

from tests.trace.test_pytest import run_pytest

HEADER = """
    import sys, timeit, unittest
    import hypothesis, hypothesis.strategies
    import numpy as np
    import pytest
    from jax._src import public_test_util

    x, case = jnp.ones((8, 128)), unittest.TestCase()

    def negate(**options):
        def kernel(x_ref, y_ref):
            y_ref[...] = -x_ref[...]
        return pl.pallas_call(kernel, x, **options)(x)

    def close(actual, expected):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() < 1e-3

    @pytest.fixture
    def fetched():
        return np.asarray(negate())

    examples = []

    @hypothesis.settings(max_examples=10, deadline=None, derandomize=True, database=None)
    @hypothesis.given(hypothesis.strategies.integers(1, 10**6))
    def holds_for_all(n):
        examples.append(n)
        np.testing.assert_allclose(negate() * n, -n)
"""
# Each test goes on to its end, and is not counted as passed.
PASSED_OVER = {
    "statement": "assert negate()[0, 0] == -1",
    "numpy_predicate": "assert np.allclose(negate(), -x), 'differs'",
    "numpy_testing": "np.testing.assert_array_equal(negate(), -x)",
    "unittest": "case.assertAlmostEqual(float(negate().min()), -1)",
    "unittest_truth": "case.assertTrue(jnp.allclose(negate(), -x))",
    "jax": "public_test_util.check_close(negate(), -x)",
    "in_steps": "y = np.asarray(negate())\nerror = abs(y + 1).max()\nassert error < 1e-3",
    "helper": "close(np.asarray(negate()), -np.ones((8, 128)))",
    "fixture": "assert (fetched == -1).all()",
    "hypothesis": "holds_for_all()\nif len(examples) > 10: sys.exit()",
    "huge_reference": "a = jnp.ones((1, 1))\nassert jax.jit(lambda: "
    "(jnp.broadcast_to(a, (8192, 8192)) @ jnp.broadcast_to(a, (8192, 8192)))[0, 0])() == 8192",
}
# These cannot go on, but are not failures.
ENDED = {
    "by_hand": "if not np.allclose(negate(), -x):\n raise ValueError('differs')",
    "division": "1 / int(negate()[0, 0])",
}
FAILED = {
    "other_values": "negate()\nassert x[0, 0] == 2",
    "true_result": "np.asarray(negate())\nnp.testing.assert_allclose(negate(interpret=True), x)",
    "shape": "y = np.asarray(negate())\nassert y.shape == (8,)",
    "shape_in_a_helper": "close(np.asarray(negate()), np.ones(3))",
    "shape_in_numpy": "np.testing.assert_allclose(negate(), np.ones(3))",
    "dtype": "y = np.asarray(negate())\ncase.assertEqual(y.dtype, np.int32)",
    "length": "y = np.asarray(negate())\ncase.assertEqual(len(y), 3)",
    "same_line": "y = np.asarray(negate()); assert x[0, 0] == 2",
    "other_error": "np.asarray(negate()).reshape(7)",
    "deliberate": "y = np.asarray(negate())\nif len(y) == 8:\n raise ValueError('eight')",
}
PASSED = {
    "expected": "with pytest.raises(AssertionError):\n assert negate()[0, 0] == 5",
    "timed_once": "calls = []\ntimeit.timeit(lambda: calls.append(negate()), number=1000)\n"
    "assert len(calls) == 1",
}


@pytest.fixture(scope="module")
def output(shared_project):
    text = HEADER
    for name, body in {**PASSED_OVER, **ENDED, **FAILED, **PASSED}.items():
        lines = [*body.split("\n"), f"print('end of {name}.')"]
        text += f"\n    def test_{name}({'fetched' * (name == 'fixture')}):\n"
        text += "".join(f"        {line}\n" for line in lines)
    path = shared_project.write("test_suite.py", text)
    return run_pytest("--pallint", "-vs", "--tb=no", "--rootdir", shared_project.root, path).stdout


def outcome(output, name):
    return re.search(rf"::test_{name} (end of {name}\.\s+)?(\w+)", output).groups()


@pytest.mark.parametrize("name", PASSED_OVER)
def test_a_comparison_with_a_stand_in_is_passed_over(output, name):
    has_ended, verdict = outcome(output, name)
    assert has_ended and verdict == "XFAIL"


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        *((name, "XFAIL") for name in ENDED),
        *((name, "FAILED") for name in FAILED),
        *((name, "PASSED") for name in PASSED),
    ],
)
def test_other_outcomes(output, name, verdict):
    assert outcome(output, name)[1] == verdict


def test_the_comparisons_are_counted(output):
    assert f"{len(PASSED_OVER) + 9} comparisons were not checked" in output
