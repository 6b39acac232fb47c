"""Ops that touch no ref: what they do to known numbers, and where they move taint."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..compat.ops import Array, Compute, Contraction, Load, Op, Var
from .arithmetic import ELEMENTWISE, compute
from .dataflow import SCALARS
from .rearranging import MOVES, ranked
from .taint import Origin, Origins, both, either, some


class Value(NamedTuple):
    """What is known of an array. Both arrays have length 1 where they are uniform."""

    data: Array | None = None
    taint: Array | None = None  # for each element: 0, or the number of its origin
    source: int = 0  # its node in the dataflow
    digest: int = 0  # the same for values that are computed in the same way from the same loads


class Given(int):
    """A known scalar that comes from an operand, and not from the launch alone."""


Item = Value | int  # a known scalar integer or boolean is an `int`
Outcome = tuple[Array | None, Array | None]  # the numbers and the marks of one result
UNKNOWN = Value()

_ON_FLOATS = """
    acos acosh add_any asin asinh atan atan2 atanh cbrt clz cos cosh erf erf_inv erfc exp exp2
    expm1 integer_pow is_finite log log1p log2 logistic nextafter population_count pow reciprocal
    reduce_precision round rsqrt sin sinh sqrt square stochastic_round tan tanh
    bitcast_convert_type pack_elementwise unpack_elementwise
