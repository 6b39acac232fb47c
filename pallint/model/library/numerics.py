"""Shapes and types of the results of `jnp` and `lax` functions."""

from collections.abc import Iterable

from pallint.model.dtypes import dtype_of, effective, kind_of, named_dtype, promoted_dtype
from pallint.model.evaluate.arrays import concretize, consume, derived, elementwise
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.evaluate.operators import binary
from pallint.model.graph import Array, Call
from pallint.model.library.rearranging import contracted_shape
from pallint.model.shapes import as_shape, broadcast, element_count, shape_of
from pallint.model.values import (
    Const,
    Item,
    Number,
    Shape,
    Unknown,
    Value,
    int_of,
    is_const,
    items_of,
    number_of,
)


def _names(module: str, names: str) -> list[str]:
    return [f"{module}.{name}" for name in names.split()]


_TYPE_KEEPING = [
    *_names("jnp", "abs absolute negative square sign floor ceil round trunc maximum minimum clip"),
    *_names("lax", "abs neg sign floor ceil round max min clamp div rem"),
    "jax.nn.relu",
]
_FLOAT_MAKING = [
    *_names("jnp", "exp exp2 expm1 log log2 log1p sqrt sin cos tanh reciprocal rint"),
    *_names("lax", "exp exp2 log log1p sqrt rsqrt tanh logistic erf"),
    *_names("jax.nn", "sigmoid silu gelu softplus tanh"),
]
_PREDICATES = _names("jnp", "isnan isinf isfinite logical_and logical_or logical_not logical_xor")
_OPERATORS = {
    **dict.fromkeys(("jnp.add", "lax.add"), "+"),
    **dict.fromkeys(("jnp.subtract", "lax.sub"), "-"),
    **dict.fromkeys(("jnp.multiply", "lax.mul"), "*"),
    **dict.fromkeys(("jnp.divide", "jnp.true_divide"), "/"),
    **dict.fromkeys(("jnp.mod", "jnp.remainder"), "%"),
    "jnp.floor_divide": "//",
    "jnp.equal": "==",
    "jnp.not_equal": "!=",
    "jnp.less": "<",
    "jnp.less_equal": "<=",
    "jnp.greater": ">",
    "jnp.greater_equal": ">=",
}
_REDUCTIONS = _names("jnp", "sum max min mean prod any all argmax argmin")


def _operands(machine: Machine, call: Call, count: int | None = None) -> list[Value]:
    items = call.arguments.positional[:count]
    consume(machine, call.site, items)
    return [item.value for item in items] or [Unknown()]


@LIBRARY.on(*_TYPE_KEEPING, *_FLOAT_MAKING, *_PREDICATES)
def _elementwise(machine: Machine, call: Call) -> Value:
    operands = _operands(machine, call, 1 if "round" in call.name or "gelu" in call.name else None)
    if call.name == "jnp.clip":
        operands = [one for one in call.arguments.values if not is_const(one, None)] or operands
    result = elementwise(machine, operands)
    if call.name in _PREDICATES:
        result.dtype, result.kind = "bool", "bool"
    elif call.name in _FLOAT_MAKING and result.kind != "float":
        result.dtype, result.kind = None, "float"
    return result.computed(call.name, *operands)


@LIBRARY.on(*_OPERATORS)
def _operator(machine: Machine, call: Call) -> Value | None:
    operands = call.arguments.positional
    if len(operands) != 2 or not any(type(item.value) is Array for item in operands):
        return None
    return binary(machine, _OPERATORS[call.name], operands[0], operands[1], call.site)


@LIBRARY.on("np.ceil", "np.floor", "np.round", "np.sqrt", "np.log2")
def _numpy_scalar(machine: Machine, call: Call) -> Value:
    value = call.value(0) or Unknown()
    is_float = value.kind == "float" or call.name in ("np.sqrt", "np.log2")
    return Unknown("float" if is_float else None).computed(call.name, value)


@LIBRARY.on("jnp.where", "lax.select")
def _where(machine: Machine, call: Call) -> Value | None:
    if len(call.arguments.positional) != 3:
        return None
    condition, *sides = operands = _operands(machine, call)
    result = elementwise(machine, sides)
    result.shape = broadcast(result.shape, shape_of(condition))
    if type(condition) is Array:
        result.traced |= condition.traced
        result.bulk |= condition.is_vector
    result.reads = frozenset()  # garbage may be selected away
    return result.computed("jnp.where", *operands)


