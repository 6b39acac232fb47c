"""The project's classes: dataclasses, named tuples, and plain ones with methods."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from pallint.model.definitions import Class, Instance
from pallint.model.escape import escape, expose
from pallint.model.evaluate.functions import call_unknown, define
from pallint.model.evaluate.machine import CALLABLES, LIBRARY, STATEMENTS, Flow, Machine
from pallint.model.evaluate.modules import trusted
from pallint.model.graph import Call, Frame, Function, Record, name_of
from pallint.model.values import Arguments, Item, Partial, Seq, Unknown, Value, tuple_of
from pallint.source.site import Site
from pallint.source.walk import called_word, dotted_name, walk

_NEUTRAL_BASES = ("builtins.object", "abc.ABC", "typing.NamedTuple")
_NEUTRAL_DECORATORS = ("dataclass", "register_dataclass", "register_pytree_node_class", "final")
_HOOKS = ("__new__", "__init_subclass__", "__setattr__", "__getattribute__")
_REORDERS_FIELDS = ("kw_only", "KW_ONLY", "InitVar", "init")
_FROM_FIELDS = Unknown()  # stands for the `__init__` that a dataclass is given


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
    function = call.value(0) or Unknown()
    if call.name == "builtins.property" and len(call.arguments.values) > 1:
        return Unknown()  # it has a setter
    if type(function) is Function:
        function.is_cached |= call.name == "functools.cached_property"
    return Descriptor(call.name.rpartition(".")[2], function)


@STATEMENTS.on(cst.ClassDef)
def _class_definition(machine: Machine, node: cst.ClassDef) -> Flow:
    bases = [machine.operand(base.value) for base in node.bases]
    body = Frame(machine.frame.module, machine.frame, is_class_body=True)
    with machine.inside(body, machine.chunk, machine.context):
        machine.execute(node.body)
    decorators = [_decorator_name(decorator.decorator) for decorator in node.decorators]
    cls = Class(node.name.value, body.variables, [], bases, body.module)
    records = [base for base in bases if type(base) is Class and base.made_from_fields]
    is_tuple = "typing.NamedTuple" in map(name_of, bases)
    own = _fields(node) if is_tuple or "dataclass" in decorators else ()
    cls.fields = list(dict.fromkeys([*(name for base in records for name in base.fields), *own]))
    cls.made_from_fields = is_tuple or "dataclass" in decorators or bool(records)
    cls.takes_fields_in_order = machine.chunk.code_words.isdisjoint(_REORDERS_FIELDS) and (
        not records or (len(records) == 1 and records[0].takes_fields_in_order)
    )
    cls.is_frozen = is_tuple or any(_freezes(one.decorator) for one in node.decorators)
    cls.opaque = (
        bool(node.keywords)
        or any(map(_is_descriptor, cls.members.values()))
        or any(hook in body.variables for hook in _HOOKS)
        or any(name not in _NEUTRAL_DECORATORS for name in decorators)
        or any(getattr(base, "opaque", name_of(base) not in _NEUTRAL_BASES) for base in bases)
    )
    if "dataclass" in decorators and "__init__" not in cls.members:
        cls.members["__init__"] = _FROM_FIELDS
    machine.bind(node.name.value, cls)
    return Flow.NEXT


def _is_descriptor(member: Value) -> bool:
    return type(member) is Instance and _member(member.cls, "__get__") is not None


def _freezes(decorator: cst.BaseExpression) -> bool:
    options = decorator.args if type(decorator) is cst.Call else ()
    given = {one.keyword.value: dotted_name(one.value) for one in options if one.keyword}
    return given.get("frozen") == "True"


def _decorator_name(node: cst.BaseExpression) -> str:
    return called_word(node) or (dotted_name(node) or "").rpartition(".")[2]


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
    """Returns a class's member. It is unknown if several bases have it."""
    if name in cls.members:
        return cls.members[name]
    inherited = {_member(base, name) for base in cls.bases if type(base) is Class} - {None}
    return Unknown() if len(inherited) > 1 else next(iter(inherited), None)


