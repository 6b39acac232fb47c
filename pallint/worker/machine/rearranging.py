"""The primitives that only move elements, on arrays that have length 1 where they are uniform."""

from collections.abc import Callable, Sequence

import numpy as np

from ..compat.ops import Array, Compute, Var
from .cells import cut

Move = Callable[[Compute, list[Array], Sequence[Var]], Array | list[Array]]


def ranked(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def _full(action: Compute, arrays: list[Array], axis: int) -> list[Array]:
    """Spelt out along one axis, and alike along the others."""
    common = list(np.broadcast_shapes(*(a.shape[:axis] + a.shape[axis + 1 :] for a in arrays)))
    return [
        np.broadcast_to(array, [*common[:axis], var.shape[axis], *common[axis:]])
        for array, var in zip(arrays, action.operands, strict=False)
    ]


def _broadcast(action: Compute, arrays: list[Array], results: Sequence[Var]) -> Array:
    lengths = dict(zip(action.numbers, arrays[0].shape, strict=True))
    return arrays[0].reshape([lengths.get(axis, 1) for axis in range(len(results[0].shape))])


def _reshape(action: Compute, arrays: list[Array], results: Sequence[Var]) -> Array:
    before, after = action.operands[0].shape, results[0].shape
    if not action.numbers and [n for n in before if n > 1] == [n for n in after if n > 1]:
        lengths = (length for length, size in zip(arrays[0].shape, before, strict=True) if size > 1)
        return arrays[0].reshape([next(lengths) if size > 1 else size for size in after])
    whole = np.broadcast_to(arrays[0], before)
    return whole.transpose(action.numbers or range(len(before))).reshape(after)


def _concatenate(action: Compute, arrays: list[Array], _: Sequence[Var]) -> Array:
    return np.concatenate(_full(action, arrays, *action.numbers), action.numbers[0])


def _split(action: Compute, arrays: list[Array], results: Sequence[Var]) -> list[Array]:
    (axis,) = action.numbers
    ends = np.cumsum([var.shape[axis] for var in results])
    return np.split(_full(action, arrays, axis)[0], ends[:-1], axis)


def _unstack(action: Compute, arrays: list[Array], _: Sequence[Var]) -> list[Array]:
    (axis,) = action.numbers
    return [np.asarray(each) for each in np.moveaxis(_full(action, arrays, axis)[0], axis, 0)]


def _tile(action: Compute, arrays: list[Array], results: Sequence[Var]) -> Array:
    sizes = zip(arrays[0].shape, action.operands[0].shape, results[0].shape, strict=True)
    return np.tile(arrays[0], [after // before if n > 1 else 1 for n, before, after in sizes])


def _bitcast(action: Compute, arrays: list[Array], results: Sequence[Var]) -> Array:
    """For marks alone. A packed element is tainted only if all of its parts are."""
    (marks,), sizes = arrays, zip(action.operands[0].shape, results[0].shape, strict=True)
    for axis, (before, after) in enumerate(sizes):
        if marks.shape[axis] > 1 and after > before:
            marks = marks.repeat(after // before, axis)
        elif marks.shape[axis] > 1 and after < before:
            marks = marks.reshape(*marks.shape[:axis], after, -1, *marks.shape[axis + 1 :])
            marks = marks.min(axis + 1)
    return marks


MOVES: dict[str, Move] = {
    "bitcast": _bitcast,
    "broadcast_in_dim": _broadcast,
    "broadcast_to": lambda action, arrays, results: ranked(arrays[0], len(results[0].shape)),
    "concatenate": _concatenate,
    "repeat": _tile,
    "reshape": _reshape,
    "rev": lambda action, arrays, _: np.flip(arrays[0], action.numbers),
    "roll": lambda action, arrays, _: np.roll(arrays[0], action.numbers[1], action.numbers[0]),
    "slice": lambda action, arrays, _: cut(arrays[0], action.window),
    "split": _split,
    "squeeze": _reshape,
    "stack": lambda action, arrays, _: np.stack(np.broadcast_arrays(*arrays), action.numbers[0]),
    "tile": _tile,
    "transpose": lambda action, arrays, _: arrays[0].transpose(action.numbers),
    "unstack": _unstack,
}
