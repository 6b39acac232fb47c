"""The project's own functions and classes, as values."""

from collections.abc import Callable
from dataclasses import dataclass

import libcst as cst

from pallint.model.graph import Function, Module, Surroundings
from pallint.model.values import Unknown, Value
from pallint.source.site import Site
from pallint.source.syntax import Chunk

_LONGEST_IMPORT_CHAIN = 8


class Lazy(Value):
    """A definition or an import that is evaluated when its name is first read."""

    def __init__(self, compute: Callable[[], Value], chunk: Chunk | None = None) -> None:
        self.chunk = chunk
        self._compute: Callable[[], Value] | None = compute
        self._value: Value = Unknown()  # what a cycle sees

    def force(self) -> Value:
        """Returns the value. For an import, that may be the Lazy of the definition."""
        if compute := self._compute:
            self._compute = None
            self._value = compute()
        return self._value


def forced(value: Value, *, unless: Callable[[Chunk], bool] | None = None) -> Value:
    """What a Lazy stands for. Unknown for a definition that `unless` turns down unparsed."""
    for _ in range(_LONGEST_IMPORT_CHAIN):
        if type(value) is not Lazy:
            return value
        if unless and value.chunk and unless(value.chunk):
            break
        value = value.force()
    return Unknown()


@dataclass(eq=False)
class Class(Value):
    name: str
    members: dict[str, Value]
    fields: list[str]  # annotated names, in order
    bases: list[Value]
    module: Module
    made_from_fields: bool = False  # a dataclass or a NamedTuple
    takes_fields_in_order: bool = True
    is_frozen: bool = False
    opaque: bool = False  # a base, a decorator or a hook may change what its body says
    is_exposed: bool = False  # code out of sight may set its attributes


@dataclass(eq=False)
class Instance(Value):
    cls: Class
    attributes: dict[str, Value]
    made_in: Surroundings
    exact: bool = True  # if not, attributes may have been set out of sight


def positional_parameters(function: Function) -> list[cst.Param]:
    return [*function.node.params.posonly_params, *function.node.params.params]


def function_name(function: Function) -> str:
    node = function.node
    return node.name.value if isinstance(node, cst.FunctionDef) else "lambda"


def heading(function: Function) -> Site:
    """The place to point at for a function: its name, or all of a lambda."""
    node = function.node
    return function.site.at(node.name) if isinstance(node, cst.FunctionDef) else function.site
