"""The TPU's and the SparseCore's own operations on vectors, which JAX cannot run on a CPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..compat.ops import Array, DType, Op
from ..machine.values import ON_LANES
from . import elements
from .execution import NotComputed

Parameters = Mapping[str, Any]


def _dtype(op: Op) -> DType:
    return np.dtype(op.results[0].dtype)


def _cumulative(function: np.ufunc) -> Callable[..., Array]:
    def scan(op: Op, _: Parameters, values: Array, mask: Array) -> Array:
        """Elements pass through until the first that counts."""
        first = np.take_along_axis(values, mask.argmax(-1, keepdims=True), -1)
        scanned = function.accumulate(np.where(mask, values, first), -1)
        return np.where(np.logical_or.accumulate(mask, -1), scanned, values)

    return scan


def _cumulative_sum(op: Op, _: Parameters, values: Array, mask: Array) -> Array:
    return np.cumsum(np.where(mask, values, np.zeros((), values.dtype)), -1)


def _first_set(op: Op, _: Parameters, mask: Array) -> Array:
    return np.full(op.results[0].shape, mask.argmax() if mask.any() else mask.size)


def _population(op: Op, _: Parameters, mask: Array) -> Array:
    return np.full(op.results[0].shape, np.count_nonzero(mask))


def _duplicates(op: Op, _: Parameters, values: Array, mask: Array) -> Sequence[Array]:
    """Returns how often each value has come so far, and whether it does so for the last time."""
    is_same = (values[:, None] == values) & mask
    return np.tril(is_same).sum(1), mask & ~np.triu(is_same, 1).any(1)


def _sort(op: Op, params: Parameters, keys: Array, values: Array, *masks: Array) -> Sequence[Array]:
    """It is stable, and leaves the masked elements in their order at the end."""
    (mask,) = masks or [np.ones(keys.shape, bool)]
    ranks = keys.astype(np.float64) * (-1 if params["descending"] else 1)
    order = np.lexsort((np.where(mask, ranks, 0), ~mask))
    return [each[order] for each in (keys, values, *masks)]


def _pack(op: Op, params: Parameters, *halves: Array) -> Array:
    shape = op.results[0].shape
    is_in_pairs = params["format"].name == "INTERLEAVED" or len(shape) == 2
    return np.stack(halves, -1 if is_in_pairs else 0).reshape(shape).astype(_dtype(op))


def _unpack(op: Op, params: Parameters, packed: Array) -> Sequence[Array]:
    is_in_pairs = params["format"].name == "INTERLEAVED" or packed.ndim == 2
    halves = packed.reshape(-1, 2).T if is_in_pairs else packed.reshape(2, -1)
    return list(halves.astype(_dtype(op)))


def _pack_elementwise(op: Op, params: Parameters, *arrays: Array) -> Array:
    narrow = np.dtype(params["packed_dtype"])
    if elements.is_float(narrow) and narrow.itemsize == 1:
        raise NotComputed("only the chip knows how it packs floats of 8 bits or fewer")
    pieces = [elements.split(each.astype(narrow), elements.bits_of(narrow)) for each in arrays]
    return elements.join(np.concatenate(pieces, -1), _dtype(op))


def _unpack_elementwise(op: Op, params: Parameters, words: Array) -> Array:
    narrow, wide = np.dtype(params["packed_dtype"]), np.dtype(params["unpacked_dtype"])
    pieces = elements.split(words, elements.bits_of(narrow))
    chosen = pieces[..., params["index"] :: elements.bits_of(wide) // elements.bits_of(narrow)]
    widened = np.ascontiguousarray(chosen).view(narrow).astype(wide)
    # Several elements of one word stand for as many rows.
    return np.moveaxis(widened, -1, -2).reshape(op.results[0].shape)


def _plain(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda op, params, *arrays: function(*arrays)


FUNCTIONS: dict[str, Callable[..., Array | Sequence[Array]]] = {
    "all_reduce_ffs": _first_set,
    "all_reduce_population_count": _population,
    "compress_lanes": _plain(ON_LANES["compress_lanes"]),
    "expand_lanes": _plain(ON_LANES["expand_lanes"]),
    "leading_lanes": _plain(ON_LANES["leading_lanes"]),
    "masked_cummax": _cumulative(np.maximum),
    "masked_cummin": _cumulative(np.minimum),
    "masked_cumsum": _cumulative_sum,
    "masked_sort": _sort,
    "pack": _pack,
    "pack_elementwise": _pack_elementwise,
    "unique": _duplicates,  # `scan_count`
    "unpack": _unpack,
    "unpack_elementwise": _unpack_elementwise,
}
