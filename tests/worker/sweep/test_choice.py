"""The choice of variants, played against predicates that stand for bugs."""

import inspect
from typing import NamedTuple

import pytest

from pallint.trace.options import DEFAULT_VARIANTS
from pallint.worker.entry_syntax import parse
from pallint.worker.protocol import Tried
from pallint.worker.sweep.choice import choose
from pallint.worker.sweep.constants import Constants
from pallint.worker.sweep.space import Space


class Bug(NamedTuple):
    clauses: str
    fails: object
    smallest: tuple
    blocks: object = lambda: (128,)
    constants: Constants = Constants()
    refuses: object = lambda: False
    extents: tuple = ()


def sweep(bug, budget=DEFAULT_VARIANTS):
    """The history of a whole sweep, and its space."""
    space, history = Space(parse(f"f() {bug.clauses}").generators, {}), []
    while points := choose(space, history, budget, bug.constants):
        for point in points:
            variables = space.variables(point)
            refuses, fails, blocks = (
                each(*map(variables.get, inspect.signature(each).parameters))
                for each in (bug.refuses, bug.fails, bug.blocks)
            )
            tried = Tried(point, False, (0,) * fails, blocks, bug.extents)
            history.append(Tried(point, is_refused=True) if refuses else tried)
    return history, space


LENGTHS = "for n in range(65537)"
THREE = "for m in range(8, 8193, 8) for n in range(8, 8193, 8) for k in range(8, 8193, 8)"
ATTENTION = (
    "for batch in range(1, 257) for length in range(1, 65537) for dt in ('f32', 'bf16', 'i8') "
    "for causal in (False, True) for block in (128, 256, 384)"
)
BUGS = {
    "a length of 0": Bug(LENGTHS, lambda n: n == 0, (0,)),
    "an empty group that starts inside a block": Bug(
        "for k in range(128, 513) for a in range(257) for b in range(257 - a)",
        lambda a, b: b == 0 and a % 128 != 0,
        (128, 1, 0),
    ),
    "less than one block": Bug(LENGTHS, lambda n: 64 < n < 128, (65,)),
    "exactly one block": Bug(LENGTHS, lambda n: n == 96, (96,), lambda: (96,)),
    "whole blocks": Bug(LENGTHS, lambda n: n > 0 and n % 384 == 0, (384,), lambda: (384,)),
    "an odd number of whole blocks": Bug(LENGTHS, lambda n: n > 128 and n % 256 == 128, (384,)),
    "a remainder": Bug(LENGTHS, lambda n: n > 640 and n % 640 > 0, (641,), lambda: (640,)),
    "a remainder of one": Bug(LENGTHS, lambda n: n > 1 and n % 128 == 1, (129,)),
    "a block that follows the length": Bug(
        LENGTHS, lambda n: n == 321, (321,), lambda n: (min(n, 320), 128)
    ),
    "32K tokens": Bug(LENGTHS, lambda n: 2**15 <= n < 2**16, (2**15,)),
    "past a limit that nothing shows": Bug(LENGTHS, lambda n: n > 46340, (46341,)),
    "a gap in a tuned table": Bug(
        LENGTHS,
        lambda n: 1500 <= n < 1530,
        (1500,),
        constants=Constants((48, 700, 1500, 1530, 6000)),
    ),
    "one row of a tuned table": Bug(
        f"{THREE} for dt in ('f32', 'bf16')",
        lambda m, n, dt: (n, m, dt) == (3584, 1400, "bf16"),
        (1400, 3584, 8, 1),
        constants=Constants(keys=[(3584, 200 * count) for count in range(1, 8)]),
    ),
    "a nearly full cache": Bug("for n in range(3000)", lambda n: 2816 < n < 2944, (2817,)),
    "a cache that is smaller than the range": Bug(
        LENGTHS, lambda n: n == 3000, (3000,), extents=(3000,)
    ),
    "tokens that just fill the cache": Bug(
        "for new in range(1, 200) for used in range(3000 - new + 1)",
        lambda used, new: used + new == 3000 and new > 1,
        (2, 2998),
        extents=(3000,),
    ),
    "a batch of 2 to 7": Bug(ATTENTION, lambda batch: 2 <= batch <= 7, (2, 1, 0, 0, 128)),
    "a small batch in one dtype": Bug(
        ATTENTION, lambda batch, dt: 2 <= batch <= 7 and dt == "bf16", (2, 1, 1, 0, 128)
    ),
    "a ragged causal length in one dtype": Bug(
        ATTENTION,
        lambda length, block, dt, causal: (
            length > block and length % block > 0 and causal and dt == "i8"
        ),
        (1, 129, 2, 1, 128),
        lambda block: (block,),
    ),
    "one whole block of the chosen size": Bug(
        ATTENTION,
        lambda length, block: length == block == 384,
        (1, 384, 0, 0, 384),
        lambda block: (block,),
    ),
    "two equal sizes": Bug(THREE, lambda m, n: m == n > 8 and m % 128 > 0, (16, 16, 8)),
    "short in one size and ragged in another": Bug(
        THREE, lambda m, k: m < 128 < k and k % 128 > 0, (8, 8, 136)
    ),
    "one step, where most sizes are refused": Bug(
        THREE,
        lambda m, k: k == 128 and m > 256,
        (384, 128, 128),
        refuses=lambda m, n, k: m % 128 or n % 128 or k % 128,
    ),
    "ragged in the one size that is not refused": Bug(
        THREE,
        lambda n: n > 128 and n % 128 > 0,
        (256, 136, 512),
        refuses=lambda m, k: m % 256 or k % 512,
    ),
    "a clause that depends on another": Bug(
        "for total in range(1, 4097) for first in range(total + 1)",
        lambda total, first: first == total > 128,
        (129, 129),
    ),
    "a condition that few values meet": Bug(
        "for m in range(1, 65537) for bm in (96, 128, 256) if m % bm == 0",
        lambda m, bm: m == 3 * bm,
        (288, 96),
        lambda bm: (bm,),
    ),
}


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_an_edge_bug_is_found_and_shrunk_at_the_default_budget(bug):
    history, _ = sweep(bug)
    assert min((each.point for each in history if each.mistakes), default=None) == bug.smallest
    assert sum(not each.is_refused for each in history) <= 1.5 * DEFAULT_VARIANTS


@pytest.mark.parametrize("budget", [1, 7, 60, 249, 250, 1000])
def test_the_budget_is_spent_on_distinct_variants_of_the_space(budget):
    clauses = "for a in range(100) for b in range(a % 4, 4)"
    history, space = sweep(Bug(clauses, lambda: False, ()), budget)
    everything = {(a, b) for a in range(100) for b in range(a % 4, 4)}
    points = {each.point for each in history}
    assert space.size == len(everything) == 250
    assert points <= everything
    assert len(history) == len(points) == min(budget, 250)


def test_the_choice_is_the_same_each_time():
    bug = BUGS["a ragged causal length in one dtype"]
    assert sweep(bug, 50)[0] == sweep(bug, 50)[0]


def test_a_function_that_refuses_everything_is_given_up():
    history, _ = sweep(Bug(THREE, lambda: False, (), refuses=lambda: True), 20)
    assert 20 < len(history) <= 100
