"""Makes a kind of each record: what the machine could tell it apart by."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ...compat import ops
from ...compat.launch import Operand
from ...compat.ops import Array, Op, Path, Ref, Var
from ..casting import Assignment
from ..cells import Tiles
from ..run import Run
from ..sameness import mixed
from ..steps import device_position
from . import relevance, roles
from .boxes import Batch, Boxes, batches, boxes_of
from .log import Log, Loop
from .overlaps import Accesses, Overlaps, overlaps
from .walk import Walk
from .windows import Footprint

_MOST_ACCESSES = 2**23  # to one array
_KEPT_SEQUENCES = 64  # only the time depends on it
_NEAR = 1024  # records between two that meet. Further apart, rounds between them may be skipped


class Survey:
    def __init__(self, run: Run, teams: Sequence[Sequence[Assignment]]) -> None:
        self._run, self._members = run, [member for team in teams for member in team]
        self._roles = np.array([role for team in teams for role in range(len(team))])
        arrays = roles.written_arrays(run, self._members)
        walk = Walk(run, self._members, {each.ref for array in arrays for each in array})
        walk.launch()
        self.log: Log = walk.log
        self._window, self.tables = walk.memory.window, set(walk.memory.tables)
        self._masks, self._active = np.stack(self.log.masks), np.array(self.log.active)
        self._pins: dict[int, list[range]] = {}  # the clocks that each member must not skip
        self.covered: dict[tuple[Ref, int], Tiles] = {}  # of each array, on each device
        self.arrays = {each.ref for array in arrays if self._relate(array) for each in array}
        self._free = self.arrays | roles.read_only(run)
        self._free |= walk.memory.notebooks
        self._common = np.zeros(len(self._active), np.uint64)  # the kinds that all members share
        self._varying: list[tuple[Array, Array]] = []
        for clocks, kinds in (*self.log.kinds, *self._kinds()):
            if kinds.shape[1] == 1:
                self._common[clocks] += kinds[:, 0]
            else:
                self._varying.append((clocks, kinds))
        self._sequence = lru_cache(_KEPT_SEQUENCES)(self._find_sequence)

    def _kinds(self) -> Iterator[tuple[Array, Array]]:
        for number, (op, records) in enumerate(self.log.records.items()):
            for batch in batches(self.log, records):
                by_shape: dict[tuple[int, ...], Array] = {
                    (1, 1): mixed(np.full((1, 1), number, np.uint64))
                }
                for at, feature in enumerate(self._features(op, batch)):
                    hashes = mixed(mixed(feature.astype(np.uint64)) + np.uint64(at))
                    by_shape[hashes.shape] = hashes + by_shape.get(hashes.shape, np.uint64(0))
                yield from ((batch.clocks, each) for each in by_shape.values())

    def _features(self, op: Op, batch: Batch) -> Iterator[Array]:
        raw: list[Var | Path] = [*relevance.steering(op)]
        for path in op.paths:
            window = self._window(path) if path.ref in self._free else None
            raw += [var for each in path.lists for var in each.variables]
            if window is None or (boxes := boxes_of(batch, window)) is None:
                raw += [*path.variables, *path.lists]
                continue
            raw += [var for _, var in window.peers]
            spans = (part for each in path.transforms for part in _spans(each))
            raw += [span.size for span in spans]
            yield _folded(
                *(each for each, e in zip(boxes.sizes, window.extents, strict=True) if e.listed)
            )
            if not isinstance(op.action, ops.Wait):
                yield _folded(*boxes.overhangs)
        yield from (batch.digests(c) for c in raw if isinstance(c, Path) or c.constant is None)
        if isinstance(op.action, ops.Wait) and op.action.decrements.constant != 1:
            yield batch.clocks[:, None]  # the count that it looks at goes on rising

    def _relate(self, array: list[Operand]) -> bool:
        """Finds the accesses to an array that meet, and what they cover. Returns if it could."""
        launch, refs = self._run.launch, {each.ref for each in array}
        parts, window = list[Accesses](), None
        users = dict.fromkeys(op for ref in refs for op in launch.users(ref))
        sites = [(op, p) for op in users for p in op.paths if p.ref in refs]
        for site, (op, path) in enumerate(sites):
            records = self.log.records.get(op)
            if records is None or isinstance(op.action, ops.Wait):
                continue
            window = self._window(path)
            for batch in batches(self.log, records):
                own = window and self._accesses(op, path, window, batch, site)
                if own is None or records.is_uncertain:
                    return False
                parts.append(own)
                if sum(len(each.clocks) for each in parts) > _MOST_ACCESSES:
                    return False
        if window is None or not parts:
            return False
        accesses = Accesses(*map(np.concatenate, zip(*parts, strict=True)))
        shape = len(self._run.grids), *(extent.length for extent in window.extents)
        found = overlaps(accesses, shape, self._roles)
        if found is None or not self._cover(array, window, found):
            return False
        pairs = zip(
            accesses.members[found.witnesses], accesses.clocks[found.witnesses], strict=True
        )
        for (left, right), (first, second) in pairs:
            is_near = left == right and second - first < _NEAR
            self._pins.setdefault(left, []).append(range(first, (second if is_near else first) + 1))
            self._pins.setdefault(right, []).append(range(second, second + 1))
        return True

    def _accesses(
        self, op: Op, path: Path, window: Footprint, batch: Batch, site: int
    ) -> Accesses | None:
        boxes, devices = boxes_of(batch, window), self._devices(window, batch)
        if boxes is None or devices is None:
            return None
        lengths = len(self._run.grids), *(extent.length for extent in window.extents)
        sides = list(zip([devices, *boxes.starts], [1, *boxes.sizes], lengths, strict=True))
        starts = [np.clip(start, 0, length) for start, _, length in sides]
        stops = [np.clip(start + size, 0, length) for start, size, length in sides]
        is_made = self._masks[self._active[batch.clocks]][..., None]
        for start, stop in zip(starts, stops, strict=True):
            is_made = is_made & (start < stop)
        records, members, _ = np.nonzero(is_made)
        corners = (
            np.stack([np.broadcast_to(each, is_made.shape)[is_made] for each in side], 1)
            for side in (starts, stops)
        )
        writes = path is getattr(op.action, "target", None)
        reads = not writes or bool(getattr(op.action, "combiner", None))
        same = (np.full(len(members), each) for each in (site, writes, reads))
        return Accesses(next(corners), next(corners), batch.clocks[records], members, *same)

    def _devices(self, window: Footprint, batch: Batch) -> Array | None:
        """Returns the number of the device whose array each access goes to."""
        sizes, position = self._run.launch.devices, dict(self._positions)
        for axes, var in window.peers:
            if not batch.is_known(var):
                return None
            number = batch.numbers(var)[..., None]
            for axis in reversed(axes):
                number, position[axis] = np.divmod(number, sizes[axis])
        device = np.zeros((1, 1, 1), np.int64)
        for axis, size in sizes.items():
            device = device * size + position[axis]
        return device

    @cached_property
    def _positions(self) -> dict[ops.AxisKey, Array]:
        launch = self._run.launch
        own = [device_position(launch, member.device) for member in self._members] * bool(
            launch.devices
        )
        return {
            axis: np.array([each[axis] for each in own])[None, :, None] for axis in launch.devices
        }

    def _cover(self, array: list[Operand], window: Footprint, found: Overlaps) -> bool:
        """Keeps what is written of an output. Returns False if it cannot be laid over the ref."""
        output, edges = array[0], found.edges
        if (output.role != "output" or output.is_aliased) and not self._run.launch.given:
            return True
        cells = np.zeros([len(each) - 1 for each in edges], bool)
        cells.reshape(-1)[found.covered] = True
        is_reshaped = any(isinstance(each, ops.Reshape) for each in window.frame)
        covered: dict[tuple[Ref, int], Tiles] = {}
        for device in {member.device for member in self._members}:
            own = cells[np.searchsorted(edges[0], device, "right") - 1]
            if (tiles := Tiles.of(own, edges[1:], output.shape, is_reshaped)) is None:
                return False
            covered |= {(each.ref, device): tiles for each in array}
        self.covered |= covered
        return True

    @cached_property
    def classes(self) -> list[int]:
        """A number for each member, equal for those whose records are of equal kinds."""
        total = (self._masks * mixed(np.arange(len(self._masks), dtype=np.uint64))[:, None]).sum(0)
        for clocks, kinds in self._varying:
            masks = self._active[clocks]
            if len(kinds) == 1:
                clocks, is_active = clocks[:1], self._masks[np.unique(masks)].any(0)
            else:
                is_active = self._masks[masks]
            total += (mixed(mixed(kinds) + clocks.astype(np.uint64)[:, None]) * is_active).sum(0)
        return [-1 - at if at in self._pins else each for at, each in enumerate(total.tolist())]

    def _find_sequence(self, member: int) -> tuple[Array, Array]:
        """Returns the kinds of a member's records, and how many of them precede each clock."""
        kinds, is_active = self._common.copy(), self._masks[:, member][self._active]
        for clocks, varying in self._varying:
            kinds[clocks] += varying[:, member]
        for pin in self._pins.get(member, ()):
            kinds[pin.start : pin.stop] = mixed(np.arange(pin.start, pin.stop, dtype=np.uint64))
        return kinds[is_active], np.concatenate(([0], np.cumsum(is_active)))

    def between(self, member: int, start: int, stop: int) -> bytes:
        """Returns the kinds of a member's records from one clock up to another."""
        kinds, places = self._sequence(member)
        return kinds[places[start] : places[stop]].tobytes()

    def is_witness(self, member: int) -> bool:
        """Whether the machine must see one of its accesses meet another."""
        return member in self._pins

    def takes_part(self, member: int, clock: int) -> bool:
        return bool(self._masks[self._active[clock], member])

    def rounds(self, member: int, loop: Loop) -> Array:
        """Returns a kind for each round of a loop that a member begins."""
        kinds, places = self._sequence(member)
        clocks = np.array(loop.clocks)
        count = np.count_nonzero(self._masks[self._active[clocks[:-1]], member])
        edges = places[clocks[: count + 1]].tolist()
        return np.array([hash(kinds[a:b].tobytes()) for a, b in itertools.pairwise(edges)])

    def spans(self, ref: Ref, axis: int) -> set[range]:
        """Returns what the plain accesses to a ref reach along one axis."""
        found: set[range] = set()
        for op in (each for each in self._run.launch.users(ref) if each in self.log.records):
            windows = [self._window(path) for path in op.paths if path.ref is ref]
            for window in (
                w for w in windows if w and not w.frame and type(op.action) is not ops.Wait
            ):
                for batch in batches(self.log, self.log.records[op]):
                    if (boxes := boxes_of(batch, window)) is not None:
                        found |= self._spans(batch, boxes, window, axis)
        return found

    def _spans(self, batch: Batch, boxes: Boxes, window: Footprint, axis: int) -> set[range]:
        is_made = self._masks[self._active[batch.clocks]][..., None]
        start, size, (length, _, _, step, _) = (
            boxes.starts[axis],
            boxes.sizes[axis],
            window.extents[axis],
        )
        sides = np.broadcast_arrays(start, np.minimum(start + size * step, length), is_made)
        pairs = np.unique(sides[0][sides[2]] + 1j * sides[1][sides[2]]).tolist()
        return {span for each in pairs if (span := range(int(each.real), int(each.imag), step))}


def _spans(transform: ops.Transform) -> list[ops.Span]:
    parts = transform.parts if isinstance(transform, ops.Index) else ()
    return [part for part in parts if isinstance(part, ops.Span)]


def _folded(*features: Array) -> Array:
    """Returns one feature for each record and member, which is 0 where all of these are."""
    total = np.zeros((1, 1), np.uint64)
    for at, feature in enumerate(features):
        weights = mixed(np.arange(feature.shape[2], dtype=np.uint64) + (at << 32)) | np.uint64(1)
        total = total + (feature.astype(np.uint64) * weights).sum(2)
    return total
