"""On a TPU: a wait that never ends, a semaphore left above zero, a buffer used before its wait."""

from collections.abc import Iterator

from ..compat import ops
from ..compat.ops import Op, Ref
from ..machine.actors import Counter, Signalled, Waited
from ..machine.events import Access, Race
from ..machine.run import Run
from ..protocol import Problem
from ..sizes import size_text
from .helpers import STRAYING, races, waits
from .helpers.places import (
    Places,
    at,
    context,
    declaration,
    history,
    line,
    problem,
    skipping,
    step_condition,
)
from .helpers.races import completion, noun, own_wait, subject, task_text, told
from .helpers.wording import counter_text, ref_text, who

FOLLOWS_FROM = STRAYING


def prove(run: Run) -> Iterator[Problem]:
    if run.launch.backend != "tpu":
        return
    if hanging := waits.hanging_waits(run):
        yield _hang(run, hanging)
        return
    leaks: dict[Ref | None, Counter] = {}
    for counter in run.counters if run.is_finished else ():
        if counter.ref and not counter.is_lost and counter.total > counter.consumed:
            leaks.setdefault(counter.ref, counter)
    in_flight = races.races(run, "in flight")
    for ref, leak in leaks.items():
        early = (e for e in (*in_flight, *races.races(run, "actors")) if _semaphore(e) is ref)
        yield _leak(run, leak, next(early, None))
    yield from (_used_early(run, race) for race in in_flight if _semaphore(race) not in leaks)
    if run.is_finished:
        yield from {each.message: each for each in reversed(list(_idle_waits(run)))}.values()


def _semaphore(race: Race) -> Ref | None:
    """Returns the one that tells when the copy has ended."""
    task, copy = race.first.task, race.first.op.action
    if task and task.signal:
        return task.signal.counter.ref
    return copy.arrival.ref if isinstance(copy, ops.Dma) and copy.arrival else None


def _used_early(run: Run, race: Race) -> Problem:
    first, second, wait = race.first, race.second, own_wait(race.first)
    message, call = f"{subject(race)} before {task_text(first)} is awaited", completion(run, first)
    help, culprit = f"Wait for the earlier copy before this {noun(second)}, not after it.", []
    if wait and wait.loop_position == second.loop_position:
        help = f"Move the {call} above the {noun(second)}."
    elif wait and first.loop_position == second.loop_position and first.kind == "write":
        message = f"a prefetch fills the part of {ref_text(first.buffer.ref)} that is in use"
        help = "Prefetch into another slot than this step uses, or after its last use."
        culprit = at(first.op, f"{who(run, first)} starts it")
    missing = [(second.actor, f"calls {call}")]
    return told(run, race, message, "used-in-flight", missing, help, culprit)


def _idle_waits(run: Run) -> Iterator[Problem]:
    """Kernels note each start in SMEM and wait if it is noted, so a lost start hangs nothing."""
    done = {wait.op for counter in run.counters for wait in counter.waits}
    for op in run.launch.ops:
        wait = op.action
        if isinstance(wait, ops.Wait) and isinstance(wait.amount, ops.Path) and op not in done:
            ref, is_own = wait.amount.ref, wait.semaphore.ref.role == "scratch"
            if is_own and ref.role == "output" and not run.launch.changers(ref):
                message = f"this would wait for a copy to {ref_text(ref)}, and none is ever started"
                places = [*at(op, "the wait"), *declaration(run, ref)]
                yield problem(message, places, "never-started", is_certain=False)


def _hang(run: Run, hanging: list[Waited]) -> Problem:
    wait, counter = hanging[0], hanging[0].counter
    name, left = counter_text(counter), counter.total - counter.consumed
    places, does, cause = waits.hang_places(run, hanging), "waits here", "extra-wait"
    starts = _starts_for(run, wait)
    if counter.ref is None:
        why, help = "not all of them come", "Let every subcore reach the barrier."
    elif counter.ref.counts != "bytes":
        why = "it is not signalled that often" if starts else "nothing signals it"
        does = f"waits for {wait.amount}, and {left} is signalled"
        help = f"Add the missing signal on {name}{', or wait for less' * bool(starts)}."
    elif not starts:
        why, cause = "the copy that it describes is never started", "never-started"
        help = "Call `.start()` on that copy, with its brackets, before the wait."
    elif left:
        why = "it takes more bytes than the copies on it carry"
        does = f"waits for {size_text(wait.amount // 8)}, and they carry {size_text(left // 8)}"
        help = (
            "Start every copy that this waits for, with refs of the size that the wait describes."
        )
    else:
        why, cause = "no copy is running on it", cause if counter.total else "never-started"
        help = _for_a_lone_wait(run, wait, starts)
        if twice := next(_doubled(run, counter), None):
            help = "Start the marked copy on the slot that its wait takes."
            places[1:1] = at(twice.op, f"this starts a second on {counter_text(twice.counter)}")
    message, label = f"the wait on {name} never ends, since {why}", f"{who(run, wait)} {does}"
    timeline = waits.hang_timeline(run, hanging)
    return problem(message, places, cause, label=label, help=help, hangs=True, timeline=timeline)


def _described(op: Op) -> Ref | None:
    """Returns the end of a copy that a wait takes its size from."""
    amount = op.action.amount if isinstance(op.action, ops.Wait) else None
    return amount.ref if isinstance(amount, ops.Path) else None


