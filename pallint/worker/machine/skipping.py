"""Skips the rounds of a loop that the survey has found to repeat those just run.

The machine then sees a shorter loop, with every pair of neighbouring rounds that the long one has.
Actors that wait for one another skip together: each offers its period, until the offers balance.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..compat import ops
from ..compat.ops import Op, Var
from .actors import Actor, LoopPosition
from .balance import Ledger, Parties, ledger_of
from .cells import clip
from .events import Access
from .periods import FEWEST_ROUNDS, Periods, Repetition
from .run import Run
from .survey import relevance
from .survey.kinds import Survey
from .survey.log import Loop
from .survey.tables import Change
from .tiles import Itinerary
from .values import Given, Value

MayLand = Callable[[int, int], bool]  # whether the actor can go from one round to another


class _Mark(NamedTuple):
    """How far an actor and its warps had come when a round began."""

    events: int
    taints: int
    loop_position: LoopPosition
    traces: dict[Actor, tuple[int, int]]  # the lengths of each one's trace and of its skips
    visits: dict[Op, int]


class _Offer(NamedTuple):
    stretch: Repetition
    ledger: Ledger  # of one period
    since: _Mark
    until: _Mark


@dataclass(eq=False)
class _Course:
    """One actor's way through one loop."""

    actor: Actor
    op: Op | None
    loop: Loop
    may_land: MayLand
    count: int = 0  # the first round that it has not begun
    marks: dict[int, _Mark] = field(default_factory=dict)
    offer: _Offer | None = None
    agreed: int = 0  # the periods that it must skip before its next round

    @property
    def depth(self) -> int:
        return sum(bool(relevance.is_loop(op)) for op in self.op.enclosing) if self.op else -1


