"""On a GPU: a wait that never ends, and a barrier that completes with nobody waiting."""

import itertools
from collections.abc import Iterator

from ..compat import ops
from ..machine.actors import Counter, Waited
from ..machine.events import PhaseOverrun
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, witnesses
from .helpers.places import at, context, declaration, history, problem
from .helpers.wording import actor_text, counter_text, ref_text, who

FOLLOWS_FROM = STRAYING


def prove(run: Run) -> Iterator[Problem]:
    if run.launch.backend == "tpu":
        return
    overruns = [overrun for overrun in witnesses.phase_overruns(run) if not overrun.wait.is_idle]
    if waits := witnesses.hanging_waits(run):
        yield _hang(run, waits)
        return
    # Threads that are out of step miss all their barriers. A lone thread's are each on their own.
    found: dict[object, Problem] = {}
    for overrun in overruns:
        if (key := _scope(run, overrun.wait.counter)) not in found:
            found[key] = _overrun(run, overrun)
    if not run.has_hidden_order and (early := next(_early_arrivals(run), None)):
        found.setdefault(None, early)
    for counter in run.counters if run.is_finished else ():
        if _is_unawaited(run, counter) and (key := _scope(run, counter)) not in found:
            found[key] = _unawaited(run, counter)
    yield from found.values()


def _scope(run: Run, counter: Counter) -> object:
    """Returns its ref if one thread has it to itself, and otherwise None."""
    actors = {each.actor for each in (*counter.signals, *counter.waits)}
    return counter.ref if all(len(run.teams[each].actors) == 1 for each in actors) else None


def _hang(run: Run, waits: list[Waited]) -> Problem:
    wait, counter = waits[0], waits[0].counter
    if counter.ref is None:
        arrived = counter.total
        what = f"which {arrived} of the {counter.phase} lanes that it needs come to"
    elif counter.phase:
        needed = counter.phase // run.arrival
        arrived = (counter.total - wait.threshold + counter.phase) // run.arrival
        what = f"which gets {max(arrived, 0)} of the {needed} arrivals that it needs"
    else:
        arrived = counter.total - counter.consumed
        what = f"for {wait.amount}, and it is signalled only up to {arrived}"
    message = (
        f"{who(run, wait)} waits on {counter_text(counter)}, {what}, so it hangs"
        f"{witnesses.others_waiting(run, waits)}"
    )
    places = witnesses.hang_places(run, waits)
    places[2:2] = declaration(run, counter.ref) if counter.ref and arrived > 0 else []
    cause = "arrival-count" if arrived > 0 else "wait-without-arrival"
    cause = "circular-wait" if len({each.op for each in waits}) > 1 and arrived <= 0 else cause
    return problem(message, places, cause, hangs=True, timeline=witnesses.hang_timeline(run, waits))


def _overrun(run: Run, overrun: PhaseOverrun) -> Problem:
    wait, counter = overrun.wait, overrun.wait.counter
    assert counter.ref is not None
    waiter = "it" if wait.actor is overrun.by.actor else actor_text(run, wait.actor)
    message = (
        f"{who(run, overrun.by)} can complete {counter_text(counter)} a second time before "
        f"{waiter} has waited on it; one completion takes {counter.phase // run.arrival} arrival"
        + "s"
        * (counter.phase > run.arrival)
    )
    places = [
        *at(overrun.by.op, "this arrives"),
        *at(wait.op, "this may miss a completion"),
        *declaration(run, counter.ref),
        *history(run, counter.ref, f"{ref_text(counter.ref)} is also used here"),
    ]
    cause = "arrival-count" if wait.actor is overrun.by.actor else "no-backpressure"
    return problem(message, places, cause, timeline=witnesses.hang_timeline(run, [wait]))


def _early_arrivals(run: Run) -> Iterator[Problem]:
    """A named barrier counts whoever comes first, so one use must be over before the next."""
    for counter in run.counters:
        before = counter.previous.signals if counter.previous else []
        for late, early in itertools.product(before, counter.signals):
            is_known = not run.teams[early.actor].has_lost_order
            if is_known and not early.follows(late.actor, late.time):
                message = (
                    f"{who(run, early)} can arrive at {counter_text(counter)} for its next use "
                    f"before {actor_text(run, late.actor)} has come to this one, and be counted "
                    "in its place"
                )
                places = [*at(early.op, "this may come early"), *at(late.op, "this may come late")]
                yield problem(message, places, "no-backpressure")


def _is_unawaited(run: Run, counter: Counter) -> bool:
    """Threads may release the last slots of a queue to nobody, if the barrier is then done with."""
    if not counter.phase or counter.ref is None or counter.is_lost or counter.ref.is_internal:
        return False
    awaited = max((wait.threshold for wait in counter.waits), default=0)
    left = [each for each in counter.signals if each.total > awaited]
    if not left or any(each.task for each in left):
        return False
    actor, users = left[0].actor.root, run.launch.users(counter.ref)
    if not any(isinstance(op.action, ops.AwaitPhase) for op in users):
        return counter.total >= 2 * counter.phase or len(run.teams[actor].actors) == 1
    is_used_again = actor.visits.get(counter.ref.scope or left[0].op, 0) > counter.visit
    return len(run.teams[actor].actors) == 1 or (
        is_used_again and counter.total >= awaited + counter.phase
    )


def _unawaited(run: Run, counter: Counter) -> Problem:
    assert counter.ref is not None
    last = counter.signals[-1]
    message = f"{who(run, last)} arrives on {counter_text(counter)}, and nothing waits for that"
    places = [*at(last.op, "here"), *context(last.op), *history(run, counter.ref, "also used here")]
    return problem(message, places, "arrival-without-wait")
