"""The memory behind a ref: its marks, its known integers, and what its contents depend on."""

import math
from collections.abc import Hashable
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from ..compat.ops import Array, AxisKey, Ref, Shape
from .actors import Counter
from .cells import Box, Cells, contains, overlap
from .dataflow import Dataflow

_LARGEST_TABLE = 2**21  # a larger one has no known values, so what it steers gets a note
_MOST_PARTS = 24  # that an access may look at, on average; beyond that, lost sums get a note


class Content(NamedTuple):
    source: int
    digest: int


class Buffer:
    """One block of an operand, or one allocation."""

    def __init__(self, ref: Ref, shape: Shape, owner: dict[AxisKey, int], key: Hashable) -> None:
        self.ref, self.shape, self.owner, self.key = ref, shape, owner, key
        self.whole: Box = tuple(map(range, shape))
        self.valid = self.whole  # without the padding of a ragged block
        self.offset = (0,) * len(shape)  # in the whole array
        self.array_shape = shape
        self.storage: Hashable = self  # the same for buffers that are windows on one array
        self.in_place = False  # padding is then other data, or no memory at all
        self.is_stray = False  # the block misses its array
        self.is_tracked = True
        self.cells = Cells(shape)
        self.counters: dict[Box, Counter] = {}
        self.numbers = Numbers(shape, ref)
        self.parts = Parts()

    def in_array(self, box: Box) -> Box:
        if not any(self.offset):
            return box
        pairs = zip(box, self.offset, strict=True)
        return tuple(range(span.start + at, span.stop + at, span.step) for span, at in pairs)


class Numbers:
    """Small integer buffers keep their values: kernels keep tables, cursors and slots in them."""

    def __init__(self, shape: Shape, ref: Ref) -> None:
        self._shape = shape
        self._dtype = ref.dtype if ref.is_integer and math.prod(shape) <= _LARGEST_TABLE else None
        self._values: Array | None = None
        self._known: Array = np.zeros((), bool)
        self.are_given = False  # some come from an operand

    def read(self, box: Box) -> tuple[Array, Array] | None:
        """The values, and which of them are known."""
        if self._values is None:
            return None
        index = _slices(box)
        return self._values[index].copy(), self._known[index]

    def scalar(self, box: Box) -> Array | None:
        index: Any = (*[span.start for span in box], ...)
        is_known = self._values is not None and self._known[index]
        return self._values[index].copy() if is_known and self._values is not None else None

    def write(self, box: Box, values: Array | None, mask: Array | None = None) -> None:
        if self._values is None:
            if values is None or self._dtype is None:
                return
            self._values, self._known = (
                np.zeros(self._shape, self._dtype),
                np.zeros(self._shape, bool),
            )
        index, where = _slices(box), True if mask is None else mask
        np.copyto(self._known[index], values is not None, where=where)
        if values is not None:
            np.copyto(self._values[index], values, "unsafe", where)

    def forget(self) -> None:
        self._values = None


def _slices(box: Box) -> tuple[slice | EllipsisType, ...]:
    return (*(slice(span.start, span.stop, span.step) for span in box), ...)


class Parts:
    """What each stored part of a buffer depends on. Too many parts are taken together."""

    def __init__(self) -> None:
        self._parts: dict[Box, Content] = {}
        self._tile: Shape | None = None  # while all parts are tiles of this shape, none overlap
        self._rest = self.everything = Content(0, 0)
        self._credit = 0
        self.is_coarse = False  # a value may depend on less than it seems to

    def _may_search(self) -> bool:
        if len(self._parts) > _MOST_PARTS:
            if self._credit < len(self._parts):
                self.is_coarse = True
                return False
            self._credit -= len(self._parts)
        return True

    def read(self, flow: Dataflow, box: Box) -> Content:
        if (content := self._parts.get(box)) is not None:
            return content
        digest = hash((self.everything.digest, box)) if len(self._parts) > _MOST_PARTS else None
        if not self._may_search():
            return Content(self.everything.source, digest or 0)
        found = [self._rest, *(each for held, each in self._parts.items() if overlap(held, box))]
        sources = {each.source for each in found} - {0}
        source = flow.node(*sources) if len(sources) > 1 else next(iter(sources), 0)
        return Content(source, digest or hash((box, *(each.digest for each in found))))

    def write(self, flow: Dataflow, box: Box, content: Content) -> None:
        """`content` stands for all of the box."""
        self.everything = _joined(flow, self.everything, content)
        self._credit += _MOST_PARTS
        tile = tuple(map(len, box))
        is_tile = all(s.step == 1 and s.start % n == 0 for s, n in zip(box, tile, strict=True))
        if not self._parts:
            self._tile = tile
        if not is_tile or tile != self._tile:
            self._tile = None
            if not self._may_search():
                self._parts, self._rest = {}, self.everything
            for held in [held for held in self._parts if overlap(held, box)]:
                if contains(box, held):
                    del self._parts[held]
                else:
                    self._parts[held] = _joined(flow, self._parts[held], content)
        self._parts[box] = content

    def current(self, flow: Dataflow) -> int:
        return flow.node(self._rest.source, *(each.source for each in self._parts.values()))


def _joined(flow: Dataflow, left: Content, right: Content) -> Content:
    return Content(flow.join(left.source, right.source), hash((left.digest, right.digest)))
