"""`jax.jit` and its kin: what they do to the arguments of the function that they wrap."""

from dataclasses import dataclass, replace

from pallint.model.dtypes import dtype_of
from pallint.model.escape import escape
from pallint.model.evaluate.arrays import new_array
from pallint.model.evaluate.attributes import method
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, Machine
from pallint.model.graph import Array, Call, name_of
from pallint.model.parameters import signature_of
from pallint.model.shapes import shape_of
from pallint.model.values import (
    Arguments,
    Const,
    Item,
    Number,
    Partial,
    Seq,
    Symbol,
    Unknown,
    Value,
    int_of,
    items_of,
)
from pallint.source.site import Site

_RESHAPING = ("jax.vmap", "jax.pmap", "jax.shard_map")
_DIFFERENTIATING = ("jax.grad", "jax.value_and_grad")
_CUSTOM = ("jax.custom_vjp", "jax.custom_jvp")


@dataclass(eq=False)
class Transformed(Value):
    call: Call
    function: Value


@LIBRARY.on("jax.jit", *_RESHAPING, *_DIFFERENTIATING, *_CUSTOM)
def _transform(machine: Machine, call: Call) -> Value:
    function = call.value(0)
    if function is None:  # used as a decorator with options
        return Partial(Symbol(call.name), call.arguments)
    return Transformed(call, function).computed(call.name, Unknown())


@LIBRARY.on("jax.make_jaxpr")
def _make_jaxpr(machine: Machine, call: Call) -> Value | None:
    function = call.value(0)
    return (
        method("jax.eval_shape", Transformed(replace(call, name="jax.jit"), function))
        if function
        else None
    )


@LIBRARY.on("jax.eval_shape")
def _trace_only(machine: Machine, call: Call) -> Value | None:
    """Traces a function as `jit(f).lower` does, with declarations in place of arrays."""
    if not call.arguments.positional:
        return None

    def declared(item: Item) -> Item:
        if name_of(item.value) != "jax.ShapeDtypeStruct":
            return item
        return Item(new_array(machine, shape_of(item.value), dtype_of(item.value)), item.site)

    function, *positional = map(declared, call.arguments.positional)
    keywords = {name: declared(item) for name, item in call.arguments.keywords.items()}
    arguments = replace(call.arguments, positional=positional, keywords=keywords)
    machine.call(function.value, arguments, call.site)
    return Unknown()


def static_parameters(transformed: Transformed) -> set[object] | None:
    """The names and positions that a `jit` keeps as Python values, if they are known."""
    call, signature = transformed.call, signature_of(transformed.function)
    if call.name != "jax.jit" or not call.arguments.exact or len(call.arguments.positional) > 1:
        return None
    static: set[object] = set()
    for given in filter(None, map(call.value, ("static_argnums", "static_argnames"))):
        values = items_of(given)
        for value, _ in [Item(given)] if values is None else values:
            if type(value) is not Const or (isinstance(value.value, int) and value.value < 0):
                return None
            static.add(value.value)
    if signature is None:
        return None if static else static
    for at, parameter in enumerate(signature.open_parameters):
        if static & {at, parameter.name.value}:
            static |= {at, parameter.name.value}
    return static


def as_tracer(machine: Machine, value: Value) -> Value:
    """An argument of a jitted function, as that function sees it."""
    value, home = machine.plain(value), machine.context.home
    if isinstance(value, Const | Number) and value.kind:
        return Array((), None, value.kind, home)
    if type(value) is Array:
        return replace(value, numpy=False) if value.numpy else value
    if type(value) is Unknown and home is None:
        return Array(certain=False, unknown_parts=value)
    return value


def _reshaped(machine: Machine, value: Value) -> Value:
    value = machine.plain(value)
    if type(value) is Array:
        return replace(value, shape=None, bulk=False, unknown_parts=None)
    if type(value) is Seq and value.exact:
        return Seq([Item(_reshaped(machine, part)) for part in value.values], value.is_list)
    escape(value, mutable=False)
    return Unknown()


def _differentiated(machine: Machine, item: Item) -> Item:
    value = machine.plain(item.value)
    if type(value) is Unknown:
        value = Array(certain=False, unknown_parts=value)
    return (
        Item(replace(value).computed("differentiated"), item.site) if type(value) is Array else item
    )


@CALLABLES.on(Transformed)
def _call(machine: Machine, transformed: Transformed, arguments: Arguments, site: Site) -> Value:
    name, static = transformed.call.name, static_parameters(transformed)
    maps_first_axis = (
        name == "jax.vmap" and int_of(transformed.call.value("in_axes") or Const(0)) == 0
    )
    maps_first_axis &= transformed.call.arguments.exact

    def seen(key: object, item: Item) -> Item:
        value = item.value
        if maps_first_axis and type(value) is Array and value.shape:
            one = replace(value, shape=value.shape[1:], bulk=False, numpy=False, unknown_parts=None)
            return Item(one, item.site)
        if name in _RESHAPING:
            return Item(_reshaped(machine, item.value), item.site)
        if static is None or key in static:
            return item
        return Item(as_tracer(machine, item.value), item.site)

    inner = replace(
        arguments,
        positional=[seen(at, item) for at, item in enumerate(arguments.positional)],
        keywords={key: seen(key, item) for key, item in arguments.keywords.items()},
    )
    if name in _DIFFERENTIATING and inner.positional and transformed.call.lacks("argnums"):
        inner.positional[0] = _differentiated(machine, inner.positional[0])
    context = machine.context
    with machine.within(context._replace(transforms=(*context.transforms, transformed.call))):
        result = machine.call(transformed.function, inner, site)
    if name in _DIFFERENTIATING:
        return Unknown()
    return _reshaped(machine, result) if name in _RESHAPING else as_tracer(machine, result)
