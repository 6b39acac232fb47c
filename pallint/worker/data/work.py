"""Counts work, so that a verdict is the same on every machine. A unit takes about a nanosecond."""

import math
from collections.abc import Callable, Iterable

from ..compat import ops
from ..compat.launch import Launch
from ..compat.ops import Body, Op
from ..machine.steps import Steps
from ..machine.topology import WARPS
from .execution import NotComputed
from .products import FLOP_WORK

BUDGET = 10_000_000_000
_SCALAR_WORK, _ARRAY_WORK, _PATH_WORK = 400, 4_000, 6_000
_ELEMENT_WORK = 0.7
# Once this share of the budget is spent, a run ends if at its pace it would take so many budgets.
_SAMPLE, _HOPELESS = 0.1, 4


def of_ops(body: Iterable[Op]) -> float:
    """Returns the work of running each once, apart from the bodies and the copies in them."""
    return _SCALAR_WORK + sum(map(_of_op, body))


def _of_op(op: Op) -> float:
    action = op.action
    arrays = op.results if op.bodies == () else ()
    if isinstance(action, ops.Compute | ops.Store):
        arrays = (*arrays, *op.inputs)
    size = max((math.prod(var.shape) for var in arrays if var.shape), default=0)
    work = _PATH_WORK * len(op.paths) + (
        _ARRAY_WORK + size * _ELEMENT_WORK if size else _SCALAR_WORK
    )
    if isinstance(action, ops.Compute) and action.contraction:
        depth = math.prod(action.operands[0].shape[axis] for axis in action.contraction[0][0])
        work += 2 * depth * math.prod(op.results[0].shape) * FLOP_WORK
    return work


def _at_least(body: Body) -> float:
    """Returns the work that a body does whatever its conditions are."""
    work = of_ops(op for op in body.ops if not op.bodies and op.results == ())
    for op in body.ops:
        match op.action:
            case ops.Compute(contraction=contraction) if contraction:
                work += _of_op(op)
            case ops.Branch(_, cases):
                work += min(map(_at_least, cases))
            case ops.Repeat(bounds, inner) if all(var.constant is not None for var in bounds):
                work += len(range(*(int(var.constant or 0) for var in bounds))) * _at_least(inner)
            case ops.Scope(_, inner):
                work += _at_least(inner)
            case ops.Warps(_, inner):
                work += WARPS * _at_least(inner)
    return work


class Meter:
    """Holds one run to a budget, and tells how far it has come."""

    def __init__(
        self, launch: Launch, budget: int | None, progress: Callable[[float], None] | None = None
    ) -> None:
        self._budget, self._progress = budget or math.inf, progress
        self.spent, self.steps_done = 0.0, 0
        self._next_look = BUDGET * _SAMPLE
        devices = range(math.prod(launch.devices.values()))
        threads = [
            math.prod(a.size or 1 for a in p.axes if a.kind == "thread") for p in launch.programs
        ]
        self._steps = threads[0] * sum(Steps(launch, device).total for device in devices)
        if self._steps * _at_least(launch.programs[0].body) > self._budget:
            raise self._too_large()

    def spend(self, work: float) -> None:
        self.spent += work
        if self.spent > min(self._next_look, self._budget):
            self._next_look = self.spent + BUDGET * _SAMPLE
            share = self.steps_done / max(self._steps, 1)
            if self.spent > self._budget or self.spent > share * _HOPELESS * self._budget > 0:
                raise self._too_large()
            if self._progress:
                self._progress(min(share, 1))

    def _too_large(self) -> NotComputed:
        return NotComputed("it is over the budget of work, which `--simulate` lifts", "budget")
