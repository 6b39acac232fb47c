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
    casts: dict[Op, list[Wrapped]] = {}  # the two sides of a comparison are one mistake
    for op, wrapped in {each.op: each for each in reversed(run.all(Wrapped))}.items():
        if (use := _use(run, op)) and op.results[0].dtype is not None:
            casts.setdefault(use, []).insert(0, wrapped)
    for use, (wrapped, *others) in casts.items():
        op, dtype = wrapped.op, wrapped.op.results[0].dtype
        assert dtype is not None
        types = [("the type", Positional(each, 0)) for each in op.frames[:1]]
        alike = [place for each in others for place in line(each.op, "this overflows too")]
        end = limits(dtype)[-1 if wrapped.value > 0 else 0]
        yield problem(
            f"a position is cast to {dtype}, which ends at {end}, and wraps round",
            [*at(op, ""), *alike, *types, *line(use, "used here"), *definitions(op)],
            label=f"in {who(run, wrapped).rstrip(',')}, {wrapped.value} becomes {wrapped.result}",
            help=f"Keep the positions in `jnp.int32`, not {dtype}.",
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
