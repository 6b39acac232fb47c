"""Where one equation of the caller's moves holes, and where it mixes them with valid elements."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import jax
import numpy as np

from ..compat.constants import Lazy
from ..compat.launch import PADDING, SPOILT
from ..compat.ops import Array
from ..machine.arithmetic import ELEMENTWISE
from ..machine.cells import unbroadcast
from ..machine.values import OPAQUE_ELEMENTWISE, REDUCTIONS, SCANS

_ELEMENTWISE = frozenset({*ELEMENTWISE, *OPAQUE_ELEMENTWISE, "complex", "real", "imag", "conj"})
_UNCHANGED = frozenset(
    {"copy", "device_put", "name", "optimization_barrier", "stop_gradient", "reshard"}
    | {"sharding_constraint", "layout_constraint", "pvary", "pbroadcast", "mesh_cast"}
)
# These only move elements. For each: how many operands come before its indices, if it has any.
_MOVES = dict.fromkeys(("concatenate", "pad", "rev", "split", "stack", "unstack", "tile"), 0)
_MOVES |= {"dynamic_slice": 1, "dynamic_update_slice": 2, "gather": 1}
_ARRANGE: dict[str, Callable[[Array, Any, tuple[int, ...]], Array]] = {
    "broadcast_in_dim": lambda marks, params, shape: np.expand_dims(
        marks, tuple(set(range(len(shape))) - set(params["broadcast_dimensions"]))
    ),
    "reshape": lambda marks, params, shape: marks.transpose(
        params["dimensions"] or range(marks.ndim)
    ).reshape(shape),
    "slice": lambda marks, params, _: marks[
        *map(
            slice, params["start_indices"], params["limit_indices"], params["strides"] or repeat(1)
        )
    ],
    "squeeze": lambda marks, _, shape: marks.reshape(shape),
    "transpose": lambda marks, params, _: marks.transpose(params["permutation"]),
}
VIEWS = _UNCHANGED | {"broadcast_in_dim", "slice", "transpose"}  # their marks take no memory


class Unfollowed(Exception):
    """Holes go where pallint cannot follow. The text continues "not checked, because"."""


class Known(NamedTuple):
    """What is known of an array on one device. Each part is computed only if it is needed."""

    value: Lazy | None = None
    marks: Lazy | None = None  # for each element: 0, `PADDING` or `SPOILT`


def value_of(known: Known, purpose: str) -> Array:
    with contextlib.suppress(RuntimeError, TypeError, ValueError):  # such as a donated array
        if known.value is not None:
            return np.asarray(known.value())
    raise Unfollowed(f"{purpose} is not known")


def spread(equation: Any, operands: Sequence[Known]) -> tuple[list[Array], bool]:
    """Returns the marks of each result, and whether it has mixed padding with valid elements."""
    marks = [
        each.marks() if each.marks else np.broadcast_to(np.int8(0), atom.aval.shape)
        for each, atom in zip(operands, equation.invars, strict=True)
    ]
    results = _spread(equation, operands, marks)
    before, after = (max(unbroadcast(m).max(initial=0) for m in each) for each in (marks, results))
    pairs = zip(results, equation.outvars, strict=True)
    return [np.broadcast_to(each, var.aval.shape) for each, var in pairs], before < after


def _spread(equation: Any, operands: Sequence[Known], marks: list[Array]) -> list[Array]:
    name, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    if name in _UNCHANGED:
        return marks
    if name in _ARRANGE:
        return [_ARRANGE[name](marks[0], params, result.shape)]
    if name == "select_n":
        which = value_of(operands[0], "the mask of a `where`")
        return [np.maximum(marks[0], ELEMENTWISE[name](which, *marks[1:]))]
    if name in ("and", "or", "mul") and result.dtype.kind in "biu":
        return [np.maximum(*(_unabsorbed(name, marks[at], operands[1 - at]) for at in (0, 1)))]
    if name in _ELEMENTWISE and all(each.ndim in (0, result.ndim) for each in marks):
        return [np.maximum.reduce(np.broadcast_arrays(*marks))]
    if name in REDUCTIONS:
        return [_collapsed(marks[0], tuple(params["axes"]))]
    if name in ("sort", "top_k"):
        axis = params.get("dimension", params.get("axis", -1))
        rows = np.maximum.reduce([_collapsed(each, (axis,)) for each in marks])
        return [np.expand_dims(rows, axis)] * len(equation.outvars)
    if name == "bitcast_convert_type" and marks[0].ndim != result.ndim:
        return [marks[0].max(-1) if marks[0].ndim > result.ndim else marks[0][..., None]]
    if name in SCANS:
        order = (*[slice(None)] * params["axis"], slice(None, None, -1 if params["reverse"] else 1))
        ends = (f.accumulate(marks[0][order], params["axis"]) for f in (np.minimum, np.maximum))
        return [_mixed(*ends)[order]]
    if name == "dot_general" and equation.invars[0].aval.dtype.kind not in "biu":
        return [_product(marks, params["dimension_numbers"])]
    if name in _MOVES:
        count = _MOVES[name] or len(marks)
        indices = [_index(each) for each in operands[count:]]
        moved = equation.primitive.bind(
            *map(jax.numpy.asarray, (*marks[:count], *indices)),
            **params | ({"fill_value": 0} if name == "gather" else {}),
        )
        return list(map(np.asarray, moved if equation.primitive.multiple_results else [moved]))
    if name.startswith("scatter"):
        return [_scattered(name, params, marks[0], _index(operands[1]), marks[2])]
    raise Unfollowed(f"pallint has no model of `{name}`")


def summed(marks: Sequence[Array]) -> Array:
    """Returns the marks of a reduction over several devices' arrays."""
    return _collapsed(np.stack(marks), (0,))


