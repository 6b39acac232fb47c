"""Races and deadlocks in words: both accesses and what would order them, or who waits for what."""

from collections.abc import Iterator
from itertools import islice

from ...compat import ops
from ...compat.ops import Op
from ...machine.actors import Actor, Counter, Event, Signalled, Waited
from ...machine.events import Access, Hang, PhaseOverrun, Race
from ...machine.run import Run
from ...protocol import Named, TimelineEntry
from .places import Places, at, context, definitions, history, line, pipeline_arguments
from .wording import actor_text, counter_text, position_text, ref_text, who

_MOST_SHOWN = 3
_TASKS = {"wgmma": "`wgmma`", "tensor core": "the tensor core"}
_DRAINS = {
    "copies in": "`wait_gmem_to_smem`",
    "copies out": "`wait_smem_to_gmem`",
    "tmem loads": "`wait_load_tmem()`",
    "tmem stores": "`commit_tmem()`",
    "tensor core": "a wait on the barrier that it commits to",
    "wgmma": "`wgmma_wait(0)`",
}


def races(run: Run, *kinds: str) -> list[Race]:
    return [race for race in run.all(Race) if race.is_sure and race.kind in kinds]


def verb(access: Access) -> str:
    return {"read": "reads", "write": "writes", "atomic": "atomically updates"}[access.kind]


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


def completion(access: Access) -> str:
    """What would end an asynchronous access."""
    task = access.task
    if task is not None and task.queue == "copies out" and access.kind != "read":
        return "`wait_smem_to_gmem` without `wait_read_only`"
    if task is not None and task.queue is not None:
        return _DRAINS[task.queue]
    signal = task and task.signal
    return f"a wait on {counter_text(signal.counter)}" if signal else "the copy's wait"


def access_places(access: Access, label: str) -> Places:
    if access.op.in_pipeline:
        keywords = ("out_specs",) if isinstance(access.op.action, ops.CopyOut) else ("in_specs",)
        return pipeline_arguments(access.op, "delay_release", *keywords, "max_concurrent_steps")
    return at(access.op, label)


def race_places(run: Run, race: Race) -> Places:
    """The accesses, then the signals and waits between them, then what steers them all."""
    first, second = race.first, race.second
    begins = "this is still running" if first.task else f"this {verb(first)} it"
    later, earlier = access_places(second, f"this {verb(second)} it"), access_places(first, begins)
    ordering = [(op, label) for op, label in _between(race) if not op.is_internal]
    own = [each.op for each in (second, first) if not each.op.is_internal]
    return [
        *later[:1],
        *earlier[:1],
        *(place for op, label in ordering for place in at(op, label)),
        *(("the ref is chosen here", Named(at)) for op in own for at in op.frames[:1]),
        *(place for op, _ in ordering for place in definitions(op)[:1]),
        *later[1:],
        *earlier[1:],
        *(place for op in own for place in _makers_callers(op)),
        *(place for op in own for place in context(op)),
    ]


def _makers_callers(op: Op) -> Places:
    """A copy is described in one function and started in another. Its indices lead to the first."""
    if not isinstance(op.action, ops.Dma):
        return []
    makers = (each for each in op.makers(lambda var: var.is_integer) if len(each.frames) > 1)
    callers = [m.frames[1] for m in makers if m.frames[1] not in op.frames]
    return [("the copy is described by this call", each) for each in callers[:1]]


def _between(race: Race) -> Iterator[tuple[Op, str]]:
    first, second = race.first, race.second
    task = first.task
    if task is not None and task.signal is not None:
        waits = (w for w in task.signal.counter.waits if w.threshold >= task.signal.total)
        if (wait := next(waits, None)) is not None:
            is_early = race.kind == "ambiguous"
            yield (
                wait.op,
                "another signal can end this wait" if is_early else "this wait comes too late",
            )
    if task is not None and task.queue and (drain := _last_drain(first, second)):
        yield drain, "this leaves it running"
    if task is not None and task.whole is None and task.queue == "tensor core":
        commits = (e.op for e in first.actor.trace if e.time > first.time and _is_for_left(e.op))
        yield from (
            (op, "this tells only that the left factor has been read") for op in islice(commits, 1)
        )
    if race.kind in ("actors", "programs"):
        later = (e for e in first.actor.trace if e.time > first.time and _is_plain_signal(e))
        if (signal := next(later, None)) is not None:
            yield signal.op, "this signal does not order them"
        before = (e for e in reversed(second.actor.trace) if e.time < second.time)
        if wait := next(
            (w for w in before if isinstance(w, Waited) and _is_shared(w.counter)), None
        ):
            yield wait.op, "this wait does not order them"
            yield wait.counter.signals[0].op, "it is signalled here"


def _last_drain(first: Access, second: Access) -> Op | None:
    queue = first.task and first.task.queue
    drains = (each for each in reversed(second.actor.drains) if each[0] == queue)
    return next(
        (op for _, time, op in drains if time < second.time and op.name != first.op.name), None
    )


def _is_for_left(op: Op) -> bool:
    return isinstance(op.action, ops.Arrive) and op.action.is_for_left


def _is_plain_signal(event: Event) -> bool:
    return isinstance(event, Signalled) and event.task is None and event.counter.is_visible


def _is_shared(counter: Counter) -> bool:
    return counter.is_visible and bool(counter.signals) and counter.signals[0].task is None


