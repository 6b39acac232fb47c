"""What a test gets from its launches, in one suite under `pytest --pallint`."""

import json
import re
import subprocess
import sys

import pytest

from tests.worker.testing.test_pytest import run_pytest

HEADER = """
    import functools, threading, timeit, unittest
    import hypothesis, hypothesis.strategies
    import numpy as np
    import pytest
    from jax import lax
    from jax._src import public_test_util
    from jax.experimental.pallas import tpu as pltpu
    from jax.sharding import AxisType, PartitionSpec as P

    x, case = jnp.arange(1024.0).reshape(8, 128), unittest.TestCase()
    same = np.testing.assert_array_equal

    def apply(function, v, **options):
        def kernel(x_ref, y_ref):
            y_ref[...] = function(x_ref[...])
        return pl.pallas_call(kernel, jax.ShapeDtypeStruct(v.shape, v.dtype), **options)(v)

    negate = functools.partial(apply, jnp.negative)
    rejected = functools.partial(apply, lambda v: jnp.sort(v, 0))
    untraceable = jax.jit(functools.partial(apply, lambda v: v.nothing))
    cached = functools.cache(lambda: rejected(x))

    def on_mesh(function):
        mesh = jax.make_mesh((8,), ("d",), (AxisType.Auto,))
        spec = P("d")
        return jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)

    @pytest.fixture(scope="module")
    def lasting():
        return rejected(x)

    @hypothesis.settings(max_examples=10, deadline=None, derandomize=True, database=None)
    @hypothesis.given(hypothesis.strategies.integers(1, 10**6))
    def holds_for_all(n):
        same(rejected(x) * n, x * n)
"""
XFAIL = {
    "zeros_meet_zeros": "same(rejected(x), rejected(x * 3))",
    "branch": "if rejected(x).sum() > 0: pass",
    "numpy": "np.abs(rejected(x))",
    "printed": "print(rejected(x))",
    "any_array": "rejected(x)\nfloat(x[0, 0])",
    "caught": "try: float(rejected(x)[0, 0])\nexcept Exception: pass",
    "expected": "y = rejected(x)\nwith pytest.raises(AssertionError):\n assert y[0, 0] == 5",
    "later_launch": "same(jax.jit(lambda v: negate(rejected(v)))(x), -x)",
    "callback": "jax.jit(lambda v: jax.debug.callback(np.asarray, rejected(v)))(x)",
    "hypothesis": "holds_for_all()",
    "untraceable": "same(untraceable(x), x * 0)",
    "untraceable_again": "same(untraceable(x), x * 0)",
    "untraceable_with_a_ref": "ref = jax.new_ref(x)\npl.pallas_call(lambda: ref.nothing, [])()\n"
    "same(ref[...], x)",
    "fixture": "same(lasting, x * 0)",
    "fixture_again": "same(lasting + 1, x * 0 + 1)",
    "cache": "same(cached(), x * 0)",
    "cache_again": "same(jax.jit(lambda: cached())(), x * 0)",
    "python_loop": "f = jax.jit(rejected)\nwhile True: f(x)",
    "while_loop": "lax.while_loop(lambda v: v[0, 0] < 5, rejected, x)",
    "while_loop_untraceable": "lax.while_loop(lambda v: v[0, 0] < 5, untraceable, x)",
    "while_loop_on_a_mesh": "step = lambda v: lax.psum(rejected(v), 'd')\n"
    "loop = on_mesh(lambda v: lax.while_loop(lambda u: u[0, 0] < 5, step, v))\n"
    "jax.jit(loop)(jnp.zeros((64, 128)))",
    "gradient": "same(jax.grad(lambda v: negate(v).sum())(x), x * 0)",
    "program_text": "assert 'tpu_custom_call' in jax.jit(negate).lower(x).as_text()",
    "exported": "same(jax.export.export(jax.jit(negate))(x).call(x), x * 0)",
    "huge_launch": "same(jax.jit(lambda: pl.pallas_call(lambda _: None, out_specs=pl.BlockSpec("
    "memory_space=pl.ANY), out_shape=jax.ShapeDtypeStruct((2**16, 2**16), 'f'))()[0, 0])(), 0)",
    "huge_reference": "a = jnp.ones((1, 1))\nassert jax.jit(lambda: "
    "(jnp.broadcast_to(a, (8192, 8192)) @ jnp.broadcast_to(a, (8192, 8192)))[0, 0])() == 8192",
}
FAILED = {
    "two_true_results": "same(negate(x), negate(x * 3))",
    "shape": "assert rejected(x).shape == (8,)",
    "other_error": "rejected(x).reshape(7)",
}
PASSED = {
    "alike_in_print": "def rows(stride):\n"
    " def kernel(x_ref, y_ref): y_ref[...] = x_ref[pl.ds(0, 8, stride)]\n"
    " return pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)\n"
    "same([rows(0), rows(1)], [x[:1] + 0 * x, x])",
    "summed_in_the_same_passes": "v = jnp.ones((256, 256))\n"
    "w = v.at[:128].set(2**17).at[128:].set(2**-6)\n"
    "same(apply(lambda u: jnp.ones_like(u) @ u, w), 2**24 + 2)\nsame(v @ w, 2**24 + 2)",
    "eager": "same(negate(x), -x)",
    "jit": "same(jax.jit(lambda v: negate(negate(v) + 1))(x), x - 1)",
    "vmap": "same(jax.vmap(negate)(jnp.stack([x, 2 * x])), [-x, -2 * x])",
    "grad": "f = jax.custom_vjp(negate)\n"
    "f.defvjp(lambda v: (negate(v), ()), lambda _, g: (negate(g),))\n"
    "same(jax.grad(lambda v: (f(v) * x).sum())(x), -x)",
    "scan": "same(lax.scan(lambda v, _: (negate(v) * 2, None), x, length=3)[0], -8 * x)",
    "loop_on_a_result": "double = functools.partial(apply, lambda v: 2 * v)\n"
    "same(lax.while_loop(lambda v: v[0, 1] < 5, double, x), 8 * x)",
    "eight_devices": "v = jnp.ones((2048, 256))\n"
    "one = lambda u, i: negate((u * i) @ jnp.ones((256, 256 * i)))[:, :256]\n"
    "f = jax.jit(on_mesh(lambda u: sum(one(u, i) for i in range(1, 5)) + lax.psum(u @ u, 'd')))\n"
    "for n in range(6): same(f(v * n), 2048 * n * n - 2560 * n)",
    "packed": "v = (x % 8).astype('int4').repeat(8, 0)\nf = functools.partial(apply, lambda u: u)\n"
    "same(jax.jit(f)(v).astype(int), v.astype(int))",
    "donated": "f = jax.jit(lambda v: negate(v, input_output_aliases={0: 0}), donate_argnums=0)\n"
    "same(f(f(f(x + 0))), -x)",
    "ref": "def f(ref):\n pl.pallas_call(lambda: pltpu.sync_copy(ref.at[:4], ref.at[4:]), [])()\n"
    "same(jax.jit(pl.run_state(f))(x)[4:], x[:4])",
    "no_results": "pl.pallas_call(lambda x_ref: None, [])(x)\nsame(x, x)",
    "interpreted": "same(rejected(x, interpret=True), x)",
    "unread": "assert rejected(x).shape == x.shape",
    "after_a_made_up_result": "same(negate(x + 1), -x - 1)",
    "expected_to_differ": "with pytest.raises(AssertionError):\n same(negate(x), x)",
    "timed_once": "calls = []\ntimeit.timeit(lambda: calls.append(negate(x)), number=1000)\n"
    "assert len(calls) == 1",
    "dot_algorithms": "v = jnp.full((2, 8, 8), 1 + 2**-10)\npresets = lax.DotAlgorithmPreset\n"
    "same(jnp.matmul(v, v * 0 + 1, precision=presets.TF32_TF32_F32_X3), 8 * v)\n"
    "same(jnp.matmul(v, v, precision=presets.BF16_BF16_BF16), 8)",
    "pinned": "from jax._src.state.primitives import pin, unpin\n"
    "def f(v):\n held, spec = pin(v), pl.BlockSpec(memory_space=pl.ANY)\n"
    " options = {'in_specs': [spec], 'out_specs': spec, 'input_output_aliases': {0: 0}}\n"
    " return unpin(pl.pallas_call(lambda *_: None, held, **options)(held))\n"
    "same(jax.jit(f)(x), x)",
    "by_platform": "f = lambda v: lax.platform_dependent(v, mosaic=jnp.negative, default=abs)\n"
    "same(apply(f, x), -x)",
    "cudnn": "q = jnp.ones((1, 8, 2, 8))\n"
    "same(jax.nn.dot_product_attention(q, q, q, implementation='cudnn'), q)",
    "ragged_all_to_all": "def send(u):\n me, peers = lax.axis_index('d'), jnp.arange(8)\n"
    " sizes = peers, (peers <= me) * 1, peers * 0 + me, (peers >= me) * 1\n"
    " return lax.ragged_all_to_all(u, u * 0 - 1, *sizes, axis_name='d')\n"
    "sent = np.arange(64).reshape(8, 8).T\n"
    "same(jax.jit(on_mesh(send))(jnp.arange(64)), np.where(np.tri(8).T, sent, -1).ravel())",
    "narrow_dots": "for t, wide in ('int4', 'int32'), ('float8_e4m3fn', 'f'), ('bfloat16', 'f'):\n"
    " v = jnp.full((2, 8, 300), 3).astype(t)\n"
    " same(jnp.einsum('bik,bjk->bij', v, v, preferred_element_type=wide), 2700)",
}
VERDICTS = {
    name: verdict
    for verdict, group in {"XFAIL": XFAIL, "FAILED": FAILED, "PASSED": PASSED}.items()
    for name in group
}


