"""Scratch that is computed from an output and never read: the two have changed places."""

from collections.abc import Iterator

from ..compat import ops
from ..machine.events import Access
from ..machine.run import Run
from ..protocol import Parameter, Problem
from .helpers import MISPLACING
from .helpers.places import Places, at, problem

FOLLOWS_FROM = (*MISPLACING, "output-never-written", "read-before-init")


def prove(run: Run) -> Iterator[Problem]:
    launch = run.launch
    for scratch in launch.with_role("scratch") if run.is_finished else ():
        users = launch.users(scratch.ref)
        is_unread = all(isinstance(op.action, ops.Store) and not op.action.combiner for op in users)
        if scratch.ref.space != "vmem" or not users or not is_unread:
            continue
        writes = [each for each in run.all(Access) if each.kind != "read"]
        for output in (o for o in launch.with_role("output") if o.ref.shape == scratch.ref.shape):
            derived = run.flow.descendants(w.source for w in writes if w.buffer.ref is output.ref)
            stores = [w for w in writes if w.buffer.ref is scratch.ref and w.source in derived]
            if stores:
                message = (
                    f"`{scratch.name}` is scratch by its position, so the result that it gets "
                    f"from the output `{output.name}` is lost"
                )
                blamed: Places = []
                if launch.function:
                    label = f"`{scratch.name}` is declared here"
                    blamed.append((label, Parameter(launch.function, scratch.name)))
                yield problem(
                    message, [*blamed, *at(stores[-1].op, "stored here"), *scratch.places]
                )
