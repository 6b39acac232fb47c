"""Builtins and the standard library: numbers, functions and types."""

import math
from collections.abc import Callable
from functools import reduce

from pallint.model.choices import truth_under
from pallint.model.definitions import Instance
from pallint.model.escape import escape, expose
from pallint.model.evaluate.arrays import concretize
from pallint.model.evaluate.attributes import get_attribute, set_attribute
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.evaluate.operators import binary
from pallint.model.evaluate.subscripts import elements
from pallint.model.graph import Array, Call, Function, Ref, name_of
from pallint.model.values import (
    Arguments,
    Const,
    Dict,
    Item,
    Kind,
    Number,
    Partial,
    Seq,
    Slice,
    Symbol,
    Text,
    Unknown,
    Value,
    items_of,
    number_of,
    str_of,
    tuple_of,
)

_NUMERIC: dict[str, tuple[Callable[..., float], Kind]] = {
    "builtins.int": (int, "int"),
    "builtins.float": (float, "float"),
    "math.ceil": (math.ceil, "int"),
    "math.floor": (math.floor, "int"),
    "math.trunc": (math.trunc, "int"),
    "math.gcd": (math.gcd, "int"),
    "math.lcm": (math.lcm, "int"),
    "math.sqrt": (math.sqrt, "float"),
    "math.exp": (math.exp, "float"),
    "math.log": (math.log, "float"),
    "math.log2": (math.log2, "float"),
    "math.pow": (math.pow, "float"),
    "pl.next_power_of_2": (lambda n: 1 << max(n - 1, 0).bit_length(), "int"),
}
_PLAIN_TYPES = {"int": int, "float": float, "bool": bool, "str": str, "tuple": tuple, "list": list}
_PLAIN_TYPES |= {"dict": dict}
_CACHES = ("functools.cache", "functools.lru_cache")
_ARRAY_TYPES = {"jax.Array", "jnp.ndarray"}


def _first(call: Call) -> Value:
    return call.value(0) or Unknown()


@LIBRARY.on(*_NUMERIC)
def _numeric(machine: Machine, call: Call) -> Value:
    function, kind = _NUMERIC[call.name]
    values = call.arguments.values
    concretize(machine, "number", _first(call), call.site)
    numbers = [number_of(value) for value in values]
    try:
        known = call.arguments.exact and numbers and None not in numbers
        result = Const(function(*numbers)) if known else Number(kind)
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        result = Number(kind)
    return result.computed(call.name, *values)


@LIBRARY.on("np.item", "np.tolist")
def _item(machine: Machine, call: Call) -> Value:
    array = _first(call)
    concretize(machine, "number", array, call.site)
    return Number(array.kind) if array.kind and call.name == "np.item" else Unknown()


@LIBRARY.on("builtins.round")
def _round(machine: Machine, call: Call) -> Value:
    value = _first(call)
    is_python = isinstance(value, Const | Number) and len(call.arguments.values) == 1
    return Number("int") if is_python else Unknown()


@LIBRARY.on("builtins.bool")
def _bool(machine: Machine, call: Call) -> Value:
    concretize(machine, "number", _first(call), call.site)
    truth = truth_under(_first(call), machine.context.guards)
    return Number("bool") if truth is None else Const(truth)


@LIBRARY.on("builtins.abs")
def _abs(machine: Machine, call: Call) -> Value:
    value = _first(call)
    if type(value) is Array:
        return machine.call(Symbol("jnp.abs"), call.arguments, call.site)
    number = number_of(value)
    return (
        Unknown(value.kind if value.kind != "bool" else None)
        if number is None
        else Const(abs(number))
    )


@LIBRARY.on("builtins.min", "builtins.max")
def _extreme(machine: Machine, call: Call) -> Value | None:
    given = call.arguments.positional
    items = given if len(given) > 1 else items_of(call.value(0))
    if not items or call.arguments.keywords or not call.arguments.exact:
        return None
    values = [machine.plain(item.value) for item in items]
    for value in values if len(values) > 1 else ():
        concretize(machine, "extreme", value, call.site)
    numbers = [number for number in map(number_of, values) if number is not None]
    kind = values[0].kind if len({value.kind for value in values}) == 1 else None
    result: Value
    if len(numbers) == len(values):
        result = Const(min(numbers) if call.name.endswith("min") else max(numbers))
    elif kind and all(isinstance(value, Const | Number) for value in values):
        result = Number(kind)
    else:
        result = Unknown(kind)
    return result.computed(call.name, *values)


