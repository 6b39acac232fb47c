"""Where the members of a `RefUnion` lie: in bytes, or in columns of TMEM."""

import math
from typing import Any

import jax
from jax._src import dtypes

from .ops import Shape

_TMEM_LANES = 128


def is_union(aval: Any) -> bool:
    return type(aval).__name__ == "AbstractRefUnion"


def extent(union: Any) -> Shape:
    """Returns the shape of the memory that all members share."""
    if hasattr(union.inner_aval, "shape"):  # before 0.12.2
        return tuple(union.shape)
    size, _ = _layout(union)
    return (_TMEM_LANES, size) if _space(union) == "tmem" else (size,)


def member(union: Any, transform: Any) -> tuple[Any, int]:
    """Returns the type of the member that a transform extracts, and where it starts."""
    if hasattr(transform, "offset"):  # before 0.12.2
        return transform, transform.offset
    return jax.tree.leaves(union.refs)[transform.idx], _layout(union)[1][transform.idx]


def _space(union: Any) -> str:
    return str(getattr(union.memory_space, "name", "")).lower()


def _layout(union: Any) -> tuple[int, tuple[int, ...]]:
    """Returns the size, and the start of each member."""
    if "mosaic_gpu" in type(union.memory_space).__module__:
        from jax._src.pallas.mosaic_gpu import lowering

        size, *_, starts = getattr(lowering, f"_{_space(union)}_ref_union_layout")(union)
        return size, starts
    size, starts = 0, []
    for group in union.refs:
        end = 0
        for each in jax.tree.leaves(group):
            starts.append(end)
            end += -(-math.prod(each.shape) * dtypes.itemsize_bits(each.dtype) // 32) * 4
        size = max(size, end)
    return size, tuple(starts)
