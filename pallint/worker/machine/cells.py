"""A mark for each element of a buffer, stored no finer than the writes have made necessary."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compat.ops import Array

Box = tuple[range, ...]
_MOST_CELLS = 2**24  # beyond that, a note
_FEW_CELLS = 4096  # only the time depends on it


def overlap(left: Box, right: Box) -> bool:
    """Whether two boxes, neither of them empty, share an element."""
    return all(map(_share, left, right))


def _share(left: range, right: range) -> bool:
    if left.step == right.step == 1:
        return left.start < right.stop and right.start < left.stop
    shorter, longer = sorted((left, right), key=len)
    return any(index in longer for index in shorter)


def contains(outer: Box, inner: Box) -> bool:
    return all(
        a == b or not b or (a.step == 1 and b[0] in a and b[-1] in a)
        for a, b in zip(outer, inner, strict=True)
    )


def clip(box: Box, bounds: Box) -> Box:
    def before(span: range, limit: int) -> int:
        return len(range(span.start, limit, span.step))

    return tuple(
        span[before(span, limit.start) : before(span, limit.stop)]
        for span, limit in zip(box, bounds, strict=True)
    )


def within(inner: Box, outer: Box) -> tuple[slice, ...]:
    """Where a clipped box lies in an array that holds the whole one."""
    starts = [(a.start - b.start) // b.step for a, b in zip(inner, outer, strict=True)]
    return tuple(slice(start, start + len(span)) for start, span in zip(starts, inner, strict=True))


def cut(array: Array, slices: tuple[slice, ...]) -> Array:
    """Slices an array that has length 1 where it is uniform."""
    kept = (
        part if size > 1 else slice(None) for part, size in zip(slices, array.shape, strict=True)
    )
    index: Any = (*kept, ...)
    return np.asarray(array[index])


def unbroadcast(array: Array) -> Array:
    """Returns the array with length 1 along each axis on which it is broadcast."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def compact(array: Array) -> Array:
    """Returns the array with length 1 along each axis on which it is uniform."""
    array = unbroadcast(array)
    for axis in range(array.ndim):
        if array.shape[axis] > 1 and (array == array.take([0], axis)).all():
            array = array.take([0], axis)
    return array


