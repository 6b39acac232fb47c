"""The variants that a sweep's clauses allow. Ranges are never expanded."""

import ast
import bisect
import functools
import heapq
import itertools
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..entry_syntax import evaluator, names_in
from ..protocol import Point

_MOST_VALUES = 2**21  # of a clause that has to be listed
_MOST_WORK = 2**22  # values listed, before a count or a search is given up
_WORK_OF_A_CLAUSE = 16
_ITEMS = "__pallint_items__"


class ClauseError(Exception):
    """Its text continues "the entry ..."."""


class _TooMuchWork(Exception):
    pass


class Domain(NamedTuple):
    """What one `for` clause, with the `if` clauses after it, allows."""

    places: Sequence[int]  # ascending: the values if they are integers, else their positions
    rows: Sequence[tuple[Any, ...]] | None = None  # otherwise: the clause's variables at each

    def around(self, wish: int) -> set[int]:
        """The nearest place on either side."""
        below = max(bisect.bisect_right(self.places, wish) - 1, 0)
        above = min(bisect.bisect_left(self.places, wish), len(self.places) - 1)
        return {self.places[below], self.places[above]}

    def outwards(self, wish: int) -> Iterator[int]:
        """Every place, the nearest first."""
        at = bisect.bisect_left(self.places, wish)
        above = (self.places[index] for index in range(at, len(self.places)))
        below = (self.places[index] for index in reversed(range(at)))
        return heapq.merge(above, below, key=lambda place: abs(place - wish))


class Clause:
    def __init__(
        self, node: ast.comprehension, earlier: Sequence["Clause"], names: dict[str, Any]
    ) -> None:
        self._names = dict(names)
        self.node, self.variables = node, names_in(node.target)
        used = {name for part in (node.iter, *node.ifs) for name in names_in(part)}
        direct = [at for at, clause in enumerate(earlier) if used & {*clause.variables}]
        self.needs: list[int] = sorted({*direct, *(n for at in direct for n in earlier[at].needs)})
        self._items = evaluator(node.iter)
        row = ast.Tuple([ast.Name(name, ast.Load()) for name in self.variables], ast.Load())
        loop = ast.comprehension(node.target, ast.Name(_ITEMS, ast.Load()), node.ifs, 0)
        self._rows = evaluator(ast.ListComp(row, [loop]))

    def __str__(self) -> str:
        return ast.unparse(self.node).strip()

    def evaluate(self, variables: dict[str, Any]) -> tuple[Domain, int]:
        """The axis, and how many values had to be listed for it."""
        self._names.update(variables)
        items = self._items(self._names)
        is_plain = isinstance(self.node.target, ast.Name)
        if isinstance(items, range) and is_plain and not self.node.ifs:
            return Domain(items if len(items) < 2 or items.step > 0 else items[::-1]), 0
        listed = list(itertools.islice(items, _MOST_VALUES + 1))
        if len(listed) > _MOST_VALUES:
            raise OverflowError
        if isinstance(items, set | frozenset):
            listed.sort(key=repr)  # the same order in every process
        self._names[_ITEMS] = listed
        rows = self._rows(self._names)
        if is_plain and all(_is_integer(value) for (value,) in rows):
            return Domain(sorted({int(value) for (value,) in rows})), len(listed)
        return Domain(range(len(rows)), rows), len(listed)


def _is_integer(value: object) -> bool:
    """Returns whether it is one: NumPy's too, but neither a bool nor the member of an enum."""
    return type(value) is int or (isinstance(value, numbers.Integral) and hasattr(value, "dtype"))


class Space:
    """A point holds one place for each clause. Points compare as their variants do in size."""

    def __init__(self, clauses: Iterable[ast.comprehension], names: dict[str, Any]) -> None:
        """Raises ClauseError, as every method may."""
        self.names = names
        self.clauses: list[Clause] = []
        for node in clauses:
            self.clauses.append(Clause(node, self.clauses, names))
        self._needed = {at for clause in self.clauses for at in clause.needs}
        self._work = 0
        self._axis = functools.lru_cache(256)(self._evaluate)
        self._empty: Clause | None = None
        self.size = self._size()
        first, last = (self.nearest((wish,) * len(self.clauses)) for wish in (-(2**63), 2**63))
        if first is None:
            among = "" if self.size == 0 else " among the first that were tried"
            raise ClauseError(f"has no variant: `{self._empty}` gives no value{among}")
        self.first, self.last = first, last or first

    def axis(self, prefix: Point) -> Domain:
        """Returns the domain of the clause that follows those of `prefix`."""
        needs = self.clauses[len(prefix)].needs
        return self._axis(tuple(place if at in needs else None for at, place in enumerate(prefix)))

    def variables(self, prefix: Sequence[int | None]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for at, place in enumerate(prefix):
            if place is not None:
                rows = self.axis(tuple(each or 0 for each in prefix[:at])).rows
                row = (place,) if rows is None else rows[place]
                found.update(zip(self.clauses[at].variables, row, strict=True))
        return found

    def points(self, prefix: Point = ()) -> Iterator[Point]:
        if len(prefix) == len(self.clauses):
            yield prefix
            return
        for place in self.axis(prefix).places:
            yield from self.points((*prefix, place))

    def nearest(self, wishes: Point, prefix: Point = ()) -> Point | None:
        """The variant that starts with `prefix` and comes closest to the remaining wishes."""
        self._work = 0
        try:
            return self._nearest(wishes, prefix)
        except _TooMuchWork:
            return None

    def _nearest(self, wishes: Point, prefix: Point) -> Point | None:
        if (at := len(prefix)) == len(self.clauses):
            return prefix
        for place in self.axis(prefix).outwards(wishes[at]):
            point = self._nearest(wishes, (*prefix, place))
            if point is not None or at not in self._needed:
                return point
            self._spend(_WORK_OF_A_CLAUSE)
        return None

    def _size(self) -> int | None:
        try:
            return self._count(())
        except _TooMuchWork:
            return None

    def _count(self, prefix: Point) -> int:
        if len(prefix) == len(self.clauses):
            return 1
        self._spend(_WORK_OF_A_CLAUSE)
        places = self.axis(prefix).places
        if places and len(prefix) not in self._needed:
            return len(places) * self._count((*prefix, places[0]))
        return sum(self._count((*prefix, place)) for place in places)

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise _TooMuchWork

    def _evaluate(self, needed: tuple[int | None, ...]) -> Domain:
        clause, variables = self.clauses[len(needed)], self.variables(needed)
        try:
            axis, work = clause.evaluate(variables)
        except OverflowError:
            raise ClauseError(
                f"has a clause that is endless, or has to list more than {_MOST_VALUES:,} values: "
                f"`{clause}`; use a `range`, with a step in place of an `if`"
            ) from None
        except Exception as error:
            values = ", ".join(f"{name}={value!r}" for name, value in variables.items())
            raise ClauseError(
                f"has a clause that fails{values and f' with {values}'}: `{clause}` "
                f"raises {type(error).__name__}: {error}"
            ) from None
        self._work += work
        if not axis.places:
            self._empty = self._empty or clause
        return axis
