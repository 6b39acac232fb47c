"""The project's classes: dataclasses, named tuples, and plain ones with methods."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from pallint.model.escape import escape
from pallint.model.evaluate.functions import call_unknown, define
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, STATEMENTS, Flow, Machine
from pallint.model.events import Call
from pallint.model.frames import Frame
from pallint.model.values import (
    Arguments,
    Class,
    Function,
    Instance,
    Item,
    Partial,
    Seq,
    Unknown,
    Value,
    name_of,
    tuple_of,
)
from pallint.source.site import Site
from pallint.source.walk import dotted_name

_NEUTRAL_BASES = ("builtins.object", "abc.ABC", "typing.NamedTuple")
_NEUTRAL_DECORATORS = ("dataclass", "register_dataclass", "register_pytree_node_class", "final")


@dataclass(eq=False)
class Descriptor(Value):
    """A function under `property`, `staticmethod` or `classmethod`."""

    name: str
    function: Value


@LIBRARY.on(
    "builtins.property",
    "builtins.staticmethod",
    "builtins.classmethod",
    "functools.cached_property",
)
def _descriptor(machine: Machine, call: Call) -> Value:
    return Descriptor(call.name.rpartition(".")[2], call.value(0) or Unknown())


@STATEMENTS.on(cst.ClassDef)
def _class_definition(machine: Machine, node: cst.ClassDef) -> Flow:
    bases = [machine.operand(base.value) for base in node.bases]
    body = Frame(machine.frame.module, machine.frame, is_class_body=True)
    with machine.inside(body, machine.chunk, machine.context):
        machine.execute(node.body)
    decorators = [_decorator_name(decorator.decorator) for decorator in node.decorators]
    parents = [base for base in bases if type(base) is Class]
    fields = [name for parent in parents for name in parent.fields] + list(_fields(node))
    cls = Class(node.name.value, body.variables, list(dict.fromkeys(fields)), bases)
    cls.made_from_fields = "dataclass" in decorators or "typing.NamedTuple" in map(name_of, bases)
    cls.opaque = (
        bool(node.keywords)
        or "__new__" in body.variables
        or any(name not in _NEUTRAL_DECORATORS for name in decorators)
        or any(getattr(base, "opaque", name_of(base) not in _NEUTRAL_BASES) for base in bases)
    )
    machine.frame.variables[node.name.value] = cls
    return Flow.NEXT


def _decorator_name(node: cst.BaseExpression) -> str:
    return (dotted_name(node.func if type(node) is cst.Call else node) or "").rpartition(".")[2]


def _fields(node: cst.ClassDef) -> Iterator[str]:
    for line in node.body.body:
        for statement in line.body if type(line) is cst.SimpleStatementLine else [line]:
            if type(statement) is cst.AnnAssign and type(statement.target) is cst.Name:
                annotation = statement.annotation.annotation
                outer = annotation.value if type(annotation) is cst.Subscript else annotation
                if not (dotted_name(outer) or "").endswith(("ClassVar", "KW_ONLY")):
                    yield statement.target.value


def methods_of(machine: Machine, node: cst.ClassDef) -> Iterator[Function]:
    """The functions of a class body, without their decorators."""
    for statement in node.body.body:
        if type(statement) is cst.FunctionDef:
            yield define(machine, statement)
        elif type(statement) is cst.ClassDef:
            yield from methods_of(machine, statement)


def _member(cls: Class, name: str) -> Value | None:
    inherited = (_member(base, name) for base in cls.bases if type(base) is Class)
    return cls.members.get(name) or next(filter(None, inherited), None)


def _bound(function: Value, receiver: Value) -> Partial:
    return Partial(function, Arguments([Item(receiver)]))


def class_attribute(cls: Class, name: str) -> Value:
    found = _member(cls, name)
    if type(found) is Descriptor and found.name.endswith("method"):
        return _bound(found.function, cls) if found.name == "classmethod" else found.function
    if type(found) is Function or (found and not cls.opaque):
        return found
    # An enum's member, say: not the value that was assigned, but the same one each time.
    return cls.members.setdefault(f"{name} as seen", Unknown())


def instance_attribute(machine: Machine, instance: Instance, name: str, site: Site) -> Value:
    if name in instance.attributes:
        return instance.attributes[name]
    found = _member(instance.cls, name)
    if type(found) is Function:
        return _bound(found, instance)
    if type(found) is Descriptor:
        if found.name.endswith("property"):
            return machine.apply(found.function, site, instance)
        return class_attribute(instance.cls, name)
    if found and instance.exact and type(found) not in (Unknown, Partial):
        return found
    escape(instance, mutable=False)  # it may be a method that is out of sight
    return instance.attributes.setdefault(name, Unknown())


@CALLABLES.on(Class)
def _instantiate(machine: Machine, cls: Class, arguments: Arguments, site: Site) -> Value:
    initialiser = _member(cls, "__init__")
    if cls.opaque or not (initialiser or cls.made_from_fields or not arguments.values):
        return call_unknown(machine, Unknown(), arguments, site)
    instance = Instance(cls, {}, machine.context, exact=arguments.exact)
    if cls.made_from_fields and "__init__" not in cls.members:
        given = dict(zip(cls.fields, arguments.positional, strict=False)) | arguments.keywords
        instance.attributes = {name: item.value for name, item in given.items()}
        initialiser, arguments = _member(cls, "__post_init__"), Arguments()
    if initialiser:
        machine.call(_bound(initialiser, instance), arguments, site)
    return instance


@CALLABLES.on(Instance)
def _call_instance(machine: Machine, instance: Instance, arguments: Arguments, site: Site) -> Value:
    return machine.call(instance_attribute(machine, instance, "__call__", site), arguments, site)


def tuple_fields(instance: Instance) -> Seq | None:
    """A named tuple as a tuple."""
    cls = instance.cls
    if "typing.NamedTuple" not in map(name_of, cls.bases) or not instance.exact:
        return None
    found = [instance.attributes.get(name) or _member(cls, name) for name in cls.fields]
    return tuple_of([value or Unknown() for value in found])


@LIBRARY.on("dataclasses.replace")
def _replace(machine: Machine, call: Call) -> Value | None:
    original = call.value(0)
    if type(original) is not Instance or not call.arguments.exact:
        return None
    if _member(original.cls, "__post_init__"):
        return None
    changes = {name: item.value for name, item in call.arguments.keywords.items()}
    return Instance(original.cls, original.attributes | changes, machine.context, original.exact)


@LIBRARY.on("builtins.super")
def _super(machine: Machine, call: Call) -> Value:
    receiver = next(iter(machine.frame.arguments.values()), None)
    if type(receiver) is Instance:  # the base class's method is not followed
        escape(receiver)
        receiver.exact = False
    return Unknown()
