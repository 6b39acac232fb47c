"""Runs a team's actors, each as far as it can go, in an order that is always the same."""

from ..compat import ops
from .actors import Running, Waited
from .events import Hang
from .run import Halted, Run


def run_team(run: Run) -> bool:
    """Returns whether all have come to their end."""
    ready, blocked = run.team.ready, dict[Running, Waited]()
    try:
        while ready or (run.passes_hangs and _release(run, blocked)):
            running = ready.popleft()
            blocked.pop(running, None)
            if (wait := next(running, None)) is not None:
                blocked[running] = wait
                wait.counter.sleepers.append(running)
    except Halted:
        return False
    if blocked and not run.team.has_lost_order:
        run.events.append(Hang(list(blocked.values())))
    return not blocked


def _release(run: Run, blocked: dict[Running, Waited]) -> bool:
    """Lets the first of the waits that hang end. Returns whether there is one."""
    # A warpgroup that waits for its warps goes on once they do.
    hanging = (wait for wait in blocked.values() if not isinstance(wait.op.action, ops.Warps))
    for counter in [wait.counter for wait in hanging][:1]:
        counter.is_lost = True
        run.team.ready.extend(counter.sleepers)
        counter.sleepers.clear()
    return bool(run.team.ready)
