"""The devices, cores, blocks and threads of a launch, and which of them share what."""

import itertools
import math
from collections.abc import Hashable, Sequence
from functools import cache, cached_property

from ..compat.launch import Launch, Operand
from ..compat.ops import AxisKey, BarrierKind, Everyone, Meet, Op, Path, Peer, Ref, Warps

SECOND_CORE = "megacore"  # the axis that a TPU with two cores splits a parallel grid along
WARPS = 4  # in a warpgroup
LANES = 32  # in a warp
Position = dict[AxisKey, int]


class Topology:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.operands: dict[Ref, Operand] = {each.ref: each for each in launch.operands}
        self._owners: dict[Ref, tuple[AxisKey, ...]] = {}
        self.axes_of_kind, self._along = cache(self._axes_of_kind), cache(self._positions_along)

    @cached_property
    def sizes(self) -> dict[AxisKey, int]:
        """Of the axes of devices, cores, clusters and threads."""
        axes = (axis for program in self.launch.programs for axis in program.axes)
        return self.launch.devices | {a.key: a.size for a in axes if a.size is not None}

    def _axes_of_kind(self, *kinds: str) -> tuple[AxisKey, ...]:
        axes = (axis for program in self.launch.programs for axis in program.axes)
        return tuple(dict.fromkeys(axis.key for axis in axes if axis.kind in kinds))

    def along(self, axes: Sequence[AxisKey]) -> list[Position]:
        """Returns every position along these axes."""
        return self._along(*axes)

    def _positions_along(self, *axes: AxisKey) -> list[Position]:
        points = itertools.product(*(range(self.sizes.get(axis, 1)) for axis in axes))
        return [dict(zip(axes, point, strict=True)) for point in points]

    def number(self, position: Position, axes: Sequence[AxisKey]) -> int:
        """Returns the position along several axes that count as one."""
        number = 0
        for axis in axes:
            number = number * self.sizes[axis] + position[axis]
        return number

    def owner(self, ref: Ref, position: Position) -> Position:
        """Returns the part of a position that tells which of a ref's buffers it uses."""
        if (axes := self._owners.get(ref)) is None:
            axes = self._owners[ref] = (*self.launch.devices, *self._private_axes(ref))
        return {axis: position[axis] for axis in axes if axis in position}

    def _private_axes(self, ref: Ref) -> tuple[AxisKey, ...]:
        operand, cores = self.operands.get(ref), ref.owners or self.axes_of_kind("core")
        is_in_place = operand and operand.role in ("input", "output") and not operand.is_copied
        if self.launch.backend != "tpu":
            is_shared = is_in_place or (ref.is_global and not ref.scope) or ref.space == "barrier"
            threads = ["thread"] if ref.space == "regs" or ref.is_value else []
            return () if is_shared else self.axes_of_kind("parallel", "cluster", *threads)
        if ref.is_global or (is_in_place and ref.space in ("default", "vmem_shared")):
            return ()
        return cores[:1] if ref.space == "vmem_shared" else (*cores, SECOND_CORE)

    @cached_property
    def remote_paths(self) -> list[Path]:
        paths = (path for op in self.launch.ops for path in op.paths)
        return [p for p in paths if any(type(t) in (Peer, Everyone) for t in p.transforms)]

    @cached_property
    def arrival(self) -> int:
        """One arrival on a barrier, as an amount that the blocks of a cluster can share evenly."""
        return math.prod(self.sizes[axis] for axis in self.axes_of_kind("cluster"))

    def arrivers(self, position: Position, kind: BarrierKind) -> list[Position]:
        """Returns the blocks that share a cluster barrier with one: those in line along an axis."""
        own = {axis: position[axis] for axes in kind.cluster_axes for axis in axes}
        lines = (own | each for axes in kind.cluster_axes for each in self.along(axes))
        return list({tuple(each.values()): each for each in (own, *lines)}.values())

    def phase(self, position: Position, kind: BarrierKind) -> int:
        """Returns the amount that completes a barrier."""
        return self.arrival * kind.arrivals * len(self.arrivers(position, kind))

    def told(self, position: Position, kind: BarrierKind) -> list[Position]:
        """Returns the blocks on whose barriers a thread's arrival counts."""
        blocks = self.arrivers(position, kind)
        return [dict.fromkeys(blocks[0], 0)] if kind.is_leader_tracked else blocks

    def leads(self, position: Position, pair: Sequence[AxisKey]) -> bool:
        """Whether a block issues the tensor cores' work for its pair. The other's is dropped."""
        return self.number(position, pair) % 2 == 0

    def meeting(self, position: Position, op: Op, name: int | None) -> tuple[Hashable, int, int]:
        """Returns which named barrier a `Meet` is at, the lanes it brings, and those expected."""
        assert isinstance(op.action, Meet)
        threads = self.axes_of_kind("thread")
        axes = *self.launch.devices, *self.axes_of_kind("parallel", "cluster")
        place = tuple(position.get(axis) for axis in (*axes, *(threads if name is None else ())))
        is_warp = any(isinstance(each.action, Warps) for each in op.enclosing)
        everyone = LANES * WARPS * len(self.along(threads))
        return (place, name), LANES * (1 if is_warp else WARPS), op.action.lanes or everyone

    def subcores(self, position: Position) -> tuple[tuple[int, ...], int]:
        """Returns what tells a SparseCore from the others, and how many subcores it has."""
        *cores, subcores = (axis for axis in self.axes_of_kind("core") if axis in position)
        key = tuple(position[axis] for axis in (*self.launch.devices, *cores))
        return key, self.sizes[subcores]
