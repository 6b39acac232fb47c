"""Scratch that holds a result which nothing reads."""

from collections.abc import Iterator

from ..compat import ops
from ..compat.launch import Operand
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
        own = [each for each in writes if each.buffer.ref is scratch.ref]
        yield from _swapped(run, scratch, writes, own)
        yield from _never_copied_out(run, scratch, own)


def _swapped(
    run: Run, scratch: Operand, writes: list[Access], own: list[Access]
) -> Iterator[Problem]:
    """It is computed from an output of its shape: the two have changed places."""
    launch = run.launch
    for output in (o for o in launch.with_role("output") if o.ref.shape == scratch.ref.shape):
        derived = run.flow.descendants(w.source for w in writes if w.buffer.ref is output.ref)
        if stores := [each for each in own if each.source in derived]:
            message = (
                f"`{scratch.name}` is scratch by its position, so the result that it gets "
                f"from the output `{output.name}` is lost"
            )
            blamed: Places = []
            if launch.function:
                label = f"`{scratch.name}` is declared here"
                blamed.append((label, Parameter(launch.function, scratch.name)))
            yield problem(message, [*blamed, *at(stores[-1].op, "stored here"), *scratch.places])


def _never_copied_out(run: Run, scratch: Operand, own: list[Access]) -> Iterator[Problem]:
    """An aliased output that nothing writes keeps its input, so no other proof misses it."""
    stores = [each for each in own if run.flow.has_input[each.source]]
    idle = [e for e in run.launch.results if e.is_aliased and not run.launch.changers(e.ref)]
    for output in idle[:1] if stores else ():
        yield problem(
            f"nothing reads the result in `{scratch.name}`, and nothing writes `{output.name}`",
            [*at(stores[-1].op, "stored here"), *output.places],
            "never-copied-out",
            help=f"Copy `{scratch.name}` to `{output.name}`, and wait for that copy.",
        )
