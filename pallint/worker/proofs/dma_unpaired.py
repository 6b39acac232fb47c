"""On a TPU: a wait that never ends, a semaphore left above zero, a buffer used before its wait."""

from collections.abc import Iterator

from ..compat import ops
from ..compat.ops import Ref
from ..machine.actors import Counter, Signalled, Waited
from ..machine.events import Race
from ..machine.run import Run
from ..protocol import Problem
from ..sizes import size_text
from .helpers import STRAYING, witnesses
from .helpers.places import Places, at, context, declaration, history, line, problem
from .helpers.wording import counter_text, ref_text, who

FOLLOWS_FROM = STRAYING


def prove(run: Run) -> Iterator[Problem]:
    if run.launch.backend != "tpu":
        return
    if waits := witnesses.hanging_waits(run):
        yield _hang(run, waits)
        return
    leaks: dict[Ref | None, Counter] = {}
    for counter in run.counters if run.is_finished else ():
        if counter.ref and not counter.is_lost and counter.total > counter.consumed:
            leaks.setdefault(counter.ref, counter)
    races = witnesses.races(run, "in flight")
    for ref, leak in leaks.items():
        uses = [race.second.op for race in races if _semaphore(race) is ref]
        yield _leak(run, leak, at(uses[0], "used here") if uses else [])
    for race in (each for each in races if _semaphore(each) not in leaks):
        first, second = race.first, race.second
        message = (
            f"{who(run, second)} {'reads' if second.kind == 'read' else 'overwrites'} "
            f"{witnesses.racing_part(run, race)} before it waits for {witnesses.task_text(first)}"
        )
        places, timeline = witnesses.race_places(run, race), witnesses.race_timeline(run, race)
        yield problem(message, places, "used-in-flight", timeline=timeline)
    if run.is_finished:
        yield from {each.message: each for each in reversed(list(_idle_waits(run)))}.values()


def _semaphore(race: Race) -> Ref | None:
    """Returns the one that tells when the copy has ended."""
    task = race.first.task
    return task.signal.counter.ref if task and task.signal else None


def _idle_waits(run: Run) -> Iterator[Problem]:
    """Kernels note each start in SMEM and wait if it is noted, so a lost start hangs nothing."""
    done = {wait.op for counter in run.counters for wait in counter.waits}
    for op in run.launch.ops:
        wait = op.action
        if isinstance(wait, ops.Wait) and isinstance(wait.amount, ops.Path) and op not in done:
            ref, is_own = wait.amount.ref, wait.semaphore.ref.role == "scratch"
            if is_own and ref.role == "output" and not run.launch.changers(ref):
                message = f"this would wait for a copy to {ref_text(ref)}, and none is ever started"
                places = [*at(op, "here"), *declaration(run, ref)]
                yield problem(message, places, "never-started", is_certain=False)


def _hang(run: Run, waits: list[Waited]) -> Problem:
    wait, counter = waits[0], waits[0].counter
    name, left, cause = counter_text(counter), counter.total - counter.consumed, "extra-wait"
    if counter.ref is None:
        what = f"waits for {name}, not all of which come"
    elif counter.ref.counts != "bytes":
        what = f"waits for {wait.amount} on {name}, which is signalled only up to {left}"
    elif left:
        carried = f"the copies started on it carry only {size_text(left // 8)}"
        what = f"waits on {name} for {size_text(wait.amount // 8)}, and {carried}"
    else:
        what = f"waits on {name} for a copy that is not running"
        cause = cause if counter.total else "never-started"
    message = f"{who(run, wait)} {what}, so it hangs{witnesses.others_waiting(run, waits)}"
    places, timeline = witnesses.hang_places(run, waits), witnesses.hang_timeline(run, waits)
    return problem(message, places, cause, hangs=True, timeline=timeline)


def _leak(run: Run, counter: Counter, consequences: Places) -> Problem:
    assert counter.ref is not None
    signal, name = _unawaited(counter), counter_text(counter)
    if isinstance(signal.op.action, ops.Dma):
        message = f"{who(run, signal)} starts a copy on {name} that is never awaited"
    else:
        fate = ", and the next launch finds it so" if counter.ref.space == "barrier" else ""
        left = counter.total - counter.consumed
        message = f"{name} ends at {left}, not 0{fate}: its signals exceed its waits"
    places = [
        *at(signal.op, "here"),
        *consequences,
        *context(signal.op)[:3],
        *(p for wait in counter.waits[:1] for p in line(wait.op, "it is awaited here")),
        *history(run, counter.ref, f"{ref_text(counter.ref)} is also used here"),
        *declaration(run, counter.ref),
    ]
    is_copy = isinstance(signal.op.action, ops.Dma)
    return problem(message, places, "never-awaited" if is_copy else "leftover-signal")


def _unawaited(counter: Counter) -> Signalled:
    """The first signal that no wait has surely consumed."""
    unseen = (each for each in counter.signals if each.amount and each.task and not each.task.seen)
    return next(unseen, counter.signals[-1])
