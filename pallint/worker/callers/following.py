"""One finding's holes, or those of one `empty`, on their way through a computation."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..checking.checker import CHECKER
from ..checking.visits import Visit, digest_of
from ..chip import host_code
from ..compat import computations
from ..compat.constants import Lazy, given
from ..compat.launch import PADDING, SPOILT
from ..compat.ops import Array
from ..errors import operations
from ..machine.cells import unbroadcast
from ..process.apart import apart
from ..process.state import STATE, Call
from ..process.tags import call_of
from ..protocol import Location, Problem, error_text
from ..results import stand_ins
from . import launches
from .marks import Known, Unfollowed, value_of
from .walk import CallerWalk, Shards, lazy

_EMPTY = Problem(
    "read-before-init",
    "the launch leaves elements of an `empty` array unwritten",
    cause="empty",
    is_padding=True,
)


def holes_of(
    outline: computations.Outline | None, visits: list[Visit], callers: tuple[Location, ...]
) -> Iterator["Hole"]:
    for visit in visits:
        yield from (Hole(problem, visit) for problem in CHECKER.held(visit) if problem.results)
    for equation in outline.empties if outline else ():
        places = [("it is made here", at) for at in _lines(equation, callers)[:1]]
        yield Hole(replace(_EMPTY, places=tuple(places)), None, equation)


def _lines(equation: Any, callers: tuple[Location, ...]) -> tuple[Location, ...]:
    """Returns an equation's lines, or the callers' for an eager one, which has none."""
    return operations.trail(equation) or callers


class Hole:
    def __init__(self, problem: Problem, visit: Visit | None, empty: Any = None) -> None:
        self._problem, self._source, self._empty = problem, visit, empty
        self._visit = visit  # for an `empty`, the first launch that it goes through
        self.key = (visit.context.key, digest_of(visit.tables), problem) if visit else id(empty)
        self.is_settled = False
        self._mixed_at: tuple[Location, ...] | None = None
        self._untouched: list[Lazy] = []  # the marks of the launch's own results
        self._visits: list[Visit] = []
        self._callers: tuple[Location, ...] = ()
        self._is_met = False

    @property
    def site(self) -> Location | None:
        return self._source.context.site if self._source else None

    @property
    def may_be_reported(self) -> bool:
        return not self.is_settled and (not self._problem.is_padding or self._mixed_at is not None)

    def follow(
        self,
        body: Any,
        visits: list[Visit],
        values: Sequence[Lazy | None],
        marks: Sequence[Lazy | None],
        callers: tuple[Location, ...],
    ) -> list[Lazy | None]:
        """Returns the marks of a computation's results."""
        self._visits, self._callers, walk = visits, callers, CallerWalk(self, [], [])
        inputs = [[Known(*each)] for each in zip(values, marks, strict=True)]
        with self._giving_up(walk.trail):
            call = self._visit.prepared.call if self._visit else Call(Location("", 1), ())
            results = apart(call, "tpu", lambda: walk.through(body, inputs))
            if self._source and not self._is_met:
                raise Unfollowed("JAX makes the launch only as it lowers the program")
            # A launch that nothing depends on is made for its own sake.
            is_dropped = self._source is not None and self._source.prepared.call.is_dropped
            return [shards[0].marks for shards in results] + walk.dropped * is_dropped
        return []

    def leave(self, marks: Lazy | None, is_read: bool = False) -> None:
        """Reports it if these marks, which the program keeps or reads, are more than padding."""
        if not self.may_be_reported or (self._problem.is_workspace and not is_read):
            return
        with self._giving_up([]), STATE.standing_aside():
            if marks is None or marks in self._untouched:
                self._report(None if self._problem.is_padding else self._problem)
            elif SPOILT in unbroadcast(marks()):
                self._report(self._as_mixed() if self._problem.is_padding else self._problem)

    def count_valid(self, marks: Lazy) -> float:
        with self._giving_up([]), STATE.standing_aside():
            few = unbroadcast(whole := marks())
            return int(np.count_nonzero(few != SPOILT) * whole.size // max(few.size, 1))
        return 0

    def is_source(self, equation: Any) -> bool:
        call = call_of(equation.params)
        return equation is self._empty or bool(self._source and call is self._source.prepared.call)

    def is_computable(self, equation: Any) -> bool:
        is_made_up = equation.primitive is stand_ins.MADE_UP or host_code.skipped(equation)
        return not (is_made_up or call_of(equation.params) or computations.is_empty(equation))

    def mixed(self, equation: Any) -> None:
        if self._mixed_at is None:
            self._mixed_at = _lines(equation, self._callers)

    def launched(self, equation: Any, operands: list[Shards], devices: int) -> list[Shards] | None:
        """Returns the results of a launch or of the `empty`, and None for another equation."""
        if equation is self._empty:
            marks = np.broadcast_to(np.int8(PADDING), equation.outvars[0].aval.shape)
            return [[Known(None, given(marks))] * devices]
        if call_of(equation.params) is None:
            return None
        holes = {
            at: [each.marks() if each.marks else None for each in shards]
            for at, shards in enumerate(operands)
            if any(each.marks for each in shards)
        }
        if not (holes or self.is_source(equation)):
            return []
        visit = self._visit_of(equation, operands)
        results: list[Shards] = []
        if holes:
            self._visit = self._visit or visit
            passed, is_used = launches.passed_on(visit.launch_with(visit.tables), holes)
            if is_used or any(SPOILT in unbroadcast(each) for shards in passed for each in shards):
                self.mixed(equation)
            if is_used:
                self._report(self._as_mixed() if self._problem.is_padding else self._problem)
            results = [[Known(None, lazy(each)) for each in shards] for shards in passed]
        if self._source and _identity(visit) == _identity(self._source):
            self._is_met = True
            results = results or [[Known()] * len(visit.tables) for _ in equation.outvars]
            for at in self._problem.results:
                results[at] = [self._with_own(at, *each) for each in enumerate(results[at])]
        return results

    def _with_own(self, result: int, device: int, passed: Known) -> Known:
        def own() -> Any:
            return self._own[result][device]

        if (others := passed.marks) is not None:
            return Known(None, given(np.maximum(own(), others())))
        self._untouched.append(own)
        return Known(None, own)

    @functools.cached_property
    def _own(self) -> dict[int, list[Any]]:
        assert self._source is not None
        problem, visit = self._problem, self._source
        if problem.rule == "output-block-revisited":  # any element may be another step's
            shapes = visit.prepared.shapes[len(visit.tables[0]) :]
            whole = {at: np.broadcast_to(np.int8(SPOILT), shapes[at]) for at in problem.results}
            return {at: [marks] * len(visit.tables) for at, marks in whole.items()}
        found = CHECKER.nans.get(problem) or launches.own_holes(visit.launch_with(visit.tables))
        level = PADDING if problem.is_padding else SPOILT

        def chosen(marks: Array) -> Array:
            few = unbroadcast(marks)
            is_own = few != 0 if problem.cause == "zero-length" else few == level
            return np.broadcast_to(is_own * np.int8(level), marks.shape)

        own = {at: list(map(chosen, found[at])) for at in problem.results}
        if not problem.is_padding and not any(lazy(e) for each in own.values() for e in each):
            raise Unfollowed("pallint cannot tell which they are")
        return own

    def _visit_of(self, equation: Any, operands: list[Shards]) -> Visit:
        """Returns the run of the launch that this equation stands for."""
        shapes = [atom.aval.shape for atom in (*equation.invars, *equation.outvars)]
        fitting = [
            visit
            for visit in self._visits
            if visit.prepared.call is call_of(equation.params) and visit.prepared.shapes == shapes
        ]
        if len(fitting) > 1:
            fitting = [visit for visit in fitting if _has_tables(visit, operands)]
        if len(fitting) != 1:
            raise Unfollowed("the operands of a launch are not known")
        return fitting[0]

    @contextlib.contextmanager
    def _giving_up(self, trail: list[Any]) -> Iterator[None]:
        """Catches what cannot be followed: a mistake is then reported, and padding gets a note."""
        try:
            yield
        except Exception as error:
            reason = error if isinstance(error, Unfollowed) else error_text(error)
            message = f"not checked, because {reason}: whether unwritten padding is used"
            lines = _lines(trail[-1], self._callers)[:1] if trail else ()
            places = tuple(("not followed past this", at) for at in lines)
            note = Problem("partial-check", message, places, cause="caller")
            self._report(note if self._problem.may_be_harmless else self._problem)

    def _as_mixed(self) -> Problem:
        problem = self._problem
        uses = [("mixed with valid elements here", at) for at in (self._mixed_at or ())[:1]]
        return replace(
            problem,
            message=f"{problem.message}, and later code mixes that with valid elements",
            places=(*problem.places[:1], *uses, *problem.places[1:]),
        )

    def _report(self, problem: Problem | None) -> None:
        if problem and self._visit and not self.is_settled:
            CHECKER.release(problem, self._visit)
        self.is_settled = True


def _identity(visit: Visit) -> tuple[str, bytes]:
    return visit.context.key, digest_of(visit.tables)


def _has_tables(visit: Visit, operands: list[Shards]) -> bool:
    return all(
        table is None or np.array_equal(table, value_of(shards[device], "a table"))
        for device, tables in enumerate(visit.tables)
        for table, shards in zip(tables, operands, strict=True)
    )
