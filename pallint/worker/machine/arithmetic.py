"""JAX's elementwise primitives, on Python's integers and on NumPy's arrays."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ..compat.ops import Array, DType


def _divide(left: Array, right: Array) -> Any:
    if left.dtype.kind not in "iu":
        return left / right
    return (left - np.fmod(left, right)) // right  # `lax.div` rounds towards zero


def _select(which: Array, *cases: Array) -> Array:
    if which.ndim == 0:
        return cases[min(max(int(which), 0), len(cases) - 1)]
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = np.where(which >= number, case, result)
    return result


def _shift_right(kind: str, value: Array, bits: Array) -> Any:
    """The primitive, and not the type, says whether the sign comes in from the left."""
    dtype = f"{kind}{value.dtype.itemsize}"
    return (value.astype(dtype) >> bits.astype(dtype)).astype(value.dtype)


def _quotient(left: int, right: int) -> int:
    return left // right if (left < 0) == (right < 0) else -(-left // right)


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("convert_element_type", "multiple_of"), lambda value: value),
    "abs": np.abs,
    "add": np.add,
    "and": np.bitwise_and,
    "ceil": np.ceil,
    "clamp": lambda low, value, high: np.minimum(np.maximum(value, low), high),
    "div": _divide,
    "eq": np.equal,
    "floor": np.floor,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "rem": np.fmod,
    "select_n": _select,
    "shift_left": np.left_shift,
    "shift_right_arithmetic": partial(_shift_right, "i"),
    "shift_right_logical": partial(_shift_right, "u"),
    "sign": np.sign,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}
# Most of a kernel's control is these, and NumPy would take twenty times as long over them.
_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "and": operator.and_,
    "convert_element_type": int,
    "div": _quotient,
    "eq": operator.eq,
    "ge": operator.ge,
    "gt": operator.gt,
    "le": operator.le,
    "lt": operator.lt,
    "max": max,
    "min": min,
    "mul": operator.mul,
    "ne": operator.ne,
    "neg": operator.neg,
    "or": operator.or_,
    "rem": lambda left, right: left - right * _quotient(left, right),
    "select_n": lambda which, *cases: cases[min(max(which, 0), len(cases) - 1)],
    "shift_left": lambda value, bits: value << min(bits, 64),
    "shift_right_arithmetic": operator.rshift,
    "sign": lambda value: (value > 0) - (value < 0),
    "sub": operator.sub,
    "xor": operator.xor,
}


def on_integers(name: str, dtype: DType) -> Callable[..., int] | None:
    """Returns a primitive on Python's integers. It is right if its result fits the type."""
    if name == "not" and dtype.kind == "b":
        return operator.not_
    return None if name.startswith("shift_right") and dtype.kind == "u" else _ON_INTEGERS.get(name)


def compute(name: str, operands: Sequence[Array], dtype: DType | None) -> Array | None:
    """The result of an elementwise primitive, or None where the hardware decides it."""
    if dtype is None or (name in ("div", "rem") and not operands[1].all()):
        return None
    return np.asarray(ELEMENTWISE[name](*operands), dtype)


@cache
def limits(dtype: DType) -> range:
    """The values of an integer or boolean type."""
    return range(2) if dtype.kind == "b" else range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
