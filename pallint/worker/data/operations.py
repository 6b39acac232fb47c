"""The ops that touch no ref. NumPy computes those that it is sure to get right, and JAX the rest.

As in the machine, an array may have length 1 along an axis on which it is uniform.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from ..compat import elements
from ..compat.ops import Array, Compute, DType, Op, Var
from ..machine.arithmetic import ELEMENTWISE, limits, on_integers
from ..machine.rearranging import MOVES, ranked
from ..machine.values import ON_LANES, REDUCTIONS
from . import products
from .execution import DataActor, Instruction, NotComputed
from .views import whole

Function = Callable[..., Array | Sequence[Array]]

_BFLOAT16, _FLOAT32 = np.dtype(ml_dtypes.bfloat16), np.dtype(np.float32)
_EXACT: dict[str, Function] = {
    **ELEMENTWISE,
    "add_any": np.add,
    "_copysign": np.copysign,
    "is_finite": np.isfinite,
    "reciprocal": lambda value: np.ones((), value.dtype) / value,
    "sqrt": np.sqrt,
    "square": np.square,
}
_TANH = "tanh.approx."  # the inline assembly of `approx_tanh`


def prepare(op: Op, action: Compute) -> Instruction:
    general = _on_arrays(op, action)
    if any(var.shape or not var.is_integer for var in (*action.operands, *op.results)):
        return general
    (result, *others), slots = op.results, [var.slot for var in action.operands]
    if others or not result.dtype or not (function := on_integers(action.name, result.dtype)):
        return general
    low, high, out = limits(result.dtype)[0], limits(result.dtype)[-1], result.slot

    def on_scalars(actor: DataActor, frame: list[Any]) -> None:
        try:
            if low <= (number := function(*[frame[slot] for slot in slots])) <= high:
                frame[out] = number + 0
                return
        except (ValueError, ZeroDivisionError):
            pass
        general(actor, frame)

    return on_scalars


def array_of(frame: Sequence[Any], var: Var) -> Array:
    item = frame[var.slot]
    return np.asarray(item, var.dtype) if type(item) is int else item


def item_of(array: Array, var: Var) -> Array | int:
    """Returns a value as a frame holds it: a scalar integer or boolean is Python's."""
    return int(array) if not var.shape and var.is_integer else array


def _on_arrays(op: Op, action: Compute) -> Instruction:
    function, operands, results = function_of(op, action), action.operands, op.results

    def instruction(_: DataActor, frame: list[Any]) -> None:
        made = function(*[array_of(frame, var) for var in operands])
        for var, each in zip(results, made if type(made) in (list, tuple) else [made], strict=True):
            array = np.asarray(each, var.storage)
            frame[var.slot] = item_of(ranked(array, len(var.shape)), var)

    return instruction


def function_of(op: Op, action: Compute) -> Function:
    """Returns what computes an op's results from its operands."""
    name, operands, result = action.name, action.operands, op.results[0]
    dtypes = [var.storage for var in (*operands, result) if var.storage is not None]
    is_empty = any(0 in var.shape for var in (*operands, *op.results))
    if name in ("bitcast", "bitcast_convert_type") and len(operands[0].shape) == len(result.shape):
        axis = action.numbers[0] if action.numbers else -1
        return _spelt_out(operands, lambda value: elements.bitcast(value, dtypes[-1], axis))
    if action.contraction is not None:
        shapes = [var.shape for var in operands]
        return _spelt_out(operands, products.contraction(action.contraction, shapes, dtypes[-1]))
    if name == "roll" and action.numbers:
        return lambda value, shift: np.roll(value, int(shift), action.numbers[0])
    if name in MOVES and name != "roll" and not is_empty:
        return lambda *arrays: MOVES[name](action, list(arrays), op.results)
    if name == "iota":
        lengths = [n if axis == action.numbers[0] else 1 for axis, n in enumerate(result.shape)]
        return lambda: np.arange(math.prod(lengths)).astype(result.dtype).reshape(lengths)
    if name in ON_LANES and action.bind is None:
        return _spelt_out(operands, ON_LANES[name])
    if name == "select_n" or (name == "convert_element_type" and _converts_alike(*dtypes)):
        return _EXACT[name]
    if all(map(_is_usual, dtypes)) and name != "convert_element_type" and not is_empty:
        if name in _EXACT and (name != "mul" or len(set(dtypes)) == 1):
            return _EXACT[name]
        if reduction := REDUCTIONS.get(name):
            wide = (
                _FLOAT32 if elements.is_float(dtypes[0]) and dtypes[0].itemsize < 4 else dtypes[0]
            )
            return _spelt_out(operands, lambda value: reduction.reduce(value, action.numbers, wide))
    if action.parameters.get("asm", "").startswith(_TANH):
        return np.tanh
    return _spelt_out(operands, functools.partial(_by_its_row, op, action))


def _is_usual(dtype: DType) -> bool:
    """Whether NumPy computes in it as XLA does: in float32 if it is narrower, rounding once."""
    return dtype.kind in "biu" or dtype in (np.float16, np.float32, np.float64, _BFLOAT16)


def _converts_alike(source: DType, target: DType) -> bool:
    """Not where XLA saturates, as from a float to an integer, or rounds twice."""
    if source == target or (source.kind in "biu" and target.kind in "biu"):
        return True
    if target == _FLOAT32:
        return source.kind != "c"
    is_exact = source.itemsize == 1 and "e8m0" not in source.name
    return target in (_BFLOAT16, np.float16) and (source == _FLOAT32 or is_exact)


def _spelt_out(operands: Sequence[Var], function: Function) -> Function:
    shapes = [var.shape for var in operands]
    return lambda *arrays: function(*map(whole, arrays, shapes))


def _by_its_row(op: Op, action: Compute, *arrays: Array) -> Sequence[Array]:
    try:
        if action.bind is not None:
            return action.bind(*arrays)
    except NotImplementedError:  # it has neither data of its own nor a lowering for a CPU
        pass
    raise NotComputed(f"only the chip can compute `{op.name}`")
