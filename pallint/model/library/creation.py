"""Functions that make arrays from shapes, from other arrays and from Python data."""

from pallint.model.dtypes import dtype_of, kind_of, named_dtype
from pallint.model.evaluate.arrays import consume, derived, new_array
from pallint.model.evaluate.budget import LONGEST_UNROLL
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.graph import Array, Call, Record, Ref
from pallint.model.library.numerics import cast, require_static
from pallint.model.shapes import as_shape, shape_of
from pallint.model.values import (
    Const,
    Kind,
    Number,
    Seq,
    Shape,
    Symbol,
    Unknown,
    Value,
    int_of,
    items_of,
    number_of,
)

_DEFAULTS = {"float": "float32", "int": "int32", "bool": "bool"}
_KINDS: dict[str, Kind] = {"randint": "int", "integers": "int", "bernoulli": "bool"}
_SAMPLERS = (
    "rand",
    "randn",
    "random",
    "standard_normal",
    "normal",
    "uniform",
    "randint",
    "integers",
)


def _made(machine: Machine, call: Call, shape: Shape | None, kind: Kind | None) -> Array:
    """An array of the call's `dtype=`, else of the default type for `kind`."""
    is_numpy = call.name.startswith("np.")
    if not call.lacks("dtype"):
        result = new_array(machine, shape, named_dtype(call.value("dtype")))
    elif is_numpy or machine.model.mentions("enable_x64"):
        result = derived(machine, (), shape, None, kind)
    else:
        result = new_array(machine, shape, _DEFAULTS.get(kind or ""))
    if is_numpy:
        result.numpy, result.home = True, None
    return result


@LIBRARY.on(
    *("jnp.zeros", "jnp.ones", "jnp.empty", "np.zeros", "np.ones"),
    *("jax.random.normal", "jax.random.uniform", "jax.random.randint", "lax.broadcasted_iota"),
    *("jax.random.truncated_normal", "jax.random.bernoulli"),
)
def _filled(machine: Machine, call: Call) -> Value:
    shape = () if call.lacks("shape") else as_shape(call.value("shape"))
    require_static(machine, call, shape)
    if call.lacks("shape") and call.name.endswith(("_normal", "bernoulli")):
        shape = None  # that of the other arguments
    result = _made(machine, call, shape, _KINDS.get(call.name.rpartition(".")[2], "float"))
    result.bulk = True
    return result.computed("fill") if call.name.startswith("jnp.") else result


@LIBRARY.on("np.random.default_rng", "np.random.RandomState")
def _generator(machine: Machine, call: Call) -> Value:
    return Symbol("np.random")  # its methods are those functions


@LIBRARY.on(*(f"np.random.{name}" for name in _SAMPLERS))
def _sample(machine: Machine, call: Call) -> Value | None:
    name = call.name.rpartition(".")[2]
    shape = as_shape(call.value("size"))
    if name in ("rand", "randn"):
        shape = tuple(call.arguments.values)
    if not shape or not call.arguments.exact:
        return None
    return _made(machine, call, shape, _KINDS.get(name, "float"))


@LIBRARY.on("jax.random.split")
def _keys(machine: Machine, call: Call) -> Value:
    keys = Unknown()
    count = 2 if call.lacks("num") else int_of(call.value("num"))
    keys.length = count if count and 0 < count <= LONGEST_UNROLL else None
    return keys


@LIBRARY.on("jnp.eye", "np.eye")
def _eye(machine: Machine, call: Call) -> Value | None:
    rows = call.value("N")
    columns = rows if call.lacks("M") else call.value("M")
    return _made(machine, call, (rows, columns), "float") if rows and columns else None


@LIBRARY.on("jnp.full", "np.full")
def _full(machine: Machine, call: Call) -> Value:
    fill = call.item("fill_value")
    consume(machine, call.site, [fill] if fill and call.name == "jnp.full" else [])
    shape = as_shape(call.value("shape"))
    require_static(machine, call, shape)
    result = _made(machine, call, shape, fill and fill.value.kind)
    if call.lacks("dtype"):
        result.dtype = dtype_of(call.value("fill_value"))  # weak for a Python number
    result.bulk = True
    return result