@pytest.fixture(scope="module")
def output(shared_project):
    assert len(VERDICTS) == len(XFAIL) + len(FAILED) + len(PASSED)
    text = HEADER
    for name, body in {**XFAIL, **FAILED, **PASSED}.items():
        text += f"\n    def test_{name}({'lasting' * name.startswith('fixture')}):\n"
        text += "".join(f"        {line}\n" for line in body.split("\n"))
    path = shared_project.write("test_suite.py", text)
    options = "--pallint-devices=8", "-v", "--tb=short", "--rootdir", shared_project.root
    return run_pytest(*options, path).stdout


@pytest.mark.parametrize("name", VERDICTS)
def test_the_verdict(output, name):
    assert re.search(rf"::test_{name} (\w+)", output)[1] == VERDICTS[name]


def test_a_note_says_where_a_test_ends_and_why(output):
    assert "the test ends here, where it reads an array: the result of test_suite.py:" in output
    assert "internal-error" not in output


SCRIPT = """
    import unittest
    import numpy as np

    def launch():
        def kernel(y_ref):
            y_ref[...] = jnp.ones_like(y_ref)
        return pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), "f"))()

    class Tests(unittest.TestCase):
        def test_with_a_launch(self):
            self.assertEqual(float(launch().sum()), 0)

        def test_without(self):
            self.assertEqual(float(jnp.ones(2).sum()), 2)

    unittest.main(exit=False)
    np.save("saved", launch())
"""


def test_without_simulation_a_script_saves_nothing_and_unittest_skips(project):
    project.write("main.py", SCRIPT)
    command = [sys.executable, "-m", "pallint", "run", "--no-simulate", "--output-format=json"]
    done = subprocess.run([*command, "main.py"], capture_output=True, text=True)
    assert "OK (skipped=1)" in done.stderr and "Traceback" not in done.stderr
    notes = [each["message"] for each in json.loads(done.stdout) if each["name"] == "partial-check"]
    assert [each.partition(" ends here")[0] for each in notes] == ["the test", "the program"]
    assert (done.returncode, sum(p.stat().st_size for p in project.root.glob("*.npy"))) == (0, 0)
