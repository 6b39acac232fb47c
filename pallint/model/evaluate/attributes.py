"""Reading and setting attributes."""

from dataclasses import dataclass, replace

from pallint.model.choices import choose
from pallint.model.definitions import Class, Instance, forced
from pallint.model.dtypes import bits, named_dtype
from pallint.model.escape import escape, expose
from pallint.model.evaluate.arrays import consume, derived
from pallint.model.evaluate.classes import class_attribute, instance_attribute, intercepts
from pallint.model.evaluate.machine import Machine
from pallint.model.evaluate.modules import load_module, module_attribute
from pallint.model.graph import Array, Function, Module, Record, Ref
from pallint.model.shapes import as_shape, as_size, element_count
from pallint.model.signatures import parameters_of
from pallint.model.values import (
    Arguments,
    Choice,
    Const,
    Dict,
    Item,
    Number,
    Partial,
    Seq,
    Symbol,
    Unknown,
    Value,
    same,
    str_of,
    tuple_of,
)
from pallint.names.canonical import member
from pallint.source.site import Site

_ARRAY_METHODS = frozenset(
    [
        "all",
        "any",
        "argmax",
        "argmin",
        "argsort",
        "astype",
        "clip",
        "cumprod",
        "cumsum",
        "dot",
        "max",
        "mean",
        "min",
        "prod",
        "ravel",
        "flatten",
        "reshape",
        "round",
        "sort",
        "squeeze",
        "std",
        "sum",
        "swapaxes",
        "take",
        "transpose",
        "var",
        "view",
    ]
)
_FRAGMENT_METHODS = frozenset({"astype", "exp", "exp2", "log", "sin", "cos", "tanh", "abs"})
_NUMPY_METHODS = frozenset({"astype", "reshape", "transpose", "swapaxes", "squeeze"})
_REF_VIEWS = frozenset({"bitcast", "reshape", "transpose", "swapaxes", "view"})
_INTERNALS = frozenset({"__dict__", "__class__", "__defaults__", "__kwdefaults__", "__code__"})
_REF_METHODS = frozenset({"get", "set"})
_LIBRARY_CONSTANTS = {"inf": float("inf"), "pi": 3.141592653589793, "newaxis": None}


@dataclass(eq=False)
class Indexer(Value):
    """`x.at`, or `x.at[index]` for an array."""

    target: Value
    is_indexed: bool = False


def method(name: str, receiver: Value, site: Site | None = None) -> Partial:
    return Partial(Symbol(name), Arguments([Item(receiver, site)]))


def get_attribute(machine: Machine, owner: Item, name: str, site: Site) -> Value:
    value = owner.value
    if type(value) is Symbol:
        return _symbol_attribute(machine, value, name, site)
    if type(value) is Unknown:
        return method("jnp.astype", *owner) if name == "astype" else value.part(name)
    if isinstance(value, Array | Ref):
        return _array_attribute(machine, value, owner.site, name, site)
    if type(value) is Choice:
        return machine.for_each(
            value, lambda one: get_attribute(machine, Item(one, owner.site), name, site)
        )
    if name in _INTERNALS:
        expose(value)
        return Unknown()
    if type(value) is Record:
        if name == "index_map":
            machine.used_specs.add(value.call)  # the map may be meant for another block
        return _record_attribute(value, name)
    if type(value) is Instance:
        return instance_attribute(machine, value, name, site)
    if type(value) is Class:
        return class_attribute(machine, value, name)
    if type(value) is Module:
        return forced(module_attribute(machine, value, name))
    if type(value) is Indexer and value.is_indexed:
        return method("op.gather" if name == "get" else "op.scatter", value.target)
    if isinstance(value, Seq | Dict):
        return method(f"{'list' if type(value) is Seq else 'dict'}.{name}", value)
    if str_of(value) is not None:
        return method(f"str.{name}", value)
    if name in ("lower", "trace") and value.term and value.term.op == "jax.jit":
        return method("jax.eval_shape", value)
    if type(value) is Partial and name == "keywords":
        expose(value)
    escape(value)
    return Unknown()


