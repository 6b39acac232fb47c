"""From the text of a sweep to its variants, each written as a plain call."""

import dataclasses
import enum
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pallint.errors import PallintError
from pallint.trace.plan.entries import parse_entry
from pallint.worker.entry_syntax import parse
from pallint.worker.sweep.constants import constants_of
from pallint.worker.sweep.planner import Planner
from pallint.worker.sweep.space import ClauseError, Space


@dataclasses.dataclass
class Tiles:
    rows: int


class Mode(enum.IntEnum):
    FAST = 1

    __str__ = enum.Enum.__str__


NAMES = {
    "itertools": itertools,
    "jnp": jnp,
    "np": np,
    "f32": jnp.float32,
    "bf16": jnp.bfloat16,
    "Tiles": Tiles,
    "Mode": Mode,
    "OPAQUE": [object(), object()],
    "TUNED": {64: 8, 8: 4},
}


def calls(sweep):
    planner = Planner(sweep, NAMES, lambda _: False)
    return [each.call for each in planner.next_round((), 100).variants]


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("f(f32[n, 8], n=n) for n in (2, 1, 2)", ["f(f32[1, 8], n=1)", "f(f32[2, 8], n=2)"]),
        ("f(n ** 2) for n in range(-1, -3, -1)", ["f((-2) ** 2)", "f((-1) ** 2)"]),
        ("f(n) for n in np.arange(2)", ["f(0)", "f(1)"]),
        (
            "f(dt[8], dt) for dt in (bf16, jnp.int8)",
            ["f(bf16[8], bf16)", "f(i8[8], i8)"],
        ),
        ("f(dt[]) for dt in ('f32', 'bfloat16')", ["f(f32[()])", "f(bfloat16[()])"]),
        ("f(f32[shape]) for shape in [(8,), (8, 4)]", ["f(f32[8,])", "f(f32[8, 4])"]),
        ("f(x) for x in (f32[8], i32[], None)", ["f(f32[8])", "f(i32[()])", "f(None)"]),
        ("f(a, b) for a, b in TUNED.items() if b > 4", ["f(64, 8)"]),
        ("f(a, b) for a in (1, 2) for b in range(a)", ["f(1, 0)", "f(2, 0)", "f(2, 1)"]),
        ("f(s) for s in {'b', 'a[]', ' for '}", ["f(' for ')", "f('a[]')", "f('b')"]),
        ("f(t) for t in (Tiles(8), Mode.FAST)", ["f(Tiles(rows=8))", "f(Mode.FAST)"]),
        ("f(g) for n in [3] for g in [lambda: n]", ["f(lambda: 3)"]),
        ("f(o) for o in OPAQUE", ["f([o for o in OPAQUE][0])", "f([o for o in OPAQUE][1])"]),
        (
            "f([n for n in range(n)], lambda n: n, lambda i: n) for n in [2]",
            ["f([n for n in range(2)], lambda n: n, lambda i: 2)"],
        ),
    ],
)
def test_a_variant_is_written_as_a_plain_call(sweep, expected):
    assert calls(sweep) == expected


@pytest.mark.parametrize(
    ("clauses", "complaint"),
    [
        ("for n in range(8, 8)", "no variant: `for n in range.8, 8.` gives no value"),
        ("for m in (1, 2) for n in range(m) if n > 5", "no variant: `for n in range.m. if n > 5`"),
        ("for n in itertools.count()", "endless"),
        ("for n in itertools.count() if n < 0", "endless"),
        ("for n in range(10**30)", "endless"),
        ("for n in 8", "raises TypeError: 'int' object is not iterable"),
        ("for n in range(m) for m in (1, 2)", "raises NameError: name 'm' is not defined"),
        ("for m in (0, 1) for n in range(8 // m)", "fails with m=0: .* ZeroDivisionError"),
    ],
)
def test_a_clause_that_gives_no_list_of_variants_is_named(clauses, complaint):
    with pytest.raises(ClauseError, match=complaint):
        calls(f"f(n) {clauses}")


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("m:f(n) for n range(8)", "is not a valid sweep"),
        ("m:f(n) for n in", "is not a valid sweep"),
        ("m:f(n) for n in 1, 2", "is not a valid sweep"),
        ("m:f(n) if n > 1", "is not a valid call"),
        ("m:f(n) + 1 for n in (1, 2)", "is not a call with clauses"),
        ("m:f(n) for n in (1, 2) for n in (3, 4)", "has two clauses for `n`"),
        ("m:f(n) for n.x in (1, 2)", "assigns to something other than names"),
    ],
)
def test_a_malformed_sweep_is_refused_before_any_code_runs(entry, complaint):
    with pytest.raises(PallintError, match=complaint):
        parse_entry(entry, "/")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(1, 4), st.integers(2, 5), st.tuples(*[st.integers()] * 3))
def test_a_space_agrees_with_the_comprehension(top, step, divisor, wishes):
    text = (
        f"((a, b, c) for a in range(0, {top}, {step}) for b in range(a, 9) "
        f"if (a + b) % {divisor} == 0 for c in range(b % 3 + 1))"
    )
    space, expected = Space(parse(text).generators, {}), list(eval(text))
    assert (list(space.points()), space.size) == (expected, len(expected))
    assert (space.first, space.last) == (expected[0], expected[-1])
    assert space.nearest(wishes) in expected
    assert all(space.nearest(point) == point for point in expected)


LIMITS = {("f32", 96, 2): (700, 1500)}


def helper(size, margin=33):
    return size + margin < max(LIMITS.values())[0]


def test_constants_are_found_in_code_tables_and_callees():
    def function(size):
        return size > 48 * 1024 or helper(size) or np.linspace(0, size)

    found = constants_of([function], lambda name: name == __file__)
    assert ({*found.numbers}, found.keys) == ({49152, 33, 96, 700, 1500}, [(96, 2)])
