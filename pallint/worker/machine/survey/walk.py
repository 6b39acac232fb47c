"""Walks a launch's bodies once for all members, with those that do not take a path switched off."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ...compat import ops
from ...compat.ops import Array, AxisKey, Body, Op, Path, Ref, Var
from ..arithmetic import limits
from ..casting import Assignment, askers
from ..rearranging import ranked
from ..run import Run
from ..topology import WARPS
from . import numbers, relevance
from .grid import MemberSteps
from .log import Log, Loop, Records
from .memory import Memory
from .numbers import DATA, Number, Unknown, Unsurveyable, merged, settled, unknown
from .tables import UNWRITTEN
from .windows import variables_of

Instruction = Callable[[], None]
_OPS_FOR_A_UNIT = 4  # of the machine's work


class Walk:
    def __init__(self, run: Run, members: Sequence[Assignment], watched: set[Ref]) -> None:
        """Every access to the `watched` refs is recorded, and of the others those that vary."""
        self._run, self._members, self._watched = run, members, watched
        self.log = Log(len(members))
        self._wanted, refs = relevance.followed(run.launch)
        self._frame: list[Any] = list(map(_first_number, run.launch.variables))
        self.memory = Memory(run, members, refs, self._frame, self.log)
        self._mask = self.log.mask_number(self.memory.active)
        self._positions: dict[AxisKey, Number] = {}
        self._prepared: dict[int, list[Instruction]] = {}
        self._steals = np.zeros(len(members), np.int64)
        self._answers: dict[Hashable, Array] = {}  # to which of a member's steals each belongs

    def launch(self) -> None:
        for program in self._run.launch.programs:
            self._switch(np.array([member.program is program for member in self._members]))
            if self.memory.active.any():
                self._steps(MemberSteps(self._run, self._members, self.memory.active), program.body)
        if any(
            m.loot and len(m.loot) > n for m, n in zip(self._members, self._steals, strict=True)
        ):
            raise Unsurveyable

    def _steps(self, steps: MemberSteps, body: Body) -> None:
        loop, tables = self._begin(None), self.memory.tables
        blocked = {ref: steps.starts(ref) for ref in tables if ref in steps.blocked}
        for count in range(steps.most):
            if count in steps.ends:
                self._switch(steps.counts > count)
            self._round(loop, ())
            self._positions.update(steps.positions(count))
            for ref, starts in blocked.items():
                tables[ref].offsets = [each[count] for each in starts]
            self._execute(body)
        self.log.kinds.append((np.array(loop.clocks), steps.kinds()))
        loop.clocks.append(len(self.log.active))

    def _switch(self, active: Array) -> None:
        self._mask = self.log.mask_number(active)
        self.memory.active = self.log.masks[self._mask]

    @contextmanager
    def _restoring(self, is_uncertain: bool = False) -> Iterator[Array]:
        """Yields the active members, and makes them so again afterwards."""
        memory = self.memory
        before = self._mask, memory.active, memory.is_uncertain
        memory.is_uncertain |= is_uncertain
        yield memory.active
        self._mask, memory.active, memory.is_uncertain = before

    def _begin(self, op: Op | None) -> Loop:
        loop = Loop()
        self.log.loops[op] += [] if self.memory.is_uncertain else [loop]
        return loop

    def _round(self, loop: Loop, state: Sequence[Var]) -> None:
        loop.clocks.append(len(self.log.active))
        loop.states.append([self._frame[var.slot] for var in state])
        self.log.active.append(self._mask)

    def _execute(self, body: Body) -> None:
        if (prepared := self._prepared.get(id(body))) is None:
            twins = relevance.twins(op for op in body.ops if self._wanted.issuperset(op.results))
            prepared = [each for op in body.ops for each in self._prepare(op, twins.get(op))]
            self._prepared[id(body)] = prepared
        self._run.spend(len(prepared) // _OPS_FOR_A_UNIT + 1)
        for instruction in prepared:
            instruction()

    def _prepare(self, op: Op, twin: Var | None) -> Iterator[Instruction]:
        is_wanted = not self._wanted.isdisjoint(op.results)
        if (record := self._recorder(op)) is not None:
            yield record
        if (claimed := relevance.claim(op)) is not None and claimed.constant is None:
            yield self._claim_recorder(op, claimed)
        match action := op.action:
            case ops.Compute():
                if twin is not None:
                    yield partial(_copy, self._frame, op.results[0].slot, twin.slot)
                elif is_wanted:
                    yield numbers.prepare(op, action, self._frame, len(self._members))
            case ops.Position():
                yield lambda: self._position(op, action)
            case ops.Branch():
                yield lambda: self._branch(op, action)
            case ops.Repeat():
                yield lambda: self._repeat(op, action)
            case ops.While():
                yield lambda: self._while(op, action)
            case ops.Scope():
                yield lambda: self._scope(op, action)
            case ops.Warps():
                yield lambda: self._warps(op, action)
            case ops.Steal():
                yield lambda: self._steal(action)
            case ops.Stolen():
                yield lambda: self._stolen(op, action)
            case _:
                yield from self.memory.prepare(op, self._wanted)

    def _recorder(self, op: Op) -> Instruction | None:
        lists = [each for path in op.paths for each in path.lists]
        windows = filter(None, map(self.memory.window, op.paths))
        found = [
            *(var for path in (*op.paths, *lists) for var in path.variables),
            *(var for window in windows for var in variables_of(window)),
            *(var for var in relevance.steering(op) if var.constant is None),
        ]
        variables = list(dict.fromkeys(found))
        is_watched = any(ref in self._watched for path in op.paths for ref in path.refs)
        is_peek = isinstance(op.action, ops.Wait) and op.action.decrements.constant != 1
        if not (variables or lists or is_watched or is_peek):
            return None
        records = self.log.records[op] = Records([*variables, *lists])
        slots = [var.slot for var in variables]
        frame, memory, active = self._frame, self.memory, self.log.active
        clocks, rows = records.clocks, records.rows
        take = operator.itemgetter(*slots) if len(slots) > 1 else lambda f: [f[s] for s in slots]

        def record() -> None:
            values = (*take(frame), *map(memory.read, lists)) if lists else take(frame)
            clocks.append(len(active))
            rows.append(values)
            active.append(self._mask)
            records.is_uncertain |= memory.is_uncertain

        return record

    def _claim_recorder(self, op: Op, claimed: Var) -> Instruction:
        """Records only a claim that is false, or that may be."""
        assert isinstance(op.action, ops.Compute) and op.results[0].dtype is not None
        factor = (op.action.numbers[0] if op.action.numbers else 0) or 1
        fitting = limits(op.results[0].dtype)
        low, high = fitting[0], fitting[-1]

        def record() -> None:
            number = self._frame[claimed.slot]
            if type(number) is not Unknown:
                number = (number % factor != 0) | (number < low) | (number > high)
                if number is False or not np.any(number):
                    return
            self.log.note(number, self._mask)

        return record

    def _position(self, op: Op, action: ops.Position) -> None:
        key = (action.axis, "size") if action.is_size else action.axis
        number = self._positions.get(key, DATA)
        if isinstance(number, np.ndarray):
            number = number.astype(op.results[0].dtype)
        self._frame[op.results[0].slot] = number

    def _assign(self, to: Sequence[Var], given: Sequence[Var]) -> None:
        frame = self._frame
        for var, number in zip(to, [frame[each.slot] for each in given], strict=False):
            frame[var.slot] = number

    def _branch(self, op: Op, action: ops.Branch) -> None:
        frame, cases, which = self._frame, action.cases, self._frame[action.which.slot]
        if type(which) is int or type(which := settled(which, self.memory.active)) is int:
            case = cases[min(max(which, 0), len(cases) - 1)]
            self._execute(case)
            return self._assign(op.results, case.results)
        with self._restoring(type(which) is Unknown) as active:
            results: list[Number] = [which if type(which) is Unknown else 0] * len(op.results)
            for number, case in enumerate(cases):
                if not isinstance(which, Unknown):
                    is_last = number == len(cases) - 1
                    taken = (
                        which >= number if is_last else which == number if number else which <= 0
                    )
                    self._switch(active & taken)
                if (case.ops or op.results) and np.count_nonzero(self.memory.active):
                    self._execute(case)
                    made = zip(case.results, results, strict=False)
                    results = [
                        unknown(old, frame[var.slot])
                        if type(which) is Unknown
                        else merged(self.memory.active, frame[var.slot], old, var)
                        for var, old in made
                    ]
        for var, result in zip(op.results, results, strict=True):
            frame[var.slot] = result

    def _repeat(self, op: Op, action: ops.Repeat) -> None:
        frame, index = self._frame, action.body.parameters[0]
        bounds: Any = [settled(frame[var.slot], self.memory.active) for var in action.bounds]
        low, high, step = bounds

        def goes_on(count: int) -> Number:
            frame[index.slot] = number = low + count * step
            return (number < high if step > 0 else number > high) + 0  # type: ignore[no-any-return]

        def may_go_on(_: int) -> Number:
            frame[index.slot] = uncertain = unknown(*bounds)
            return uncertain

        is_known = Unknown not in map(type, bounds) and type(step) is int and step != 0
        self._loop(op, action, goes_on if is_known else may_go_on)

    def _while(self, op: Op, action: ops.While) -> None:
        def goes_on(_: int) -> Any:
            self._execute(action.test)
            return self._frame[action.test.results[0].slot]

        self._loop(op, action, goes_on)

    def _loop(
        self, op: Op, action: ops.Repeat | ops.While, goes_on: Callable[[int], Number]
    ) -> None:
        """The test that ends a loop counts as a last round."""
        frame, loop, carried = self._frame, self._begin(op), relevance.carried(op)
        left: list[tuple[Array, list[Number]]] = []
        self._assign(carried, action.initial)
        with self._restoring():
            for count in itertools.count():
                self._round(loop, carried)
                if type(verdict := goes_on(count)) is not int:
                    verdict = settled(verdict, self.memory.active)
                if isinstance(verdict, Unknown):
                    self._uncertain_round(op, action.body, verdict)
                    break
                if isinstance(verdict, np.ndarray):
                    left.append((verdict == 0, loop.states[-1]))
                    self._switch(self.memory.active & (verdict != 0))
                elif not verdict:
                    break
                self._execute(action.body)
                self._assign(carried, action.body.results)
        loop.clocks.append(len(self.log.active))
        self._assign(op.results, carried)
        for has_left, state in reversed(left):
            for var, number in zip(op.results, state, strict=False):
                frame[var.slot] = merged(has_left, number, frame[var.slot], var)

    def _uncertain_round(self, op: Op, body: Body, verdict: Unknown) -> None:
        """Stands for any number of rounds."""
        frame, carried = self._frame, relevance.carried(op)
        self.memory.is_uncertain = True
        for ref in op.changed:
            self.memory.forget(ref)
        uncertain = unknown(verdict, *(frame[var.slot] for var in carried))
        self.log.note(uncertain, self._mask)
        for var in carried:
            frame[var.slot] = uncertain
        self._execute(body)
        uncertain = unknown(uncertain, *(frame[var.slot] for var in body.results))
        for var in carried:
            frame[var.slot] = uncertain

    def _scope(self, op: Op, action: ops.Scope) -> None:
        for ref in action.refs:
            self.memory.forget(ref, UNWRITTEN)
        self._execute(action.body)
        self._assign(op.results, action.body.results)

    def _warps(self, op: Op, action: ops.Warps) -> None:
        loop = self._begin(op)
        for self._positions[action.axis] in range(WARPS):
            self._round(loop, ())
            self._execute(action.body)
        loop.clocks.append(len(self.log.active))

    def _slot(self, answer: Path) -> Hashable:
        place = self.memory.place(answer)
        starts = [settled(each, self.memory.active) for each in place.starts] if place else [None]
        if self.memory.is_uncertain or any(type(each) is not int for each in starts):
            raise Unsurveyable
        return answer.ref, *starts

    def _steal(self, action: ops.Steal) -> None:
        if askers(self._run) > 1:
            raise Unsurveyable  # the schedule decides who gets what
        active, slot = self.memory.active, self._slot(action.answer)
        self._steals = self._steals + active
        self._answers[slot] = np.where(active, self._steals, self._answers.get(slot, 0))
        self.log.note(self._steals, self._mask)

    def _stolen(self, op: Op, action: ops.Stolen) -> None:
        steals = self._answers.get(self._slot(action.answer))
        if steals is None or not steals[self.memory.active].all():
            raise Unsurveyable  # another thread has asked
        keys = [axis.key for axis in self._run.launch.axes]
        answers = np.zeros((len(op.results), len(steals)), np.int64)
        for at, (member, count) in enumerate(zip(self._members, steals.tolist(), strict=True)):
            if 0 < count <= len(member.loot):
                position = dict(zip(keys, member.loot[count - 1], strict=False))
                answers[:, at] = [*(position.get(axis, 0) for axis in action.axes), 1]
        for var, answer in zip(op.results, answers, strict=True):
            self._frame[var.slot] = settled(answer.astype(var.dtype), self.memory.active)


def _copy(frame: list[Any], target: int, source: int) -> None:
    frame[target] = frame[source]


def _first_number(var: Var | Ref) -> Number | None:
    if isinstance(var, Ref):
        return None
    if isinstance(var.constant, np.ndarray):
        return ranked(var.constant, len(var.shape))[None]
    return DATA if var.constant is None else var.constant + 0
