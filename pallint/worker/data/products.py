"""Matrix products: `dot_general`, and the tensor cores with their scales and sparsity."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..compat import elements, ops
from ..compat.ops import Array, Contraction, DType, Factor, Op, Shape, Var
from . import memory
from .execution import DataActor, Execution, NotComputed
from .views import whole

_LANES = 128  # of TMEM, which is the height of a tile of scales or of sparsity
_GROUP = 4  # a sparse row keeps two of each so many elements
_PASS = 128  # a TPU sums a product over this many terms at a time, and adds up the sums
FLOP_WORK = 0.025


def multiply(left: Array, right: Array) -> Array:
    """Returns the product in a type that is wide enough for the chip's, and that BLAS has."""
    dtypes = left.dtype, right.dtype
    if any(elements.is_float(each) or each.kind == "c" for each in dtypes):
        wide = np.result_type(np.float32, *(each for each in dtypes if each.kind in "fc"))
    elif max(each.itemsize for each in dtypes) <= 2:  # so float64 holds every sum exactly
        return np.asarray(left.astype(np.float64) @ right.astype(np.float64), np.int64)
    else:
        wide = np.dtype(np.int64)
    left, right = np.asarray(left, wide), np.asarray(right, wide)
    total: Array = left[..., :_PASS] @ right[..., :_PASS, :]
    for start in range(_PASS, left.shape[-1], _PASS):
        total += left[..., start : start + _PASS] @ right[..., start : start + _PASS, :]
    return total


def contraction(
    axes: Contraction, shapes: Sequence[Shape], dtype: DType
) -> Callable[[Array, Array], Array]:
    """Returns the function that computes a `dot_general` of factors with these shapes."""
    contracted, batch = axes
    free = [
        [axis for axis in range(len(shape)) if axis not in (*contracted[side], *batch[side])]
        for side, shape in enumerate(shapes)
    ]
    orders = (*batch[0], *free[0], *contracted[0]), (*batch[1], *contracted[1], *free[1])
    leading, depth = ([shapes[0][axis] for axis in own] for own in (batch[0], contracted[0]))
    rows, columns = ([shapes[side][axis] for axis in free[side]] for side in range(2))

    def product(left: Array, right: Array) -> Array:
        left = left.transpose(orders[0]).reshape(*leading, math.prod(rows), math.prod(depth))
        right = right.transpose(orders[1]).reshape(*leading, math.prod(depth), math.prod(columns))
        return multiply(left, right).reshape((*leading, *rows, *columns)).astype(dtype, copy=False)

    return product


def tensor_cores(run: Execution, actor: DataActor, op: Op, action: ops.Product) -> None:
    """Each block of a pair holds half of the rows on the left, and of the columns on the right."""
    if not run.leads(actor.position, action.pair):
        return
    blocks, factors = run.along(action.pair), list[dict[Factor, Array]]()
    for block in blocks:
        values = (
            whole(actor.frame[each.slot], each.shape)
            if isinstance(each, Var)
            else memory.read(run, memory.find(run, actor, each, block))
            for each in action.factors
        )
        factors.append(dict(zip(action.roles, values, strict=True)))
    for block, own in zip(blocks, factors, strict=True):
        total = memory.find(run, actor, action.total, block)
        if len(own) == 1:
            result = _in_tmem(action.roles[0], own[action.roles[0]])[: total.shape[0]]
        else:
            halves = [each["right"] for each in factors]
            result = _product(own, halves[0] if len(halves) == 1 else np.concatenate(halves, 1))
            run.spend(result.size * (2 + 2 * own["left"].shape[1] * FLOP_WORK))
        if actor.frame[action.accumulates.slot]:
            result += memory.read(run, total).astype(result.dtype, copy=False)
        memory.write(run, actor, op, total, result.astype(total.dtype, copy=False))


def _in_tmem(role: Factor, tiles: Array) -> Array:
    """Returns the matrix that a copy to TMEM makes of these tiles in SMEM."""
    if role == "scales":  # a row of a tile has four scales each of four rows, 32 apart
        high, wide, rows, _ = tiles.shape
        split = tiles.reshape(high, wide, rows // 32, 32, 4, 4)
        return split.transpose(0, 2, 4, 3, 1, 5).reshape(-1, wide * 4)
    if role == "sparsity":
        return tiles.transpose(0, 2, 1, 3).reshape(len(tiles) * _LANES, -1)
    return tiles


def _product(factors: dict[Factor, Array], right: Array) -> Array:
    left, is_half_height = factors["left"], len(factors["left"]) < _LANES
    if "sparsity" in factors:
        left = _dense(left, factors["sparsity"])
    if "left scales" in factors:
        scales, count = factors["right scales"], right.shape[1]
        if is_half_height:  # the two halves of the columns are padded apart
            scales = scales.reshape(2, _LANES, -1)[:, : count // 2].reshape(count, -1)
        left, right = _scaled(left, factors["left scales"]), _scaled(right.T, scales).T
    return multiply(left, right)


def _scaled(rows: Array, scales: Array) -> Array:
    blocks = rows.astype(np.float32).reshape(len(rows), scales.shape[1], -1)
    return np.reshape(blocks * scales[: len(rows), :, None].astype(np.float32), rows.shape)


def _dense(kept: Array, sparsity: Array) -> Array:
    """Returns a sparse matrix with its zeros. `sparsity` has each element's place in its group."""
    (height, width), bits = kept.shape, elements.bits_of(kept.dtype)
    if bits == 16:  # whose tiles are shuffled
        tiles = sparsity.reshape(height // _LANES, 8, 2, 8, width // 64, 4, 2, 8)
        sparsity = tiles.transpose(0, 1, 6, 3, 4, 5, 2, 7)
    elif bits != 8:
        raise NotComputed(f"pallint has no model of sparse factors of {bits} bits")
    dense = np.zeros((height, width // 2, _GROUP), kept.dtype)
    places = sparsity.astype(np.int64).reshape(height, -1, 2)
    np.put_along_axis(dense, places, kept.reshape(places.shape), -1)
    return dense.reshape(height, -1)
