"""Chooses the next variants from those tried so far. The same history gives the same choice."""

import bisect
import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from ..protocol import Point, Tried
from .constants import Constants
from .edges import FEW, FIRST, LAST, Edges
from .space import Domain, Space

Row = tuple[tuple[int, int], ...]  # some of the clauses, each with a place

_ROUND = 32  # the same for any number of workers, which therefore does not change the choice
_REFUSALS_PER_VARIANT = 4  # a refusal costs next to nothing, so it has an allowance of its own
_FIRST_SIZES = (128, 1024, 8, 4096, 512)
_ON_THE_GRAIN = 0.8
_FROM_TABLES = 0.4
_EMPTY, _MOVING_END = 0.08, 0.25
_USES_OF_A_ROW = 3
_MOST_ORDERS = 6
_TRIES_PER_VARIANT = 8
_SHRINK_ROUND = 4


def choose(
    space: Space, history: Sequence[Tried], budget: int, constants: Constants
) -> list[Point]:
    """Returns the next variants, or none at the end. Shrinking may overrun the budget by half."""
    tried = {each.point for each in history}
    if space.size is not None and space.size <= budget:
        return [point for point in space.points() if point not in tried]
    refused = sum(each.is_refused for each in history)
    left = budget - (len(history) - refused)
    if refused >= _REFUSALS_PER_VARIANT * budget:
        left = min(left, 0)
    if not history:
        return _new(_diagonal(space), tried, left)
    edges = Edges(history, constants.numbers)
    mistakes = sorted({mistake for each in history for mistake in each.mistakes})
    smaller = (point for each in mistakes for point in _shrink(each, space, history, edges))
    if chosen := _new(smaller, tried, left + budget // 2):
        return chosen
    count = min(left, max(_ROUND, len(history) // 4))
    explorer = _Explorer(space, history, edges, constants.keys)
    picks = itertools.islice(explorer, max(count, 0) * _TRIES_PER_VARIANT)
    rest = space.points() if space.size is not None else ()
    return _new(picks, tried, count) or _new(rest, tried, count)


def _new(points: Iterable[Point | None], tried: set[Point], most: int) -> list[Point]:
    found: dict[Point, None] = {}
    for point in points if most > 0 else ():
        if point is not None and point not in tried:
            found[point] = None
        if len(found) == most:
            break
    return list(found)


def _diagonal(space: Space) -> Iterator[Point | None]:
    """The ends, and sizes that most functions accept: their launches show the block sizes."""
    yield from (space.first, space.last)
    yield from (space.nearest((size,) * len(space.first)) for size in _FIRST_SIZES)


class _Explorer:
    """Gives each variable its edges as often as their weights ask, and in new company."""

    def __init__(
        self, space: Space, history: Sequence[Tried], edges: Edges, keys: Sequence[Point]
    ) -> None:
        self._space, self._edges = space, edges
        self._random = random.Random(len(history))
        self._tried: set[Point] = set()
        self._uses: Counter[tuple[int, ...]] = Counter()  # of pairs of places, also with itself
        for each in history:
            self._tried.add(each.point)
            # Where one variable was refused, the others have not been tested.
            self._count(each.point, 1 if each.is_refused else _REFUSALS_PER_VARIANT)
        ats = range(len(space.clauses))
        self._grains = [edges.grain(at) if edges.has_refusals else 1 for at in ats]
        widest = [
            max(
                (space.axis(end[:at]) for end in (space.first, space.last)),
                key=lambda axis: len(axis.places),
            )
            for at in ats
        ]
        self._ends = [axis.places[-1] for axis in widest]
        self._few = {at: axis for at, axis in enumerate(widest) if len(axis.places) <= FEW}
        self._rows = list(dict.fromkeys(row for key in keys for row in _matches(key, widest)))

    def __iter__(self) -> Iterator[Point | None]:
        while True:
            if (point := self._pick()) is not None:
                self._tried.add(point)
                self._count(point, _REFUSALS_PER_VARIANT)
            yield point

    def _count(self, point: Point, times: int) -> None:
        for one, other in itertools.product(enumerate(point), repeat=2):
            self._uses[*one, *other] += times

    def _pick(self) -> Point | None:
        """Variables with few values go first: they are often the others' block sizes."""
        chosen = dict(self._row_of_a_table())
        for at, axis in self._few.items():
            if at not in chosen:
                chosen[at] = self._least_used(at, self._edges.weights(axis), chosen)
        point = self._space.first
        for at in range(len(point)):
            if at not in chosen:
                chosen[at] = self._least_used(at, self._weights(point[:at], chosen), chosen)
            wishes = tuple(chosen.get(each, place) for each, place in enumerate(point))
            if (nearest := self._space.nearest(wishes, point[:at])) is None:
                return None
            point, chosen[at] = nearest, nearest[at]
        return point

    def _row_of_a_table(self) -> Row:
        """Sizes that are looked up together would hardly ever meet by chance."""

        def uses(row: Row) -> int:
            return min(self._uses.get((*one, *other), 0) for one in row for other in row)

        if not self._rows or self._random.random() > _FROM_TABLES:
            return ()
        row = min(self._rows, key=uses)
        return row if uses(row) < _USES_OF_A_ROW * _REFUSALS_PER_VARIANT else ()

    def _weights(self, prefix: Point, chosen: dict[int, int]) -> dict[int, int]:
        at, axis = len(prefix), self._space.axis(prefix)
        # What is empty matters by its company, as a group does by where the one before it ends.
        if axis.rows is None and axis.places[0] == 0 and self._random.random() < _EMPTY:
            return {0: FIRST}
        others = [place for each, place in chosen.items() if each not in self._few]
        blocks = [chosen[each] for each, few in self._few.items() if few.rows is None]
        is_on_grain = axis.rows is None and self._random.random() < _ON_THE_GRAIN
        grain = self._grains[at] if is_on_grain else 1
        # Two places by chance, one of any size and one of any magnitude, catch what has no edge.
        share = self._random.random()
        indices = (int(share * len(axis.places)), int(len(axis.places) ** share) - 1)
        wishes = (axis.places[index] // grain * grain for index in indices)
        weights = {max(axis.around(wish)): LAST for wish in wishes}
        weights |= self._edges.weights(axis, others, blocks, grain)
        # An end that moves with another variable is new each time, and would crowd out the rest.
        if axis.places[-1] != self._ends[at] and self._random.random() > _MOVING_END:
            weights = {p: w for p, w in weights.items() if p not in axis.places[-2:]} or weights
        if len(chosen) < len(self._space.clauses) - 1:
            return weights
        before, after = prefix, tuple(chosen[each] for each in sorted(chosen) if each > at)
        untried = {p: w for p, w in weights.items() if (*before, p, *after) not in self._tried}
        return untried or weights

    def _least_used(self, at: int, weights: dict[int, int], chosen: dict[int, int]) -> int:
        def cost(place: int) -> float:
            together = sum(self._uses.get((at, place, *each), 0) for each in chosen.items())
            alone = self._uses.get((at, place, at, place), 0)
            return (1 + alone + 4 * together) * (1 + self._random.random() / 2) / weights[place]

        return min(sorted(weights), key=cost)


def _matches(key: Point, axes: Sequence[Domain]) -> Iterator[Row]:
    """The ways to give the integers of a table's key to variables that can take them."""
    numeric = [at for at, axis in enumerate(axes) if axis.rows is None]
    for order in itertools.islice(itertools.permutations(numeric), _MOST_ORDERS):
        row: dict[int, int] = {}
        for value in key:
            free = (at for at in order if at not in row and value in axes[at].around(value))
            if (at := next(free, None)) is not None:
                row[at] = value
        if row:
            yield tuple(sorted(row.items()))


def _shrink(mistake: int, space: Space, history: Sequence[Tried], edges: Edges) -> list[Point]:
    """Variants that differ from the smallest failing one by a smaller value of one variable."""
    best = min(each.point for each in history if mistake in each.mistakes)
    outcomes = {each.point: each for each in history}
    ats = range(len(best))
    # Two sizes may have to be equal for the mistake to show, so they are also lowered together.
    equal = (tuple(at for at in ats if best[at] == place) for place in best)
    groups = dict.fromkeys([*((at,) for at in ats), *equal])
    lines = [_Line(space, best, group, outcomes, edges) for group in groups]
    steps = (_Line.start, _Line.edges, _Line.between)
    tries = (
        _new(map(line.point, step(line)), {*outcomes}, _SHRINK_ROUND)
        for step in steps
        for line in lines
    )
    return next(filter(None, tries), [])


class _Line:
    """The values of one variable below its value in a failing variant."""

    def __init__(
        self, space: Space, best: Point, group: Point, outcomes: dict[Point, Tried], edges: Edges
    ) -> None:
        """`group` are the clauses that get the value."""
        self._group, at = group, group[0]
        self._space, self._best, self._at, self._outcomes = space, best, at, outcomes
        self._edges, self._axis = edges, space.axis(best[:at])
        self._grain = edges.grain(at) if edges.has_refusals and self._axis.rows is None else 1
        self._below = self._axis.places[: bisect.bisect_left(self._axis.places, best[at])]

    def point(self, place: int) -> Point | None:
        wishes = tuple(place if at in self._group else old for at, old in enumerate(self._best))
        point = self._space.nearest(wishes, self._best[: self._at])
        return point if point is not None and point < self._best else None

    def start(self) -> Sequence[int]:
        return self._below[:1]

    def edges(self) -> Sequence[int]:
        """Returns the edges to try, since a failure that comes and goes would mislead bisection."""
        if len(self._below) <= FEW:
            return self._below
        others = [place for at, place in enumerate(self._best) if at != self._at]
        weights = self._edges.weights(self._axis, blocks=others, grain=self._grain)
        return sorted(p for p, w in weights.items() if w >= FIRST and p < self._best[self._at])

    def between(self) -> Sequence[int]:
        """Thirds of the way from the largest value that passes."""
        passing = (
            point[self._at]
            for point, outcome in self._outcomes.items()
            if not outcome.is_refused
            and point[: self._at] == self._best[: self._at]
            and point == self.point(point[self._at])
        )
        start = max(passing, default=None)
        gap = self._below if start is None else self._below[bisect.bisect(self._below, start) :]
        thirds = (gap[len(gap) * count // 3] for count in (1, 2)) if gap else ()
        return [-(-each // self._grain) * self._grain for each in thirds]
