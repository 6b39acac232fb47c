"""The grid's steps as a loop of the walk's: a row for each round, and a column for each member."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...compat.ops import Array, Ref
from ..blocks import Grid
from ..casting import Assignment
from ..run import Run
from ..sameness import mixed, overhangs_of, witnesses_of


class MemberSteps:
    def __init__(self, run: Run, members: Sequence[Assignment], active: Array) -> None:
        self._run, self._active = run, active
        self.counts = np.array([len(member.steps) for member in members]) * active
        self.most, self.ends = int(self.counts.max()), set(self.counts.tolist())
        self._steps = np.zeros((self.most, len(members)), np.int64)
        self._columns: dict[Grid, list[int]] = {}
        for at in np.flatnonzero(self.counts).tolist():
            self._steps[: self.counts[at], at] = members[at].steps
            self._columns.setdefault(run.grids[members[at].device], []).append(at)
        self.blocked = {each.ref for each in run.launch.operands if not each.is_whole}
        self._moving: dict[Hashable, Any] = {}
        self._fixed: dict[Hashable, Any] = {}
        self._place(members[int(active.argmax())], members)

    def _place(self, first: Assignment, members: Sequence[Assignment]) -> None:
        launch = self._run.launch
        for at, axis in enumerate(launch.axes):
            sizes = self._table(partial(_size_along, at))
            self._fixed[axis.key, "size"] = next(iter(self._rows(sizes[:1])), 0)
            if first.program is launch.programs[0] and axis.key not in first.position:
                self._moving[axis.key] = self._rows(self._table(partial(_position_along, at)))
        self._fixed |= {(key, "size"): size for key, size in self._run.sizes.items()}
        for key in first.position:
            own = np.array([[member.position.get(key, 0) for member in members]])
            self._fixed[key] = self._rows(own)[0]

    def positions(self, count: int) -> dict[Hashable, Any]:
        """Returns the positions, and at first the sizes, of the axes in one round."""
        moving = {key: rows[count] for key, rows in self._moving.items()}
        return moving if count else moving | self._fixed

    def starts(self, ref: Ref) -> list[Any]:
        """Returns where a ref's block starts, for each axis and round."""
        index = self._run.launch.operands.index(self._run.operands[ref])

        def along(axis: int, grid: Grid, steps: Array) -> Array:
            return grid.steps.flat(np.asarray(grid.blocks[index].starts[axis]))[steps]

        rank = len(self._run.operands[ref].shape)
        return [self._rows(self._table(partial(along, axis))) for axis in range(rank)]

    def kinds(self) -> Array:
        """Returns what tells the steps apart before their bodies begin."""
        return self._table(self._kinds).view(np.uint64)

    def _kinds(self, grid: Grid, steps: Array) -> Array:
        before, flat = np.concatenate([steps[:1], steps[:-1]]), grid.steps.flat
        features = [steps == before, steps == before + 1]
        features += [
            grid.steps.along(steps, axis) == grid.steps.along(before, axis)
            for axis in np.flatnonzero(grid.steps.parallel).tolist()
        ]
        for blocks in (each for each in grid.blocks if not each.operand.is_whole):
            features.append(flat(blocks.numbers)[steps] == flat(blocks.numbers)[before])
            features += [flat(each)[steps] for each in overhangs_of(blocks)]
            features.append(np.where(np.isin(steps, witnesses_of(blocks)), steps, -1))
        kinds = np.zeros(steps.shape, np.uint64)
        for feature in features:
            kinds = mixed(kinds + feature.astype(np.uint64))
        return kinds.view(np.int64)

    def _table(self, function: Callable[[Grid, Array], Any]) -> Array:
        table = np.zeros(self._steps.shape, np.int64)
        for grid, columns in self._columns.items():
            table[:, columns] = function(grid, self._steps[:, columns])
        return table

    def _rows(self, table: Array) -> Any:
        """Returns a number of the walk's for each round."""
        own = table[:, self._active]
        return own[:, 0].tolist() if (own == own[:, :1]).all() else table


def _position_along(axis: int, grid: Grid, steps: Array) -> Array:
    return grid.steps.axes[axis][grid.steps.along(steps, axis)]


def _size_along(axis: int, grid: Grid, _: Array) -> int | None:
    return grid.steps.grid[axis]