@LIBRARY.on("pl.cdiv")
def _ceiling_division(machine: Machine, call: Call) -> Value | None:
    if len(call.arguments.positional) != 2:
        return None
    left, right = call.arguments.positional
    dividend, divisor = int_of(left.value), int_of(right.value)
    if dividend is not None and divisor:
        return Const(-(-dividend // divisor)).computed(call.name, left.value, right.value)
    if "float" in (left.value.kind, right.value.kind) and type(left.value) is not Array:
        return Unknown()
    return binary(machine, "//", left, right, call.site).computed(
        call.name, left.value, right.value
    )


def cast(machine: Machine, call: Call, dtype: str | None) -> Array:
    """The first argument as `dtype`."""
    is_numpy = call.name.startswith("np.")
    (value,) = call.arguments.values[:1] or [Unknown()] if is_numpy else _operands(machine, call, 1)
    result = derived(machine, [value], shape_of(value), effective(dtype), kind_of(dtype))
    if type(value) is Array:
        result.bulk, result.layout = value.is_vector, value.layout
    if is_numpy:
        result.numpy, result.home = True, None
        is_number = number_of(value) is not None or type(value) is Number
        result.shape = () if is_number else value.shape if type(value) is Array else None
    return result.computed(f"cast {dtype}", value) if dtype else result


@LIBRARY.on("jnp.astype", "np.astype", "lax.convert_element_type")
def _astype(machine: Machine, call: Call) -> Value:
    result = cast(machine, call, named_dtype(call.value(1)))
    if type(call.value(0)) is Unknown:  # it may be a NumPy array, or anything with that method
        result.home, result.certain = result.home or call, False
    return result


def _reduced_shape(call: Call, shape: Shape | None) -> Shape | None:
    keeps = call.value("keepdims") or Const(False)
    if type(keeps) is not Const or not call.arguments.exact or len(call.arguments.positional) > 2:
        return None
    if call.lacks("axis"):
        return () if not keeps.value else shape and tuple(Const(1) for _ in shape)
    axis = call.value("axis") or Unknown()
    given = [int_of(item.value) for item in items_of(axis) or [Item(axis)]]
    if not shape or None in given:
        return None
    axes = {one % len(shape) for one in given if one is not None}
    if keeps.value:
        return tuple(Const(1) if at in axes else size for at, size in enumerate(shape))
    return tuple(size for at, size in enumerate(shape) if at not in axes)


@LIBRARY.on(*_REDUCTIONS)
def _reduction(machine: Machine, call: Call) -> Value:
    (value,) = _operands(machine, call, 1)
    result = derived(machine, [value], _reduced_shape(call, shape_of(value)))
    result.bulk = is_const(call.value("keepdims"), True) and getattr(value, "is_vector", False)
    if not call.lacks("where"):
        result.reads = frozenset()  # garbage may be left out
    if call.name in ("jnp.any", "jnp.all"):
        result.dtype, result.kind = "bool", "bool"
    elif call.name.startswith("jnp.arg"):
        result.kind = "int"
    elif call.lacks("dtype") and (value.kind == "float" or dtype_of(value) == "int32"):
        is_mean = call.name == "jnp.mean" and value.kind != "float"
        result.dtype, result.kind = (None, "float") if is_mean else (dtype_of(value), value.kind)
    return result


@LIBRARY.on("jnp.dot", "jnp.matmul", "pl.dot", "pltriton.dot", "lax.dot", "lax.dot_general")
def _dot(machine: Machine, call: Call) -> Value | None:
    if len(call.arguments.positional) < 2:
        return None
    left, right = _operands(machine, call, 2)
    first, second = shape_of(left), shape_of(right)
    result = derived(machine, [left, right], None)
    if call.name.startswith("jnp.") and first and second and len(first) == len(second) == 2:
        result.shape = (first[0], second[1])
    elif call.name == "jnp.matmul" and first and second and min(len(first), len(second)) > 1:
        batch = broadcast(first[:-2], second[:-2])
        result.shape = None if batch is None else (*batch, first[-2], second[-1])
    elif call.name == "lax.dot_general" and first and second:
        result.shape = contracted_shape(call, first, second)
    if not call.lacks("preferred_element_type"):
        result.dtype = effective(named_dtype(call.value("preferred_element_type")))
    elif not call.name.startswith("pl"):
        result.dtype = promoted_dtype(left, right)
    result.kind, result.bulk = kind_of(result.dtype), True
    if Array not in (type(left), type(right)) and call.name == "jnp.matmul":
        return Unknown()  # `@` on things that may not be JAX's
    return result


@LIBRARY.on("jnp.reshape", "np.reshape", "jnp.broadcast_to", "pl.broadcast_to")
def _reshape(machine: Machine, call: Call) -> Value | None:
    is_numpy = call.name == "np.reshape"
    if is_numpy and not getattr(call.value(0), "numpy", False):
        return None
    (value,) = call.arguments.values[:1] if is_numpy else _operands(machine, call, 1)
    given = [item.value for item in call.arguments.positional[1:]]
    shape = tuple(given) if len(given) > 1 else as_shape(call.value(1))
    require_static(machine, call, shape)
    if not call.arguments.exact:
        shape = None
    elif shape and any(int_of(size) == -1 for size in shape):
        rest = element_count(tuple(size for size in shape if int_of(size) != -1))
        total = element_count(shape_of(value))
        inferred = Const(total // rest) if total is not None and rest else Number("int")
        shape = tuple(inferred if int_of(size) == -1 else size for size in shape)
    result = derived(machine, [value], shape, dtype_of(value), value.kind)
    result.bulk = getattr(value, "is_vector", False)
    if is_numpy:
        result.numpy, result.home = True, None
    return result


def require_static(machine: Machine, call: Call, sizes: Iterable[Value] | None) -> None:
    for size in sizes or ():
        concretize(machine, "shape", size, call.site)


@LIBRARY.on("jnp.cumsum", "jnp.sort", "jnp.flip", "jax.nn.softmax")
def _along_an_axis(machine: Machine, call: Call) -> Value:
    (value,) = _operands(machine, call, 1)
    keeps_shape = call.name != "jnp.cumsum" or not call.lacks("axis")
    result = derived(machine, [value], shape_of(value) if keeps_shape else None)
    result.bulk = True
    return result
