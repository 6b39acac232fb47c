"""Primitives that touch no ref: what they do to known numbers, and where they move garbage."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arithmetic import ELEMENTWISE, Array, compute
from .garbage import Origin, Origins, both, either, some
from .ops import Op, Value

_OPAQUE_ELEMENTWISE = frozenset(
    [
        "acos",
        "acosh",
        "add_any",
        "asin",
        "asinh",
        "atan",
        "atan2",
        "atanh",
        "cbrt",
        "clz",
        "cos",
        "cosh",
        "erf",
        "erf_inv",
        "erfc",
        "exp",
        "exp2",
        "expm1",
        "integer_pow",
        "is_finite",
        "log",
        "log1p",
        "logistic",
        "nextafter",
        "population_count",
        "pow",
        "reciprocal",
        "reduce_precision",
        "round",
        "rsqrt",
        "sin",
        "sinh",
        "sqrt",
        "square",
        "tan",
        "tanh",
    ]
)
_REDUCTIONS = ("reduce_", "mosaic_gpu_reduce_", "argmax", "argmin")
_SCANS = ("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")


def sources_of(values: Sequence[Any]) -> int:
    sources = 0
    for value in values:
        if isinstance(value, Value):
            sources |= value.sources
    return sources


def apply(origins: Origins, op: Op, values: Sequence[Value]) -> list[Value]:
    """What is not modelled here gives unknown numbers and no garbage."""
    name, sources = op.name, sources_of(values)
    if name in ELEMENTWISE or name in _OPAQUE_ELEMENTWISE:
        return [_elementwise(origins, op, values, sources)]
    if name in _MOVES:
        return _move(op, values, sources)
    if name == "iota":
        shape, axis = op.params["shape"], op.params["dimension"]
        lengths = [size if other == axis else 1 for other, size in enumerate(shape)]
        return [Value(np.arange(shape[axis]).astype(op.params["dtype"]).reshape(lengths))]
    garbage = None
    if name == "dot_general":
        garbage = dot(origins, op, values[0], values[1], op.params["dimension_numbers"])
    elif values and values[0].garbage is not None:
        garbage = _reduce(origins, op, _ranked(values[0].garbage, op.eqn.invars[0].aval.ndim))
    return [Value(None, garbage, sources)] * len(op.eqn.outvars)


def _ranked(array: Array, rank: int) -> Array:
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def _elementwise(origins: Origins, op: Op, values: Sequence[Value], sources: int) -> Value:
    name, dtype = op.name, op.eqn.outvars[0].aval.dtype
    if name == "select_n":
        which = values[0].data
        if which is not None and which.min() == which.max():
            chosen = values[1 + min(max(int(which.max()), 0), len(values) - 2)]
            return chosen._replace(garbage=origins.passing(chosen.garbage, "mask", op))
    known = [value.data for value in values if value.data is not None]
    if len(known) == len(values) and name in ELEMENTWISE:
        return Value(compute(name, known, dtype), None, sources)
    is_integer = getattr(dtype, "kind", "") in ("b", "i", "u")
    if known and is_integer and name in ("and", "or", "mul") and _absorbs(name, known[0]).all():
        return Value(known[0])
    if all(value.garbage is None for value in values):
        return Value(None, None, sources)
    if name == "select_n":
        garbage = _select(origins, op, values)
    elif name in ("and", "or", "mul"):
        left, right = values
        garbage = either(
            _scaled(origins, op, left, right, is_integer),
            _scaled(origins, op, right, left, is_integer),
        )
    else:
        garbage = either(*(value.garbage for value in values))
    if is_integer:
        garbage = origins.change(garbage, lambda origin: origin._replace(finite=True))
    return Value(None, garbage, sources)


def _absorbs(name: str, data: Array) -> Array:
    return np.asarray(~data == 0 if name == "or" else data == 0)


def _scaled(origins: Origins, op: Op, value: Value, other: Value, is_integer: bool) -> Array | None:
    """The garbage of one operand of `*`, `&` or `|` that the other operand cannot cancel."""
    if value.garbage is None:
        return None
    if other.data is not None:
        may_cancel = _absorbs(op.name, other.data)
    else:
        may_cancel = np.asarray(True if other.garbage is None else other.garbage == 0)
    if not may_cancel.any():
        return value.garbage

    def survives(origin: Origin) -> Origin | None:
        if origin.finite or is_integer:
            return None
        return origin if other.data is None else origin.passing("multiply", op)

    survivors = origins.change(value.garbage, survives)
    return some(np.where(may_cancel, 0 if survivors is None else survivors, value.garbage))


def _select(origins: Origins, op: Op, values: Sequence[Value]) -> Array | None:
    which, *cases = values
    if which.data is None:
        return either(which.garbage, both(*(case.garbage for case in cases)))
    marks = [np.zeros((), np.int32) if case.garbage is None else case.garbage for case in cases]
    return origins.passing(some(ELEMENTWISE["select_n"](which.data, *marks)), "mask", op)


def _collapsed(origins: Origins, op: Op, marks: Array, axes: Sequence[int]) -> Array:
    """Reduces marks, blaming `op` where it joins garbage with good elements."""
    highest = np.asarray(marks.max(axis=tuple(axes)))
    blamed = origins.passing(
        some(np.where(marks.min(axis=tuple(axes)) == 0, highest, 0)), "reduce", op
    )
    return highest if blamed is None else np.where(blamed > 0, blamed, highest)


def _reduce(origins: Origins, op: Op, marks: Array) -> Array | None:
    if op.name.startswith(_REDUCTIONS) and "axes" in op.params:
        return _collapsed(origins, op, marks, op.params["axes"])
    if op.name in _SCANS:
        axis, step = op.params["axis"], -1 if op.params["reverse"] else 1
        order = (*[slice(None)] * axis, slice(None, None, step))
        return origins.passing(np.maximum.accumulate(marks[order], axis)[order], "reduce", op)
    return None


def dot(origins: Origins, op: Op, left: Value, right: Value, dimensions: Any) -> Array | None:
    """The garbage in a product, whose axes are the batch, the left's own and the right's own."""
    if left.garbage is None and right.garbage is None:
        return None
    contracted, batch = dimensions
    is_wgmma = op.name != "dot_general"
    ranks = [2, 2] if is_wgmma else [atom.aval.ndim for atom in op.eqn.invars[:2]]
    free = [
        [axis for axis in range(rank) if axis not in (*contracted[side], *batch[side])]
        for side, rank in enumerate(ranks)
    ]
    found = []
    for side, (value, other) in enumerate(((left, right), (right, left))):
        marks = value.garbage
        if other.garbage is None:  # it may hold zeros just where they are needed
            marks = origins.change(marks, lambda origin: None if origin.finite else origin)
        if marks is not None:
            marks = _ranked(marks, ranks[side]).transpose(
                [*batch[side], *free[side], *contracted[side]]
            )
            kept = len(batch[side]) + len(free[side])
            marks = _collapsed(origins, op, marks, range(kept, marks.ndim))
            at = len(batch[side]) if side else kept
            found.append(np.expand_dims(marks, tuple(range(at, at + len(free[1 - side])))))
    return either(*found)


def _move(op: Op, values: Sequence[Value], sources: int) -> list[Value]:
    """Rearranges numbers and marks alike."""
    moved = values if op.name in ("concatenate", "stack") else values[:1]
    shift = values[1].data if op.name == "roll" else None
    if op.name == "roll" and (shift is None or op.params.get("stride") is not None):
        return [Value(None, None, sources)]
    count = len(op.eqn.outvars)

    def rearranged(arrays: list[Array]) -> Sequence[Array]:
        shapes = [atom.aval.shape for atom in op.eqn.invars]
        ranked = [_ranked(array, len(shape)) for array, shape in zip(arrays, shapes, strict=False)]
        if len(ranked) == 1 and ranked[0].size == 1:
            return [ranked[0].reshape((1,) * var.aval.ndim) for var in op.eqn.outvars]
        result = _MOVES[op.name](op, ranked, shift)
        return result if isinstance(result, list) else [result]

    known = [value.data for value in moved if value.data is not None]
    data: Sequence[Array | None] = rearranged(known) if len(known) == len(moved) else [None] * count
    garbage: Sequence[Array | None] = [None] * count
    if any(value.garbage is not None for value in moved):
        marks = [np.zeros((), np.int32) if v.garbage is None else v.garbage for v in moved]
        garbage = [some(part) for part in rearranged(marks)]
    return [Value(*pair, sources) for pair in zip(data, garbage, strict=True)]


def _full(op: Op, arrays: list[Array]) -> list[Array]:
    pairs = zip(arrays, op.eqn.invars, strict=False)
    return [np.broadcast_to(array, atom.aval.shape) for array, atom in pairs]


def _broadcast(op: Op, arrays: list[Array], _: Any) -> Array:
    lengths = dict(zip(op.params["broadcast_dimensions"], arrays[0].shape, strict=True))
    return arrays[0].reshape([lengths.get(axis, 1) for axis in range(len(op.params["shape"]))])


def _reshape(op: Op, arrays: list[Array], _: Any) -> Array:
    before, after = op.eqn.invars[0].aval.shape, op.eqn.outvars[0].aval.shape
    order = op.params.get("dimensions") if op.name == "reshape" else None
    if order is None and [n for n in before if n > 1] == [n for n in after if n > 1]:
        lengths = (length for length, size in zip(arrays[0].shape, before, strict=True) if size > 1)
        return arrays[0].reshape([next(lengths) if size > 1 else size for size in after])
    return _full(op, arrays)[0].transpose(order or range(len(before))).reshape(after)


def _slice(op: Op, arrays: list[Array], _: Any) -> Array:
    strides = op.params["strides"] or [1] * arrays[0].ndim
    parts = map(slice, op.params["start_indices"], op.params["limit_indices"], strides)
    kept = (
        part if size > 1 else slice(None) for part, size in zip(parts, arrays[0].shape, strict=True)
    )
    return arrays[0][tuple(kept)]


def _split(op: Op, arrays: list[Array], _: Any) -> list[Array]:
    return np.split(_full(op, arrays)[0], np.cumsum(op.params["sizes"])[:-1], op.params["axis"])


def _tile(op: Op, arrays: list[Array], _: Any) -> Array:
    pairs = zip(op.params["reps"], arrays[0].shape, op.eqn.invars[0].aval.shape, strict=True)
    return np.tile(arrays[0], [count if length > 1 else 1 for count, length, _ in pairs])


_MOVES: dict[str, Callable[[Op, list[Array], Any], Array | list[Array]]] = {
    "broadcast_in_dim": _broadcast,
    "broadcast_to": lambda op, arrays, _: _ranked(arrays[0], len(op.params["shape"])),
    "concatenate": lambda op, arrays, _: np.concatenate(_full(op, arrays), op.params["dimension"]),
    "reshape": _reshape,
    "rev": lambda op, arrays, _: np.flip(arrays[0], op.params["dimensions"]),
    "roll": lambda op, arrays, shift: np.roll(arrays[0], shift.item(), op.params["axis"]),
    "slice": _slice,
    "split": _split,
    "squeeze": _reshape,
    "stack": lambda op, arrays, _: np.stack(_full(op, arrays), op.params["axis"]),
    "tile": _tile,
    "transpose": lambda op, arrays, _: arrays[0].transpose(op.params["permutation"]),
}


def cost(value: Value) -> int:
    """The work of computing a value, beyond that of any equation."""
    numbers = 0 if value.data is None else value.data.size >> 14
    return numbers + (0 if value.garbage is None else 4 + (value.garbage.size >> 11))
