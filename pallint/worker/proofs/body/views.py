"""The part of a buffer that a ref's indexers and other transforms select."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import jaxprs
from ..arithmetic import Array
from .buffers import Buffer
from .cells import Box, compact
from .ops import Value

# These change where elements lie in memory, and not which ones an index means.
_LAYOUTS = (
    "IdentityTransform",
    "MemorySpaceCastTransform",
    "SwizzleTransform",
    "UnswizzleRef",
    "UntilingTransform",
)
_REARRANGEMENTS = ("BitcastTransform", "ReshapeTransform", "TransposeTransform")


class View(NamedTuple):
    buffer: Buffer
    box: Box  # along an axis that is not `placed`, all that the view may reach
    placed: tuple[bool, ...]
    axes: tuple[int | None, ...]  # for each axis of the view, that of the buffer
    shape: tuple[int | None, ...]
    bits: int  # of an element
    scattered: bool = False  # it reaches the edges of the box, but not all within
    foreign: bool = False  # it may be other memory than the box: a peer's, or an alias

    @property
    def is_exact(self) -> bool:
        return all(self.placed) and not self.scattered

    @property
    def size(self) -> int | None:
        """In bits."""
        sizes = [size for size in self.shape if size is not None]
        return math.prod(sizes) * self.bits if len(sizes) == len(self.shape) else None

    def unplaced(self) -> "View":
        return self._replace(
            placed=(False,) * len(self.box), axes=(None,) * len(self.shape), scattered=True
        )

    def to_buffer(self, array: Array) -> Array:
        """Lays an array of the view's rank out along the buffer's axes."""
        array = array.reshape((1,) * (len(self.axes) - array.ndim) + array.shape)
        pairs = sorted((axis, own) for own, axis in enumerate(self.axes) if axis is not None)
        extra = [own for own, axis in enumerate(self.axes) if axis is None]
        lengths = {axis: array.shape[own] for axis, own in pairs}
        ordered = array.transpose([own for _, own in pairs] + extra)
        return ordered.reshape([lengths.get(axis, 1) for axis in range(len(self.box))])

    def from_buffer(self, array: Array) -> Array:
        used = [axis for axis in self.axes if axis is not None]
        ordered = array.transpose(used + [axis for axis in range(array.ndim) if axis not in used])
        return ordered.reshape([1 if axis is None else array.shape[axis] for axis in self.axes])


def whole_view(buffer: Buffer) -> View:
    axes = tuple(axis for axis, squeezed in enumerate(buffer.squeezed) if not squeezed)
    shape = tuple(buffer.shape[axis] for axis in axes)
    bits = jaxprs.item_bits(buffer.ref.aval.dtype)
    return View(buffer, buffer.whole, (True,) * len(buffer.shape), axes, shape, bits)


def resolve(buffer: Buffer, transforms: Iterable[Any], masked: bool = False) -> View:
    view = whole_view(buffer)
    for transform in transforms:
        kind = type(transform).__name__
        if kind == "NDIndexer":
            view = _index(view, transform, masked)
        elif kind in _REARRANGEMENTS:
            view = _rearrange(view, transform)
        elif kind not in _LAYOUTS:
            view = view._replace(box=buffer.whole, shape=(None,), foreign=True).unplaced()
    return view


def _rearrange(view: View, transform: Any) -> View:
    if hasattr(transform, "permutation") and len(transform.permutation) == len(view.axes):
        order = transform.permutation
        return view._replace(
            axes=tuple(view.axes[axis] for axis in order),
            shape=tuple(view.shape[axis] for axis in order),
        )
    if hasattr(transform, "shape"):
        return view._replace(shape=tuple(transform.shape)).unplaced()
    bits = jaxprs.item_bits(getattr(transform, "dtype", None))
    shape = (view.size // bits if view.size is not None and bits else None,)
    return view._replace(shape=shape, bits=bits).unplaced()


def number(value: Any) -> int | None:
    if isinstance(value, Value):
        return None if value.data is None or value.data.size != 1 else int(value.data.item())
    return int(value) if isinstance(value, int | np.integer) else None


def _index(view: View, indexer: Any, masked: bool) -> View:
    expected = [number(size) for size in indexer.shape]
    agrees = len(expected) == len(view.shape) and all(
        None in pair or pair[0] == pair[1] for pair in zip(expected, view.shape, strict=True)
    )
    if not agrees or view.scattered:
        view = view._replace(shape=tuple(expected)).unplaced()
    box, placed = list(view.box), list(view.placed)
    gathered = [number(size) for size in indexer.int_indexer_shape]
    gathered_axes: list[int | None] = [None] * len(gathered)
    sliced: list[tuple[int | None, int | None]] = []
    scattered = view.scattered
    for axis, index in zip(view.axes, indexer.indices, strict=True):
        along, regular = None, True
        if hasattr(index, "stride"):
            span = _slice(index)
            sliced.append((axis, number(index.size)))
        else:
            span, along, regular = _gather(index, len(gathered))
        if along is not None and regular:
            regular = gathered_axes[along] is None
            gathered_axes[along] = axis
        scattered |= not regular
        if axis is not None:
            # A mask may switch off the very elements that give a scattered index its extent.
            placed[axis] &= span is not None and (regular or not masked)
            box[axis] = (
                _compose(box[axis], span) if span is not None and placed[axis] else box[axis]
            )
    position = _gather_position(indexer.indices)
    sliced[position:position] = zip(gathered_axes, gathered, strict=True)
    scattered |= any(axis is None and size != 1 for axis, size in sliced)
    axes, shape = tuple(axis for axis, _ in sliced), tuple(size for _, size in sliced)
    if scattered and masked:
        return view._replace(shape=shape).unplaced()
    return View(
        view.buffer, tuple(box), tuple(placed), axes, shape, view.bits, scattered, view.foreign
    )


def _slice(index: Any) -> range | None:
    start, size = number(index.start), number(index.size)
    if start is None or size is None or not index.stride:  # a stride of 0 repeats one element
        return None
    return range(start, start + size * index.stride, index.stride)


def _gather(index: Any, rank: int) -> tuple[range | None, int | None, bool]:
    """An integer index's span, the axis along which it varies, and whether it does so evenly."""
    data = index.data if isinstance(index, Value) else index
    if not isinstance(data, np.ndarray | int | np.integer):
        return None, None, rank == 0
    data = compact(np.asarray(data))
    low, high = int(data.min()), int(data.max())
    varying = [axis for axis, size in enumerate(data.shape) if size > 1]
    if len(varying) == 1:
        steps = np.diff(data.reshape(-1).astype(np.int64))
        if steps[0] > 0 and (steps == steps[0]).all():
            return range(low, high + 1, int(steps[0])), varying[0], True
    return range(low, high + 1), None, not varying


def _compose(outer: range, inner: range) -> range:
    start, step = outer.start + inner.start * outer.step, outer.step * inner.step
    return (
        range(start, start + 1)
        if len(inner) == 1
        else range(start, start + len(inner) * step, step)
    )


def _gather_position(indices: Sequence[Any]) -> int:
    """As in NumPy: adjacent integer indices keep their place, and others go first."""
    integers = [at for at, index in enumerate(indices) if not hasattr(index, "stride")]
    return integers[0] if integers and integers[-1] - integers[0] == len(integers) - 1 else 0
