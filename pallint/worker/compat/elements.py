"""The bits of an element: its poison, and how a bitcast cuts and packs it."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

from . import jaxprs
from .ops import Array, DType

bits_of = functools.cache(jaxprs.item_bits)


@functools.cache
def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


def _limits(dtype: DType) -> Any:
    info: Any = ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo
    return info(dtype)


@functools.cache
def poison(dtype: DType) -> Array:
    """Returns what unwritten memory holds: NaN, or the number that is furthest from 0."""
    if is_float(dtype):
        nan = np.asarray(np.nan, np.float32).astype(dtype)
        if dtype.itemsize > 1:  # its payload tells it from a NaN that an op makes
            return np.asarray(nan.view(word(bits_of(dtype))) | 1).view(dtype)
        return nan if nan != nan else np.asarray(_limits(dtype).max, dtype)
    if "int" in dtype.name:
        limits = _limits(dtype)
        return np.asarray(limits.min or limits.max, dtype)
    return np.ones((), dtype) if dtype.kind in "bc" else np.zeros((), dtype)


def is_poison(array: Array) -> Array:
    bits = word(bits_of(array.dtype))
    return np.asarray(array.view(bits) == poison(array.dtype).view(bits)) & (array.itemsize > 1)


def word(bits: int) -> DType:
    """Returns the unsigned type that holds this many bits."""
    return np.dtype(f"u{max(bits // 8, 1)}")


def split(array: Array, bits: int) -> Array:
    """Returns each element as pieces of this size along a new last axis, the lowest first."""
    width = bits_of(array.dtype)
    if bits >= 8:
        return array[..., None].view(word(bits))
    shifts = np.arange(0, width, bits, dtype=word(width))
    return np.asarray((array.view(word(width))[..., None] >> shifts) & (2**bits - 1), np.uint8)


def join(pieces: Array, dtype: DType) -> Array:
    """Returns the elements that `split` would cut into these pieces."""
    width, count = bits_of(dtype), pieces.shape[-1]
    words = pieces[..., 0].astype(word(width))
    for at in range(1, count):
        words |= pieces[..., at].astype(words.dtype) << (at * width // count)
    return words.view(dtype)


def regroup(pieces: Array, axis: int, count: int) -> Array:
    """Returns the same pieces with `count` to an element, taken in turn along an axis."""
    beside = np.moveaxis(pieces, axis, -2)
    return np.moveaxis(beside.reshape(*beside.shape[:-2], -1, count), -2, axis)


def bitcast(array: Array, dtype: DType, axis: int) -> Array:
    """Returns the same bits as another type. Neighbours along an axis share a wider element."""
    old, new = bits_of(array.dtype), bits_of(dtype)
    if old == new:
        return array.view(dtype)
    unit = min(old, new)
    return join(regroup(split(array, unit), axis % array.ndim, new // unit), dtype)
