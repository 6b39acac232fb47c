"""A `pl.multiple_of` that is not true of a value which then serves as an index."""

from collections.abc import Iterator

from ..compat.ops import Op
from ..machine.actors import Actor
from ..machine.events import Access, Assumed
from ..machine.run import Run
from ..protocol import Problem
from .helpers.places import at, definitions, problem
from .helpers.wording import source_text, who


def prove(run: Run) -> Iterator[Problem]:
    """A step that touches nothing by the value, as with a copy of no rows, is not harmed by it."""
    if not any(each.counterexample and not each.op.is_internal for each in run.all(Assumed)):
        return
    false: dict[Actor, dict[Op, Assumed]] = {}
    told: set[Op] = set()
    for event in run.events:
        if isinstance(event, Assumed) and not event.op.is_internal and event.op not in told:
            false.setdefault(event.actor, {}).pop(event.op, None)
            false[event.actor] |= {event.op: event} if event.counterexample else {}
        elif isinstance(event, Access) and event.is_sure and (own := false.get(event.actor)):
            indices = {var.maker for path in event.op.paths for var in path.variables}
            makers = (m for op in indices if op for m in (op, *op.makers(lambda v: v.is_integer)))
            if assumed := next((own[maker] for maker in makers if maker in own), None):
                value, factor = assumed.counterexample or (0, 0)
                claim = source_text(assumed.op) or "pl.multiple_of"
                message = f"`{claim}` promises a multiple of {factor}, and the index is not one"
                blamed = [*at(assumed.op, ""), *at(event.op, "the compiler relies on it here")]
                label = f"{who(run, assumed)} has {value}"
                yield problem(message, blamed + definitions(assumed.op), label=label)
                told.add(assumed.op)
                for each in false.values():
                    each.pop(assumed.op, None)
