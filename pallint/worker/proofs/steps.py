"""The steps of a grid, and scalar code evaluated for all of them at once.

A result has one axis for each axis of the grid, of length 1 where it does not vary.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compat.equations import inner_jaxprs
from . import jaxprs
from .arithmetic import CALLS, ELEMENTWISE, Array, compute, constant
from .kernel import Kernel

MOST_STEPS = 2**22


class Table(NamedTuple):
    """A ref of prefetched scalars."""

    name: str
    values: Array | None


class Overrun(NamedTuple):
    """Stands for an entry that was looked up beyond the end of a table."""

    step: int
    table: str
    entry: int
    size: int


class Steps:
    """All steps in the order of a TPU; of a larger grid, the first ones and each axis's last."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.total = math.prod(1 if size is None else size for size in kernel.grid)
        self.is_complete = None not in kernel.grid and self.total <= MOST_STEPS
        self.axes: list[Array] = []
        room = MOST_STEPS
        for size in reversed(kernel.grid):
            kept = 1 if size is None else min(size, max(room, 2))
            positions = np.arange(kept, dtype=np.int32)
            if size and kept < size:
                positions[-1] = min(size, 2**31) - 1
            self.axes.insert(0, positions)
            room //= max(kept, 1)
        self.shape = tuple(map(len, self.axes))
        self.count = math.prod(self.shape)
        self._strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        # An axis of unknown size stands for any one of its steps.
        self.ids: list[Array | None] = [
            None if size is None else ids
            for size, ids in zip(kernel.grid, np.ix_(*self.axes), strict=True)
        ]

    def position(self, step: int) -> tuple[int, ...]:
        return tuple(
            step // stride % size for stride, size in zip(self._strides, self.shape, strict=True)
        )

    def point(self, step: int) -> tuple[int, ...]:
        return tuple(int(ids[at]) for ids, at in zip(self.axes, self.position(step), strict=True))

    def flat(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape).reshape(-1)

    def at(self, values: Array, step: int) -> int:
        if values.size == 1:
            return int(values.item())
        return int(values[tuple(map(operator.mod, self.position(step), values.shape))])

    def first(self, condition: Array) -> int | None:
        return int(self.flat(condition).argmax()) if condition.any() else None


def grid_axis(kernel: Kernel, eqn: Any) -> int | None:
    """The axis that a `program_id`, `num_programs` or `axis_index` asks about."""
    if "axis" in eqn.params:
        axis = eqn.params["axis"]
        return kernel.user_axes[axis] if axis < len(kernel.user_axes) else None
    name = eqn.params["axis_name"]
    return kernel.axis_names.index(name) if name in kernel.axis_names else None


class Evaluation:
    """Evaluates the scalar equations of a jaxpr. Whatever else they give is None."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.used_tables = False

    def run(self, jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = jaxprs.opened(jaxpr)
        known = self.variables(jaxpr, arguments)
        return [_value(known, atom) for atom in jaxpr.outvars]

    def variables(self, jaxpr: Any, arguments: Sequence[Any]) -> dict[Any, Any]:
        known = dict(zip(reversed(jaxprs.binders(jaxpr)), reversed(arguments), strict=False))
        for eqn in jaxpr.eqns:
            if eqn.outvars and all(getattr(v.aval, "shape", None) == () for v in eqn.outvars):
                results = self._apply(eqn, [_value(known, atom) for atom in eqn.invars])
                known.update(zip(eqn.outvars, results, strict=False))
        return known

    def _apply(self, eqn: Any, operands: list[Any]) -> list[Any]:
        name = eqn.primitive.name
        if name in CALLS:
            return self.run(inner_jaxprs(eqn)[0], operands)
        if name in ("program_id", "axis_index", "num_programs"):
            axis = grid_axis(self.steps.kernel, eqn)
            if axis is None or self.steps.ids[axis] is None:
                return []
            size = np.asarray(self.steps.kernel.grid[axis])
            return [size if name == "num_programs" else self.steps.ids[axis]]
        if name == "cond":
            branches = [self.run(branch, operands[1:]) for branch in eqn.params["branches"]]
            return [
                _elementwise("select_n", [operands[0], *cases], var)
                for var, *cases in zip(eqn.outvars, *branches, strict=True)
            ]
        if name == "get" and isinstance(operands[0], Table):
            self.used_tables = True
            return [self._look_up(operands[0], eqn.params["tree"].unflatten(operands[1:]))]
        return [_elementwise(name, operands, eqn.outvars[0])] if name in ELEMENTWISE else []

    def _look_up(self, table: Table, transforms: Sequence[Any]) -> Array | Overrun | None:
        indices = getattr(transforms[0], "indices", None) if len(transforms) == 1 else None
        if indices is None or not all(isinstance(index, np.ndarray) for index in indices):
            return None
        for index, size in zip(indices, transforms[0].shape, strict=True):
            if (step := self.steps.first(index >= size)) is not None:
                return Overrun(step, table.name, self.steps.at(index, step), size)
        if table.values is None or any((index < 0).any() for index in indices):
            return None
        return np.asarray(table.values[tuple(indices)])


def _value(known: dict[Any, Any], atom: Any) -> Any:
    return constant(atom.val, atom.aval) if jaxprs.is_literal(atom) else known.get(atom)


def _elementwise(name: str, operands: list[Any], result: Any) -> Array | None:
    if all(isinstance(operand, np.ndarray) for operand in operands):
        return compute(name, operands, result.aval.dtype)
    return None
