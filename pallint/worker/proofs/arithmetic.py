"""JAX's elementwise primitives on NumPy arrays, for the numbers that a launch fixes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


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


def _shift_right_logical(value: Array, bits: Array) -> Any:
    unsigned = f"u{value.dtype.itemsize}"
    return value.astype(unsigned) >> bits.astype(unsigned)


def _same(value: Array, *_: Array) -> Array:
    return value


UNCHANGED = frozenset(
    {
        "convert_element_type",
        "copy",
        "layout_cast",
        "max_contiguous",
        "multiple_of",
        "pvary",
        "stage",
        "stop_gradient",
    }
)
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(UNCHANGED, _same),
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
    "shift_right_arithmetic": np.right_shift,
    "shift_right_logical": _shift_right_logical,
    "sign": np.sign,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
}
CALLS = frozenset({"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"})


def compute(name: str, operands: Sequence[Array], dtype: Any) -> Array | None:
    """The result of an elementwise primitive, or None where the hardware decides it."""
    if not isinstance(dtype, np.dtype) or (name in ("div", "rem") and not operands[1].all()):
        return None
    return np.asarray(ELEMENTWISE[name](*operands), dtype)


def constant(value: Any, aval: Any) -> Array | None:
    return np.asarray(value).astype(aval.dtype) if isinstance(aval.dtype, np.dtype) else None