def _bound(function: Value, receiver: Value) -> Partial:
    return Partial(function, Arguments([Item(receiver)]))


def _is_stub(method: Function) -> bool:
    """Whether its body names nothing: it is `pass`, `...` or a docstring."""
    return not any(type(node) is cst.Name for node in walk(method.node.body))


def intercepts(cls: Class, name: str) -> bool:
    """Whether an attribute of an instance may be more than a variable: a property, say."""
    if name.startswith("__") and not name.endswith("__"):
        return True  # each class has a private name of its own
    found = None if name in cls.fields else _member(cls, name)
    return isinstance(found, Descriptor | Unknown)


def class_attribute(machine: Machine, cls: Class, name: str) -> Value:
    found = _member(cls, name)
    if type(found) is Descriptor and found.name.endswith("method"):
        found = _bound(found.function, cls) if found.name == "classmethod" else found.function
    elif type(found) is not Function and (cls.opaque or found is None or intercepts(cls, name)):
        # An enum's member, say: not the value that was assigned, but the same one each time.
        return cls.members.setdefault(f"{name} as seen", Unknown())
    bases = [base for base in cls.bases if type(base) is Class]
    cls.is_exposed |= any(base.is_exposed for base in bases)
    return trusted(machine, cls, name, found or Unknown())


def instance_attribute(machine: Machine, instance: Instance, name: str, site: Site) -> Value:
    if name in instance.attributes:
        return instance.attributes[name]
    cls = instance.cls
    found = _member(cls, name)
    if type(found) is Function and name not in cls.fields:
        if not instance.exact and _is_stub(found):
            return Unknown()  # a subclass supplies it
        return _bound(class_attribute(machine, cls, name), instance)
    if type(found) is Descriptor:
        if found.name.endswith("property"):
            return machine.apply(trusted(machine, cls, name, found.function), site, instance)
        return class_attribute(machine, cls, name)
    if found and instance.exact and type(found) not in (Unknown, Partial):
        return class_attribute(machine, cls, name)
    # It may be a method that is out of sight.
    escape(instance, mutable=found is not None and name not in cls.fields and intercepts(cls, name))
    return instance.attributes.setdefault(name, Unknown())


@CALLABLES.on(Class)
def _instantiate(machine: Machine, cls: Class, arguments: Arguments, site: Site) -> Value:
    initialiser = _member(cls, "__init__")
    if cls.opaque or not (initialiser or cls.made_from_fields or not arguments.values):
        return call_unknown(machine, Unknown(), arguments, site)
    instance = Instance(cls, {}, machine.context, exact=arguments.exact)
    if cls.made_from_fields and initialiser in (None, _FROM_FIELDS):
        in_order = cls.fields if cls.takes_fields_in_order else []
        given = dict(zip(in_order, arguments.positional, strict=False)) | arguments.keywords
        instance.attributes = {name: item.value for name, item in given.items()}
        for value, _ in arguments.positional[len(in_order) :]:
            instance.exact = False
            escape(value)
        initialiser, arguments = _member(cls, "__post_init__"), Arguments(more_positional=True)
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


@LIBRARY.on("dataclasses.replace", "copy.replace", "copy.copy")
def _replace(machine: Machine, call: Call) -> Value | None:
    original = call.value(0)
    if type(original) is Record:
        machine.used_specs.add(original.call)  # its parts need not fit one another yet
    if type(original) is not Instance or not call.arguments.exact:
        return None
    cls = original.cls
    if _member(cls, "__post_init__") or _member(cls, "__init__") is not _FROM_FIELDS:
        return None
    changes = {name: item.value for name, item in call.arguments.keywords.items()}
    return Instance(cls, original.attributes | changes, machine.context, original.exact)


@LIBRARY.on("builtins.super")
def _super(machine: Machine, call: Call) -> Value:
    receiver = next(iter(machine.frame.arguments.values()), None)
    if type(receiver) is Instance:  # the base class's method is not followed
        expose(receiver)
    return Unknown()