def _index(known: Known) -> Array:
    if known.marks and known.marks().any():
        raise Unfollowed("they serve as indices")
    return value_of(known, "an index")


def _unabsorbed(name: str, marks: Array, other: Known) -> Array:
    """Returns the marks of integers that the other operand does not cancel."""
    if not marks.any() or other.marks:
        return marks
    value = value_of(other, "a mask")
    return np.where(~value == 0 if name == "or" else value == 0, np.int8(0), marks)


def _mixed(lowest: Array, highest: Array) -> Array:
    return np.where((lowest == 0) & (highest == PADDING), np.int8(SPOILT), highest)


def _collapsed(marks: Array, axes: tuple[int, ...]) -> Array:
    return _mixed(marks.min(axes, initial=SPOILT), marks.max(axes, initial=0))


def _product(marks: list[Array], numbers: Any) -> Array:
    """Returns a product's marks, whose axes are the batch, the left's and the right's."""
    sides = []
    for each, inner, batch in zip(marks, *numbers, strict=True):
        own = [axis for axis in range(each.ndim) if axis not in (*inner, *batch)]
        ordered = each.transpose(*batch, *own, *inner)
        sides.append(_collapsed(ordered, tuple(range(len(batch) + len(own), each.ndim))))
    (left, right), batch = sides, len(numbers[1][0])
    right = np.expand_dims(right, tuple(range(batch, left.ndim)))
    return np.asarray(np.maximum(np.expand_dims(left, tuple(range(left.ndim, right.ndim))), right))


def _scattered(name: str, params: Any, old: Array, indices: Array, new: Array) -> Array:
    def scatter(function: Any, into: Array, updates: Array) -> Array:
        arrays = map(jax.numpy.asarray, (into, indices, updates))
        return np.asarray(function(*arrays, params["dimension_numbers"], mode=params["mode"]))

    if name == "scatter":
        return scatter(jax.lax.scatter, old, new)
    lowest = scatter(jax.lax.scatter_min, np.ones_like(old), new)
    return np.asarray(np.maximum(old, _mixed(lowest, scatter(jax.lax.scatter_max, old * 0, new))))
