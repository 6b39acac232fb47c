"""Runs a team's actors, each as far as it can go, in an order that is always the same."""

from .actors import Running, Waited
from .events import Hang
from .run import Halted, Run


def run_team(run: Run) -> bool:
    """Returns whether all have come to their end."""
    ready, blocked = run.team.ready, dict[Running, Waited]()
    try:
        while ready:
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
