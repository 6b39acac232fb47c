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
from .helpers.places import Places, at, context, declaration, history, line, problem, skipping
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
        uses = [race.second.op for race in in_flight if _semaphore(race) is ref]
        yield _leak(run, leak, at(uses[0], "used here") if uses else [])
    yield from (_used_early(run, race) for race in in_flight if _semaphore(race) not in leaks)
    if run.is_finished:
        yield from {each.message: each for each in reversed(list(_idle_waits(run)))}.values()


def _semaphore(race: Race) -> Ref | None:
    """Returns the one that tells when the copy has ended."""
    task = race.first.task
    return task.signal.counter.ref if task and task.signal else None


def _used_early(run: Run, race: Race) -> Problem:
    first, second, wait = race.first, race.second, own_wait(race.first)
    message = f"{subject(race)} before {task_text(first)} is awaited"
    missing, culprit = [(second.actor, f"calls {completion(run, first)}")], []
    if wait is None:
        help = f"Wait for that copy before the {noun(second)}, and not after it."
    elif wait.loop_position == second.loop_position:
        help = f"Move the {completion(run, first)} above the {noun(second)}."
    elif first.loop_position == second.loop_position and first.kind == "write":
        message = (
            f"a copy for a later step fills the part of {ref_text(first.buffer.ref)} that is in use"
        )
        help = (
            "Prefetch into another slot than this step uses, or start the copy after its last use."
        )
        culprit = at(first.op, f"{who(run, first)} starts it")
    else:
        help = (
            f"Call {completion(run, first)} before the {noun(second)}, in place of the later wait."
        )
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
    name, left, cause = counter_text(counter), counter.total - counter.consumed, "extra-wait"
    places, does = waits.hang_places(run, hanging), "waits here"
    skipped = skipping(run, counter.ref) if counter.ref else []
    if counter.ref is None:
        why, help = (
            "not all of them come",
            "Let every subcore reach the barrier, under no condition.",
        )
    elif counter.ref.counts != "bytes":
        why, does = (
            "it is not signalled that often",
            f"waits for {wait.amount}, and {left} is signalled",
        )
        help = "Signal as much as is awaited: wait for less, or add the missing signal." * bool(
            left
        )
        if not _starters(run, counter.ref):
            why, help = "nothing signals it", f"Signal {name} from the peer that this waits for."
    elif left:
        why = "it takes more bytes than the copies on it carry"
        does = f"waits for {size_text(wait.amount // 8)}, and they carry {size_text(left // 8)}"
        help = "Describe the copy for the wait with refs of the same size as for the start."
    else:
        why, cause = "no copy is running on it", cause if counter.total else "never-started"
        help = _for_a_lone_wait(run, wait, skipped)
        if twice := next(_doubled(run, counter), None):
            help = (
                "Start the marked copy on the slot that its wait takes, not on "
                f"{counter_text(twice.counter)}."
            )
            places[1:1] = at(twice.op, "this starts a second copy on a slot that is in use")
    return problem(
        f"the wait on {name} never ends, since {why}",
        places,
        cause,
        label=f"{who(run, wait)} {does}",
        help=help,
        hangs=True,
        timeline=waits.hang_timeline(run, hanging),
    )


def _doubled(run: Run, awaited: Counter) -> Iterator[Signalled]:
    """Yields the copies that went to another of a ref's semaphores while that had one already."""
    for each in run.counters:
        if each.ref is awaited.ref and each.total > each.consumed and len(each.signals) > 1:
            first, second = each.signals[:2]
            is_early = all(wait.time > second.time for wait in each.waits)
            if is_early and first.actor is second.actor and first.op.frames != second.op.frames:
                yield second


def _starters(run: Run, ref: Ref | None) -> list[Op]:
    """Returns the ops that start a copy on a semaphore, or signal it."""
    users = run.launch.users(ref) if ref else []
    return [op for op in users if isinstance(op.action, ops.Dma | ops.Signal)]


