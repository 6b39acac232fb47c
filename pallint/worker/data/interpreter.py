"""Runs a body for one actor: conditions, loops, scopes and warps."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..compat import ops
from ..compat.ops import Body, Op, Ref, Var
from ..machine.topology import WARPS
from ..protocol import error_text
from . import memory, operations, work
from .effects import EFFECTS, IDLE
from .execution import DataActor, Execution, Instruction, NotComputed, Running

# It may return what to call after each run of an op that computes or loads values.
Watcher = Callable[[Op], Callable[[DataActor], None] | None]


class DataInterpreter:
    def __init__(self, run: Execution, watcher: Watcher | None = None) -> None:
        self._run, self._watcher = run, watcher
        self._prepared: dict[int, tuple[list[Instruction], list[Op], float]] = {}
        self._control: dict[type, Callable[[Op, Any, DataActor, list[Any]], Running]] = {
            ops.Branch: self._branch,
            ops.Repeat: self._repeat,
            ops.Scope: self._scope,
            ops.Warps: self._warps,
            ops.While: self._while,
        }
        launch = run.launch
        maps = [each.index_map for each in launch.operands if each.index_map]
        bodies = [*maps, *(body for op in launch.ops for body in op.bodies)]
        bodies += [body for each in maps for op in each.walk() for body in op.bodies]
        self._parameters = {var for body in bodies for var in body.parameters}
        self._used = {var for body in bodies for var in body.results}
        for op in reversed([*launch.ops, *(op for each in maps for op in each.walk())]):
            self._used.update(op.inputs if self._matters(op) else ())
        self._remote = {ref for path in run.remote_paths for ref in path.refs}
        self.first_frame = [getattr(var, "constant", None) for var in launch.variables]

    def _matters(self, op: Op) -> bool:
        if isinstance(op.action, ops.Compute | ops.Position | ops.Load):
            return not self._used.isdisjoint(op.results)
        return not isinstance(op.action, IDLE)

    def execute(self, actor: DataActor, body: Body) -> Running:
        instructions, kept, cost = self._prepared.get(id(body)) or self._prepare_body(body)
        self._run.spend(cost)
        frame = actor.frame
        for instruction in instructions:
            try:
                if (running := instruction(actor, frame)) is not None:
                    yield from running
            except Exception as error:
                raise _blamed(error, kept[instructions.index(instruction)]) from None

    def _prepare_body(self, body: Body) -> tuple[list[Instruction], list[Op], float]:
        kept = list(filter(self._matters, body.ops))
        for op in kept:
            self._require_values(op.inputs, op)
        self._require_values(body.results, None)
        self._prepared[id(body)] = list(map(self._prepare, kept)), kept, work.of_ops(kept)
        return self._prepared[id(body)]

    def _require_values(self, variables: Sequence[Var], op: Op | None) -> None:
        if any(v.constant is None and not v.maker and v not in self._parameters for v in variables):
            raise _blamed(NotComputed("it uses a value that only the chip knows"), op)

    def _prepare(self, op: Op) -> Instruction:
        run, action = self._run, op.action
        if control := self._control.get(type(action)):
            return functools.partial(control, op, action)
        if isinstance(action, ops.Compute):
            instruction = operations.prepare(op, action)
        else:
            effect = EFFECTS[type(action)]
            instruction = lambda actor, _: effect(run, actor, op, action)  # noqa: E731
        is_watched = self._watcher and isinstance(action, ops.Compute | ops.Load)
        if not (is_watched and self._watcher and (watch := self._watcher(op))):
            return instruction

        def watched(actor: DataActor, frame: list[Any]) -> None:
            instruction(actor, frame)
            watch(actor)

        return watched

    def _branch(self, op: Op, action: ops.Branch, actor: DataActor, frame: list[Any]) -> Running:
        case = action.cases[min(max(frame[action.which.slot], 0), len(action.cases) - 1)]
        if case.ops or op.results:
            yield from self.execute(actor, case)
            _assign(frame, op.results, case.results)

    def _repeat(self, op: Op, action: ops.Repeat, actor: DataActor, frame: list[Any]) -> Running:
        (index, *carried), outer = action.body.parameters, actor.loop
        _assign(frame, carried, action.initial)
        for count, frame[index.slot] in enumerate(range(*(frame[v.slot] for v in action.bounds))):
            actor.loop = op, count
            yield from self.execute(actor, action.body)
            _assign(frame, carried, action.body.results)
        actor.loop = outer
        _assign(frame, op.results, carried)

    def _while(self, op: Op, action: ops.While, actor: DataActor, frame: list[Any]) -> Running:
        test, body, outer = action.test, action.body, actor.loop
        _assign(frame, body.parameters, action.initial)
        for count in itertools.count():
            yield from self.execute(actor, test)
            if not frame[test.results[0].slot]:
                break
            actor.loop = op, count
            yield from self.execute(actor, body)
            _assign(frame, body.parameters, body.results)
            if op in self._polling_loops:
                self._run.is_polling = True
                yield
        actor.loop = outer
        _assign(frame, op.results, body.parameters)

    @functools.cached_property
    def _polling_loops(self) -> set[Op | None]:
        """Those that may go round until another actor has done something."""
        return {
            op.loop
            for op in self._run.launch.ops
            if isinstance(op.action, ops.Poll) or (isinstance(op.action, ops.Store) and op.results)
        }

    def _scope(self, op: Op, action: ops.Scope, actor: DataActor, frame: list[Any]) -> Running:
        """A TPU uses the same memory each time. A GPU's threads meet in their nth visit."""
        run, is_tpu = self._run, self._run.launch.backend == "tpu"
        visit = actor.visits[op] = 0 if is_tpu else actor.visits.get(op, -1) + 1
        for ref in action.refs:
            own = replace(actor, windows={}) if ref.space == "regs" else actor
            frame[ref.slot] = memory.window_of(run, own, ref, actor.position, visit)
        yield from self.execute(actor, action.body)
        _assign(frame, op.results, action.body.results)
        for ref in filter(self._is_private, action.refs) if is_tpu else ():
            memory.clear(run, frame[ref.slot].view)

    def _is_private(self, ref: Ref) -> bool:
        return ref.counts is None and ref.space != "vmem_shared" and ref not in self._remote

    def _warps(self, op: Op, action: ops.Warps, actor: DataActor, frame: list[Any]) -> Running:
        """The warps of a warpgroup start together, and it goes on when all have ended."""
        warps = [
            replace(
                actor,
                position={**actor.position, action.axis: number},
                frame=frame.copy(),
                visits=dict(actor.visits),
                phases=dict(actor.phases),
            )
            for number in range(WARPS)
        ]
        running = [self.execute(warp, action.body) for warp in warps]
        while running := advanced(running):
            yield
        for key, phase in (each for warp in warps for each in warp.phases.items()):
            actor.phases[key] = max(actor.phases.get(key, 0), phase)


def advanced(actors: Sequence[Running]) -> list[Running]:
    """Runs each as far as it can go, and returns those that have not come to their end."""
    return [each for each in actors if next(each, each) is not each]


def _assign(frame: list[Any], to: Sequence[Var], given: Sequence[Var]) -> None:
    for var, item in zip(to, [frame[each.slot] for each in given], strict=False):
        frame[var.slot] = item


def _blamed(error: Exception, op: Op | None) -> NotComputed:
    """Returns the reason to stop, with the innermost op. No form of an op may crash the run."""
    if not isinstance(error, NotComputed):
        text = error_text(error).partition("\n")[0]
        error = NotComputed(f"pallint cannot compute this `{op and op.name}` ({text})")
    error.op = error.op or op
    return error
