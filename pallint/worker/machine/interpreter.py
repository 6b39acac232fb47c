"""Runs a body for one actor: conditions, loops, scopes and warps. It yields at a blocked wait."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..compat import ops
from ..compat.ops import Body, Op, Ref, Var
from . import computing, counting, memory, paths
from .actors import Actor, LoopPosition, Running, UnknownCondition, Waited
from .computing import Instruction
from .effects import EFFECTS
from .events import Lost
from .run import Run
from .skipping import MayLand, Skipper
from .taint import both
from .topology import WARPS
from .values import UNKNOWN, Given, Item, Value, as_value

_EFFECT_WORK = 40
_ARRAY_WORK = 5
_MOST_ROUNDS = 8  # of a loop of unknown length; beyond that, a note


class Interpreter:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._prepared: dict[int, tuple[list[Instruction], int]] = {}
        self._control: dict[type, Callable[[Actor, Op, Any], Running]] = {
            ops.Branch: self._branch,
            ops.Repeat: self._repeat,
            ops.Scope: self._scope,
            ops.Warps: self._warps,
            ops.While: self._while,
        }
        self.skipper: Skipper | None = None
        self._observed = {op for op, _ in run.launch.observed or ()}
        self.first_frame: list[Any] = list(map(_first_item, run.launch.variables))

    def execute(self, actor: Actor, body: Body) -> Running:
        if (prepared := self._prepared.get(id(body))) is None:
            prepared = [self._prepare(op) for op in body.ops], sum(map(work_of, body.ops)) + 1
            self._prepared[id(body)] = prepared
        self.run.spend(prepared[1])
        frame = actor.frame
        for instruction in prepared[0]:
            if (running := instruction(actor, frame)) is not None:
                yield from running

    def rounds(self, actor: Actor, op: Op | None, may_land: MayLand | None = None) -> Iterator[int]:
        """Counts the rounds to run, of a loop or else of the grid."""
        return self.skipper.rounds(actor, op, may_land) if self.skipper else itertools.count()

    def _prepare(self, op: Op) -> Instruction:
        instruction = self._instruction(op)
        return (
            computing.informed(self.run, op, instruction) if op in self._observed else instruction
        )

    def _instruction(self, op: Op) -> Instruction:
        run, action = self.run, op.action
        if isinstance(action, ops.Compute):
            return computing.prepare(run, op, action)
        if control := self._control.get(type(action)):
            return lambda actor, _: control(actor, op, action)
        effect = EFFECTS[type(action)]
        return lambda actor, _: effect(run, actor, op, action)

    def _decide(self, actor: Actor, op: Op, var: Var) -> int | None:
        item = actor.frame[var.slot]
        if type(item) is Given:
            self.run.steered.add(op)
        return paths.steer(self.run, actor, op, item, "a condition")

    @contextmanager
    def _under_unknown_condition(
        self, actor: Actor, op: Op, items: Sequence[Item]
    ) -> Iterator[None]:
        """For code that may or may not run."""
        before = actor.unknown_condition
        source = self.run.flow.node(*(each.source for each in items if isinstance(each, Value)))
        self.run.flow.used.add(source)
        actor.unknown_condition = before or UnknownCondition(op, source)
        yield
        actor.unknown_condition = before

    def _branch(self, actor: Actor, op: Op, action: ops.Branch) -> Running:
        frame, cases = actor.frame, action.cases
        if (which := self._decide(actor, op, action.which)) is not None:
            which = min(max(which, 0), len(cases) - 1)
            self.run.taken.add((op, which))
            if cases[which].ops:
                yield from self.execute(actor, cases[which])
            if op.results:
                is_given = type(frame[action.which.slot]) is Given
                _assign(frame, op.results, cases[which].results, is_given)
            return
        with self._under_unknown_condition(actor, op, [frame[action.which.slot]]):
            for case in cases:
                yield from self.execute(actor, case)
        for var, *own in zip(op.results, *(case.results for case in cases), strict=True):
            outcomes = [as_value(frame[each.slot], each) for each in (action.which, *own)]
            source = self.run.flow.node(*(each.source for each in outcomes))
            digest = hash(tuple(each.digest for each in outcomes))
            frame[var.slot] = Value(None, both(*(o.taint for o in outcomes[1:])), source, digest)

    def _repeat(self, actor: Actor, op: Op, action: ops.Repeat) -> Running:
        frame, body, before = actor.frame, action.body, actor.loop_position
        index, *carried = body.parameters
        _assign(frame, carried, action.initial)
        low, high, step = (self._decide(actor, op, var) for var in action.bounds)
        if low is None or high is None or not step:
            yield from self._repeat_unknown_times(actor, op, body, action.bounds)
            return
        kind = Given if op in self.run.steered else int
        numbers = range(low, high, step)
        for count in itertools.takewhile(len(numbers).__gt__, self.rounds(actor, op)):
            frame[index.slot] = kind(numbers[count])
            _enter_round(actor, op, count)
            if action.is_parallel:
                parallel = (*before.parallel, (before.iteration, count))
                actor.loop_position = actor.loop_position._replace(parallel=parallel)
            yield from self.execute(actor, body)
            _assign(frame, carried, body.results)
        _leave_loop(actor, before)
        _assign(frame, op.results, carried)

    def _while(self, actor: Actor, op: Op, action: ops.While) -> Running:
        frame, body, before = actor.frame, action.body, actor.loop_position
        _assign(frame, body.parameters, action.initial)
        for count in self.rounds(actor, op):
            yield from self.execute(actor, action.test)
            if not (goes_on := self._decide(actor, op, action.test.results[0])):
                break
            _enter_round(actor, op, count)
            yield from self.execute(actor, body)
            _assign(frame, body.parameters, body.results)
        _leave_loop(actor, before)
        _assign(frame, op.results, body.parameters, op in self.run.steered)
        if goes_on is None:
            yield from self._repeat_unknown_times(actor, op, body, action.test.results)

    def _repeat_unknown_times(
        self, actor: Actor, op: Op, body: Body, bounds: Sequence[Var]
    ) -> Running:
        """Runs a loop of unknown length until another round would clear no more taint."""
        frame, run = actor.frame, self.run
        buffers = [frame[ref.slot] for ref in op.changed if frame[ref.slot] is not None]
        for buffer in buffers:
            buffer.numbers.forget()
        with self._under_unknown_condition(
            actor, op, [frame[var.slot] for var in (*bounds, *body.parameters)]
        ):
            assert actor.unknown_condition is not None
            for var in (*body.parameters, *op.results):
                frame[var.slot] = Value(None, None, actor.unknown_condition.source, len(run.events))
            for _ in range(_MOST_ROUNDS):
                before = [buffer.cells.count() for buffer in buffers]
                yield from self.execute(actor, body)
                if before == [buffer.cells.count() for buffer in buffers]:
                    break
            else:
                run.lose(Lost(op, "what this loop writes"), actor)
                for buffer in buffers:
                    run.untrack(buffer)
            run.flow.used.update(as_value(frame[var.slot], var).source for var in body.results)

    def _scope(self, actor: Actor, op: Op, action: ops.Scope) -> Running:
        """A TPU uses the same memory each time. A GPU's threads meet in their nth visit."""
        run, is_tpu = self.run, self.run.launch.backend == "tpu"
        visit = actor.visits[op] = 0 if is_tpu else actor.visits.get(op, -1) + 1
        actor.pipelines += [actor.time] if op.in_pipeline else []
        for ref in action.refs:
            actor.frame[ref.slot] = memory.buffer_of(run, ref, actor.position, visit)
        yield from self.execute(actor, action.body)
        _assign(actor.frame, op.results, action.body.results)
        for ref in action.refs:
            if is_tpu and ref.counts is None and ref.space != "vmem_shared":
                memory.clear(run, actor.frame[ref.slot])
            elif ref.space == "regs":
                counting.complete(actor, op, "wgmma", 0, assumption="wgmma")

    def _warps(self, actor: Actor, op: Op, action: ops.Warps) -> Running:
        """The warps of a warpgroup start together, and it goes on when all have ended."""
        run = self.run
        if not actor.warps:
            actor.warps = [Actor({}, [], actor) for _ in range(WARPS)]
            run.enlist(actor.warps)
        fork, join = (
            counting.provided(run, (actor, "fork"), 1),
            counting.provided(run, actor, WARPS),
        )

        def work(warp: Actor) -> Running:
            yield from counting.wait(warp, op, fork, 1)
            yield from self.execute(warp, action.body)
            for event, time in zip(reversed(warp.trace), range(warp.time, 0, -1), strict=False):
                if not isinstance(event, Waited) or event.time != time:
                    break
                event.is_idle = True
            counting.signal(run, warp, op, join, 1)

        counting.signal(run, actor, op, fork, 1)
        for number, warp in enumerate(actor.warps):
            warp.position, warp.frame = {**actor.position, action.axis: number}, actor.frame.copy()
            warp.loop_position, warp.unknown_condition = (
                actor.loop_position,
                actor.unknown_condition,
            )
            if self.skipper:
                self.skipper.enlist_warp(warp, op, number)
            run.team.ready.append(work(warp))
        yield from counting.wait(actor, op, join, WARPS)


def _first_item(var: Var | Ref) -> Item | None:
    if isinstance(var, Ref):
        return None
    if isinstance(var.constant, np.ndarray):
        return Value(var.constant, digest=hash(var.constant.tobytes()))
    return UNKNOWN if var.constant is None else var.constant


def work_of(op: Op) -> int:
    if isinstance(op.action, ops.Compute):
        return _ARRAY_WORK if any(var.shape for var in op.results) else 1
    return _EFFECT_WORK * len(op.paths) or _ARRAY_WORK


def _assign(
    frame: list[Any], to: Sequence[Var], given: Sequence[Var], is_given: bool = False
) -> None:
    for var, item in zip(to, [frame[each.slot] for each in given], strict=False):
        frame[var.slot] = Given(item) if is_given and type(item) is int else item


def _enter_round(actor: Actor, loop: Op, count: int) -> None:
    step, iteration, point, _, _, parallel = actor.loop_position
    actor.loop_position = LoopPosition(
        step + loop.in_pipeline, iteration + 1, point, loop, count, parallel
    )


def _leave_loop(actor: Actor, before: LoopPosition) -> None:
    actor.loop_position = before._replace(
        step=actor.loop_position.step, iteration=actor.loop_position.iteration + 1
    )
