"""The steps of one device's grid, and scalar code evaluated for all of them at once.

A result has one axis for each axis of the grid, of length 1 where it does not vary.
"""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compat import ops
from ..compat.launch import Launch
from ..compat.ops import Array, AxisKey, Body, Op, Ref, Var
from .arithmetic import ELEMENTWISE, compute

MOST_STEPS = 2**22  # beyond that, a note


class TableOverrun(NamedTuple):
    """An entry that was looked up beyond the end of a table."""

    step: int
    table: Ref
    entry: int
    size: int


class Steps:
    """All steps in the order of a TPU; of a larger grid, the first ones and each axis's last."""

    def __init__(self, launch: Launch, device: int = 0) -> None:
        self.launch, self.device = launch, device
        bounds = (launch.argument(at, device) for at in range(len(launch.axes)))
        sizes = (next(bounds) if axis.size is None else axis.size for axis in launch.axes)
        self.grid = tuple(
            None if size is None else max(int(np.asarray(size).item()), 0) for size in sizes
        )
        self.parallel = tuple(axis.kind != "sequential" for axis in launch.axes)
        self.total = math.prod(1 if size is None else size for size in self.grid)
        self.is_complete = None not in self.grid and self.total <= MOST_STEPS
        self.axes: list[Array] = []
        room = MOST_STEPS
        for size in reversed(self.grid):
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
            for size, ids in zip(self.grid, np.ix_(*self.axes), strict=True)
        ]

    def position(self, step: int) -> tuple[int, ...]:
        return tuple(
            step // stride % size for stride, size in zip(self._strides, self.shape, strict=True)
        )

    def point(self, step: int) -> tuple[int, ...]:
        return tuple(int(ids[at]) for ids, at in zip(self.axes, self.position(step), strict=True))

    def along(self, steps: Array, axis: int) -> Array:
        """Returns the position of each of these steps along one axis."""
        return np.asarray(steps // max(self._strides[axis], 1) % max(self.shape[axis], 1))

    def flat(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape).reshape(-1)

    def at(self, values: Array, step: int) -> int:
        if values.size == 1:
            return int(values.item())
        return int(values[tuple(map(operator.mod, self.position(step), values.shape))])

    def first(self, condition: Array) -> int | None:
        return int(self.flat(condition).argmax()) if condition.any() else None


def device_position(launch: Launch, device: int) -> dict[AxisKey, int]:
    position = np.unravel_index(device, tuple(launch.devices.values()))
    return dict(zip(launch.devices, map(int, position), strict=True))


class Evaluation:
    """Evaluates the scalar ops of a body. Whatever else they give is unknown."""

    def __init__(self, steps: Steps, beyond: int = 0) -> None:
        self.steps, self._beyond = steps, beyond  # what stands for an entry outside a table
        self.known: dict[Var, Array | None] = {}
        self.tables: list[Ref] = []  # those that it has looked at
        self.overruns: dict[Var, TableOverrun] = {}

    def run(self, body: Body, arguments: Sequence[Array | None] = ()) -> list[Array | None]:
        self.known.update(zip(body.parameters, arguments, strict=False))
        for op in body.ops:
            if op.results and not any(var.shape for var in op.results):
                self.known.update(zip(op.results, self._apply(op), strict=False))
            elif isinstance(op.action, ops.Branch | ops.Scope):
                for inner in op.bodies:
                    self.run(inner)
        return list(map(self._value, body.results))

    def _value(self, var: Var) -> Array | None:
        return self.known.get(var) if var.constant is None else np.asarray(var.constant, var.dtype)

    def _apply(self, op: Op) -> list[Array | None]:
        match op.action:
            case ops.Position(axis, is_size):
                return [self.position(axis, is_size)]
            case ops.Branch(which, cases):
                return [
                    _elementwise("select_n", [self._value(which), *outcomes], var)
                    for var, *outcomes in zip(op.results, *map(self.run, cases), strict=True)
                ]
            case ops.Load(source) if source.ref.role == "prefetch":
                return [self._look_up(source, op.results[0])]
            case ops.Compute(name, operands) if name in ELEMENTWISE:
                return [_elementwise(name, list(map(self._value, operands)), op.results[0])]
        return []

    def position(self, key: AxisKey, is_size: bool = False) -> Array | None:
        steps, launch = self.steps, self.steps.launch
        for axis, ids, size in zip(launch.axes, steps.ids, steps.grid, strict=True):
            if axis.key == key:
                return np.asarray(size, np.int32) if is_size and size else ids
        at = device_position(launch, steps.device).get(key)
        return None if at is None else np.asarray(at, np.int32)

    def _look_up(self, path: ops.Path, result: Var) -> Array | None:
        steps, table = self.steps, path.ref
        self.tables.append(table)
        parts = [p for t in path.transforms for p in (t.parts if type(t) is ops.Index else [None])]
        found = (self._value(part) if isinstance(part, Var) else None for part in parts)
        indices = [index for index in found if index is not None]
        if not len(indices) == len(parts) == len(table.shape):
            return None
        strays = np.zeros((), bool)
        for index, size in zip(indices, table.shape, strict=True):
            strays = strays | (index >= size) | (index < 0)
            if result not in self.overruns and (step := steps.first(strays)) is not None:
                self.overruns[result] = TableOverrun(step, table, steps.at(index, step), size)
        operand = next(each for each in steps.launch.operands if each.ref is table)
        values = steps.launch.argument(operand.source, steps.device)
        # A table that the body changes has other values by the time that a step looks.
        if values is None or not values.size or steps.launch.changers(table):
            return None
        inside = tuple(np.where(strays, 0, index) for index in indices)
        return np.asarray(np.where(strays, self._beyond, values[inside]), values.dtype)


def _elementwise(name: str, operands: list[Array | None], result: Var) -> Array | None:
    known = [operand for operand in operands if operand is not None]
    return compute(name, known, result.dtype) if len(known) == len(operands) else None
