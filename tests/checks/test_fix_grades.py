"""A fix is safe only where it has one meaning, and is left out where it would do harm."""

import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl

from pallint.target import Target
from tests.reading import apply_once, findings, program

TPU = Target("tpu")


def kernel(*lines, before=""):
    body = "".join(f"    {line}\n" for line in lines)
    launch = "pl.pallas_call(kernel, jnp.ones((8, 128)), grid=(1,))(jnp.ones((8, 128)))\n"
    return program(f"{before}\ndef kernel(x_ref, y_ref):\n{body}\n{launch}")


def index_map(index):
    return program(f"pl.BlockSpec((8,), lambda i: ({index},))\n")


def grades(text):
    return [found.fix and found.fix.applicability for found in findings(text, TPU)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (kernel("y_ref[...] = x_ref * 2"), "safe"),
        (kernel("y_ref[...] = double(x_ref)", before="def double(v): return v * 2"), "unsafe"),
        (kernel("i = pl.program_id(0)", "y_ref[...] = x_ref[i : i + 8]"), "safe"),
        (
            kernel(
                "y_ref[...] = rows(x_ref, pl.program_id(0))",
                before="def rows(v, i): return v[i : i + 8]",
            ),
            "unsafe",
        ),
        (kernel("x = x_ref", "x += 1", "y_ref[...] = x"), None),
        (index_map("i / 2 + 1"), "safe"),
        (index_map("i / 2 + i / 2"), "unsafe"),
        (program("pl.BlockSpec(lambda i: i, lambda i: i)\n"), None),
    ],
    ids=range(8),
)
def test_the_grade(text, expected):
    assert grades(text) == [expected]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ("jnp.floor(i / 2 - 3)", "safe"),
        ("jnp.floor((3 - i) / 2)", "safe"),
        ("3 - jnp.floor(i / 2)", "safe"),
        ("jnp.floor(jnp.minimum(1 + i * 0.5, 2) % 3)", "safe"),
        ("jnp.floor(3 - i / 2)", "unsafe"),
        ("jnp.floor(3 - i * 0.5)", "unsafe"),
        ("jnp.floor(9 - jnp.maximum(i / 2, 1))", "unsafe"),
        ("jnp.floor(7 % ((i + 2) / 2))", "unsafe"),
        ("3 - i / 2", "unsafe"),
        ("jnp.floor(8 * 2.0 ** -i)", "unsafe"),
    ],
)
def test_a_safe_fix_keeps_the_floor_of_an_index(index, expected):
    text = index_map(index)
    assert grades(text) == [expected]
    after = apply_once(text, findings(text, TPU))
    maps = [eval(each.splitlines()[-1], {"pl": pl, "jnp": jnp}).index_map for each in (text, after)]
    blocks = [[int(each(i)[0] // 1) for i in range(6)] for each in maps]
    assert expected == "unsafe" or blocks[0] == blocks[1]


@pytest.mark.parametrize("other", ["3 - half", "half * 2", "half + half"])
def test_every_use_of_a_fraction_counts(other):
    body = f"def where(i):\n    half = i / 2\n    return jnp.floor(half), jnp.floor({other})\n"
    assert grades(program(f"{body}pl.BlockSpec((8, 8), where)\n")) == ["unsafe"]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("with pytest.raises(ValueError):\n        launch(x)", []),
        ("self.assertRaisesRegex(ValueError, 'integer', launch, x)", []),
        ("def run():\n        launch(x)\n    with pytest.raises(ValueError):\n        run()", []),
        ("launch(x)\n    with pytest.raises(ValueError):\n        launch(x)", ["unsafe"]),
        ("launch(x)\n    with pytest.raises(ValueError):\n        int('x')", ["safe"]),
    ],
)
def test_a_helper_that_is_meant_to_fail_is_not_mended(test, expected):
    helper = (
        "def launch(x):\n    spec = pl.BlockSpec((8, 128), lambda i: (i / 2, 0))\n"
        "    return pl.pallas_call(kernel, x, grid=(2,), in_specs=[spec])(x)\n"
    )
    assert grades(program(f"{helper}def test(self, x):\n    {test}\n")) == expected


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        (index_map("i * (128 / 256)"), index_map("i * 128 // 256")),
        (index_map("1 / 2 * (i + 1)"), index_map("(i + 1) * 1 // 2")),
        (kernel("y_ref.at[0] += x_ref[0]"), kernel("y_ref[0] += x_ref[0]")),
        (
            kernel("i = pl.program_id(0)", "pl.debug_print(f'{i=}')", "y_ref[...] = x_ref[...]"),
            kernel("i = pl.program_id(0)", "pl.debug_print('i={}', i)", "y_ref[...] = x_ref[...]"),
        ),
    ],
    ids=range(4),
)
def test_the_result(text, mended):
    assert apply_once(text, findings(text, TPU)) == mended


def launcher(parameter, wrong, call, before=""):
    """A function that any module can call, and one caller that passes a wrong value."""
    launch = f"pl.pallas_call(copy, jnp.ones(8), {call})(jnp.ones(8))"
    copy = "def copy(x_ref, y_ref, *scratch):\n    y_ref[...] = x_ref[...]\n"
    function = f"def launch({parameter}):\n    {before or 'pass'}\n    return {launch}\n"
    return program(f"{copy}{function}launch({wrong})\n")


