"""Evaluates a reference's jaxpr in float64, and lets the caller round after each operation.

NumPy does the usual operations, since XLA would compile each anew for every variant's shapes.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from ..compat import options
from ..compat.computations import contents
from ..compat.constants import CALLS
from ..compat.jaxprs import bodies, is_literal, scan_split, with_constants
from ..compat.ops import Array
from ..machine.arithmetic import ELEMENTWISE

Function = Callable[[Sequence[Any]], Any]  # from an entry's arrays to a pytree
Parameters = dict[str, Any]
_PRODUCTS = ("dot_general", "ragged_dot_general", "conv_general_dilated")
_SUMS = ("reduce_sum", "cumsum")
_ON_BITS = ("bitcast_convert_type", "nextafter", "reduce_precision")
# These only choose among their operands' values, so they have no error of their own.
_EXACT = {
    *("abs", "neg", "sign", "max", "min", "clamp", "select_n", "floor", "ceil", "round", "iota"),
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "concatenate", "pad", "split"),
    *("slice", "dynamic_slice", "dynamic_update_slice", "gather", "scatter", "copy", "tile"),
    *("reduce_max", "reduce_min", "cummax", "cummin", "sort", "top_k", "stack", "unstack"),
    *("convert_element_type", "stop_gradient", "device_put", *_ON_BITS),
}


class Rounding(Protocol):
    def of_factor(self, value: Array, is_precise: bool) -> Array: ...
    def of_term(self, value: Array) -> Array: ...
    def of_cotangent(self, value: Array) -> Array: ...
    def of_result(self, value: Array, dtype: Any, is_exact: bool) -> Array: ...


class CannotWiden(Exception):
    """The jaxpr holds something that can be computed in its own types only."""


def is_inexact(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def widened(value: Any) -> Any:
    if jnp.issubdtype(getattr(value, "dtype", float), jax.dtypes.extended):
        return value
    array = np.asarray(value)
    if not is_inexact(array.dtype):
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def evaluate(body: Any, inputs: Sequence[Any], rounding: Rounding | None = None) -> list[Array]:
    """Returns the results. Without `rounding`, even a cast to a narrow float keeps every bit."""
    jaxpr, constants = with_constants(body)
    known = dict(zip(jaxpr.invars, map(widened, inputs), strict=True))
    known.update(zip(jaxpr.constvars, map(widened, constants), strict=False))
    last_use = {id(atom): each for each in jaxpr.eqns for atom in each.invars}
    last_use |= dict.fromkeys(map(id, jaxpr.outvars))

    def read(atom: Any) -> Any:
        return widened(np.asarray(atom.val, atom.aval.dtype)) if is_literal(atom) else known[atom]

    for equation in jaxpr.eqns:
        results = _apply(equation, list(map(read, equation.invars)), rounding)
        known.update(zip(equation.outvars, results, strict=True))
        for atom in equation.invars:
            if last_use[id(atom)] is equation and not is_literal(atom):
                known.pop(atom, None)
    return list(map(read, jaxpr.outvars))


def inexact_operations(body: Any) -> int:
    """Returns how many operations of a jaxpr have an error of their own."""
    return sum(
        each.primitive.name not in _EXACT and is_inexact(each.outvars[0].aval.dtype)
        for each in contents(body)[0]
        if each.outvars and not bodies(each)
    )


def _apply(equation: Any, operands: list[Any], rounding: Rounding | None) -> Sequence[Any]:
    name = equation.primitive.name
    run = functools.partial(evaluate, rounding=rounding)
    if name in CALLS:
        return run(bodies(equation)[0], operands)
    if name in _CONTROL:
        return _CONTROL[name](run, equation, operands)
    if rounding and name in _PRODUCTS:
        is_precise = _asks_for_precision(equation.params["precision"])
        operands[:2] = (
            rounding.of_factor(each, is_precise) if each.dtype.kind == "f" else each
            for each in operands[:2]
        )
    elif rounding and name in _SUMS and operands[0].dtype.kind == "f":
        operands = [rounding.of_term(operands[0])]
    elif rounding and name == "add_any":
        operands = list(map(rounding.of_cotangent, operands))
    results = _by_numpy(equation, operands) or _by_jax(equation, operands)
    settled = []
    for result, var in zip(results, equation.outvars, strict=True):
        if isinstance(dtype := var.aval.dtype, np.dtype):
            result = np.broadcast_to(result, var.aval.shape)
            if not is_inexact(dtype):
                result = result.astype(dtype, copy=False)
            else:
                result = result.astype(complex if dtype.kind == "c" else float, copy=False)
                result = rounding.of_result(result, dtype, name in _EXACT) if rounding else result
        settled.append(result)
    return settled


def _asks_for_precision(precision: Any) -> bool:
    sides = precision if isinstance(precision, tuple) else [precision]
    return any(each not in (None, jax.lax.Precision.DEFAULT) for each in sides)


def _by_numpy(equation: Any, operands: list[Any]) -> list[Any] | None:
    name, result = equation.primitive.name, equation.outvars[0].aval if equation.outvars else None
    if result is None or not all(isinstance(each, np.ndarray) for each in operands):
        return None
    kinds = {each.dtype.kind for each in operands}
    if name == "convert_element_type":  # to an integer, XLA saturates
        is_plain = kinds <= set("biu") or (kinds <= set("fV") and is_inexact(result.dtype))
        return operands if is_plain else None
    if not kinds <= set("biuf"):
        return None
    if name in _WITH_PARAMETERS:
        made = _WITH_PARAMETERS[name](equation.params, *operands)
    elif name in _ON_FLOATS and kinds == {"f"}:
        made = _ON_FLOATS[name](*operands)
    elif name in ELEMENTWISE and not name.startswith("shift"):
        made = ELEMENTWISE[name](*operands)
    else:
        return None
    return None if made is None else made if isinstance(made, list) else [made]


def _by_jax(equation: Any, operands: list[Any]) -> list[Any]:
    name, params = equation.primitive.name, dict(equation.params)
    is_scatter = name.startswith("scatter")
    if equation.effects or "callback" in name or (bodies(equation) and not is_scatter):
        raise CannotWiden(name)
    function = equation.primitive.bind
    if name in _ON_BITS or name == "convert_element_type":
        own = zip(operands, equation.invars, strict=True)
        operands = [each.astype(atom.aval.dtype) for each, atom in own]
    elif is_scatter:  # its own jaxpr has the narrow types
        function = getattr(jax.lax, name.replace("-", "_"))
        params = {key: params[key] for key in ("dimension_numbers", "mode")}
    elif name in _PRODUCTS and is_inexact(equation.outvars[0].aval.dtype):
        operands[:2] = (widened(1.0 * each) for each in operands[:2])
        params |= {"precision": None, "preferred_element_type": None}
    with options.with_64_bits():
        results = function(*operands, **params)
    return list(map(widened, results if equation.primitive.multiple_results else [results]))


def _broadcast(params: Parameters, value: Array) -> Array:
    lengths = dict(zip(params["broadcast_dimensions"], value.shape, strict=True))
    return value.reshape([lengths.get(axis, 1) for axis in range(len(params["shape"]))])


def _iota(params: Parameters) -> Array:
    shape, along = params["shape"], params["dimension"]
    return np.arange(shape[along]).reshape(-1, *[1] * (len(shape) - along - 1))


def _slice(params: Parameters, value: Array) -> Array:
    steps = params["strides"] or [1] * value.ndim
    return value[tuple(map(slice, params["start_indices"], params["limit_indices"], steps))]


def _dynamic_slice(params: Parameters, value: Array, *starts: Array) -> Array:
    spans = zip(starts, params["slice_sizes"], value.shape, strict=True)
    firsts = [(min(max(int(start), 0), whole - size), size) for start, size, whole in spans]
    return value[tuple(slice(first, first + size) for first, size in firsts)]


def _product(params: Parameters, left: Array, right: Array) -> Array | None:
    if left.dtype.kind != "f" and right.dtype.kind != "f" and left.itemsize + right.itemsize > 4:
        return None  # float64 would not hold each sum
    summed, batch = params["dimension_numbers"]
    matrices, shape = [], [left.shape[axis] for axis in batch[0]]
    for side, value in enumerate((left, right)):
        free = [axis for axis in range(value.ndim) if axis not in (*summed[side], *batch[side])]
        groups = batch[side], free, summed[side]
        lengths = [math.prod(value.shape[axis] for axis in group) for group in groups]
        moved = value.transpose([axis for group in groups for axis in group])
        matrices.append(np.ascontiguousarray(moved, np.float64).reshape(lengths))
        shape += [value.shape[axis] for axis in free]
    return np.asarray(matrices[0] @ matrices[1].swapaxes(1, 2)).reshape(shape)


def _reduction(function: Any) -> Callable[[Parameters, Array], Any]:
    return lambda params, value: function(value, tuple(params["axes"])) if value.size else None


_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log1p", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh", "square")},
    "add_any": np.add,
    "is_finite": np.isfinite,
    "logistic": lambda value: 1 / (1 + np.exp(-value)),
    "pow": np.power,
    "rsqrt": lambda value: 1 / np.sqrt(value),
    "stop_gradient": lambda value: value,
}
# Each returns None if it is not sure. A result may have length 1 along an axis that it repeats.
_WITH_PARAMETERS: dict[str, Any] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda params, *values: np.concatenate(values, params["dimension"]),
    "device_put": lambda _, *values: list(values),
    "dot_general": _product,
    "dynamic_slice": _dynamic_slice,
    "integer_pow": lambda params, value: value ** params["y"],
    "iota": _iota,
    "reduce_and": lambda p, value: value.all(tuple(p["axes"])) if value.dtype == bool else None,
    "reduce_max": _reduction(np.max),
    "reduce_min": _reduction(np.min),
    "reduce_sum": _reduction(np.sum),
    "reshape": lambda p, value: None if p["dimensions"] else value.reshape(p["new_sizes"]),
    "slice": _slice,
    "squeeze": lambda params, value: value.squeeze(tuple(params["dimensions"])),
    "transpose": lambda params, value: value.transpose(params["permutation"]),
}
Run = Callable[[Any, Sequence[Any]], list[Array]]


def _cond(run: Run, equation: Any, operands: list[Any]) -> list[Array]:
    return run(equation.params["branches"][int(operands[0])], operands[1:])


def _while(run: Run, equation: Any, operands: list[Any]) -> list[Array]:
    params = equation.params
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carried = operands[second:]
    while run(params["cond_jaxpr"], [*operands[:first], *carried])[0]:
        carried = run(params["body_jaxpr"], [*operands[first:second], *carried])
    return carried


def _scan(run: Run, equation: Any, operands: list[Any]) -> list[Array]:
    params, (fixed, count) = equation.params, scan_split(equation.params)
    carried, scanned = operands[fixed : fixed + count], operands[fixed + count :]
    stacks = [widened(np.zeros(v.aval.shape, v.aval.dtype)) for v in equation.outvars[count:]]
    for step in range(params["length"])[:: -1 if params["reverse"] else 1]:
        results = run(params["jaxpr"], [*operands[:fixed], *carried, *(x[step] for x in scanned)])
        carried = results[:count]
        for stack, result in zip(stacks, results[count:], strict=True):
            stack[step] = result
    return [*carried, *stacks]


_CONTROL = {"cond": _cond, "while": _while, "scan": _scan}
