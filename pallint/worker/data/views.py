"""The elements of a buffer that a ref's transforms select.

A view is NumPy's own view of the buffer wherever one exists. Otherwise, as for a gather or a slice
that leaves its buffer, it is an array of addresses, to which the same transforms apply.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compat import elements
from ..compat.elements import bits_of
from ..compat.ops import Array, DType, Shape
from ..machine.rearranging import ranked

OUTSIDE, SKIPPED = -1, -2  # addresses: beyond the buffer, and left out of a gather on purpose
# An integer, an array of them, or a slice's start, size and stride.
Coordinate = int | Array | tuple[int, int, int]


class DataBuffer:
    """An operand's array, a block of one, or an allocation."""

    def __init__(self, array: Array, is_constant: bool = False) -> None:
        self.array, self.is_constant = array, is_constant  # its rows lie end to end
        self.flat = array.reshape(-1)
        self.start = array.__array_interface__["data"][0]
        self.view = DataView(self, array, array.dtype, bits_of(array.dtype))
        # For each byte, where that is kept: the last write to it, and that write's layout.
        self.writers: Array | None = None
        self.layouts: Array | None = None


class DataView:
    __slots__ = ("array", "buffer", "dtype", "is_direct", "layout", "parts", "unit")

    def __init__(
        self, buffer: DataBuffer, array: Array, dtype: DType, unit: int, is_direct: bool = True
    ) -> None:
        self.buffer, self.dtype, self.is_direct = buffer, dtype, is_direct
        self.unit = unit  # the bits that an entry of `array` is, or is the address of
        self.parts = bits_of(dtype) // unit  # if there are several, `array` has an axis for them
        self.array = array
        self.layout = 0  # numbers that of the union's member that it lies in

    def _with(self, array: Array, is_direct: bool) -> "DataView":
        return DataView(self.buffer, array, self.dtype, self.unit, is_direct)

    @property
    def shape(self) -> Shape:
        return self.array.shape[:-1] if self.parts > 1 else self.array.shape

    @property
    def _tail(self) -> Shape:
        return (self.parts,) if self.parts > 1 else ()

    @property
    def bits(self) -> int:
        return self.array.size * self.unit

    @property
    def first(self) -> int:
        """The address of a direct view's first entry."""
        offset: int = self.array.__array_interface__["data"][0] - self.buffer.start
        return offset // self.array.itemsize

    def addresses(self) -> Array:
        if not self.is_direct:
            return self.array
        return self._addresses_at(np.ix_(*map(np.arange, self.array.shape)))

    def _addresses_at(self, coordinates: Sequence[Array]) -> Array:
        strides = (stride // self.array.itemsize for stride in self.array.strides)
        terms = (each * stride for each, stride in zip(coordinates, strides, strict=True))
        return np.asarray(sum(sorted(terms, key=np.size), self.first))

    def select(self, index: Sequence[Coordinate], position: int = 0) -> "DataView":
        """Returns a part. The axes of arrays in the index go after `position` of the slices."""
        basic: list[Any] = []
        for part, length in zip(index, self.shape, strict=True):
            if type(part) is int and 0 <= part < length:
                basic.append(part)
            elif type(part) is tuple and part[0] >= 0 and part[1] >= 0 < part[2]:
                if (stop := part[0] + (part[1] - 1) * part[2] + 1) > length:
                    return self._gathered(index, position)
                basic.append(slice(part[0], max(stop, 0), part[2]))
            else:
                return self._gathered(index, position)
        return self._with(self.array[(*basic, ...)], self.is_direct)

    def _gathered(self, index: Sequence[Coordinate], position: int) -> "DataView":
        index = [*index, *((0, count, 1) for count in self._tail)]
        picked = np.broadcast_shapes(*(p.shape for p in index if isinstance(p, np.ndarray)))
        slices = sum(type(part) is tuple for part in index)
        coordinates, before = [], 0
        for part in index:
            if isinstance(part, tuple):
                before += 1
                after = slices - before + (len(picked) if before <= position else 0)
                values = part[0] + np.arange(part[1]) * part[2]
            else:
                values, after = np.asarray(part, np.int64), slices - position
            coordinates.append(values.reshape(values.shape + (1,) * after))
        pairs = list(zip(coordinates, self.array.shape, strict=True))
        if self.is_direct:
            addresses = self._addresses_at(coordinates)
        else:
            addresses = np.asarray(self.array[tuple(each.clip(0, n - 1) for each, n in pairs)])
        for each, length in pairs:
            if (is_outside := (each < 0) | (each >= length)).any():
                addresses = np.where(is_outside, OUTSIDE, addresses)
        return self._with(addresses, False)

    def skipping(self, rows: Array) -> "DataView":
        """Returns the view without the entries of its first axis that a mask marks."""
        addresses = self.addresses()
        is_skipped = rows.reshape(-1, *[1] * (addresses.ndim - 1))
        return self._with(np.where(is_skipped, SKIPPED, addresses), False)

    def transposed(self, order: Sequence[int]) -> "DataView":
        last = [len(order)] if self.parts > 1 else []
        return self._with(self.array.transpose(*order, *last), self.is_direct)

    def reshaped(self, shape: Shape) -> "DataView":
        array = self.array.reshape(shape + self._tail)
        if self.is_direct and array.size and not np.may_share_memory(array, self.array):
            return self._with(self.addresses().reshape(array.shape), False)
        return self._with(array, self.is_direct)

    def bitcast(self, dtype: DType, axis: int) -> "DataView":
        """Returns the same bits as another type, packed as `elements.bitcast` does."""
        bits = bits_of(dtype)
        if bits == bits_of(self.dtype):
            is_typed = self.is_direct and self.parts == 1
            array = self.array.view(dtype) if is_typed else self.array
            return DataView(self.buffer, array, dtype, self.unit, self.is_direct)
        axis, unit = axis % len(self.shape), min(bits, self.unit)
        if self.is_direct and unit == self.unit:
            pieces = (
                self.array if self.parts > 1 else self.array.view(elements.word(unit))[..., None]
            )
            pieces = elements.regroup(pieces, axis, bits // unit)
            if np.may_share_memory(pieces, self.array):
                if unit == bits or (unit >= 8 and pieces.strides[-1] == pieces.itemsize):
                    return DataView(self.buffer, pieces.view(dtype)[..., 0], dtype, bits)
                return DataView(self.buffer, pieces, dtype, unit)
        old, count = self.addresses()[..., None], self.unit // unit
        finer = np.where(old < 0, old, old * count + np.arange(count)).reshape(*self.shape, -1)
        finer = elements.regroup(finer, axis, bits // unit)
        return DataView(self.buffer, finer if bits > unit else finer[..., 0], dtype, unit, False)

    def _cells(self) -> tuple[Array, int]:
        """Returns the buffer as entries that NumPy can index, and how many units are in each."""
        flat = self.buffer.flat
        if self.unit < 8:
            return flat.view(np.uint8), min(bits_of(flat.dtype), 8) // self.unit
        return flat.view(self.dtype if self.parts == 1 else elements.word(self.unit)), 1

    def bytes(self) -> Array:
        """Returns the first byte of each piece of each element, along a last axis."""
        (cells, lanes), addresses = self._cells(), self.addresses().reshape(*self.shape, self.parts)
        return np.where(addresses < 0, addresses, addresses // lanes * cells.itemsize)

    def where(self, address: int) -> Array | None:
        """Returns which elements have `OUTSIDE` or `SKIPPED` for an address, if any do."""
        if self.is_direct:
            return None
        found = np.asarray(self.array == address).reshape(*self.shape, self.parts).any(-1)
        return np.asarray(found) if found.any() else None

    def read(self, beyond: Array | None = None) -> Array:
        """Returns the elements, perhaps not as a copy. Those outside are poison, or `beyond`."""
        if self.is_direct:
            return self.array if self.parts == 1 else elements.join(self.array, self.dtype)
        (cells, lanes), addresses = self._cells(), self.array
        values = np.asarray(cells.take(addresses // lanes if lanes > 1 else addresses, mode="clip"))
        if lanes > 1:
            values = (values >> (addresses % lanes * self.unit).astype(np.uint8)) & 2**self.unit - 1
        values = elements.join(values, self.dtype) if self.parts > 1 else values.view(self.dtype)
        if addresses.size and addresses.min() < 0:
            is_missing = (addresses < 0).any(-1) if self.parts > 1 else addresses < 0
            values[is_missing] = elements.poison(self.dtype) if beyond is None else beyond
        return values

    def write(self, values: Array, mask: Array | None = None) -> None:
        """Drops the elements that are outside. `values` has the view's type."""
        if self.parts > 1 or (self.unit < 8 and not self.is_direct):
            values = elements.split(values, self.unit)
            values = values if self.parts > 1 else values[..., 0]
            mask = mask[..., None] if mask is not None and self.parts > 1 else mask
        if self.is_direct:
            np.copyto(self.array, values, "no", True if mask is None else mask)
            return
        (cells, lanes), chosen = self._cells(), self.array >= 0
        chosen = chosen if mask is None else chosen & mask
        addresses, values = self.array[chosen], np.broadcast_to(values, self.array.shape)[chosen]
        if lanes == 1:
            cells[addresses] = values
        for lane in range(lanes if lanes > 1 else 0):
            own, shift = addresses % lanes == lane, lane * self.unit
            others = cells[addresses[own] // lanes] & (0xFF ^ (2**self.unit - 1 << shift))
            cells[addresses[own] // lanes] = others | values[own] << shift

    def turns(self, mask: Array | None) -> list[Array | None]:
        """Returns masks under each of which no two elements have one address, the first first."""
        if self.is_direct or self.parts > 1 or not self.array.size:
            return [mask]
        addresses = self.array if mask is None else np.where(mask, self.array, SKIPPED)
        order = np.argsort(addresses, axis=None, kind="stable")
        ordered = addresses.reshape(-1)[order]
        turn = np.empty(len(order), np.int64)
        turn[order] = np.where(
            ordered < 0, -1, np.arange(len(order)) - ordered.searchsorted(ordered)
        )
        return [(turn == each).reshape(self.shape) for each in range(int(turn.max()) + 1)]


def whole(array: Array, shape: Shape) -> Array:
    """Returns a value with its uniform axes spelt out."""
    return array if array.shape == shape else np.broadcast_to(ranked(array, len(shape)), shape)
