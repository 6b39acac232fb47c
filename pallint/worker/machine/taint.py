"""Where elements without a defined value come from, and the path that they take."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ..compat.ops import Array, Op, Ref
from .actors import LoopPosition
from .cells import Box

# "inherited": scratch from a step that another core may have run. "masked": what a mask skipped.
Kind = Literal["unwritten", "inherited", "padding", "masked", "range", "given"]
Stage = Literal["load", "mask", "multiply", "reduce", "store"]


class Region(NamedTuple):
    """A part of a ref or of its array. It may reach beyond the shape."""

    ref: Ref
    box: Box
    shape: tuple[int, ...]


class Origin(NamedTuple):
    kind: Kind
    ref: Ref
    region: Region | None = None  # the first load fills it in, if nothing has
    loop_position: LoopPosition | None = None  # of the first load
    trail: tuple[tuple[Stage, Op], ...] = ()
    is_finite: bool = False  # integers cannot be NaN, so zero does cancel them
    grid_axis: int = 0  # along which it was inherited
    level: int = 0  # of a hole that an operand was "given" with: its mark in the caller's code

    def passing(self, stage: Stage, op: Op) -> "Origin":
        is_known = (stage, op) in self.trail
        return self if is_known else self._replace(trail=(*self.trail, (stage, op)))

    def first(self, stage: Stage) -> Op | None:
        return next((op for passed, op in self.trail if passed == stage), None)


class Origins:
    """Numbers the origins. A mark is such a number, and 0 marks a good element."""

    def __init__(self) -> None:
        self._origins: list[Origin] = []
        self._marks: dict[object, int] = {}

    def mark(self, origin: Origin) -> int:
        key = origin._replace(loop_position=None)  # the first witness serves for all
        if key not in self._marks:
            self._origins.append(origin)
            self._marks[key] = len(self._origins)
        return self._marks[key]

    def uniform(self, origin: Origin, rank: int) -> Array:
        return np.full((1,) * rank, self.mark(origin), np.int32)

    def __getitem__(self, mark: int) -> Origin:
        return self._origins[mark - 1]

    def change(
        self, marks: Array | None, change: Callable[[Origin], Origin | None]
    ) -> Array | None:
        """Marks for changed origins. None makes the elements good."""
        if marks is None:
            return None
        changed, rest = np.zeros_like(marks), marks
        while mark := int(rest.max(initial=0)):
            origin, here = change(self[mark]), rest == mark
            changed[here] = self.mark(origin) if origin else 0
            rest = np.where(here, 0, rest)
        return some(changed)

    def passing(self, marks: Array | None, stage: Stage, op: Op) -> Array | None:
        return self.change(marks, lambda origin: origin.passing(stage, op))


def some(marks: Array) -> Array | None:
    return np.asarray(marks) if marks.any() else None


def either(*marks: Array | None) -> Array | None:
    found = None
    for each in marks:
        if each is not None:
            found = each if found is None else np.asarray(np.maximum(found, each))
    return found


def both(*marks: Array | None) -> Array | None:
    found = marks[0]
    for each in marks[1:]:
        found = None if found is None or each is None else some(np.where(found > 0, each, 0))
    return found