def bounding_box(mask: Array, box: Box) -> Box:
    """The smallest part of `box` that holds all that a mask over it selects."""
    spans = []
    for axis, span in enumerate(box):
        selected = np.flatnonzero(mask.any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        if not selected.size:
            span = span[:0]
        elif mask.shape[axis] > 1:
            span = span[selected[0] : selected[-1] + 1]
        spans.append(span)
    return tuple(spans)


class Tiles(NamedTuple):
    """Some of the elements of an array."""

    grain: list[int]  # elements in a tile; 0 for the whole axis
    chosen: Array

    @classmethod
    def of(
        cls, chosen: Array, edges: Sequence[Array], shape: tuple[int, ...], is_reshaped: bool
    ) -> "Tiles | None":
        """Returns the cells between these edges, which may count in wider elements than `shape`."""
        chosen, grain = compact(chosen), [0] * len(shape)
        if chosen.size == 1:
            return cls(grain, chosen.reshape((1,) * len(shape)))
        for axis in (at for at, length in enumerate(chosen.shape) if length > 1):
            if is_reshaped or shape[axis] % edges[axis][-1]:
                return None
            own = edges[axis] * (shape[axis] // edges[axis][-1])
            grain[axis] = int(np.gcd.reduce(own[:-1]))
            starts = np.arange(0, shape[axis], grain[axis])
            if chosen.size // chosen.shape[axis] * len(starts) > _MOST_CELLS:
                return None
            chosen = chosen.take(own.searchsorted(starts, "right") - 1, axis)
        return cls(grain, chosen)


class Cells:
    def __init__(self, shape: tuple[int, ...], mark: int = 0) -> None:
        self.shape = shape
        self.fill(mark)

    def fill(self, mark: int) -> None:
        self._grain = [0] * len(self.shape)  # elements in a cell; 0 for the whole axis
        self._marks = np.full((1,) * len(self.shape), mark, np.int32) if mark else None

    def fill_around(self, tiles: Tiles, mark: int) -> None:
        self._grain = list(tiles.grain)
        self._marks = None if tiles.chosen.all() else np.where(tiles.chosen, 0, np.int32(mark))

    @property
    def is_clean(self) -> bool:
        return self._marks is None

    def count(self) -> int:
        return 0 if self._marks is None else int(np.count_nonzero(self._marks))

    def read(self, box: Box) -> Array | None:
        """The marks of a box, or None if all are 0."""
        if self._marks is None or not all(box):
            return None
        covering = self._covering(box)
        marks = cut(self._marks, tuple(covering))
        if not marks.any():
            return None
        marks = compact(marks)
        for axis, (span, grain) in enumerate(zip(box, self._grain, strict=True)):
            if marks.shape[axis] > 1:
                elements = np.arange(span.start, span.stop, span.step)
                marks = marks.take(elements // grain - covering[axis].start, axis)
        return marks.copy() if marks.any() else None

    def marked(self, box: Box) -> list[tuple[int, Box]]:
        """Each mark within a box, and the box around the elements that have it."""
        if self._marks is None or not all(box):
            return []
        covering = self._covering(box)
        marks, cells = (
            cut(self._marks, tuple(covering)),
            tuple(range(c.start, c.stop) for c in covering),
        )
        found = []
        for mark in filter(None, np.unique(marks).tolist()):
            spans = zip(bounding_box(marks == mark, cells), self._grain, box, strict=True)
            around = (
                range(s.start * grain, s.stop * grain) if grain else own for s, grain, own in spans
            )
            found.append((mark, clip(tuple(around), box)))
        return found

    def write(self, box: Box, marks: Array | None, mask: Array | None, certain: bool) -> bool:
        """After a write that is not `certain`, only what is tainted either way stays so.

        Returns False if the marks have become too fine to keep, and are gone.
        """
        if not all(box) or (self._marks is None and (marks is None or not certain)):
            return True
        new = np.zeros((1,) * len(box), np.int32) if marks is None else compact(marks)
        whole = all(len(span) == size for span, size in zip(box, self.shape, strict=True))
        if whole and certain and mask is None and new.size == 1:
            self.fill(new.item())
            return True
        shapes = [new.shape, *([] if mask is None else [mask.shape])]
        if not self._refine(box, np.broadcast_shapes(*shapes)):
            self.fill(0)
            return False
        assert self._marks is not None
        cells: Any = (
            *(
                slice(c.start, c.stop, s.step)
                for c, s in zip(self._covering(box), box, strict=True)
            ),
            ...,
        )
        old = self._marks[cells]
        new = new if certain else np.where(old > 0, new, 0)
        self._marks[cells] = new if mask is None else np.where(mask, new, old)
        if self._marks.size <= _FEW_CELLS and not self._marks.any():
            self.fill(0)  # which makes later accesses quick
        return True

    def _covering(self, box: Box) -> list[slice]:
        return [
            slice(span[0] // grain, span[-1] // grain + 1) if grain else slice(0, 1)
            for span, grain in zip(box, self._grain, strict=True)
        ]

    def _refine(self, box: Box, varying: tuple[int, ...]) -> bool:
        """Splits cells along the edges of a box, unless there would be too many."""
        grains = [
            1
            if length > 1 or span.step > 1
            else math.gcd(grain, span.start, span.stop if span.stop < size else 0)
            for span, length, grain, size in zip(box, varying, self._grain, self.shape, strict=True)
        ]
        if grains == self._grain and self._marks is not None:
            return True
        counts = [-(-size // g) if g else 1 for size, g in zip(self.shape, grains, strict=True)]
        if math.prod(counts) > _MOST_CELLS:
            return False
        marks = np.zeros((1,) * len(box), np.int32) if self._marks is None else self._marks
        for axis, (old, new) in enumerate(zip(self._grain, grains, strict=True)):
            if new != old:
                marks = marks.take(np.arange(counts[axis]) * new // (old or self.shape[axis]), axis)
        self._marks, self._grain = marks, grains
        return True
