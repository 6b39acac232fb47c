"""A copy or a signal for a device or a core that does not exist."""

from collections.abc import Iterator

from ..machine.events import StrayPeer
from ..machine.run import Run
from ..protocol import Problem
from .helpers.places import at, context, problem
from .helpers.wording import who


def prove(run: Run) -> Iterator[Problem]:
    for stray in run.all(StrayPeer)[:1]:
        axes = " and ".join(f"`{axis}`" for axis in stray.axes)
        message = (
            "a copy or a signal goes to a device "
            f"{'before the first' if stray.position < 0 else 'after the last'} along {axes}"
        )
        label = f"{who(run, stray)} addresses position {stray.position} of {stray.size}"
        help = "Wrap the position with `% n`, or skip the copy at the edge."
        if any(op.name == "rem" for op in stray.op.makers(lambda var: var.is_integer)):
            help = (
                "Write `% n` in place of `lax.rem`, which keeps the sign."
                if stray.position < 0
                else ""
            )
        places = [*at(stray.op, ""), *context(stray.op)]
        yield problem(message, places, "out-of-range", label=label, help=help, hangs=True)