def _entry(run: Run, event: Event, is_culprit: bool = False) -> TimelineEntry:
    if isinstance(event, Access):
        buffer = event.buffer
        action = (
            f"{verb(event)} {ref_text(buffer.ref, buffer.in_array(event.box), buffer.array_shape)}"
        )
        action = f"starts an operation that {action}" if event.task else action
    else:
        assert isinstance(event, Signalled | Waited)
        does = "waits on" if isinstance(event, Waited) else "signals"
        does = "has an operation signal" if isinstance(event, Signalled) and event.task else does
        action = f"{does} {counter_text(event.counter)}"
    name = actor_text(run, event.actor) or who(run, event)
    return TimelineEntry(name, action, event.op.location, is_culprit)


def _leading_to(run: Run, event: Event, since: int = 0) -> list[TimelineEntry]:
    before = [e for e in event.actor.trace if since < e.time < event.time and e.counter.is_visible]
    return [*(_entry(run, each) for each in before[-_MOST_SHOWN:]), _entry(run, event, True)]


def race_timeline(run: Run, race: Race) -> list[TimelineEntry]:
    first, second = race.first, race.second
    if first.actor is second.actor:
        return [*_leading_to(run, first), *_leading_to(run, second, since=first.time)]
    after = [e for e in first.actor.trace if e.time > first.time and e.counter.is_visible][
        :_MOST_SHOWN
    ]
    return [*_leading_to(run, first), *(_entry(run, e) for e in after), *_leading_to(run, second)]


def phase_overruns(run: Run) -> list[PhaseOverrun]:
    """Returns the waits that can miss a completion of their barrier."""
    found = [] if run.has_hidden_order else run.all(PhaseOverrun)
    return [each for each in found if not run.teams[each.wait.actor].has_lost_order]


def left_running(run: Run) -> Iterator[Access]:
    """Returns the accesses of copies to SMEM that outlast their block.

    One that is overtaken for want of a wait is left running for want of the same: it is left out.
    """
    overtaken = {awaited_by(race.first) for race in races(run, "in flight", "actors")}
    for access in run.all(Access) if run.is_finished else ():
        task = access.task
        if task is None or task.seen or task.is_lost or not access.is_sure:
            continue
        if (
            isinstance(access.op.action, ops.CopyIn | ops.CopyOut)
            and not access.buffer.ref.is_global
            and awaited_by(access) not in overtaken
        ):
            yield access


def awaited_by(access: Access) -> object:
    """Returns the queue or the barrier that tells when an access has ended."""
    task = access.task
    return task and (task.queue or (task.signal and task.signal.counter.ref))


def recycling_wait(access: Access) -> Op | None:
    """Returns the last wait after a copy out of SMEM that only frees the slots of earlier ones."""
    if not isinstance(access.op.action, ops.CopyOut):
        return None
    later = (op for _, time, op in reversed(access.actor.drains) if time > access.time)
    return next((op for op in later if getattr(op.action, "reads_only", False)), None)


def hanging_waits(run: Run) -> list[Waited]:
    """Of the first deadlock. A warpgroup that waits for its warps is no news."""
    waits = [wait for hang in run.all(Hang)[:1] for wait in hang.waits]
    waits = [wait for wait in waits if not isinstance(wait.op.action, ops.Warps)]
    return sorted(waits, key=lambda wait: (wait.op.is_internal, wait.loop_position.iteration))


def others_waiting(run: Run, waits: list[Waited]) -> str:
    """Ends the sentence about the first of them."""
    others: dict[Op, Waited] = {}
    for wait in waits[1:]:
        others.setdefault(wait.op, wait)
    shown = [w for op, w in others.items() if op is not waits[0].op][:_MOST_SHOWN]
    clauses = [f"{actor_text(run, w.actor)} waits on {counter_text(w.counter)}" for w in shown]
    alike = sum(wait.op is waits[0].op for wait in waits[1:])
    clauses += (
        [f"{alike} more {'waits' if alike == 1 else 'wait'} at the same place"] if alike else []
    )
    return "; meanwhile " + ", and ".join(clauses) if clauses else ""


def hang_places(run: Run, waits: list[Waited]) -> Places:
    first, ref = waits[0], waits[0].counter.ref
    others = (p for w in waits[1:] for p in line(w.op, f"{actor_text(run, w.actor)} waits here"))
    guards = (each for each in first.op.enclosing if isinstance(each.action, ops.Branch))
    return [
        *at(first.op, "this never ends"),
        *[p for each in guards if not each.is_internal for p in line(each, "under this condition")][
            :1
        ],
        *others,
        *(history(run, ref, f"{ref_text(ref)} is also used here") if ref else []),
    ]


def hang_timeline(run: Run, waits: list[Waited]) -> list[TimelineEntry]:
    shown: dict[Actor, Waited] = {wait.actor: wait for wait in waits[: 2 * _MOST_SHOWN]}
    return [entry for wait in shown.values() for entry in _leading_to(run, wait)]


def is_shared_result(run: Run, race: Race) -> bool:
    """Whether two programs both store to one part of an output, or both add to it."""
    ref = race.second.buffer.ref
    is_sum = any(op.is_update for op in run.launch.changers(ref))
    both_store = "read" not in (race.first.kind, race.second.kind)
    return race.kind == "programs" and ref.role == "output" and (both_store or is_sum)
