"""A race in words: both accesses, what would order them, and their timeline."""

from collections.abc import Iterator
from itertools import islice

from ...compat import ops
from ...compat.ops import Op
from ...machine.actors import Actor, Counter, Event, Signalled, Waited
from ...machine.events import Access, Race
from ...machine.run import Run
from ...protocol import Named, Problem, TimelineEntry
from .places import (
    Places,
    at,
    context,
    definitions,
    line,
    pipeline_arguments,
    pipeline_spec,
    problem,
)
from .wording import (
    actor_text,
    counter_text,
    loop_position_text,
    part_text,
    position_text,
    ref_text,
    who,
)

Missing = list[tuple[Actor, str]]  # who would have to do what, between the two accesses
COMMIT = "`plgpu.commit_smem_to_gmem_group()`"
_TASKS = {"wgmma": "`wgmma`", "tensor core": "the tensor core"}
_DRAINS = {
    "copies in": "`plgpu.wait_gmem_to_smem(0)`",
    "copies out": "`plgpu.wait_smem_to_gmem(0)`",
    "tmem loads": "`plgpu.wait_load_tmem()`",
    "tmem stores": "`plgpu.commit_tmem()`",
    "tensor core": "`plgpu.barrier_wait` on a barrier that the whole product commits to",
    "wgmma": "`plgpu.wgmma_wait(0)`",
}


def races(run: Run, *kinds: str) -> list[Race]:
    return [race for race in run.all(Race) if race.is_sure and race.kind in kinds]


def told(
    run: Run,
    race: Race,
    message: str,
    cause: str | None,
    missing: Missing,
    help: str | None = None,
    culprit: Places | None = None,
) -> Problem:
    """Returns the problem. It lies on the later access, unless `culprit` is what has to change."""
    places = [*(culprit or ()), *_places(run, race)]
    label = places[0][0] if culprit else _access_text(run, race.second, racing_part(run, race))
    timeline = race_timeline(run, race, missing)
    return problem(message, places, cause, label=label, help=help, timeline=timeline)


def verb(access: Access) -> str:
    return {"read": "reads", "write": "writes", "atomic": "atomically updates"}[access.kind]


def noun(access: Access) -> str:
    """Returns what the author would call the operation that makes an access."""
    if isinstance(access.op.action, ops.Load | ops.Store) or access.task is None:
        return "load" if access.kind == "read" else "store"
    return "product" if access.task.queue in _TASKS else "copy"


def subject(race: Race) -> str:
    """Returns the start of a message about the later access."""
    done = "read" if race.second.kind == "read" else "overwritten"
    return f"{ref_text(race.second.buffer.ref)} is {done}"


def racing_part(run: Run, race: Race) -> str:
    buffer, second = race.second.buffer, race.second
    text = ref_text(buffer.ref, race.box, buffer.array_shape)
    is_remote = not buffer.owner.items() <= second.actor.position.items()
    return f"{text} on {position_text(run, buffer.owner)}" if is_remote else text


def task_text(access: Access) -> str:
    """What makes an asynchronous access."""
    queue = access.task.queue if access.task else None
    if queue in _TASKS:
        return _TASKS[queue]
    if isinstance(access.op.action, ops.Load | ops.Store):
        return "the load from it" if access.kind == "read" else "the store to it"
    return "the copy out of it" if access.kind == "read" else "the copy into it"


def completion(run: Run, access: Access) -> str:
    """Returns the call that would end an asynchronous access."""
    task = access.task
    if is_uncommitted(access):
        return f"{COMMIT} and then {_DRAINS['copies out']}"
    if task is not None and task.queue == "copies out" and access.kind != "read":
        return f"{_DRAINS[task.queue]} without `wait_read_only`"
    if task is not None and task.queue is not None:
        return _DRAINS[task.queue]
    wait = "`.wait()`" if run.launch.backend == "tpu" else "`plgpu.barrier_wait`"
    return f"{wait} on {counter_text(task.signal.counter)}" if task and task.signal else wait


def is_uncommitted(access: Access) -> bool:
    """Whether it belongs to a copy out that joins no group, so that no wait counts it."""
    ungrouped = access.actor.queues.get("copies out", [[]])[-1]
    return any(access.task in (each, each.implies) for each in ungrouped if access.task)


def own_wait(access: Access) -> Waited | None:
    """Returns the wait that is meant for an asynchronous access."""
    signal = access.task.signal if access.task else None
    if signal is None:
        return None
    return next((w for w in signal.counter.waits if w.threshold >= signal.total), None)


def last_drain(race: Race) -> Op | None:
    """Returns the last wait by count that has left the earlier access running."""
    first, second = race.first, race.second
    queue = first.task and first.task.queue
    drains = (each for each in reversed(second.actor.drains) if each[0] == queue)
    return next(
        (op for _, time, op in drains if time < second.time and op.name != first.op.name), None
    )


def next_signal(race: Race) -> Event | None:
    """Returns the signal after the earlier access that lets the later one begin, else the first."""
    first, second, wait = race.first, race.second, last_wait(race.second)
    later = [e for e in first.actor.trace if e.time > first.time and is_plain_signal(e)]
    awaited = (e for e in later if wait and isinstance(e, Signalled) and e.counter is wait.counter)
    return next((e for e in awaited if second.follows(e.actor, e.time)), next(iter(later), None))


def last_wait(access: Access) -> Waited | None:
    """Returns the last wait before an access that another actor's signal has ended."""
    before = (e for e in reversed(access.actor.trace) if e.time < access.time)
    return next((w for w in before if isinstance(w, Waited) and _is_shared(w.counter)), None)


def is_plain_signal(event: Event) -> bool:
    return isinstance(event, Signalled) and event.task is None and event.counter.is_visible


