"""A cast that changes a known integer which is then compared or used as an index."""

from collections.abc import Iterator

from ..compat import ops
from ..compat.ops import Op
from ..machine.arithmetic import limits
from ..machine.events import Wrapped
from ..machine.run import Run
from ..protocol import Positional, Problem
from .helpers.places import at, definitions, line, problem
from .helpers.wording import who

_ORDERINGS = ("ge", "gt", "le", "lt")


def prove(run: Run) -> Iterator[Problem]:
    """Code that packs or hashes cuts integers short on purpose, but does not order the results."""
    for op, wrapped in {each.op: each for each in reversed(run.all(Wrapped))}.items():
        use, dtype = _use(run, op), op.results[0].dtype
        if use is not None and dtype is not None:
            message = (
                f"{who(run, wrapped)} casts {wrapped.value} to {dtype}, which ends at "
                f"{limits(dtype)[-1 if wrapped.value > 0 else 0]}, so it becomes {wrapped.result}"
            )
            types = [("the type", Positional(each, 0)) for each in op.frames[:1]]
            yield problem(
                message, [*at(op, "here"), *types, *line(use, "used here"), *definitions(op)]
            )


def _use(run: Run, cast: Op) -> Op | None:
    derived = set(cast.results)
    for op in run.launch.ops:
        if any(var in derived for path in op.paths for var in path.variables):
            return op
        if isinstance(op.action, ops.Compute) and not derived.isdisjoint(op.action.operands):
            if op.action.name in _ORDERINGS and not any(
                v.constant is not None for v in op.action.operands
            ):
                return op
            derived.update(var for var in op.results if var.is_integer)
    return None
