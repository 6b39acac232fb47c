"""Lays an operand's blocks out in rows and columns, and counts the steps that touch each."""

import math
from typing import Any

import numpy as np

from ..compat.ops import Array
from ..machine.blocks import Blocks

_FIRST, _LAST = 10, 4  # of a longer side, only these blocks are drawn


class Side:
    """The rows or the columns: the blocks along some axes of the array, in order."""

    def __init__(self, blocks: Blocks, axes: list[int]) -> None:
        spans = [_spans(blocks, axis) for axis in axes]
        counts = [len(starts) for starts, _ in spans]
        total = math.prod(counts)
        is_cut = total > _FIRST + _LAST + 1
        drawn = [*range(_FIRST), -1, *range(total - _LAST, total)] if is_cut else [*range(total)]
        self.labels: list[str | None] = []  # None: blocks that are left out
        self.overlapping: list[bool] = []
        for number in drawn:
            picked = zip(spans, np.unravel_index(max(number, 0), counts), strict=True)
            parts = [
                (starts[at], stops[at], starts[at + 1 :][:1]) for (starts, stops), at in picked
            ]
            label = ", ".join(f"{start}:{stop}" for start, stop, _ in parts)
            self.labels.append(None if number < 0 else label)
            self.overlapping.append(any((following < stop).any() for _, stop, following in parts))
        numbers, inside = np.zeros((), np.int64), np.ones((), bool)
        for axis, (starts, _) in zip(axes, spans, strict=True):
            own = np.asarray(blocks.starts[axis])
            at = np.minimum(np.searchsorted(starts, own), len(starts) - 1)
            numbers, inside = numbers * len(starts) + at, inside & (starts[at] == own)
        if is_cut:
            is_last = numbers >= total - _LAST
            numbers = np.where(is_last, numbers - total + len(drawn), np.minimum(numbers, _FIRST))
        self.of_step: Array = np.where(inside, numbers, -1)


def _spans(blocks: Blocks, axis: int) -> tuple[Array, Array]:
    """Where the blocks along one axis start and stop."""
    block, size = blocks.operand.block[axis], blocks.operand.shape[axis]
    if block.size == block.stride:
        starts = np.arange(0, size, block.size)
        return starts, np.minimum(starts + block.size, size)
    starts = np.unique(np.asarray(blocks.starts[axis]))
    starts = starts[(starts >= -block.padding[0]) & (starts < size + block.padding[1])]
    stops = np.minimum(starts + block.size, size)
    if gap := blocks.gap(axis):
        at = np.searchsorted(starts, gap.start)
        return np.insert(starts, at, gap.start), np.insert(stops, at, gap.stop)
    return starts, stops


class Chart:
    def __init__(self, blocks: Blocks, moves: Array) -> None:
        self._blocks, self._moves = blocks, moves
        axes = list(range(len(blocks.operand.shape)))
        split = [axis for axis in axes if len(_spans(blocks, axis)[0]) > 1] or axes[-1:]
        if len(split) == 1 and split != axes[-1:]:
            split += axes[-1:]
        self.rows, self.columns = Side(blocks, split[:-1]), Side(blocks, split[-1:])
        inside = Side(blocks, [axis for axis in axes if axis not in split]).of_step >= 0
        inside = inside & (self.rows.of_step >= 0) & (self.columns.of_step >= 0)
        cells = self.rows.of_step * len(self.columns.labels) + self.columns.of_step
        self.cell_of_step = blocks.steps.flat(np.where(inside, cells, -1))  # -1: outside the array

    def count_holes(self) -> int:
        """In the whole array, drawn or not."""
        blocks, operand = self._blocks, self._blocks.operand
        if operand.role != "output" or operand.is_aliased or not blocks.steps.is_complete:
            return 0
        reached = np.unique(blocks.steps.flat(blocks.numbers)[self.cell_of_step >= 0])
        return math.prod(len(_spans(blocks, axis)[0]) for axis in range(len(operand.shape))) - len(
            reached
        )

    def cells(self) -> list[dict[str, Any] | None]:
        """Row by row. None stands for the blocks that are left out."""
        count = len(self.rows.labels) * len(self.columns.labels)
        order = np.argsort(self.cell_of_step, kind="stable")
        edges = np.searchsorted(self.cell_of_step[order], np.arange(count + 1))
        found: list[dict[str, Any] | None] = []
        for cell in range(count):
            row, column = divmod(cell, len(self.columns.labels))
            is_drawn = self.rows.labels[row] is not None and self.columns.labels[column] is not None
            overlaps = self.rows.overlapping[row] or self.columns.overlapping[column]
            visitors = order[edges[cell] : edges[cell + 1]]
            found.append(self._cell(visitors, overlaps) if is_drawn else None)
        return found

    def _cell(self, visitors: Array, overlaps_next: bool) -> dict[str, Any]:
        operand, steps = self._blocks.operand, self._blocks.steps
        fetches = int(np.count_nonzero(self._moves[visitors]))
        is_output = operand.role == "output"
        if not visitors.size:
            is_hole = is_output and not operand.is_aliased and steps.is_complete
            return {"status": "hole" if is_hole else "unused", "visits": 0, "fetches": 0}
        positions = np.unravel_index(visitors, steps.shape) if steps.shape else ()
        pairs = zip(positions, steps.parallel, strict=True)
        is_shared = any(parallel and np.ptp(along) for along, parallel in pairs)
        is_revisited = fetches > 1 and operand.is_copied
        clashes = is_output and (is_shared or is_revisited or overlaps_next)
        return {
            "status": "overlap" if clashes else "used",
            "visits": len(visitors),
            "fetches": fetches,
            "first_steps": visitors[:3].tolist(),
            "last_step": int(visitors[-1]),
        }
