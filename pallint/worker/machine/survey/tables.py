"""The integer refs that steer a kernel, with their contents for all members at once."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compat.ops import Array, Ref, Shape
from .numbers import MOST_ELEMENTS


class Place(NamedTuple):
    """A box that has the same sides for all members."""

    starts: Sequence[int | Array]
    sizes: Shape
    steps: Shape


class Change(NamedTuple):
    """A write, as the machine must make up for it if it skips the round."""

    clock: int
    ref: Ref
    active: Array
    place: Place | None  # None: it may be anywhere
    values: Array | None


UNWRITTEN, UNKNOWN, KNOWN = range(3)


class Table:
    """Has a row for each member, for each device, or one for all."""

    def __init__(self, values: Array, rows: Array, states: Array | None = None) -> None:
        self._values, self._states = values, states  # None: all are known
        self._rows = rows if len(values) > 1 else np.zeros(1, np.int64)
        self.offsets: Sequence[int | Array] | None = None  # of the block in the array

    @classmethod
    def private(cls, shape: Shape, members: int, dtype: Any, first: Array | int) -> "Table":
        """Returns a table that each member may write. It starts with values, or in a state."""
        values = np.zeros((members, *shape), dtype)
        values[...] = first if isinstance(first, np.ndarray) else 0
        state = KNOWN if isinstance(first, np.ndarray) else first
        return cls(values, np.arange(members), np.full(values.shape, state, np.int8))

    def scalar(self, index: Sequence[Any]) -> int | None:
        """Returns a known element that is the same for all members. Most loads are of one."""
        if self.offsets or (point := self._point(index)) is None:
            return None
        is_known = self._states is None or self._states.item(point) == KNOWN
        return self._values.item(point) + 0 if is_known else None

    def read(self, place: Place, active: Array) -> tuple[Array, Array | None] | None:
        """Returns the values, and which are unwritten if any is. Beyond the end is the nearest."""
        if math.prod(place.sizes) * len(active) > MOST_ELEMENTS or not self._values.size:
            return None
        if self.offsets:
            place = place._replace(starts=list(map(operator.add, place.starts, self.offsets)))
        index = self._index(place)
        if self._states is None or ((states := self._states[index])[active] == KNOWN).all():
            return self._values[index], None
        if (states[active] == UNKNOWN).any():
            return None
        return self._values[index] * (states == KNOWN), states == UNWRITTEN

    def write(self, place: Place | None, values: Array | int, active: Array) -> None:
        """Gives a box, or else all, these values or this state."""
        assert self._states is not None
        index: Any = active
        is_single = place is not None and math.prod(place.sizes) == 1
        if place is not None and not (is_single and (index := self._point(place.starts))):
            whole = np.broadcast_arrays(*self._index(place))
            index = tuple(each[active] for each in whole)
            if isinstance(values, np.ndarray):
                values = np.broadcast_to(values, whole[0].shape)[active]
        self._states[index] = KNOWN if isinstance(values, np.ndarray) else values
        if isinstance(values, np.ndarray):
            self._values[index] = values.item() if values.size == 1 else values

    def _point(self, index: Sequence[Any]) -> tuple[int, ...] | None:
        for at, length in zip(index, self._values.shape[1:], strict=False):
            if type(at) is not int or not 0 <= at < length:
                return None
        return (0, *index) if len(self._rows) == 1 and len(index) + 1 == self._values.ndim else None

    def _index(self, place: Place) -> tuple[Array, ...]:
        if place.sizes.count(1) == len(place.sizes):
            ends = zip(place.starts, self._values.shape[1:], strict=True)
            single = (self._rows, *(np.minimum(np.maximum(at, 0), n - 1) for at, n in ends))
            return tuple(each.reshape(-1, *place.sizes) for each in single)
        spans = np.ix_([0], *(np.arange(n) * step for n, step in zip(*place[1:], strict=True)))
        leading = (-1, *[1] * len(place.sizes))
        return self._rows.reshape(leading), *(
            np.minimum(np.maximum(np.reshape(start, leading) + span, 0), length - 1)
            for start, span, length in zip(
                place.starts, spans[1:], self._values.shape[1:], strict=True
            )
        )
