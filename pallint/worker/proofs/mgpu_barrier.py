"""On a GPU: a wait that never ends, and a barrier that completes with nobody waiting."""

import itertools
from collections.abc import Iterator

from ..compat import ops
from ..compat.ops import Op
from ..machine.actors import Counter, Waited
from ..machine.events import PhaseOverrun
from ..machine.run import Run
from ..protocol import Problem, TimelineEntry
from .helpers import STRAYING, waits
from .helpers.places import Places, at, context, declaration, history, line, problem, step_condition
from .helpers.wording import actor_text, counter_text, ref_text, who

FOLLOWS_FROM = STRAYING


def prove(run: Run) -> Iterator[Problem]:
    if run.launch.backend == "tpu":
        return
    overruns = [overrun for overrun in waits.phase_overruns(run) if not overrun.wait.is_idle]
    if hanging := waits.hanging_waits(run):
        yield _hang(run, hanging)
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


def _hang(run: Run, hanging: list[Waited]) -> Problem:
    def is_a_consequence(each: Waited) -> tuple[bool, ...]:
        """The others wait for one that gets no arrivals, or only some."""
        phase, total = each.counter.phase, each.counter.total
        return each.op.is_internal, _arrivers(run, each) != [], not (phase and total % phase)

    hanging = sorted(hanging, key=is_a_consequence)
    wait, counter, name = hanging[0], hanging[0].counter, counter_text(hanging[0].counter)
    if counter.ref is None:
        arrived, needed, unit = counter.total, counter.phase, "lanes"
    elif counter.phase:
        arrived = max((counter.total - wait.threshold + counter.phase) // run.arrival, 0)
        needed, unit = counter.phase // run.arrival, "arrivals"
    else:
        arrived, needed, unit = counter.total - counter.consumed, wait.amount, "signals"
    places, help = waits.hang_places(run, hanging), None
    arrivers = _arrivers(run, wait)
    if arrived > 0:
        cause, why = "arrival-count", f"it gets fewer {unit} than it needs"
        places[2:2] = declaration(run, counter.ref) if counter.ref else []
        help = f"Set `num_arrivals={arrived}` on {name}, or add the missing arrivals."
        help = help if unit == "arrivals" else f"Make the count match the {unit} that come."
    elif arrivers == []:
        cause, why = "wait-without-arrival", "nothing in the kernel arrives on it"
        help = f"Arrive on {name} where its data is ready, or start the copy that it is for."
    elif arrivers and all(isinstance(op.action, ops.CopyIn) for op in arrivers):
        cause, why = "wait-without-arrival", "no copy is started for it"
        help = f"Start one copy on {name} for each wait, the first and the last included."
    elif len({each.op for each in hanging}) > 1:
        cause, why = "circular-wait", "the threads that could arrive are waiting too"
    else:
        cause, why = "wait-without-arrival", "no arrival is left to come"
        help = (
            "Wait exactly as often as the barrier completes, under the same conditions as its "
            "arrivals."
        )
    return problem(
        f"the wait on {name} never ends, since {why}",
        places,
        cause,
        label=f"{who(run, wait)} gets {arrived} of {needed} {unit}",
        help=help,
        hangs=True,
        timeline=waits.hang_timeline(run, hanging),
    )


def _arrivers(run: Run, wait: Waited) -> list[Op] | None:
    """Returns the ops that could end a wait. None for a barrier that the hardware provides."""
    if wait.counter.ref is None:
        return None
    users = run.launch.users(wait.counter.ref)
    return [op for op in users if not isinstance(op.action, ops.AwaitPhase | ops.Wait)]


def _ignored(run: Run) -> Counter | None:
    """Returns a barrier that keeps completing with no wait, or whose last copy has none."""
    for each in run.counters if run.is_finished else ():
        if each.ref and each.phase and not each.is_lost and not each.ref.is_internal:
            left = each.total - max((wait.threshold for wait in each.waits), default=0)
            is_copied = any(isinstance(e.op.action, ops.CopyIn) for e in each.signals[-1:])
            if left >= each.phase * (1 if is_copied else 2) and (is_copied or not each.waits):
                return each
    return None


def _copies_per_wait(counter: Counter) -> int:
    """Returns how many copies complete a barrier for each wait, if each line's does so once."""
    copies = len({each.op for each in counter.signals})
    awaited = max((wait.threshold for wait in counter.waits), default=0)
    return copies if counter.total == copies * awaited else 0


def _skipping_a_wait(overrun: PhaseOverrun) -> Places:
    """Returns a condition under which one of the two threads waits less often than it could."""
    held_back = (each for each in overrun.by.actor.trace if isinstance(each, Waited))
    for wait in itertools.chain([overrun.wait], held_back):
        counter = wait.counter
        is_short = counter.phase and counter.total > counter.phase * len(counter.waits)
        if is_short and not wait.op.is_internal and (guard := step_condition(wait.op)):
            return guard[:1]
    return []


def _overrun(run: Run, overrun: PhaseOverrun) -> Problem:
    wait, counter, name = overrun.wait, overrun.wait.counter, counter_text(overrun.wait.counter)
    assert counter.ref is not None
    places = [
        *at(overrun.by.op, "this arrives"),
        *at(wait.op, f"{who(run, wait)} may miss a completion"),
        *declaration(run, counter.ref),
        *history(run, counter.ref, f"{ref_text(counter.ref)} is also used here"),
    ]
    waiter, arriver = (actor_text(run, each.actor) or "the kernel" for each in (wait, overrun.by))
    is_alone = wait.actor is overrun.by.actor
    missing = f"waits until {waiter} has taken that completion"
    timeline = [
        TimelineEntry(arriver, f"completes {name}", counter.signals[0].op.location),
        TimelineEntry(arriver, f"waits on {name}" if is_alone else missing, None, is_missing=True),
        TimelineEntry(arriver, f"completes {name} again", overrun.by.op.location, True),
        TimelineEntry(waiter, f"waits on {name}", wait.op.location, True),
    ]
    message, help = f"{name} can complete a second time before the first is awaited", None
    ignored = _ignored(run)
    is_another = ignored is not None and ignored.ref is not counter.ref
    label = f"{who(run, overrun.by)} arrives"
    label += f", and `num_arrivals` is {counter.phase // run.arrival}" * (not is_another)
    if ignored and ignored.ref and (copies := _copies_per_wait(ignored)) > 1:
        count = copies * ignored.phase // run.arrival
        help = f"Give {ref_text(ignored.ref)} `num_arrivals={count}`, for all of its copies."
        places[1:1] = declaration(run, ignored.ref)[:1]
        if is_another:
            message = f"{counter_text(ignored)} completes {copies} times per wait, so {message}"
    elif ignored and is_another:
        message = f"a wait on {counter_text(ignored)} is missing, so {message}"
        help = f"Wait on {counter_text(ignored)} each time that it completes."
        places[1:1] = line(ignored.signals[-1].op, "nothing waits for this")
    elif guard := _skipping_a_wait(overrun):
        places[2:2] = guard
        help = "If the marked condition skips a wait that is needed, widen it."
        help += " Otherwise let the arriving thread wait on a second barrier." * (not is_alone)
    return problem(
        message,
        places,
        "arrival-count" if is_alone else "no-backpressure",
        label=label,
        help=help,
        timeline=timeline,
    )


def _early_arrivals(run: Run) -> Iterator[Problem]:
    """A named barrier counts whoever comes first, so one use must be over before the next."""
    for counter in run.counters:
        before = counter.previous.signals if counter.previous else []
        for late, early in itertools.product(before, counter.signals):
            is_known = not run.teams[early.actor].has_lost_order
            if is_known and not early.follows(late.actor, late.time):
                message = (
                    f"a thread can arrive at {counter_text(counter)} for its next use, and be "
                    "counted in the place of one that is late for this use"
                )
                places = [*at(early.op, ""), *at(late.op, f"{who(run, late)} may come late")]
                label = f"{who(run, early)} may come early"
                yield problem(message, places, "no-backpressure", label=label)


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
    message = f"{counter_text(counter)} gets an arrival that nothing waits for"
    places = [*at(last.op, "here"), *context(last.op), *history(run, counter.ref, "also used here")]
    return problem(message, places, "arrival-without-wait", label=f"{who(run, last)} arrives")
