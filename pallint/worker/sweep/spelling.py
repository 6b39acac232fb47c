"""Writes a variant as a plain call, so that what is traced is what the user can paste."""

import ast
import contextlib
import copy
import math
from typing import Any

from ..entry_syntax import (
    ArrayType,
    dtype_named,
    equals_text,
    evaluator,
    names_in,
    parse,
    short_dtype,
)
from ..protocol import Point, Variant
from .space import Clause, Space


def variant_at(
    point: Point, call: ast.expr, space: Space, equals: ast.Call | None = None
) -> Variant:
    spelt: dict[str, ast.expr] = {}
    for at, clause in enumerate(space.clauses):
        values, earlier = space.variables(point[: at + 1]), dict(spelt)
        for name in clause.variables:
            text = _text(values[name], space.names)
            if text is None:
                picked = _picked(name, clause, point[at])
                spelt[name] = _Substitution(earlier).visit(copy.deepcopy(picked))
            else:
                spelt[name] = parse(text)
    plain = ast.unparse(_Substitution(spelt).visit(copy.deepcopy(call)))
    terms = equals_text(_Substitution(spelt).visit(copy.deepcopy(equals))) if equals else None
    return Variant(point, plain, tuple((name, ast.unparse(spelt[name])) for name in spelt), terms)


def _text(value: Any, names: dict[str, Any]) -> str | None:
    """An expression that gives the value in the entry's module."""
    if isinstance(value, ArrayType):
        return f"{short_dtype(value.dtype)}[{', '.join(map(str, value.shape))}]"
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if type(value) is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if type(value) in (tuple, list):
        items = [_text(item, names) for item in value]
        inner = "".join(f"{item}, " for item in items)
        return None if None in items else f"({inner})" if type(value) is tuple else f"[{inner}]"
    if dtype := _dtype_of(value, names):
        return dtype
    globals_ = (name for name, each in names.items() if each is value)
    for text in (*globals_, repr(value), str(value)):
        with contextlib.suppress(Exception):
            if (found := evaluator(parse(text))(names)) is value or found == value:
                return text
    return None


def _dtype_of(value: Any, names: dict[str, Any]) -> str | None:
    """Returns a dtype as an entry spells it, unless the module has another use for the name."""
    long = dtype_named(getattr(value, "__name__", None) or str(value))
    if long is None or getattr(names["jnp"], long, None) != value:
        return None
    return short if names.get(short := short_dtype(long), value) == value else long


def _picked(name: str, clause: Clause, position: int) -> ast.expr:
    """For a value that has no text: the expression that takes it from its clause."""
    node = clause.node
    if isinstance(node.iter, ast.Tuple | ast.List) and isinstance(node.target, ast.Name):
        items = node.iter.elts
        if not node.ifs and not any(isinstance(each, ast.Starred) for each in items):
            return items[position]
    return parse(f"[{name} {clause}][{position}]")


class _Substitution(ast.NodeTransformer):
    def __init__(self, values: dict[str, ast.expr]) -> None:
        self._values = values

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._values.get(node.id, node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Constant) and dtype_named(str(node.value.value)):
            node.value = ast.Name(str(node.value.value), ast.Load())  # `for dt in ("f32", "bf16")`
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        own = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        return ast.Lambda(self.visit(node.args), self._without(own).visit(node.body))

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> ast.AST:
        outermost = self.visit(copy.deepcopy(node.generators[0].iter))
        own = [name for each in node.generators for name in names_in(each.target)]
        self._without(own).generic_visit(node)
        node.generators[0].iter = outermost
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _without(self, names: list[str]) -> "_Substitution":
        return _Substitution({key: each for key, each in self._values.items() if key not in names})