def _symbol_attribute(machine: Machine, symbol: Symbol, name: str, site: Site) -> Value:
    result: Value
    if machine.patched and (patch := machine.patched.get(f"{symbol.name}.{name}")):
        return patch
    if name in _LIBRARY_CONSTANTS and symbol.name in ("jnp", "np", "math"):
        result = Const(_LIBRARY_CONSTANTS[name])
    elif name in ("itemsize", "dtype") and (dtype := named_dtype(symbol)):
        result = symbol if name == "dtype" else Const(max(bits(dtype) // 8, 1))
    else:
        result = Symbol(member(symbol.name, name))
    result.origin = result.origin or site
    return result


def _array_attribute(
    machine: Machine, value: Array | Ref, where: Site | None, name: str, site: Site
) -> Value:
    shape = value.shape
    if name == "shape" and shape is not None:
        return tuple_of(list(map(as_size, shape)))
    if name == "ndim" and shape is not None:
        return Const(len(shape))
    if name == "size":
        return Number("int") if (count := element_count(shape)) is None else Const(count)
    if name == "dtype" and value.dtype:
        return Symbol(f"jnp.{value.dtype}")
    if name in ("shape", "ndim", "dtype", "itemsize"):
        value.unknown_parts = value.unknown_parts or Unknown()
        return value.unknown_parts.part(name)
    if type(value) is Array and value.numpy:
        if name == "T" and shape:
            return replace(value, shape=shape[::-1], unknown_parts=None)
        return method(f"np.{name}", value, where) if shape and name in _NUMPY_METHODS else Unknown()
    if type(value) is Array and value.fragment:
        return method(f"jnp.{name}", value, where) if name in _FRAGMENT_METHODS else Unknown()
    if name == "at":
        return Indexer(value)
    if type(value) is Ref:
        if name == "T":
            return Ref(value.buffer, shape and shape[::-1], value.dtype, index=None)
        if name in _REF_VIEWS or name in _REF_METHODS:
            return method("ref.view" if name in _REF_VIEWS else f"ref.{name}", value, where)
    elif name == "T":
        consume(machine, site, [Item(value, where)])
        return derived(machine, [value], shape and shape[::-1], value.dtype, value.kind)
    elif name in ("item", "tolist"):
        return method(f"np.{name}", value, where)
    if name in _ARRAY_METHODS and (value.certain or name == "astype"):
        return method(f"jnp.{name}", value, where)
    escape(value)
    return machine.inspect([value])


def _record_attribute(record: Record, name: str) -> Value:
    call = record.call
    if name == "itemsize" and (dtype := named_dtype(record)):
        return Const(max(bits(dtype) // 8, 1))
    is_copy = "_copy" in call.name
    if not is_copy and call.name != "pl.ds" and (given := call.value(name)) is not None:
        is_field = name in parameters_of(call.name) or name in call.arguments.keywords
        # The constructor may have normalised a list or a bare number.
        if is_field and (name not in ("shape", "grid") or getattr(given, "is_list", 0) is False):
            sizes = as_shape(given) if name == "shape" and type(given) is Seq else None
            return given if sizes is None else tuple_of(list(map(as_size, sizes)))
    if name == "replace":
        return method("dataclasses.replace", record)
    if is_copy:
        return method(f"copy().{name}", record)
    escape(record, mutable=False)
    return Unknown()


def set_attribute(machine: Machine, owner: Value, name: str, value: Value) -> None:
    if type(owner) is Instance and not intercepts(owner.cls, name):
        if machine.doubts_since(owner.made_in):
            value = choose(object(), value, owner.attributes.get(name) or Unknown())
        owner.attributes[name] = value
        return
    if type(owner) is Symbol:
        _patch(machine, owner, name, value)
        return
    if type(owner) is Unknown and owner.parts:
        owner.parts.pop(name, None)
    elif type(owner) is Class:
        owner.members[name] = Unknown()
    elif type(owner) is Module:
        load_module(machine, owner).variables[name] = Unknown()
    elif type(owner) is not Function or name in _INTERNALS:
        expose(owner)
    escape(value)


def _patch(machine: Machine, library: Symbol, name: str, value: Value) -> None:
    """Notes `pl.name = value`, unless it only gives an old spelling the new name."""
    key, original = f"{library.name}.{name}", Symbol(member(library.name, name))
    if same(value, original):
        machine.patched.pop(key, None)
    elif machine.stack or machine.doubts_since(None):
        machine.patched[key] = choose(object(), value, original)
    else:
        machine.patched[key] = value
