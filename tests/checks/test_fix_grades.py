"""A fix is safe only where it has one meaning, and is left out where it would do harm."""

import pytest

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