SEMANTICS = "grid=(1,), compiler_params=pltpu.CompilerParams(dimension_semantics={})"
HALF = "def half(i):\n    return i / 2, 0\npl.BlockSpec((8, 128), half)\n"
SCALED = """
def kernel(scale, x_ref, y_ref):
    y_ref[...] = x_ref[...] * scale
pl.pallas_call(kernel, jnp.ones(8))(jnp.ones(8), jnp.ones(8))
"""
HOIST = """
def kernel(x_ref, y_ref, *, batched):
    y_ref[...] = x_ref[...]
    {}
pl.pallas_call(partial(kernel, batched=True), jnp.ones(8), grid=(1, 1), interpret=True)(jnp.ones(8))
"""
ADD = "y_ref[...] += pl.program_id(1)"
NESTED = f"     @pl.when(x_ref[0] > 0)\n     def _(): {ADD}"
METHOD = """
class Specs:
    def half(self, i): return (i / 2,)
    def spec(self): return pl.BlockSpec((8,), self.half)
"""
SHARED = {
    "safe": [
        program(METHOD),
        program("def half(i):\n    i /= 2\n    return i + 1, 0\npl.BlockSpec((8, 128), half)"),
        program(HALF),
        program(HALF + "pl.BlockSpec((16, 128), half)"),
        program("def f(n):\n    return pl.BlockSpec((8,), lambda i: (i / n,))"),
        program("S = 2.0\npl.BlockSpec((8,), lambda i: (i * S,))"),
        program(SCALED),
        launcher("", "", "grid=(2.0,)"),
        launcher("n", "16", "grid=grid", before="grid = (np.ceil(n / 8),)"),
        launcher("", "", "in_specs=spec", before="spec = pl.BlockSpec()"),
        launcher("", "", SEMANTICS.format("'arbitrary'")),
        kernel("a, b = x_ref, y_ref", "b[...] = a * 2"),
        kernel("@pl.loop(0, 1)", "def _(i):", "    y_ref[...] = x_ref[i : i + 8]"),
        kernel("@pl.when(x_ref[0, 0] > 0)", "def _():", "    y_ref[...] = jnp.exp(x_ref)"),
        program(HOIST.format(f"if batched:\n{NESTED}")),
    ],
    "unsafe": [
        program("def f(g):\n    return pl.BlockSpec((8,), lambda i: (g(i / 2),))\nf(lambda v: v)"),
        program(METHOD + "    def halves(self): return map(self.half, range(3))"),
        program(HOIST.format(f"@pl.when(batched)\n    def _():\n{NESTED}")),
        program(HALF + "middle = half(3)"),
        program(HALF + "middles = jax.vmap(half)(jnp.arange(3))"),
        program("def half(v):\n    return v / 2\npl.BlockSpec((8,), half)"),
        program("def half(v):\n    return v / 2\npl.BlockSpec((8,), lambda i: (half(i),))"),
        program("half = lambda v: (v / 2,)\npl.BlockSpec((8,), half)\nhalf(3)"),
        program("def f(s):\n    return pl.BlockSpec((8,), lambda i: (i * s,))\nf(2.0)"),
        program("def f(a, b):\n    return pl.BlockSpec(a, b)\nf(lambda i: (i,), (8,))"),
        program(SCALED + "pl.pallas_call(partial(kernel, 2.0), jnp.ones(8))(jnp.ones(8))"),
        program(SCALED + "def other(x_ref, y_ref):\n    kernel(2.0, x_ref, y_ref)"),
        launcher("n", "2.0", "grid=(n,)"),
        launcher("", "", "grid=grid", before="grid = (2.0,); print(grid)"),
        launcher("spec", "pl.BlockSpec()", "in_specs=spec"),
        launcher("spec=None", "", "in_specs=spec", before="spec = spec or pl.BlockSpec()"),
        launcher("s", "pltpu.VMEM((8,), jnp.float32)", "scratch_shapes=s"),
        launcher("s", "'arbitrary'", SEMANTICS.format("s")),
        kernel("def twice(v): return v * 2", "y_ref[...] = twice(x_ref) + twice(1)"),
        kernel(
            "show(x_ref[...], x_ref[...])",
            "y_ref[...] = x_ref[...]",
            before="def show(a, b): pl.debug_print('{} {}', a, b)",
        ),
        program(HOIST.format(f"@pl.when(x_ref[0] > 0)\n    def _():\n     if batched: {ADD}")),
    ],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(text, grade, id=f"{grade}-{number}")
        for grade, texts in SHARED.items()
        for number, text in enumerate(texts)
    ],
)
def test_the_grade_of_code_that_others_may_call(text, expected):
    assert grades(text) == [expected]


def test_a_call_is_hoisted_no_further_than_the_python_condition_around_it():
    text = program(HOIST.format(f"if batched:\n{NESTED}"))
    assert "if batched:\n     program_id_1 =" in apply_once(text, findings(text, TPU))


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        (
            "pl.BlockSpec(\n  # first\n  lambda i: (i,),  # map\n  (8,),  # shape\n)",
            "pl.BlockSpec(\n  (8,),  # shape\n  # first\n  lambda i: (i,),  # map\n)",
        ),
        (
            "pl.BlockSpec(lambda i: (i,),  # map\n  (8,))\n",
            "pl.BlockSpec((8,),\n  lambda i: (i,))  # map\n",
        ),
        (
            "pl.pallas_call(k, o,\n grid_spec=pl.GridSpec(\n     grid=g,\n ),\n"
            " in_specs=[s],  # one\n)",
            "pl.pallas_call(k, o,\n grid_spec=pl.GridSpec(\n     in_specs=[s],  # one\n"
            "     grid=g,\n ),\n)",
        ),
    ],
    ids=range(3),
)
def test_comments_move_with_their_arguments(text, mended):
    assert apply_once(program(text), findings(program(text), TPU)) == program(mended)