@LIBRARY.on("jnp.zeros_like", "jnp.ones_like", "jnp.empty_like", "jnp.full_like")
def _like(machine: Machine, call: Call) -> Value:
    model = call.value("a")
    shape = shape_of(model) if call.lacks("shape") else as_shape(call.value("shape"))
    dtype = dtype_of(model) if call.lacks("dtype") else named_dtype(call.value("dtype"))
    result = new_array(machine, shape, dtype)
    result.bulk = type(model) is Ref or (type(model) is Array and model.is_vector)
    return result


@LIBRARY.on("jnp.arange", "np.arange")
def _arange(machine: Machine, call: Call) -> Value:
    bounds = [value for name in ("start", "stop", "step") if (value := call.value(name))]
    require_static(machine, call, bounds if call.name == "jnp.arange" else ())
    known = [int(n) for n in map(number_of, bounds) if n is not None and n % 1 == 0]
    size: Value = bounds[0] if len(bounds) == 1 and bounds[0].kind != "float" else Number("int")
    if (
        len(known) == len(bounds) > 0
        and type(size) is not Const
        and known[2:] != [0]
        and max(map(abs, known)) < 2**62
    ):
        size = Const(len(range(*known)))
    kinds = {bound.kind for bound in bounds}
    return _made(
        machine, call, (size,), "float" if "float" in kinds else None if None in kinds else "int"
    )


@LIBRARY.on("jnp.linspace", "np.linspace")
def _linspace(machine: Machine, call: Call) -> Value:
    are_scalars = shape_of(call.value(0)) == shape_of(call.value(1)) == ()
    size = call.value("num") or Number("int")
    return _made(machine, call, (size,) if are_scalars else None, "float")


def _literal_shape(value: Value) -> Shape | None:
    items = items_of(value)
    if items is None:
        return shape_of(value)
    inner = _literal_shape(items[0].value) if items else ()
    return None if inner is None else (Const(len(items)), *inner)


def _leaves(value: Value) -> list[Value]:
    return (
        [leaf for part in value.values for leaf in _leaves(part)] if type(value) is Seq else [value]
    )


@LIBRARY.on("jnp.array", "jnp.asarray", "np.array", "np.asarray")
def _array(machine: Machine, call: Call) -> Value | None:
    given = call.item(0)
    if given is None or not call.lacks("ndmin"):
        return None
    if call.name.startswith("jnp.") and type(given.value) is not Seq:
        if call.lacks("dtype"):
            consume(machine, call.site, [given])
            value = given.value
            return derived(machine, [value], shape_of(value), dtype_of(value), value.kind)
        return cast(machine, call, named_dtype(call.value("dtype")))
    leaves = _leaves(given.value)
    kinds = {leaf.kind for leaf in leaves}
    kind: Kind | None = "float" if "float" in kinds else kinds.pop() if len(kinds) == 1 else None
    result = _made(machine, call, _literal_shape(given.value), kind)
    result.bulk = type(given.value) is Seq
    if result.shape is not None and all(isinstance(leaf, Const | Number) for leaf in leaves):
        result.home = None  # a constant, wherever it is written
    elif call.lacks("dtype"):
        result.dtype, result.kind = None, kind
    return result


@LIBRARY.on("jax.ShapeDtypeStruct", "jnp.dtype", "np.dtype")
def _declaration(machine: Machine, call: Call) -> Value:
    return Record(call)


@LIBRARY.on("jax.device_put", "jax.block_until_ready", "lax.stop_gradient")
def _unchanged(machine: Machine, call: Call) -> Value | None:
    value = call.value(0)
    if type(value) is not Array:
        return None
    return derived(machine, [value], value.shape, value.dtype, value.kind or kind_of(value.dtype))