def _for_a_lone_wait(run: Run, wait: Waited, skipped: list[Op]) -> str:
    """Returns the remedy for a wait without a copy, by what has become of the start."""
    starts, position = _starters(run, wait.counter.ref), wait.loop_position
    earlier = [each for each in wait.counter.waits if each is not wait]
    if not starts:
        return "Call `.start()` on the copy, with its brackets, before the wait."
    if any(each.loop_position == position and each.op is not wait.op for each in earlier):
        return "Remove one of the two waits: the first has already taken the copy."
    is_first = bool(position.loop or position.point) and not any((position.round, *position.point))
    if is_first and not wait.counter.total and not run.launch.devices:
        return "Start the first copy before the first wait, on the semaphore that this one takes."
    if any(
        guard in op.enclosing and guard not in wait.op.enclosing
        for guard in skipped
        for op in starts
    ):
        return (
            "Start and wait under matching conditions: the marked one skips the copy for this wait."
        )
    return ""


def _leak(run: Run, counter: Counter, consequences: Places) -> Problem:
    assert counter.ref is not None
    signal, name = _unawaited(counter), counter_text(counter)
    all_waits = [op for op in run.launch.users(counter.ref) if isinstance(op.action, ops.Wait)]
    places = [
        *at(signal.op, f"{who(run, signal)} starts it"),
        *consequences,
        *(
            p
            for op in [w.op for w in counter.waits[:1]] or all_waits[:1]
            for p in line(op, "the wait")
        ),
        *context(signal.op)[:3],
        *history(run, counter.ref, f"{ref_text(counter.ref)} is also used here"),
        *declaration(run, counter.ref),
    ]
    if not isinstance(signal.op.action, ops.Dma):
        fate = ", which the next launch inherits" if counter.ref.space == "barrier" else ""
        message = f"{name} is signalled more than it is awaited, and ends above zero{fate}"
        left = counter.total - counter.consumed
        help = f"Wait for {left} more on {name}, or signal that much less."
        return problem(message, places, "leftover-signal", label=f"it ends at {left}", help=help)
    message, label = f"a copy on {name} is never awaited", f"{who(run, signal)} starts it"
    help = (
        "Call `.wait()` on the copy, with its brackets, before its buffer is used and the "
        "kernel ends."
    )
    if empty := next(filter(None, (_empty_loop(run, op) for op in all_waits)), None):
        loop, wait = empty
        message = (
            f"an empty request or group skips the loop that waits on {name}, so its copy is "
            "never awaited"
        )
        help = "Move the wait above the loop, so that it runs for an empty request too."
        places[:0] = [*line(loop, ""), *line(wait, "so this wait is skipped")]
        label = "this loop can have no iterations"
    elif (
        counter.waits
        and signal.loop_position.iteration > counter.signals[0].loop_position.iteration
    ):
        if signal.op.action.target.ref.role == "scratch" and not signal.op.action.departure:
            message = f"the last step prefetches on {name}, and no step follows to wait for it"
            help = "Start the prefetch only if another step follows, as under `pl.when(i + 1 < n)`."
        else:
            help = (
                "After the last step, wait for the copies that are still running on "
                f"{ref_text(counter.ref)}."
            )
    elif all_waits:
        help = f"Wait once for each copy on {name}, under the same conditions as its start."
    return problem(message, places, "never-awaited", label=label, help=help)


def _empty_loop(run: Run, wait: Op) -> tuple[Op, Op] | None:
    """Returns the wait with a loop around it, if the data leaves that loop empty on some step."""
    events = [*run.all(Access), *(e for actor in run.teams for e in actor.trace)]
    for loop in (op for op in wait.enclosing if op in run.steered and not op.is_internal):
        if isinstance(loop.action, ops.Repeat | ops.While):
            seen = {(e.op, e.loop_position.point) for e in events}
            inside = {point for op, point in seen if loop in op.enclosing}
            if inside != {point for _, point in seen}:
                return loop, wait
    return None


def _unawaited(counter: Counter) -> Signalled:
    """The first signal that no wait has surely consumed."""
    unseen = (each for each in counter.signals if each.amount and each.task and not each.task.seen)
    return next(unseen, counter.signals[-1])