"""
OPAQUE_ELEMENTWISE = frozenset(_ON_FLOATS.split())
REDUCTIONS: dict[str, np.ufunc | None] = {
    "argmax": None,
    "argmin": None,
    "reduce_and": np.bitwise_and,
    "reduce_max": np.maximum,
    "reduce_min": np.minimum,
    "reduce_or": np.bitwise_or,
    "reduce_prod": np.multiply,
    "reduce_sum": np.add,
}
SCANS: dict[str, np.ufunc | None] = {
    "cumlogsumexp": None,
    "cummax": np.maximum,
    "cummin": np.minimum,
    "cumprod": np.multiply,
    "cumsum": np.add,
}
# With one operand known, these may have a known result.
ABSORBING = frozenset({"and", "or", "mul", "select_n"})


def as_value(item: Item, var: Var) -> Value:
    if isinstance(item, Value):
        return item
    return Value(
        np.asarray(item, var.dtype), None, SCALARS if type(item) is Given else 0, hash(item)
    )


def apply(
    origins: Origins, op: Op, action: Compute, values: Sequence[Value]
) -> list[Outcome] | None:
    """None for an op without a model."""
    name = action.name
    if name in ELEMENTWISE or name in OPAQUE_ELEMENTWISE:
        is_same_shape = all(var.shape in ((), op.results[0].shape) for var in action.operands)
        return (
            [_elementwise(origins, op, name, values)]
            if is_same_shape or name in ELEMENTWISE
            else None
        )
    if name in MOVES:
        moved = _move(op, action, values)
        return moved and [(data, _reinterpreted(origins, op, taint)) for data, taint in moved]
    if name == "iota":
        (result,), (axis,) = op.results, action.numbers
        lengths = [size if other == axis else 1 for other, size in enumerate(result.shape)]
        return [(np.arange(result.shape[axis]).astype(result.dtype).reshape(lengths), None)]
    if action.contraction is not None:
        ranks = [len(var.shape) for var in action.operands]
        return [(None, product(origins, op, values[0], values[1], action.contraction, ranks))]
    if name in REDUCTIONS or name in SCANS:
        return [_reduce(origins, op, action, values[0])]
    if name in ON_LANES:
        known = [np.broadcast_to(v.data, op.results[0].shape) for v in values if v.data is not None]
        is_known = len(known) == len(values)
        data = ON_LANES[name](*known).astype(op.results[0].dtype) if is_known else None
        return None if any(value.taint is not None for value in values) else [(data, None)]
    return None


ON_LANES: dict[str, Callable[..., Array]] = {
    "all_reduce_population_count": lambda mask: np.full(mask.shape, mask.sum()),
    "compress_lanes": lambda value, mask: value[np.argsort(~mask, kind="stable")],
    "expand_lanes": lambda value, mask: value[np.cumsum(mask) - 1] * mask,
    "leading_lanes": lambda mask: np.arange(mask.size) < mask.sum(),
    "masked_cumsum": lambda value, mask: np.cumsum(value * mask),
}


def _elementwise(origins: Origins, op: Op, name: str, values: Sequence[Value]) -> Outcome:
    result = op.results[0]
    known = [value.data for value in values if value.data is not None]
    if len(known) == len(values) and name in ELEMENTWISE:
        taint = _select(origins, op, values) if name == "select_n" else _any_taint(values)
        return compute(name, known, result.dtype), taint
    if name == "select_n":
        return None, _select(origins, op, values)
    if name not in ABSORBING:
        taint = _any_taint(values)
    elif known and result.is_integer and _absorbs(name, known[0]).all():
        return known[0], None
    else:
        taint = either(*(_scaled(origins, op, name, values, side) for side in (0, 1)))
    if result.is_integer:
        taint = origins.change(taint, lambda origin: origin._replace(is_finite=True))
    return None, _reinterpreted(origins, op, taint)


def _reinterpreted(origins: Origins, op: Op, taint: Array | None) -> Array | None:
    """The bits of an undefined integer may be those of a NaN."""
    if taint is None or "bitcast" not in op.name or op.results[0].is_integer:
        return taint
    return origins.change(taint, lambda origin: origin._replace(is_finite=origin.kind == "range"))


def _may_be_masked(op: Op, side: int, taint: Array) -> bool:
    """Whether an unknown factor may be 0 just where the one on this side is undefined.

    One that holds only an input's values is no mask for a factor that is undefined throughout.
    """
    if not isinstance(op.action, Compute) or not taint.all():
        return True
    pending = [op.action.operands[1 - side]]
    for var in pending:
        match var.maker and var.maker.action:
            case Load(source, None) if source.ref.role == "input" and var.dtype != bool:
                pass
            case Compute(name, operands) if name != "select_n" and var.dtype != bool:
                pending += (each for each in operands if each not in pending)
            case _ if var.constant is None:
                return True
    return False


def _any_taint(values: Sequence[Value]) -> Array | None:
    return either(*(value.taint for value in values))


def _absorbs(name: str, data: Array) -> Array:
    return np.asarray(~data == 0 if name == "or" else data == 0)


def _scaled(
    origins: Origins, op: Op, name: str, values: Sequence[Value], side: int
) -> Array | None:
    """The taint of one operand of `*`, `&` or `|` that the other operand cannot cancel."""
    value, other = values[side], values[1 - side]
    if value.taint is None:
        return None
    if other.data is not None:
        may_cancel = _absorbs(name, other.data)
    else:
        may_cancel = np.asarray(True if other.taint is None else other.taint == 0)
        may_cancel = may_cancel & _may_be_masked(op, side, value.taint)
    if not may_cancel.any():
        return value.taint

    def survives(origin: Origin) -> Origin | None:
        if origin.is_finite or op.results[0].is_integer:
            return None
        return origin if other.data is None else origin.passing("multiply", op)

    survivors = origins.change(value.taint, survives)
    return some(np.where(may_cancel, 0 if survivors is None else survivors, value.taint))


def _select(origins: Origins, op: Op, values: Sequence[Value]) -> Array | None:
    which, *cases = values
    if which.data is None:
        return either(which.taint, both(*(case.taint for case in cases)))
    if all(case.taint is None for case in cases):
        return which.taint
    marks = [np.zeros((), np.int32) if case.taint is None else case.taint for case in cases]
    chosen = origins.passing(some(ELEMENTWISE["select_n"](which.data, *marks)), "mask", op)
    return either(which.taint, chosen)


def _collapsed(origins: Origins, op: Op, marks: Array, axes: Sequence[int]) -> Array:
    """Reduces marks, blaming `op` where it joins tainted elements with good ones."""
    highest = np.asarray(marks.max(axis=tuple(axes)))
    mixed = some(np.where(marks.min(axis=tuple(axes)) == 0, highest, 0))
    blamed = origins.passing(mixed, "reduce", op)
    return highest if blamed is None else np.where(blamed > 0, blamed, highest)


def _reduce(origins: Origins, op: Op, action: Compute, value: Value) -> Outcome:
    (operand, *_), (result,) = action.operands, op.results
    function = REDUCTIONS.get(action.name) or SCANS.get(action.name)
    data = value.data if operand.is_integer and function and all(operand.shape) else None
    data = None if data is None else np.broadcast_to(data, operand.shape)
    marks = None if value.taint is None else ranked(value.taint, len(operand.shape))
    if action.name in REDUCTIONS:
        marks = None if marks is None else _collapsed(origins, op, marks, action.numbers)
        if data is not None and function:
            data = np.asarray(function.reduce(data, action.numbers)).astype(result.dtype)
        return data, marks
    axis, step = action.numbers
    order = (*[slice(None)] * axis, slice(None, None, step))
    if marks is not None:
        marks = origins.passing(np.maximum.accumulate(marks[order], axis)[order], "reduce", op)
    if data is not None and function:
        data = function.accumulate(data[order], axis)[order].astype(result.dtype)
    return data, marks


def product(
    origins: Origins,
    op: Op,
    left: Value,
    right: Value,
    contraction: Contraction,
    ranks: Sequence[int],
) -> Array | None:
    """The taint of a product, whose axes are the batch, the left's own and the right's own."""
    contracted, batch = contraction
    free = [
        [axis for axis in range(rank) if axis not in (*contracted[side], *batch[side])]
        for side, rank in enumerate(ranks)
    ]
    found = []
    for side, (value, other) in enumerate(((left, right), (right, left))):
        marks = value.taint
        if marks is not None and other.taint is None and _may_be_masked(op, side, marks):
            marks = origins.change(marks, lambda origin: None if origin.is_finite else origin)
        if marks is not None:
            marks = ranked(marks, ranks[side]).transpose(
                *batch[side], *free[side], *contracted[side]
            )
            kept = len(batch[side]) + len(free[side])
            marks = _collapsed(origins, op, marks, range(kept, marks.ndim))
            at = len(batch[side]) if side else kept
            found.append(np.expand_dims(marks, tuple(range(at, at + len(free[1 - side])))))
    return either(*found)


def _move(op: Op, action: Compute, values: Sequence[Value]) -> list[Outcome] | None:
    """Rearranges numbers and marks alike."""
    moved = values if action.name in ("concatenate", "stack") else values[:1]
    if action.name == "roll":
        if values[1].data is None or not action.numbers:
            return None
        action = action._replace(numbers=(*action.numbers, values[1].data.item()))

    def rearranged(arrays: list[Array]) -> Sequence[Array]:
        if len(arrays) == 1 and arrays[0].size == 1:
            return [arrays[0].reshape((1,) * len(var.shape)) for var in op.results]
        pairs = zip(arrays, action.operands, strict=False)
        result = MOVES[action.name](action, [ranked(a, len(v.shape)) for a, v in pairs], op.results)
        return result if isinstance(result, list) else [result]

    known = [value.data for value in moved if value.data is not None]
    data: Sequence[Array | None] = [None] * len(op.results)
    taint = data
    if len(known) == len(moved) and action.name != "bitcast":
        data = rearranged(known)
    if any(value.taint is not None for value in moved):
        marks = [np.zeros((), np.int32) if each.taint is None else each.taint for each in moved]
        taint = [some(part) for part in rearranged(marks)]
    return list(zip(data, taint, strict=True))
