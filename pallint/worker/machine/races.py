"""Finds the pairs of accesses that overlap and that nothing orders."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..compat import ops
from . import promises
from .cells import Box, clip, contains, overlap
from .events import Access, Lost, Race
from .run import UNLESS_ASKED, Run

_MOST_PIECES = 4096  # of a masked access; beyond that, a race with it is a note
_MOST_PRUNED = 16  # accesses that a new one tries to replace; only the time depends on it
_MOST_PAIRS = 3_000_000  # beyond that, a note


@dataclass(eq=False, slots=True)
class _Part:
    """One of the boxes that accesses name, and the accesses to it that a new one may race with."""

    box: Box
    neighbours: "list[_Part]" = field(default_factory=list)  # those that overlap it, itself too
    earlier: dict[Hashable, list[Access]] = field(default_factory=dict)  # by `_group`

    @property
    def writes(self) -> Iterator[Access]:
        return (a for group in self.earlier.values() for a in group if a.kind == "write")


def find_races(run: Run) -> None:
    """Records one race of those that share an op, or a line and a ref: they are one mistake."""
    by_storage: dict[Hashable, list[Access]] = defaultdict(list)
    for access in run.all(Access):
        if access.is_placed and access.buffer.is_tracked and access not in run.repeated:
            by_storage[access.buffer.storage].append(access)
    blamed: set[Hashable] = set()
    uncertain: list[Race] = []
    unpromised: dict[Hashable, Race] = {}
    for accesses in by_storage.values():
        first = accesses[0]
        is_sequential = all(
            each.task is None and each.actor is first.actor and not each.loop_position.parallel
            for each in accesses
        )
        if is_sequential or all(a.kind == "read" for a in accesses):
            continue
        for race in _races(run, accesses):
            if race.assumption is not None:
                if race.is_sure:
                    unpromised.setdefault((race.assumption, race.first.op.location), race)
                continue
            if not race.is_sure:
                uncertain = uncertain or [race]
                continue
            ref, both = first.buffer.ref, (race.first.op, race.second.op)
            involved = {*both, *((ref, each.location) for each in both)}
            if not involved & blamed:
                run.events.append(race)
            blamed |= {ref, *involved}
    run.events += [
        *uncertain,
        *(r for r in unpromised.values() if r.first.buffer.ref not in blamed),
    ]


def _pieces(access: Access) -> list[Box]:
    """A masked or scattered access as boxes in the array."""
    box, mask = access.buffer.in_array(access.box), access.mask
    if mask is None:
        return [box]
    if np.count_nonzero(mask) > _MOST_PIECES:
        access.is_sure = False
        return [box]
    return [
        tuple(
            s[at : at + 1] if n > 1 else s for s, at, n in zip(box, point, mask.shape, strict=True)
        )
        for point in np.argwhere(mask).tolist()
    ]


def _link(parts: list[_Part], most_pairs: int) -> bool:
    """Finds the neighbours through a grid of buckets, each the size of a typical box."""
    axes = zip(*(part.box for part in parts), strict=True)
    sizes = [statistics.median_high(span.stop - span.start for span in spans) for spans in axes]
    buckets: dict[tuple[int, ...], list[_Part]] = defaultdict(list)
    pairs = 0
    for part in parts:
        spans = [range(s.start // n, s[-1] // n + 1) for s, n in zip(part.box, sizes, strict=True)]
        near: dict[_Part, None] = {}
        if (pairs := pairs + math.prod(map(len, spans))) > most_pairs:
            return False
        for bucket in itertools.product(*spans):
            near.update(dict.fromkeys(buckets[bucket]))
            buckets[bucket].append(part)
        pairs += len(near)
        part.neighbours = [other for other in near if overlap(other.box, part.box)]
        for other in part.neighbours:
            other.neighbours.append(part)
        part.neighbours.append(part)
    return True


def _races(run: Run, accesses: list[Access]) -> Iterator[Race]:
    pieces = [_pieces(access) for access in accesses]
    parts = {box: _Part(box) for box in dict.fromkeys(itertools.chain.from_iterable(pieces))}
    room = run.budget(_MOST_PAIRS)
    room = room if _link(list(parts.values()), room) else -1
    for access, boxes in zip(accesses, pieces, strict=True):
        for box in boxes:
            if room < 0:
                unchecked = f"races on `{access.buffer.ref.name}`"
                reason = f"too many of its accesses overlap to be compared {UNLESS_ASKED}"
                run.events.append(Lost(None, unchecked, reason, is_limit=True))
                return
            part = parts[box]
            for other in part.neighbours:
                for first in _rivals(other, access):
                    room -= 1
                    race = _race(run, first, access, other.box, box)
                    if race and not _is_duplicate(race, other.writes):
                        yield race
                        if race.is_sure and race.assumption is None:
                            other.earlier[_group(first)].remove(first)  # it has been blamed
            _remember(part, access)


def _group(access: Access) -> Hashable:
    """Returns what is equal for accesses that cannot race with one another."""
    return (
        (access.content, access.box, access.task is None) if access.kind == "write" else access.kind
    )


def _rivals(part: _Part, access: Access) -> list[Access]:
    own = _group(access)
    return [each for key, group in part.earlier.items() if key != own for each in group]


def _is_duplicate(race: Race, writes: Iterator[Access]) -> bool:
    """The reader gets the same from a write that it does follow."""
    first, second = race.first, race.second
    alike = (
        w for w in writes if w is not first and (w.content, w.box) == (first.content, first.box)
    )
    is_read = (first.kind, second.kind) == ("write", "read") and race.kind != "unfenced"
    return is_read and any(w.actor is not first.actor and _is_before(w, second) for w in alike)


def _remember(part: _Part, access: Access) -> None:
    """Adds an access, and forgets only those that race with nothing that it does not race with."""
    if access.kind == "write":
        for other in part.neighbours:
            if other is part or (access.is_sure and contains(part.box, other.box)):
                for key, group in list(other.earlier.items()):
                    start = -_MOST_PRUNED if key == _group(access) else 0
                    group[start:] = [a for a in group[start:] if not _is_replaced(a, access)]
                    if not group:
                        del other.earlier[key]
    elif group := part.earlier.get(access.kind, []):
        group[-_MOST_PRUNED:] = [a for a in group[-_MOST_PRUNED:] if not _is_replaced(a, access)]
    part.earlier.setdefault(_group(access), []).append(access)


def _is_replaced(old: Access, new: Access) -> bool:
    is_alike = (old.task is None) == (new.task is None) or new.kind == "write"
    return is_alike and new.is_sure >= old.is_sure and _is_before(old, new)


def _is_before(first: Access, second: Access) -> bool:
    if first.task is None:
        return second.follows(first.actor, first.time) and not _are_parallel(first, second)
    return first.task is second.task or first.task.precedes(second) or _share_lane(first, second)


def _are_parallel(first: Access, second: Access) -> bool:
    """Whether they are in two iterations of a parallel loop. Two that add in place commute."""
    if not second.loop_position.parallel or first.actor is not second.actor:
        return False
    rounds = zip(first.loop_position.parallel, second.loop_position.parallel, strict=False)
    adds = all(isinstance(a.op.action, ops.Store) and a.op.action.combiner for a in (first, second))
    return not adds and any(left[0] == right[0] and left != right for left, right in rounds)


def _share_lane(first: Access, second: Access) -> bool:
    return any(lane in second.lanes for lane in first.lanes)


def _race(run: Run, first: Access, second: Access, left: Box, right: Box) -> Race | None:
    if _is_before(first, second):
        return _near_miss(run, first, second, left, right) if first.task or second.task else None
    if _is_harmless(first, second) or _share_lane(first, second):
        return None
    is_sure = first.is_sure and second.is_sure
    is_one_actor = first.actor.root is second.actor.root and not _is_left_to_others(first)
    if not is_one_actor and (run.has_hidden_order or run.teams[first.actor].has_lost_order):
        return None
    if first.kind == second.kind and first.buffer.in_place:
        # Tiles that overlap at an edge compute the same there, and padding may share a slot.
        is_sure &= left == right and not (first.is_steered and second.is_steered and first.task)
    box = clip(left, right)
    if first.task is None and _are_parallel(first, second):
        return Race(first, second, box, "iterations", is_sure)
    if first.task is not None and _is_awaited(first, second):
        return Race(first, second, box, "ambiguous", is_sure)
    if first.actor is second.actor and first.buffer.owner.items() <= first.actor.position.items():
        return Race(first, second, box, "in flight", is_sure)
    is_apart = run.teams[first.actor] is not run.teams[second.actor]
    return Race(first, second, box, "programs" if is_apart else "actors", is_sure)


def _near_miss(run: Run, first: Access, second: Access, left: Box, right: Box) -> Race | None:
    """Returns what is amiss with two accesses that signals and waits put in order."""
    is_sure = first.is_sure and second.is_sure
    if promises.lacks_fence(first, second):
        is_released = first.actor is not second.actor or promises.release_of(first, second)
        if first.kind != "read" or not is_released:
            return Race(first, second, clip(left, right), "unfenced", is_sure)
        return Race(first, second, clip(left, right), "unpromised", is_sure, "unfenced-release")
    assumption = promises.assumption_between(first, second)
    if not run.launch.has_auto_barriers and promises.is_released_by_one_lane(first, second):
        assumption = assumption or "one-lane"
    if assumption is None or _is_harmless(first, second):
        return None
    return Race(first, second, clip(left, right), "unpromised", is_sure, assumption)


def _is_harmless(first: Access, second: Access) -> bool:
    """To write what is there already, or what another writes too, does no harm."""
    is_same = first.content == second.content and first.box == second.box
    return is_same and second.kind == "write" and first.kind != "atomic"


def _is_left_to_others(access: Access) -> bool:
    """Whether another thread waits for its task, and so may pass the news on."""
    task = access.task
    waits = task.signal.counter.waits if task and task.signal else ()
    witnesses = [*(task.seen if task else ()), *(wait.actor for wait in waits)]
    return any(each.root is not access.actor.root for each in witnesses)


def _is_awaited(first: Access, second: Access) -> bool:
    """Whether a wait before the second access was meant for the task of the first."""
    signal = first.task and first.task.signal
    waits = signal.counter.waits if signal else ()
    return any(
        w.threshold >= signal.total and second.follows(w.actor, w.time) for w in waits if signal
    )
