"""Scopes, and the names that code binds and reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst

from pallint.model.changes import Changes
from pallint.model.events import Context, Guard
from pallint.model.values import Function, Item, Unknown, Value, same
from pallint.source.site import Site
from pallint.source.syntax import Chunk, SyntaxTree
from pallint.source.walk import children, walk

_LONGEST_IMPORT_CHAIN = 8


class Lazy(Value):
    """A definition or an import that is evaluated when its name is first read."""

    def __init__(self, compute: Callable[[], Value], chunk: Chunk | None = None) -> None:
        self.chunk = chunk
        self._compute: Callable[[], Value] | None = compute
        self._value: Value = Unknown()  # what a cycle sees

    def force(self) -> Value:
        """For an import, this may give the Lazy of the definition."""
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
class Iteration:
    """One pass of a Python loop or a comprehension."""

    target: Site
    superseded: bool = False  # a later pass has rebound the target


@dataclass(eq=False)
class Module(Value):
    """A module of the project. A namespace package has no tree."""

    path: str
    tree: SyntaxTree | None
    is_main: bool = False
    frame: Frame | None = None
    star_imports: list[Value] = field(default_factory=list)
    is_loaded: bool = False  # all of its statements have run
    is_exposed: bool = False  # code out of sight may set its variables
    redefined: dict[str, int] = field(default_factory=dict)  # the last row that binds a name anew

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.tree.source.text if self.tree else "")


@dataclass(eq=False)
class Frame:
    module: Module
    parent: Frame | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    entered_in: Context = field(default_factory=Context)
    function: Function | None = None
    arguments: dict[str, Value] = field(default_factory=dict)
    outer_names: frozenset[str] = frozenset()  # declared nonlocal or global
    iterations: tuple[Iteration, ...] = ()
    returns: list[tuple[Item, tuple[Guard, ...]]] = field(default_factory=list)
    exits: int = 0  # how many returns, breaks and continues have been met
    is_generator: bool = False
    is_class_body: bool = False

    def bind(self, name: str, value: Value, chunk: Chunk) -> None:
        before = self.variables.get(name) if self.parent is None else None
        if before is not None and not same(before, value):
            self.module.redefined[name] = max(chunk.first_row, self.module.redefined.get(name, 0))
        self.variables[name] = value

    def owner_of(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame is not None and name not in frame.variables:
            frame = frame.parent
        return frame


def target_names(target: cst.CSTNode) -> Iterator[str]:
    if type(target) is cst.Name:
        yield target.value
    elif isinstance(target, cst.Tuple | cst.List):
        for element in target.elements:
            yield from target_names(element.value)


_BINDERS = (cst.AssignTarget, cst.AugAssign, cst.AnnAssign, cst.For)


def assigned_names(block: cst.CSTNode) -> set[str]:
    """The names that the statements of `block` bind, leaving out nested functions' own."""
    names: set[str] = set()
    todo = [block]
    while todo:
        node = todo.pop()
        if type(node) in _BINDERS:
            names.update(target_names(node.target))  # type: ignore[attr-defined]
        if type(node) is cst.FunctionDef:
            names.add(node.name.value)
        elif type(node) is cst.Assign:
            todo += node.targets
        elif not hasattr(type(node), "lpar"):  # expressions hold no statements
            todo += children(node)
    return names


def walrus_names(site: Site) -> set[str]:
    """The names that `:=` binds under a node."""
    nodes = walk(site.node) if ":=" in site.chunk.text else ()
    targets = (node.target for node in nodes if type(node) is cst.NamedExpr)
    return {name for target in targets for name in target_names(target)}


def name_uses(node: cst.CSTNode) -> list[cst.Name]:
    """Every variable that is named under `node`: not attributes, keywords or parameters."""
    labels: set[cst.CSTNode | None] = set()
    uses = []
    for found in walk(node):
        if type(found) is cst.Attribute:
            labels.add(found.attr)
        elif type(found) is cst.Arg:
            labels.add(found.keyword)
        elif type(found) is cst.Param:
            labels.add(found.name)
        elif type(found) is cst.Name and found not in labels:
            uses.append(found)
    return uses


def positional_parameters(function: Function) -> list[cst.Param]:
    return [*function.node.params.posonly_params, *function.node.params.params]


def function_name(function: Function) -> str:
    node = function.node
    return node.name.value if isinstance(node, cst.FunctionDef) else "lambda"


def heading(function: Function) -> Site:
    """The place to point at for a function: its name, or all of a lambda."""
    node = function.node
    return function.site.at(node.name) if isinstance(node, cst.FunctionDef) else function.site