class Skipper:
    """For one team."""

    def __init__(self, run: Run, survey: Survey, itinerary: Itinerary | None) -> None:
        self._run, self._survey, self._parties = run, survey, Parties(run.team.actors)
        self._itinerary = itinerary
        # Each actor's member, and the clocks of the round that it is in.
        self._places: dict[Actor, tuple[int, range]] = {}
        self._courses: dict[Actor, list[_Course]] = {}
        self._skips: dict[Actor, list[Ledger]] = {}

    def enlist(self, actor: Actor, member: int) -> None:
        self._places[actor] = member, range(len(self._survey.log.active))

    def enlist_warp(self, warp: Actor, op: Op, number: int) -> None:
        loop, (member, _) = self._loop(warp.root, op), self._places[warp.root]
        self._places[warp] = member, range(*loop.clocks[number : number + 2]) if loop else range(0)

    def _loop(self, actor: Actor, op: Op | None) -> Loop | None:
        (member, clocks), loops = self._places[actor], self._survey.log.loops[op]
        start = bisect.bisect_left(loops, clocks.start, key=lambda loop: loop.clocks[0])
        for loop in loops[start : start + (1 if op else len(loops))]:
            if loop.clocks[0] in clocks and self._survey.takes_part(member, loop.clocks[0]):
                return loop
        return None

    def rounds(self, actor: Actor, op: Op | None, may_land: MayLand | None = None) -> Iterator[int]:
        """Counts the rounds to run, of a loop or else of the grid, and skips the others."""
        if actor.unknown_condition is not None or (loop := self._loop(actor, op)) is None:
            yield from itertools.count()
            return
        member, _ = place = self._places[actor]
        periods, itinerary = None, self._itinerary
        itinerary = itinerary if itinerary and (member, loop) in itinerary.lanes else None
        if len(loop.clocks) > FEWEST_ROUNDS + 3 and not (itinerary and itinerary.jumps):
            periods = Periods(self._survey.rounds(member, loop)[: -1 if op else None])
        course = _Course(actor, op, loop, may_land or (lambda *_: True))
        self._courses.setdefault(actor, []).append(course)
        try:
            while True:
                if itinerary:
                    self._follow(course, itinerary)
                if periods and not course.agreed:
                    self._offer(course, periods)
                if course.agreed:
                    self._skip(course)
                self._places[actor] = member, range(*[*loop.clocks[course.count :][:2], 0, 0][:2])
                course.count += 1
                yield course.count - 1
        finally:
            self._courses[actor].remove(course)
            self._places[actor] = place

    def _mark(self, actor: Actor) -> _Mark:
        traces = {a: (len(a.trace), len(self._skips.get(a, ()))) for a in (actor, *actor.warps)}
        run = self._run
        return _Mark(len(run.events), run.taints, actor.loop_position, traces, actor.visits.copy())

    def _follow(self, course: _Course, itinerary: Itinerary) -> None:
        now = course.marks[course.count] = self._mark(course.actor)
        if since := course.marks.get(course.count - 1):
            itinerary.ledgers[course.count - 1].append(self._ledger(since, now))
        if landing := itinerary.jumps.get(course.count):
            self._land(course, course.count - 1, landing)

    def _offer(self, course: _Course, periods: Periods) -> None:
        now = course.marks[course.count] = self._mark(course.actor)
        offers = []
        for stretch in periods.around(course.count):
            since = course.marks.get(course.count - stretch.period)
            # Undefined elements take their way by masks, which the survey does not follow.
            if since is not None and since.taints == now.taints:
                course.offer = _Offer(stretch, self._ledger(since, now), since, now)
                if self._is_steady(course, course.offer):
                    if self._agree(course):
                        return
                    offers.append(course.offer)
        course.offer = next(iter(offers), None)

    def _ledger(self, since: _Mark, until: _Mark) -> Ledger:
        ledger = Ledger()
        for actor in until.traces:
            events, skips = since.traces.get(actor, (0, 0))
            ledger.update(ledger_of(actor.trace[events:]))
            for skipped in self._skips.get(actor, [])[skips:]:
                ledger.update(skipped)
        for op, visit in until.visits.items():
            if isinstance(op.action, ops.Scope) and any(r.space != "regs" for r in op.action.refs):
                ledger[op, next(iter(until.traces))] += visit - since.visits.get(op, -1)
        return +ledger

    def _is_steady(self, course: _Course, offer: _Offer) -> bool:
        """Whether the stretch itself has started all copies that its waits are yet to take."""
        cycles = (course.count - offer.stretch.start) // offer.stretch.period
        events = course.actor.trace[offer.since.traces[course.actor][0] :]
        return all(
            each.total - each.consumed <= cycles * offer.ledger[each.identity, course.actor]
            for each in {event.counter for event in events}
            if not each.phase and offer.ledger[each.identity, course.actor]
        )

    def _agree(self, course: _Course) -> bool:
        """Has the course skip, with the others that it takes, if that leaves all counts alone."""
        return (
            self._try([course])
            or self._try(self._partners(course, lambda each: abs(each.depth - course.depth)))
            or self._try(self._partners(course, lambda each: -each.depth))
        )

    def _partners(self, course: _Course, preference: Callable[[_Course], int]) -> list[_Course]:
        """Returns it, and one course of each actor whose offer shares counts with theirs."""
        chosen, counts = [course], _counts(course)
        offered = [c for own in self._courses.values() for c in own if c.offer and not c.agreed]
        while sharing := [
            each
            for each in offered
            if counts & _counts(each) and not any(_are_nested(each, other) for other in chosen)
        ]:
            chosen.append(min(sharing, key=preference))
            counts |= _counts(chosen[-1])
        return chosen if len(chosen) > 1 else []

    def _try(self, courses: list[_Course]) -> bool:
        offers = [course.offer for course in courses if course.offer]
        if not offers or not (ratios := self._parties.cycles([each.ledger for each in offers])):
            return False
        plans = list(zip(courses, (each.stretch for each in offers), ratios, strict=True))
        times = min(stretch.cycles_from(course.count) // ratio for course, stretch, ratio in plans)
        if times < 1 or not all(
            course.may_land(course.count, course.count + times * ratio * stretch.period)
            for course, stretch, ratio in plans
        ):
            return False
        for course, _, ratio in plans:
            course.agreed = times * ratio
        return True

    def _skip(self, course: _Course) -> None:
        assert course.offer is not None
        actor, cycles = course.actor, course.agreed
        stretch, ledger, since, until = course.offer
        self._skips.setdefault(actor, []).append(Ledger({k: n * cycles for k, n in ledger.items()}))
        actor.loop_position = actor.loop_position._replace(
            step=actor.loop_position.step
            + cycles * (until.loop_position.step - since.loop_position.step),
            iteration=actor.loop_position.iteration
            + cycles * (until.loop_position.iteration - since.loop_position.iteration),
        )
        self._land(course, stretch.start, course.count + cycles * stretch.period)

    def _land(self, course: _Course, start: int, landing: int) -> None:
        """Goes on at a later round. Those from `start` on stand for the ones in between."""
        run, actor = self._run, course.actor
        first = min(mark.events for count, mark in course.marks.items() if count >= start)
        run.repeated.update(
            event
            for event in run.events[first:]
            if type(event) is Access
            and event.buffer.ref in self._survey.arrays
            and actor in (event.actor, event.actor.parent)
        )
        self._restore(course, landing)
        course.count, course.offer, course.agreed = landing, None, 0
        course.marks[landing], run.has_skipped_rounds = self._mark(actor), True

    def _restore(self, course: _Course, landing: int) -> None:
        """Gives the actor the integers that it would have there."""
        op, loop, frame = course.op, course.loop, course.actor.frame
        member, changes = self._places[course.actor][0], self._survey.log.changes
        carried = relevance.carried(op) if op else ()
        for var, number in zip(carried, loop.states[landing], strict=True):
            frame[var.slot] = _item(frame[var.slot], number, member, var, len(self._run.events))
        inside = [op] if op else [each for p in self._run.launch.programs for each in p.body.ops]
        lasting = {
            ref
            for each in inside
            for ref in each.changed
            if frame[ref.slot] and (not ref.scope or (op and ref.scope in op.enclosing))
        }
        for ref in lasting - self._survey.tables:
            frame[ref.slot].numbers.forget()
        start, stop = (
            bisect.bisect(changes, loop.clocks[count], key=lambda change: change.clock)
            for count in (course.count, landing)
        )
        for change in changes[start:stop]:
            if change.ref in lasting and change.active[member]:
                _apply(change, frame[change.ref.slot], member)


def _counts(course: _Course) -> set[object]:
    return {identity for identity, _ in course.offer.ledger} if course.offer else set()


def _are_nested(one: _Course, other: _Course) -> bool:
    return one.actor in (other.actor, other.actor.parent) or other.actor is one.actor.parent


def _item(old: Any, number: Any, member: int, var: Var, digest: int) -> Any:
    own = number[member % len(number), ...] if isinstance(number, np.ndarray) else number
    if isinstance(own, tuple):  # it is not known
        return old._replace(data=None) if isinstance(old, Value) else Value(digest=digest)
    if var.is_integer and not var.shape:
        return int(own) if type(old) is int else Given(own)
    return old._replace(data=own, digest=digest)


def _apply(change: Change, buffer: Any, member: int) -> None:
    if change.place is None:
        buffer.numbers.forget()
        return
    starts = (np.ravel(each)[member % np.size(each)] for each in change.place.starts)
    sides = zip(map(int, starts), *change.place[1:], strict=True)
    box = tuple(range(start, start + size * step, step or 1) for start, size, step in sides)
    values = None if change.values is None else change.values[member % len(change.values), ...]
    if buffer.is_tracked and clip(box, buffer.whole) == box:
        buffer.numbers.write(box, values)
        buffer.cells.write(box, None, None, True)
