"""A quick walk over libcst trees. Its own visitors rebuild every node, at ten times the cost."""

import dataclasses
from collections.abc import Iterator
from functools import cache
from typing import Any

import libcst as cst

_LAYOUT = {"lpar", "rpar", "comma", "semicolon", "lbracket", "rbracket", "lbrace", "rbrace"}
_LAYOUT |= {"dot", "equal", "colon", "first_colon", "second_colon", "header", "footer"}
_LAYOUT |= {"leading_lines", "lines_after_decorators", "operator", "asynchronous", "star"}


@cache
def _child_fields(kind: type) -> tuple[str, ...]:
    if kind in (cst.Name, cst.Integer, cst.Float, cst.SimpleString):
        return ()
    names = (field.name for field in dataclasses.fields(kind))
    return tuple(name for name in names if name not in _LAYOUT and "whitespace" not in name)


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """The nodes directly under `node`, without punctuation, operators and white space."""
    found: list[cst.CSTNode] = []
    kind: type = type(node)
    for name in _child_fields(kind):
        value: Any = getattr(node, name, None)  # a sketch leaves some out
        held = type(value)
        if held is tuple or held is list:
            found += value
        elif hasattr(value, "_codegen"):  # far quicker than isinstance on an abstract class
            found.append(value)
    return found


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """`node` and everything under it, parents first."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def statements(block: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The compound statements under `block`, at any depth, with their clauses and bodies."""
    stack = [block]
    while stack:
        node = stack.pop()
        if type(node) is not cst.SimpleStatementLine:
            yield node
            stack += [child for child in reversed(children(node)) if not _is_expression(child)]


def _is_expression(node: cst.CSTNode) -> bool:
    return type(node) is not cst.ClassDef and hasattr(type(node), "lpar")


def dotted_name(node: cst.CSTNode) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    parts = []
    while type(node) is cst.Attribute:
        parts.append(node.attr.value)
        node = node.value
    return ".".join([node.value, *reversed(parts)]) if type(node) is cst.Name else None


def called_word(node: cst.CSTNode) -> str:
    """The last word of the function that `node` calls. Empty if it is not such a call."""
    function = node.func if type(node) is cst.Call else None
    last = function.attr if type(function) is cst.Attribute else function
    return last.value if type(last) is cst.Name else ""
