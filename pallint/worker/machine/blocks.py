"""Which block of an operand each grid step gets."""

import math
from functools import cached_property

import numpy as np

from ..compat.launch import Launch, Operand
from ..compat.ops import Array, Body, Ref, Role
from .steps import Evaluation, Steps, TableOverrun


class Blocks:
    def __init__(self, operand: Operand, steps: Steps) -> None:
        self.operand, self.steps = operand, steps
        self.indices: list[Array | None] = [np.zeros((), np.int64)] * len(operand.shape)
        self.tables: list[Ref] = []  # that the index map reads
        self.overrun: TableOverrun | None = None
        if operand.index_map is not None and operand.shape:
            self._evaluate(operand.index_map)
        self.is_known = all(index is not None for index in self.indices)
        self.starts = [
            None if index is None else index * axis.stride - axis.padding[0]
            for index, axis in zip(self.indices, operand.block, strict=True)
        ]

    def _evaluate(self, index_map: Body) -> None:
        evaluation = Evaluation(self.steps)
        results, self.tables = evaluation.run(index_map, self.steps.ids), evaluation.tables
        if evaluation.overruns:
            # A map may look beyond a table, as long as what it finds there makes no difference.
            others = Evaluation(self.steps, beyond=101).run(index_map, self.steps.ids)
            for var, one, other in zip(index_map.results, results, others, strict=True):
                if var in evaluation.overruns or np.any(one != other):
                    self.overrun = evaluation.overruns.get(
                        var, next(iter(evaluation.overruns.values()))
                    )
        # A `BoundedSlice` gives a start and a size.
        if self.overrun or len(results) != len(self.indices):
            results = [None] * len(self.indices)
        self.indices = [None if each is None else each.astype(np.int64) for each in results]

    def index(self, step: int) -> tuple[int, ...]:
        return tuple(self.steps.at(index, step) for index in self.indices if index is not None)

    def window(self, step: int) -> list[range | None]:
        """The elements of the array that the step's block stands for, padding included."""
        firsts = [None if start is None else self.steps.at(start, step) for start in self.starts]
        return [
            None if first is None else range(first, first + axis.size)
            for first, axis in zip(firsts, self.operand.block, strict=True)
        ]

    @cached_property
    def outside(self) -> tuple[int, int] | None:
        """The first step whose block starts outside the array, and the axis on which it does."""
        found = []
        for axis, (start, block) in enumerate(zip(self.starts, self.operand.block, strict=True)):
            size, (low, high) = self.operand.shape[axis], block.padding
            if start is not None and size:
                step = self.steps.first((start < -low) | (start >= size + high))
                found += [] if step is None else [(step, axis)]
        return min(found, default=None)

    @cached_property
    def numbers(self) -> Array:
        """A small number for each step, equal where the block is the same."""
        numbers = np.zeros((1,) * len(self.steps.shape), np.int64)
        for index in self.indices:
            if index is not None and index.size > 1:
                numbers = numbers * (int(np.ptp(index)) + 1) + (index - index.min())
                if numbers.max() > 4 * self.steps.count:
                    numbers = np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape)
        return numbers

    @cached_property
    def changes(self) -> Array:
        """For each step, whether its block is another than that of the step before."""
        numbers = self.steps.flat(self.numbers)
        return np.concatenate(([True], numbers[1:] != numbers[:-1]))

    @cached_property
    def distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.numbers.reshape(-1))))

    @property
    def are_all_seen(self) -> bool:
        # A grid that is cut to fit the data leaves the rest out on purpose.
        complete = self.steps.is_complete and not self.steps.launch.is_sized_by_data
        return complete and self.operand.index_map is not None and all(self.operand.shape)

    def is_all_seen(self, axis: int) -> bool:
        """Whether the blocks that the steps reach on one axis are all that they ever reach."""
        if self.are_all_seen or not self.steps.is_complete or not all(self.operand.shape):
            return self.are_all_seen
        own = self.returned_axis(axis)
        return own is not None and self.steps.launch.axes[own].size is not None

    def returned_axis(self, axis: int) -> int | None:
        """The grid axis whose index the map returns as it is, even if it has only one step."""
        if (index_map := self.operand.index_map) is None:
            return None
        indices = enumerate(index_map.parameters[: len(self.steps.launch.axes)])
        return next((at for at, var in indices if var is index_map.results[axis]), None)

    def moves_along(self, grid_axis: int) -> bool:
        return bool(np.diff(self.numbers, axis=grid_axis).any())

    @cached_property
    def revisit(self) -> tuple[int, int] | None:
        """The first step that comes back to a block, after the step that first had it."""
        if not self.is_known or np.count_nonzero(self.changes) == self.distinct:
            return None
        arrivals = np.flatnonzero(self.changes)
        earlier = _first_with_same(self.steps.flat(self.numbers)[arrivals])
        again = int((earlier != np.arange(len(arrivals))).argmax())
        return int(arrivals[earlier[again]]), int(arrivals[again])

    @cached_property
    def shared(self) -> tuple[int, int, int] | None:
        """Two steps with one block, and a parallel axis on which they differ."""
        if not self.is_known or self.distinct == self.steps.count:
            return None
        steps, earlier = self.steps, None
        for axis, ids in enumerate(steps.ids):
            if steps.parallel[axis] and ids is not None and ids.size > 1:
                earlier = _first_with_same(steps.flat(self.numbers)) if earlier is None else earlier
                differs = steps.flat(ids)[earlier] != steps.flat(ids)
                if differs.any():
                    return int(earlier[differs.argmax()]), int(differs.argmax()), axis
        return None

    def gap(self, axis: int) -> range | None:
        """The first stretch of one axis of the array that no block reaches."""
        starts, size = self.starts[axis], self.operand.shape[axis]
        if starts is None:
            return None
        ordered = np.sort(starts, axis=None)
        reached = np.maximum(np.concatenate(([0], ordered + self.operand.block[axis].size)), 0)
        following = np.minimum(np.concatenate((ordered, [size])), size)
        first = int((following > reached).argmax())
        return range(int(reached[first]), int(following[first])) or None

    @property
    def counts(self) -> tuple[int, ...]:
        """How many blocks tile each axis of the array."""
        sizes = zip(self.operand.shape, self.operand.block, strict=True)
        return tuple(-(-size // max(axis.size, 1)) for size, axis in sizes)

    def first_hole(self) -> tuple[int, ...] | None:
        """The first block that no step gets, where blocks tile the array and stay inside it."""
        if self.distinct >= math.prod(self.counts):
            return None
        indices = np.broadcast_arrays(*(index for index in self.indices if index is not None))
        visited = np.unique(np.ravel_multi_index(indices, self.counts))
        hole = np.count_nonzero(visited == np.arange(len(visited)))
        return tuple(map(int, np.unravel_index(hole, self.counts)))


class Grid:
    """One device's steps, and the blocks of each operand."""

    def __init__(self, launch: Launch, device: int = 0) -> None:
        self.steps = Steps(launch, device)
        self.blocks = [Blocks(each, self.steps) for each in launch.operands if self.steps.count]

    def with_role(self, role: Role) -> list[Blocks]:
        return [blocks for blocks in self.blocks if blocks.operand.role == role]


def _first_with_same(numbers: Array) -> Array:
    """For each position, the first position that holds the same number."""
    first = np.full(int(numbers.max()) + 1, len(numbers))
    np.minimum.at(first, numbers, np.arange(len(numbers)))
    return np.asarray(first[numbers])
