"""Finds the stretches in which a loop's rounds repeat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..compat.ops import Array

FEWEST_ROUNDS = 3  # of a stretch are run before any is skipped, and at least two periods
_MOST_PERIODS = 32  # that are tried; only the time depends on it


class Repetition(NamedTuple):
    period: int
    start: int
    stop: int

    def cycles_from(self, count: int) -> int:
        """Returns how many periods can be skipped from this round on. The last round stays."""
        return (self.stop - 1 - count) // self.period


class Periods:
    def __init__(self, kinds: Array) -> None:
        """`kinds` has a number for each round, equal for those that do the same."""
        self._edges: dict[int, tuple[Array, Array]] = {}
        reach = np.arange(len(kinds))  # how far each round can skip by a shorter period
        for period in _candidates(kinds):
            repeats = np.concatenate(([False], kinds[period:] == kinds[:-period], [False]))
            starts, stops = np.flatnonzero(np.diff(repeats)).reshape(-1, 2).T + np.c_[[0, period]]
            firsts = starts + _kept(period)
            is_useful = stops - firsts > period
            is_useful[is_useful] = reach[firsts[is_useful]] < stops[is_useful] - 1
            if is_useful.any():
                self._edges[period] = starts[is_useful], stops[is_useful]
            for first, stop in zip(firsts[is_useful], stops[is_useful], strict=True):
                reach[first:stop] = np.maximum(reach[first:stop], stop - 1)

    def __bool__(self) -> bool:
        return bool(self._edges)

    def all(self) -> list[Repetition]:
        pairs = ((p, pair) for p, edges in self._edges.items() for pair in zip(*edges, strict=True))
        return [Repetition(period, int(start), int(stop)) for period, (start, stop) in pairs]

    def around(self, count: int) -> Iterator[Repetition]:
        """Yields the stretches in which rounds can be skipped from this one on, longest first."""
        for period, (starts, stops) in reversed(self._edges.items()):
            if (at := int(starts.searchsorted(count - _kept(period), "right")) - 1) >= 0:
                stretch = Repetition(period, int(starts[at]), int(stops[at]))
                yield from [stretch] * (stretch.cycles_from(count) > 0)


def shortened(kinds: Array) -> tuple[Array, int]:
    """Returns the rounds without those that their longest stretch can skip, and their number."""
    stretches = Periods(kinds).all()
    if not stretches:
        return kinds, 0
    period, start, _ = longest = max(stretches, key=lambda each: each.stop - each.start)
    first = start + _kept(period)
    count = longest.cycles_from(first) * period
    return np.concatenate((kinds[:first], kinds[first + count :])), count


def _kept(period: int) -> int:
    return max(2 * period, FEWEST_ROUNDS)


def _candidates(kinds: Array) -> list[int]:
    """Returns the distances from a round to the next few of its kind."""
    order = np.argsort(kinds, kind="stable")
    gaps = [(order[n:] - order[:-n])[kinds[order[n:]] == kinds[order[:-n]]] for n in (1, 2, 3)]
    return [gap for gap in np.unique(np.concatenate(gaps)).tolist() if 3 * gap < len(kinds)][
        :_MOST_PERIODS
    ]