def _starts_for(run: Run, wait: Waited) -> list[Op]:
    """Returns the signals, or the copies of the ref that a wait describes, on its semaphore."""
    users, ref = run.launch.users(wait.counter.ref) if wait.counter.ref else [], _described(wait.op)
    starts = [op for op in users if isinstance(op.action, ops.Dma | ops.Signal)]
    own = [op for op in starts if ref is None or op in run.launch.users(ref)]
    # A wait may borrow another ref for its size. That ref is then in use for something else.
    is_borrowed = ref and any(op not in users for op in run.launch.changers(ref) if op.paths[1:])
    return starts if is_borrowed else own


def _doubled(run: Run, awaited: Counter) -> Iterator[Signalled]:
    """Yields the copies that went to another of a ref's semaphores while that had one already."""
    for each in run.counters:
        if each.ref is awaited.ref and each.total > each.consumed and len(each.signals) > 1:
            first, second = each.signals[:2]
            is_early = all(wait.time > second.time for wait in each.waits)
            if is_early and first.actor is second.actor and first.op.frames != second.op.frames:
                yield second


def _for_a_lone_wait(run: Run, wait: Waited, starts: list[Op]) -> str:
    """Returns the remedy for a wait without a copy, by what has become of the start."""
    counter, position = wait.counter, wait.loop_position
    alike = [e for e in counter.waits if _described(e.op) is _described(wait.op) and e is not wait]
    if any(each.loop_position == position for each in alike):
        return "Remove one of the two waits: the first has already taken the copy."
    if not (counter.total or run.launch.devices or position.round or any(position.point)):
        return "Start the first copy before the first wait, on the semaphore that this one takes."
    skipped = set(skipping(run, counter.ref) if counter.ref else ()) - set(wait.op.enclosing)
    if any(skipped.intersection(op.enclosing) for op in starts):
        return "Start and wait under matching conditions: a condition skips the copy for this wait."
    return ""


def _leak(run: Run, counter: Counter, race: Race | None) -> Problem:
    """`race` is the first access that meets a running copy on this semaphore."""
    assert counter.ref is not None
    signal, name, sems = _unawaited(counter), counter_text(counter), ref_text(counter.ref)
    uses = at(race.second.op, "used here") if race else []
    # The wait for a later copy may have taken the signal of the one that lacks its own.
    if race and race.first.task and (own := race.first.task.signal) and own.counter is counter:
        signal = own
    written = [op for op in run.launch.users(counter.ref) if isinstance(op.action, ops.Wait)]
    shown = [each.op for each in counter.waits[:1]] or written[:1]
    label, copy = f"{who(run, signal)} starts it", signal.op.action
    places = [
        *at(signal.op, label),
        *uses,
        *(place for op in shown for place in line(op, "a wait on it")),
        *context(signal.op)[:3],
        *history(run, counter.ref, f"{sems} is also used here"),
        *declaration(run, counter.ref),
    ]
    if not isinstance(copy, ops.Dma):
        left = counter.total - counter.consumed
        message = f"{name} is signalled more than it is awaited, and the next launch finds it so"
        help = f"Wait for {left} more on {name}, or signal that much less."
        return problem(message, places, "leftover-signal", label=f"it ends at {left}", help=help)
    message = f"a copy on {name} is never awaited"
    help = f"Call `.wait()` once for each copy on {name}, before "
    help += "the marked use of its buffer." if uses else "the kernel ends."
    is_last = bool(counter.waits and not uses) and _is_last_of_a_series(counter, signal)
    if empty := next(filter(None, (_skipped_if_empty(run, op, signal.op) for op in written)), None):
        message = f"an empty request or group skips the wait for its copy on {name}"
        help = "Move the wait above the marked loop or condition, so that it always runs."
        places[:0], label = empty, "some step does not enter this"
    elif is_last and copy.target.ref.role == "scratch" and not copy.departure:
        message = f"the last step prefetches on {name}, and no step follows to wait for it"
        help = "Start the prefetch only if another step follows, as under `pl.when(i + 1 < n)`."
        if guard := step_condition(signal.op):
            help = "Make the prefetch's condition and the loop's bound agree on the last step."
            places[1:1] = guard
    elif is_last:
        help = f"After the last step, wait for the copies that are still running on {sems}."
    return problem(message, places, "never-awaited", label=label, help=help)


def _is_last_of_a_series(counter: Counter, signal: Signalled) -> bool:
    first, last = counter.signals[0].loop_position, counter.signals[-1].loop_position
    return first.iteration < signal.loop_position.iteration == last.iteration


def _skipped_if_empty(run: Run, wait: Op, start: Op) -> Places:
    """Returns a loop or a condition that a table makes some step skip, and the wait in it."""
    for guard in (op for op in reversed(wait.enclosing) if op not in start.enclosing):
        sources = (op.action for op in guard.makers(lambda var: var.is_integer))
        tables = [each.source.ref for each in sources if isinstance(each, ops.Load)]
        if tables and not guard.is_internal and not any(map(run.launch.changers, tables)):
            events = [*run.all(Access), *(each for actor in run.teams for each in actor.trace)]
            seen = {(each.op, each.loop_position.point) for each in events}
            if {point for op, point in seen if guard in op.enclosing} != {p for _, p in seen}:
                return [*line(guard, ""), *line(wait, "so this wait is skipped")]
    return []


def _unawaited(counter: Counter) -> Signalled:
    """The first signal that no wait has surely consumed."""
    unseen = (each for each in counter.signals if each.amount and each.task and not each.task.seen)
    return next(unseen, counter.signals[-1])
