"""Where data steers a kernel, lets the proofs go on with the values that it had in one run."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..compat import ops
from ..compat.launch import Launch, Observed, place_of
from ..compat.ops import Op
from ..machine.arithmetic import ELEMENTWISE
from ..machine.sameness import steered_by
from ..proofs import prove_decoded
from ..protocol import Problem
from .execution import DataActor
from .operations import array_of

_KEPT_BYTES = 2**26  # later arrays stay unknown, and the proofs keep their note


def is_wanted(proved: Sequence[Problem]) -> bool:
    return any(each.rule == "partial-check" and each.cause in ("data", "values") for each in proved)


class Recorder:
    """Keeps the integers and masks that steer a launch, and that the machine may not know."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._ops, self._room = launch, _frontier(launch), _KEPT_BYTES
        self._observed: Observed = defaultdict(deque)

    def __call__(self, op: Op) -> Callable[[DataActor], None] | None:
        def record(actor: DataActor) -> None:
            values = [array_of(actor.frame, var) for var in op.results]
            self._room -= sum(each.nbytes for each in values if each.shape)
            if self._room > 0 or not any(each.shape for each in values):
                self._observed[op, place_of(actor.position)].append(values)

        return record if op in self._ops else None

    def prove(self, proved: Sequence[Problem]) -> list[Problem]:
        """Returns the notes that remain, and the mistakes that `proved` lacks."""
        known = {(each.rule, each.places[:1]) for each in proved if each.rule != "partial-check"}
        return [
            replace(each, evidence="simulated")
            for each in prove_decoded(replace(self._launch, observed=self._observed))
            if (each.rule, each.places[:1]) not in known
        ]


def _frontier(launch: Launch) -> set[Op]:
    """Returns the ops at which integers that steer come out of memory, or out of floats."""
    masks = (op.inputs[0] for op in launch.ops if op.name == "select_n")
    pending = [*(var for op in launch.ops for var in steered_by(op)), *masks]
    found, seen = set(), set(pending)
    for var in pending:
        if not var.is_integer or (op := var.maker) is None:
            continue
        inputs = [*op.inputs, *(each for body in op.bodies for each in body.results)]
        if isinstance(op.action, ops.Load) or (
            isinstance(op.action, ops.Compute)
            and not (op.action.name in ELEMENTWISE and all(each.is_integer for each in inputs))
        ):
            found.add(op)
        pending += [each for each in inputs if each not in seen]
        seen.update(inputs)
    return found