def access_places(access: Access, label: str) -> Places:
    if not access.op.in_pipeline:
        return at(access.op, label)
    if isinstance(access.op.action, ops.CopyOut):
        return pipeline_arguments(access.op, "out_specs", "max_concurrent_steps")
    stages = pipeline_arguments(access.op, "max_concurrent_steps", "delay_release")
    return [*pipeline_spec(access.op, access.buffer.ref), *stages]


def copy_sources(*copies: Op) -> Places:
    """Returns where copies got their refs and semaphores, if that is not where they start."""
    found: Places = []
    for op in (each for each in copies if not each.is_internal):
        found += [("the ref is chosen here", Named(frame)) for frame in op.frames[:1]]
        # A copy may be described in one function and started in another.
        makers = op.makers(lambda var: var.is_integer) if isinstance(op.action, ops.Dma) else ()
        callers = [m.frames[1] for m in makers if m.frames[1:] and m.frames[1] not in op.frames]
        found += [("the copy's indices come from this call", each) for each in callers[:1]]
    return found


def _access_text(run: Run, access: Access, part: str) -> str:
    does = f"starts a {noun(access)} that {verb(access)}" if access.task else verb(access)
    return f"{who(run, access)} {does} {part}"


def _places(run: Run, race: Race) -> Places:
    """The accesses, then the signals and waits between them, then what steers them all."""
    first, second = race.first, race.second
    later = access_places(second, _access_text(run, second, racing_part(run, race)))
    earlier = access_places(first, _access_text(run, first, "it"))
    ordering = [(op, label) for op, label in _between(race) if not op.is_internal]
    own = [each.op for each in (second, first) if not each.op.is_internal]
    return [
        *later[:1],
        *earlier[:1],
        *(place for op, label in ordering for place in line(op, label)),
        *copy_sources(*own),
        *(place for op, _ in reversed(ordering) for place in definitions(op)[:1]),
        *(place for op, label in ordering for place in at(op, label)),
        *later[1:],
        *earlier[1:],
        *(place for op in own for place in context(op)),
    ]


def _between(race: Race) -> Iterator[tuple[Op, str]]:
    first, task = race.first, race.first.task
    if wait := own_wait(first):
        is_early = race.kind in ("ambiguous", "unpromised")
        yield (
            wait.op,
            "another signal can end this wait" if is_early else "this wait comes too late",
        )
    if task is not None and task.queue and (drain := last_drain(race)):
        yield drain, "this leaves it running"
    if task is not None and task.whole is None and task.queue == "tensor core":
        commits = (e.op for e in first.actor.trace if e.time > first.time and _is_for_left(e.op))
        yield from (
            (op, "this tells only that the left factor has been read") for op in islice(commits, 1)
        )
    if race.kind in ("actors", "programs"):
        if signal := next_signal(race):
            yield signal.op, "this signal does not order them"
        if wait := last_wait(race.second):
            yield wait.counter.signals[0].op, "this signal does not order them"
            yield wait.op, "this wait does not order them"


def _is_for_left(op: Op) -> bool:
    return isinstance(op.action, ops.Arrive) and op.action.is_for_left


def _is_shared(counter: Counter) -> bool:
    return counter.is_visible and bool(counter.signals) and counter.signals[0].task is None


def sync_entry(name: str, event: Event, is_culprit: bool = False) -> TimelineEntry:
    assert isinstance(event, Signalled | Waited)
    does = "waits on" if isinstance(event, Waited) else "signals"
    return TimelineEntry(
        name, f"{does} {counter_text(event.counter)}", event.op.location, is_culprit
    )


def race_timeline(run: Run, race: Race, missing: Missing) -> list[TimelineEntry]:
    """Returns the two accesses, with what is missing between them and what does not help."""
    first, second = race.first, race.second

    def name(event: Event) -> str:
        if race.kind in ("programs", "iterations"):
            return loop_position_text(event.loop_position)
        return actor_text(run, event.actor) or "the kernel"

    def entries(access: Access) -> Iterator[TimelineEntry]:
        does, here = f"{verb(access)} {part_text(access.buffer, access.box)}", access.op.location
        if access.task is None:
            yield TimelineEntry(name(access), does, here, True)
            return
        if access is second:
            yield TimelineEntry(name(access), f"starts a {noun(access)} that {does}", here, True)
            return
        yield TimelineEntry(name(access), f"starts a {noun(access)}", here)
        yield TimelineEntry(f"the {noun(access)}", f"{does}, until it is awaited", here, True)

    lacking = [
        TimelineEntry(actor_text(run, actor) or "the kernel", action, None, is_missing=True)
        for actor, action in missing
    ]
    is_shared = first.actor is not second.actor
    signal, wait = next_signal(race) if is_shared else None, own_wait(first)
    is_late = wait is not None and wait.actor is second.actor and wait.time > second.time
    is_seen = signal is not None and second.follows(signal.actor, signal.time)
    futile = [signal, last_wait(second)] if is_seen else [None if is_late or not missing else wait]
    shown = [e for e in futile if e and e.actor in (first.actor, second.actor)]
    between = [sync_entry(name(each), each) for each in shown]
    return [
        *entries(first),
        *([*lacking, *between] if is_seen else [*between, *lacking]),
        *entries(second),
        *([sync_entry(name(wait), wait)] if wait and is_late else []),
    ]


def is_shared_result(run: Run, race: Race) -> bool:
    """Whether two programs both store to one part of an output, or both add to it."""
    ref = race.second.buffer.ref
    is_sum = any(op.is_update for op in run.launch.changers(ref))
    both_store = "read" not in (race.first.kind, race.second.kind)
    return race.kind == "programs" and ref.role == "output" and (both_store or is_sum)
