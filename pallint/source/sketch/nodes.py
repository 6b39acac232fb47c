"""Makes libcst nodes without their constructors, which would demand layout."""

import ast
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import libcst as cst


class SketchError(Exception):
    """A sketch cannot answer this, and libcst's parse has to."""


class _Converters(dict[type, Callable[[Any], Any]]):
    def __missing__(self, kind: type) -> NoReturn:
        raise SketchError


CONVERTERS = _Converters()  # by the class of CPython's node
set_field = object.__setattr__  # the nodes are frozen


def bare(kind: type[cst.CSTNodeT], **fields: object) -> cst.CSTNodeT:
    node = object.__new__(kind)
    for name, value in fields.items():
        set_field(node, name, value)
    return node


def convert(node: ast.AST | None) -> Any:
    return node and CONVERTERS[type(node)](node)


def each(nodes: Sequence[ast.AST]) -> list[Any]:
    return [CONVERTERS[type(node)](node) for node in nodes]


def alike(kind: type[cst.CSTNode], *same: str, **renamed: str) -> Callable[[Any], cst.CSTNode]:
    """The converter for a node whose fields each hold one child."""
    fields = [*zip(same, same, strict=True), *renamed.items()]

    def make(source: ast.AST) -> cst.CSTNode:
        node = object.__new__(kind)
        for ours, theirs in fields:
            set_field(node, ours, convert(getattr(source, theirs)))
        return node

    return make


def name_node(text: str) -> cst.Name:
    node = object.__new__(cst.Name)
    set_field(node, "value", text)
    return node