@LIBRARY.on("builtins.sum", "math.prod", "np.prod")
def _total(machine: Machine, call: Call) -> Value | None:
    items = elements(machine, _first(call))
    if not items or len(call.arguments.values) > 1:
        return None
    op = "+" if call.name == "builtins.sum" else "*"
    plain = [Item(machine.plain(value), site) for value, site in items]
    return reduce(lambda a, b: Item(binary(machine, op, a, b, call.site)), plain).value


@LIBRARY.on("builtins.divmod")
def _divmod(machine: Machine, call: Call) -> Value | None:
    if len(call.arguments.positional) != 2:
        return None
    left, right = call.arguments.positional
    return tuple_of([binary(machine, op, left, right, call.site) for op in ("//", "%")])


@LIBRARY.on("builtins.slice")
def _slice(machine: Machine, call: Call) -> Value | None:
    values, none = call.arguments.values, Const(None)
    if not call.arguments.exact or not 1 <= len(values) <= 3:
        return None
    return Slice(none, values[0], none) if len(values) == 1 else Slice(*[*values, none][:3])


def _python_type(value: Value) -> type | None:
    if type(value) is Const:
        return type(value.value)
    if type(value) is Seq:
        return list if value.is_list else tuple
    if isinstance(value, Array | Ref) and value.certain:
        return Array
    return dict if type(value) is Dict else Function if type(value) is Function else None


@LIBRARY.on("builtins.isinstance")
def _isinstance(machine: Machine, call: Call) -> Value:
    value, classes = _first(call), call.value(1) or Unknown()
    names = [name_of(item.value) for item in items_of(classes) or [Item(classes)]]
    wanted = [_PLAIN_TYPES.get(name.removeprefix("builtins.")) for name in names]
    actual = _python_type(value)
    if type(value) is Array and value.certain and not value.numpy and {*names} & _ARRAY_TYPES:
        return Const(True)
    if actual and any(one and issubclass(actual, one) for one in wanted):
        return Const(True)
    if actual and None not in wanted:
        return Const(False)
    machine.inspect([value])
    return Number("bool").computed("isinstance", value, classes)


@LIBRARY.on("builtins.getattr")
def _getattr(machine: Machine, call: Call) -> Value | None:
    owner, name = call.item(0), str_of(call.value(1))
    if owner is None or name is None or (call.item(2) and type(owner.value) is not Instance):
        return None
    return get_attribute(machine, owner, name, call.site)


@LIBRARY.on("builtins.setattr", "builtins.object.__setattr__")
def _setattr(machine: Machine, call: Call) -> Value:
    owner, name = _first(call), str_of(call.value(1))
    if name is not None:
        set_attribute(machine, owner, name, call.value(2) or Unknown())
    else:
        expose(owner)
    return Const(None)


@LIBRARY.on(
    "builtins.print", "builtins.hasattr", "builtins.type", "builtins.id", "builtins.callable"
)
def _harmless(machine: Machine, call: Call) -> Value:
    return machine.inspect(call.arguments.values[:1] if call.name != "builtins.print" else ())


@LIBRARY.on("builtins.locals", "builtins.vars", "builtins.eval", "builtins.exec")
def _introspection(machine: Machine, call: Call) -> Value:
    if call.name == "builtins.vars" and call.arguments.values:
        expose(_first(call))
    elif machine.frame.parent:
        escape(tuple_of([*machine.frame.variables.values()]))
        machine.lose_track()
    elif call.name != "builtins.eval":
        escape(machine.frame.module)
    return Unknown()


@LIBRARY.on("builtins.str", "builtins.repr")
def _text(machine: Machine, call: Call) -> Value:
    return Text(call.arguments.positional)


@LIBRARY.on("str.format")
def _format(machine: Machine, call: Call) -> Value:
    return Text([*call.arguments.positional[1:], *call.arguments.keywords.values()])


@LIBRARY.on("functools.partial")
def _partial(machine: Machine, call: Call) -> Value | None:
    given = call.arguments
    if not given.positional:
        return None
    rest = Arguments(
        given.positional[1:], given.keywords, given.more_positional, given.more_keywords
    )
    return Partial(given.positional[0].value, rest)


@LIBRARY.on("functools.wraps", "jax.named_scope")
def _neutral_decorator(machine: Machine, call: Call) -> Value:
    return Symbol("jax.named_call")


@LIBRARY.on(*_CACHES, "functools.update_wrapper", "jax.named_call")
def _same_function(machine: Machine, call: Call) -> Value:
    given = call.value(0)
    if type(given) is Function:
        given.is_cached |= call.name in _CACHES
    return Symbol(call.name) if given is None or type(given) is Const else given


@LIBRARY.on("typing.cast")
def _cast(machine: Machine, call: Call) -> Value | None:
    return call.value(1)
