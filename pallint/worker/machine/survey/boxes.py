"""The records of an op as arrays: a row for each record, and a column for each member."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compat.ops import Array, Path, Var
from .log import Log, Records
from .numbers import MOST_ELEMENTS, Unknown, digests
from .windows import Footprint


class Batch:
    """Some records of one op. An axis along which nothing varies has length 1."""

    def __init__(self, records: Records, part: slice) -> None:
        columns, values = records.columns, zip(*records.rows[part], strict=True)
        self.clocks = np.array(records.clocks[part])
        self._values = {
            column: own[:1] if all(each is own[0] for each in own) else own
            for column, own in zip(columns, values, strict=True)
        }
        self._types = {column: set(map(type, own)) for column, own in self._values.items()}

    def digests(self, column: Var | Path) -> Array:
        if self._types[column] == {int}:
            return np.array(self._values[column]).astype(np.uint64)[:, None]
        return _stacked(self._values[column], digests)

    def is_known(self, column: Var | Path) -> bool:
        return Unknown not in self._types.get(column, ())

    def numbers(self, column: Var | Path) -> Array:
        if isinstance(column, Var) and column.constant is not None:
            return np.array(column.constant, np.int64)[None, None]
        if self._types[column] == {int}:
            return np.array(self._values[column], np.int64)[:, None]
        return _stacked(self._values[column], lambda each: np.atleast_1d(each).astype(np.int64))


def _stacked(values: Sequence[Any], convert: Any) -> Array:
    distinct = {id(each): each for each in values}
    places = {key: at for at, key in enumerate(distinct)}
    table = np.stack(np.broadcast_arrays(*map(convert, distinct.values())))
    return table[[places[id(each)] for each in values]]


def batches(log: Log, records: Records) -> Iterator[Batch]:
    size = max(MOST_ELEMENTS // log.members, 1)
    for start in range(0, len(records.rows), size):
        yield Batch(records, slice(start, start + size))


class Boxes(NamedTuple):
    """Where the records of a batch lie. The last axis is that of a gather's indices."""

    starts: list[Array]
    sizes: list[Array]
    overhangs: list[Array]  # how far they reach beyond the ref


def boxes_of(batch: Batch, window: Footprint) -> Boxes | None:
    """Returns None if an index or a size is not known."""
    boxes = Boxes([], [], [])
    for length, terms, size, step, listed in window.extents:
        columns = [*(var for var, _ in terms), size, listed and listed.indices]
        if not all(batch.is_known(each) for each in columns if each):
            return None
        start = np.zeros((1, 1, 1), np.int64)
        for var, factor in terms:
            start = start + batch.numbers(var)[..., None] * factor
        count = np.full((1, 1, 1), length) if size is None else batch.numbers(size)[..., None]
        if listed is not None:
            indices = batch.numbers(listed.indices)
            indices = indices.reshape(*indices.shape[:2], -1)
            start, count = start + indices, count * (indices != listed.ignored)
        boxes.starts.append(start)
        boxes.sizes.append(np.maximum(count, 0))
        if start.min() >= 0 and start.max() + (count.max() - 1) * step < length:
            boxes.overhangs.append(np.zeros((1, 1, 1), np.int64))
        else:
            beyond = np.maximum(start + (count - 1) * step + 1 - length, 0)
            boxes.overhangs.append((beyond * 2**32 + np.minimum(start, 0)) * (count > 0))
    return boxes
