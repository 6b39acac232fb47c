"""What the survey knows of a variable, for all members at once, and the ops that compute it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ...compat.ops import Array, Compute, Op, Var
from .. import values
from ..arithmetic import ELEMENTWISE, limits, on_integers
from ..rearranging import ranked
from ..sameness import mixed
from ..taint import Origins

MOST_ELEMENTS = 2**20  # of all members' values of one variable; only a larger one's digest is kept


class Unknown(NamedTuple):
    """A value that is not computed. For equal digests, the machine knows the same of it."""

    digests: Array


# An `int` is the same scalar for all. An array's first axis is the members, or has length 1.
Number = int | Array | Unknown
DATA = Unknown(np.zeros(1, np.uint64))  # which the machine does not know either


class Unsurveyable(Exception):
    """The launch must be run step by step."""


def digests(number: Number) -> Array:
    """Returns a hash for each member, or one for all. A scalar integer is its own."""
    if isinstance(number, Unknown):
        return number.digests
    array = np.atleast_1d(number)
    bits = array.astype(np.int64) if array.dtype.kind in "biu" else array.astype(np.float64)
    flat = bits.view(np.uint64).reshape(len(array), -1)
    if array.ndim == 1:
        return flat[:, 0]
    return np.asarray(mixed(mixed(flat) + np.arange(flat.shape[1], dtype=np.uint64)).sum(1))


def unknown(*numbers: Number) -> Unknown:
    """Returns a value that is some function of these."""
    total = DATA.digests
    for number in numbers:
        total = total if number is DATA else mixed(total + digests(number))
    return DATA if total is DATA.digests else Unknown(total)


def array_of(number: int | Array, var: Var, rank: int) -> Array:
    """Returns a known value with this many axes after that of the members."""
    array = np.asarray(number, var.dtype)
    return array.reshape(array.shape[:1] + (1,) * (rank + 1 - array.ndim) + array.shape[1:])


def number_of(array: Array, var: Var) -> Number:
    return int(array.item()) if array.shape == (1,) and var.is_integer else array


def settled(number: Number, active: Array) -> Number:
    """Returns a scalar as an `int` if it is the same for the active members."""
    if isinstance(number, np.ndarray) and not np.count_nonzero((own := number[active]) != own[0]):
        return int(own[0])
    return number


def merged(chosen: Array, new: Number, old: Number, var: Var) -> Number:
    """Returns `new` for the chosen members, and `old` for the others."""
    if new is old or (type(new) is int and type(old) is int and new == old):
        return new
    if isinstance(new, Unknown) or isinstance(old, Unknown):
        return Unknown(np.where(chosen, digests(new), digests(old)))
    rank = len(var.shape)
    where = chosen.reshape(-1, *[1] * rank)
    return np.where(where, array_of(new, var, rank), array_of(old, var, rank))


def prepare(op: Op, action: Compute, frame: list[Any], members: int) -> Callable[[], None]:
    """Returns what computes an op's results in the frame, unless its operands are the very same."""
    slots, result = [var.slot for var in action.operands], op.results[0]
    is_small = all(math.prod(var.shape) * members <= MOST_ELEMENTS for var in op.results)
    is_scalar = all(var.is_integer and not var.shape for var in (*action.operands, *op.results))
    apply = on_integers(action.name, result.dtype) if is_scalar and result.dtype else None
    fitting, out = limits(result.dtype) if apply and result.dtype else range(0), result.slot
    first, second, third = (*slots, *slots[-1:] * 2, out, out, out)[:3]
    one = two = three = cast(Any, None)
    on_arrays = _elementwise(action, result) if is_small and action.name in ELEMENTWISE else None

    def general(*operands: Any) -> None:
        if on_arrays and (array := on_arrays(operands)) is not None:
            frame[out] = number_of(array, result)
            return
        for var, number in zip(op.results, _results(op, action, operands, is_small), strict=True):
            frame[var.slot] = number

    def on_one() -> None:
        nonlocal one
        if frame[first] is not one:
            if type(one := frame[first]) is int and apply and (number := apply(one) + 0) in fitting:
                frame[out] = number
            else:
                general(one)

    def on_two() -> None:
        nonlocal one, two
        if frame[first] is not one or frame[second] is not two:
            one, two = frame[first], frame[second]
            is_plain = type(one) is type(two) is int and (two > 0 or is_total)
            if is_plain and apply and (number := apply(one, two) + 0) in fitting:
                frame[out] = number
            else:
                general(one, two)

    def on_three() -> None:
        nonlocal one, two, three
        if frame[first] is not one or frame[second] is not two or frame[third] is not three:
            one, two, three = frame[first], frame[second], frame[third]
            if type(one) is int and action.name == "select_n":
                frame[out] = three if one > 0 else two
            else:
                general(one, two, three)

    is_total = action.name not in ("div", "rem") and not action.name.startswith("shift")
    return {1: on_one, 2: on_two, 3: on_three}.get(
        len(slots), lambda: general(*(frame[slot] for slot in slots))
    )


