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
            f"{who(run, stray)} addresses position {stray.position} along {axes}, "
            f"which goes from 0 to {stray.size - 1}"
        )
        yield problem(
            message, [*at(stray.op, "here"), *context(stray.op)], "out-of-range", hangs=True
        )
