"""Wording, places and fix grades of the five founding mistakes."""

import pytest

from pallint.target import Target
from tests.reading import apply_once, findings, names, program

TPU = Target("tpu")


def only(text, target=TPU):
    (found,) = findings(text, target)
    return found


def pointed_at(text, place):
    (row, start), (_, end) = place.span
    return text.split("\n")[row - 1][start - 1 : end - 1]


def in_kernel(line, **bound):
    return program(f"""
def kernel(x_ref, o_ref, sem, *, n):
    {line}
    o_ref[...] = x_ref[...]

def launch(x, n):
    body = partial(kernel, n={bound.get("n", "n")})
    return pl.pallas_call(body, x, grid=(2,), scratch_shapes=[pltpu.SemaphoreType.REGULAR])(x)
""")


@pytest.mark.parametrize(
    ("index", "culprit", "mended", "grade"),
    [
        ("i / 2", "i / 2", "i // 2", "safe"),
        ("i * 0.5", "i * 0.5", "i // 2", "safe"),
        ("0.25 * (i + 1)", "0.25 * (i + 1)", "(i + 1) // 4", "safe"),
        ("i / 2.0 + 1", "i / 2.0", "i // 2 + 1", "safe"),
        ("2.0", "2.0", "2", "safe"),
        ("i * 2.0", "i * 2.0", "i * 2", "safe"),
        ("i / 2 * 4", "i / 2", "i // 2 * 4", "unsafe"),
        ("i * (128.0 / scale)", "128.0 / scale", "i * int(128.0 / scale)", "unsafe"),
        ("i * 0.3", "i * 0.3", None, None),
        ("jnp.ceil(i / 2)", "i / 2", None, None),
    ],
)
def test_a_float_index(index, culprit, mended, grade):
    template = "def spec(scale):\n    return pl.BlockSpec((8, 128), lambda i: ({}, 0))\n"
    text = program(template.format(index))
    found = only(text)
    assert (found.name, pointed_at(text, found.place)) == ("index-map-non-integer", culprit)
    assert (found.fix and found.fix.applicability) == grade
    assert apply_once(text, [found]) == program(template.format(mended or index))


def test_a_float_constant_is_a_related_place_and_is_left_alone():
    text = program("HALF = 0.5\nspec = pl.BlockSpec((8,), lambda i: (i * HALF,))\n")
    found = only(text)
    assert pointed_at(text, found.related[0].place) == "0.5"
    assert found.fix.applicability == "unsafe"
    assert "HALF = 0.5" in apply_once(text, [found])


def test_a_shared_helper_has_no_safe_fix():
    text = program("""
def half(i):
    return i / 2

RATE = half(3)
spec = pl.BlockSpec((8,), lambda i: (half(i),))
""")
    assert only(text).fix.applicability == "unsafe"


@pytest.mark.parametrize(
    ("amount", "severity", "mended", "grade"),
    [
        ("1.5", "error", None, None),
        ("n - 0.5", "error", None, None),
        ("2.0", "note", "2", "safe"),
        ("4 / 2", "note", "int(4 / 2)", "safe"),
        ("n / 2", "warning", "n // 2", "unsafe"),
        ("pl.program_id(0) / 2", "warning", "jnp.int32(pl.program_id(0) / 2)", "unsafe"),
    ],
)
def test_a_float_amount(amount, severity, mended, grade):
    text = in_kernel(f"pl.semaphore_wait(sem, {amount})")
    found = only(text)
    assert (found.name, found.severity) == ("semaphore-value-non-integer", severity)
    assert (found.fix and found.fix.applicability) == grade
    assert apply_once(text, [found]) == in_kernel(f"pl.semaphore_wait(sem, {mended or amount})")


def test_a_fraction_is_said_to_be_truncated():
    assert only(in_kernel("pl.semaphore_wait(sem, n / 2)", n="3")).message == (
        "the amount 1.5 silently becomes 1"
    )


def test_a_split_print_keeps_labels_order_and_trailing_text():
    call = "pl.debug_print('at {},{}: x={} done', pl.program_id(0), 3, x_ref[...])"
    text = in_kernel(call)
    assert apply_once(text, [only(text)]) == text.replace(
        call,
        "pl.debug_print('at {},{}', pl.program_id(0), 3)\n"
        "    pl.debug_print('x={}', x_ref[...])\n"
        "    pl.debug_print('done')",
    )


def test_a_print_on_one_line_with_its_condition_stays_under_it():
    text = in_kernel("if n: pl.debug_print('{} {}', x_ref[...], x_ref[...])")
    mended = "if n: pl.debug_print('{}', x_ref[...]); pl.debug_print('{}', x_ref[...])"
    assert apply_once(text, [only(text)]) == in_kernel(mended)


def test_a_missing_import_comes_with_the_fix():
    text = "from jax.experimental import pallas as pl\n\npl.BlockSpec((8,), lambda i: (i > 0,))\n"
    assert "import jax.numpy as jnp\n" in apply_once(text, [only(text)])


def test_prints_are_left_alone_outside_kernels_and_for_the_interpreter():
    assert names("def f(a):\n    jax.debug.print('{} {}', jnp.ones(4), a[...])\n", TPU) == []
    guarded = "if n.interpret: pl.debug_print('{} {}', x_ref[...], x_ref[...])"
    assert findings(in_kernel(guarded), TPU) == []
