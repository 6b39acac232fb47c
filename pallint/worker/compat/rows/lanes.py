"""The TPU's and the SparseCore's own operations on vectors, which JAX cannot run on a CPU."""

from collections.abc import Callable, Sequence

import numpy as np

from .. import elements
from ..decoder import Equation, Row
from ..ops import Array, DType, Shape
from .pure import function


def _shape(e: Equation) -> Shape:
    return tuple(e.eqn.outvars[0].aval.shape)


def _dtype(e: Equation) -> DType:
    dtype: DType = e.eqn.outvars[0].aval.dtype
    return dtype


def _cumulative(combine: np.ufunc) -> Callable[..., Array]:
    def scan(e: Equation, values: Array, mask: Array) -> Array:
        """Returns the running result. Elements pass through until the first that counts."""
        first = np.take_along_axis(values, mask.argmax(-1, keepdims=True), -1)
        scanned = combine.accumulate(np.where(mask, values, first), -1)
        return np.where(np.logical_or.accumulate(mask, -1), scanned, values)

    return scan


def _cumulative_sum(e: Equation, values: Array, mask: Array) -> Array:
    return np.cumsum(np.where(mask, values, np.zeros((), values.dtype)), -1)


def _first_set(e: Equation, mask: Array) -> Array:
    return np.full(_shape(e), mask.argmax() if mask.any() else mask.size)


def _population(e: Equation, mask: Array) -> Array:
    return np.full(_shape(e), np.count_nonzero(mask))


def _duplicates(e: Equation, values: Array, mask: Array) -> Sequence[Array]:
    """Returns how often each value has come so far, and whether it does so for the last time."""
    is_same = (values[:, None] == values) & mask
    return np.tril(is_same).sum(1), mask & ~np.triu(is_same, 1).any(1)


def _sort(e: Equation, keys: Array, values: Array, *masks: Array) -> Sequence[Array]:
    """Returns a stable sort, with the masked elements in their order at the end."""
    (mask,) = masks or [np.ones(keys.shape, bool)]
    ranks = keys.astype(np.float64) * (-1 if e.param("descending") else 1)
    order = np.lexsort((np.where(mask, ranks, 0), ~mask))
    return [each[order] for each in (keys, values, *masks)]


def _pack(e: Equation, *halves: Array) -> Array:
    shape = _shape(e)
    is_in_pairs = e.param("format").name == "INTERLEAVED" or len(shape) == 2
    return np.stack(halves, -1 if is_in_pairs else 0).reshape(shape).astype(_dtype(e))


def _unpack(e: Equation, packed: Array) -> Sequence[Array]:
    is_in_pairs = e.param("format").name == "INTERLEAVED" or packed.ndim == 2
    halves = packed.reshape(-1, 2).T if is_in_pairs else packed.reshape(2, -1)
    return list(halves.astype(_dtype(e)))


def _pack_elementwise(e: Equation, *arrays: Array) -> Array:
    narrow = np.dtype(e.param("packed_dtype"))
    if elements.is_float(narrow) and narrow.itemsize == 1:
        raise NotImplementedError("only the chip knows how it packs floats of 8 bits or fewer")
    pieces = [elements.split(each.astype(narrow), elements.bits_of(narrow)) for each in arrays]
    return elements.join(np.concatenate(pieces, -1), _dtype(e))


def _unpack_elementwise(e: Equation, words: Array) -> Array:
    narrow, wide = np.dtype(e.param("packed_dtype")), np.dtype(e.param("unpacked_dtype"))
    pieces = elements.split(words, elements.bits_of(narrow))
    index: int = e.param("index")
    chosen = pieces[..., index :: elements.bits_of(wide) // elements.bits_of(narrow)]
    widened = np.ascontiguousarray(chosen).view(narrow).astype(wide)
    # Several elements of one word stand for as many rows.
    return np.asarray(np.moveaxis(widened, -1, -2).reshape(_shape(e)))


ROWS: dict[str, Row] = {
    "all_reduce_ffs": function(1, "reduce", _first_set),
    "all_reduce_population_count": function(1, "reduce", _population),
    "masked_cummax": function(2, "", _cumulative(np.maximum)),
    "masked_cummin": function(2, "", _cumulative(np.minimum)),
    "masked_cumsum": function(2, "", _cumulative_sum),
    "masked_sort": function(None, "descending", _sort),
    "pack": function(2, "format preferred_element_type", _pack),
    "pack_elementwise": function(None, "packed_dtype", _pack_elementwise),
    "scan_count": function(2, "", _duplicates),
    "unique": function(2, "", _duplicates),  # its name before 0.12
    "unpack": function(1, "format preferred_element_type", _unpack),
    "unpack_elementwise": function(1, "index packed_dtype unpacked_dtype", _unpack_elementwise),
}