def _elementwise(action: Compute, result: Var) -> Callable[[Sequence[Any]], Array | None]:
    """Returns what applies a primitive to all members' values, or gives None if it cannot."""
    function, rank = ELEMENTWISE[action.name], len(result.shape)
    has_dtypes = all(var.dtype for var in (*action.operands, result))
    is_division = action.name in ("div", "rem")

    def apply(operands: Sequence[Any]) -> Array | None:
        arrays = []
        for number, var in zip(operands, action.operands, strict=True):
            if type(number) is Unknown or not has_dtypes:
                return None
            if type(number) is int:
                arrays.append(np.asarray(number, var.dtype))
            else:
                is_ready = number.ndim > rank and number.dtype == var.dtype
                arrays.append(number if is_ready else array_of(number, var, rank))
        if is_division and np.count_nonzero(arrays[1]) < arrays[1].size:
            return None  # the hardware decides
        made = np.asarray(function(*arrays), result.dtype)
        return made if made.ndim else made.reshape((1,) * (rank + 1))

    return apply


def _results(op: Op, action: Compute, operands: Sequence[Any], is_small: bool) -> Sequence[Number]:
    if action.name == "select_n" and type(operands[0]) is int:
        return [operands[min(max(operands[0], 0), len(operands) - 2) + 1]]
    is_known = is_small and action.name not in ELEMENTWISE and Unknown not in map(type, operands)
    if not is_known or (arrays := _computed(op, action, operands)) is None:
        return [unknown(*operands)] * len(op.results)
    return list(map(number_of, arrays, op.results))


def _computed(op: Op, action: Compute, operands: Sequence[Any]) -> Sequence[Array] | None:
    name, result = action.name, op.results[0]
    pairs = zip(operands, action.operands, strict=True)
    arrays = [array_of(number, var, len(var.shape)) for number, var in pairs]
    if name == "slice":
        kept = zip(action.window, arrays[0].shape[1:], strict=True)
        return [arrays[0][:, *(part if size > 1 else slice(None) for part, size in kept)]]
    if name in ("squeeze", "reshape", "broadcast_in_dim") and arrays[0][0].size == 1:
        return [arrays[0].reshape(-1, *[1] * len(result.shape))]
    outcomes = []
    for member in range(max(map(len, arrays), default=1)):
        own = [values.Value(each[member % len(each), ...]) for each in arrays]
        known = values.apply(Origins(), op, action, own) or [(None, None)]
        outcomes.append([data for data, _ in known if data is not None])
        if len(outcomes[-1]) < len(op.results):
            return None
    return [
        np.stack(np.broadcast_arrays(*(ranked(each, len(var.shape)) for each in made)))
        for var, *made in zip(op.results, *outcomes, strict=True)
    ]
