"""What two ordered accesses still need: a fence, or an order that nothing promises."""

import bisect
from collections.abc import Iterable, Iterator

from ..compat import ops
from .actors import Actor, Assumption, Event, Signalled
from .events import Access

SUM = "sum"  # the lane of the tensor core's accesses to an accumulator


def lacks_fence(first: Access, second: Access) -> bool:
    """Returns whether a load or a store of SMEM may be overtaken by the TMA or the tensor core."""
    action = second.op.action
    is_apart = isinstance(action, ops.CopyOut | ops.Product | ops.Steal) or (
        isinstance(action, ops.CopyIn) and action.barrier is not None
    )
    is_smem = first.buffer.ref.space in ("smem", "default") and not first.buffer.in_place
    if first.task is not None or not is_apart or not is_smem:
        return False
    actors = second.actor, *(second.after.clock if second.after else ())
    if any(f.follows(first.actor, first.time) for f in _fences_before(second, actors, "proxy")):
        return False
    # JAX's pipelines and schedulers are taken to be right where they release a slot themselves.
    release = release_of(first, second)
    is_jaxs = second.op.is_internal and (release is None or release.op.is_internal)
    return not (first.kind == "read" and is_jaxs)


def release_of(first: Access, second: Access) -> Signalled | None:
    """Returns the last arrival on a barrier that lies between two ordered accesses."""
    signals = _signals(first.actor, first.time, second)
    return next((each for each in signals if each.counter.is_visible), None)


def assumption_between(first: Access, second: Access) -> Assumption | None:
    """Returns what it takes for an access to end before a later one, as it seems to."""
    task = first.task
    if task is None or task is second.task or task.is_lost:
        return None
    shared = [lane for lane in first.lanes if lane in second.lanes]
    if any(not isinstance(lane, tuple) or lane[1] != "tensor core" for lane in shared):
        return None
    if not task.precedes(second):
        # It pipelines a product behind a copy into TMEM, or behind a product with the same sum.
        is_copy = isinstance(first.op.action, ops.Product) and len(first.op.action.factors) == 1
        return None if is_copy else "tensor-core"
    if assumption := task.assumed_for(second):
        return assumption
    is_relaxed = first.buffer.ref.space == "tmem" and not _crosses_fences(first, second)
    return "relaxed-barrier" if is_relaxed else None


def is_released_by_one_lane(first: Access, second: Access) -> bool:
    """Returns whether only a cluster barrier orders them, and the other lanes may be behind it."""
    is_by_lanes = isinstance(first.op.action, ops.Load | ops.Store)
    if first.actor.root is second.actor.root or not is_by_lanes:
        return False
    end = first.task.seen.get(first.actor, first.time) if first.task else first.time
    if any(fence.time > end for fence in _fences_before(second, [first.actor], "lanes")):
        return False
    kinds = [e.counter.ref and e.counter.ref.counts for e in _signals(first.actor, end, second)]
    return bool(kinds) and all(
        isinstance(kind, ops.BarrierKind) and kind.cluster_axes and not kind.orders_tensor_core
        for kind in kinds
    )


def _signals(actor: Actor, since: int, event: Event) -> Iterator[Signalled]:
    """Returns an actor's signals after a time that must come before an event, the last first."""
    trace, times = actor.trace, (since, _known(event, actor))
    start, stop = (bisect.bisect(trace, at, key=lambda e: e.time) for at in times)
    return (e for e in reversed(trace[start:stop]) if isinstance(e, Signalled) and not e.task)


def _crosses_fences(first: Access, second: Access) -> bool:
    """TMEM goes from one thread to another through a fence on each side. A commit is one."""
    task = first.task
    if task is None or first.actor.root is second.actor.root:
        return True
    is_released = task.queue == "tensor core" or any(
        fence.follows(first.actor, first.time)
        for fence in _fences_before(second, _family(first.actor), "before sync")
    )
    after = _fences_before(second, _family(second.actor), "after sync")
    return is_released and any(map(task.precedes, after))


def _family(actor: Actor) -> list[Actor]:
    return [actor.root, *actor.root.warps]


def _fences_before(event: Event, actors: Iterable[Actor], kind: ops.FenceKind) -> Iterator[Event]:
    """Returns each actor's last fence of those that must come before an event."""
    for actor in actors:
        fences = actor.fences.get(kind, [])
        if at := bisect.bisect(fences, _known(event, actor), key=lambda fence: fence.time):
            yield fences[at - 1]


def _known(event: Event, actor: Actor) -> int:
    """Returns the time of an actor's last event that must come before this one."""
    if actor is event.actor:
        return event.time
    return event.after.clock.get(actor, 0) if event.after else 0
