"""Waits that hang, that can miss a completion, or that are lacking at the end."""

from collections.abc import Iterator

from ...compat import ops
from ...compat.ops import Op
from ...machine.actors import Actor, Waited
from ...machine.events import Access, Hang, PhaseOverrun
from ...machine.run import Run
from ...protocol import TimelineEntry
from .places import Places, at, conditions, history, line
from .races import races, sync_entry
from .wording import actor_text, counter_text, ref_text, who

_MOST_SHOWN = 3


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


def hang_places(run: Run, waits: list[Waited]) -> Places:
    first, ref = waits[0], waits[0].counter.ref
    others = (
        place
        for each in waits[1:]
        for place in line(
            each.op, f"{actor_text(run, each.actor)} waits on {counter_text(each.counter)}"
        )
    )
    return [
        *at(first.op, "this never ends"),
        *conditions(first.op)[:1],
        *others,
        *(history(run, ref, f"{ref_text(ref)} is also used here") if ref else []),
    ]


def hang_timeline(run: Run, waits: list[Waited]) -> list[TimelineEntry]:
    shown: dict[Actor, Waited] = {wait.actor: wait for wait in waits[: 2 * _MOST_SHOWN]}
    entries = []
    for actor, wait in shown.items():
        name = actor_text(run, actor) or who(run, wait)
        before = [e for e in actor.trace if e.time < wait.time and e.counter.is_visible]
        entries += [sync_entry(name, each, each is wait) for each in [*before[-_MOST_SHOWN:], wait]]
    return entries
