"""Sketches of expressions and parameter lists."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from pallint.source.sketch.nodes import CONVERTERS, alike, bare, convert, each, name_node, set_field


def _constant(node: ast.Constant) -> cst.BaseExpression:
    return bare(_LITERALS[type(node.value)], value=repr(node.value))


def _formatted(node: ast.JoinedStr) -> cst.FormattedString:
    parts = [
        bare(cst.FormattedStringExpression, expression=convert(part.value))
        for part in node.values
        if type(part) is ast.FormattedValue
    ]
    return bare(cst.FormattedString, parts=parts)


def _elements(nodes: Sequence[ast.expr]) -> list[cst.BaseElement]:
    return [
        convert(node) if type(node) is ast.Starred else bare(cst.Element, value=convert(node))
        for node in nodes
    ]


def _dict(node: ast.Dict) -> cst.Dict:
    elements = [
        bare(cst.DictElement, key=convert(key), value=convert(value))
        if key
        else bare(cst.StarredDictElement, value=convert(value))
        for key, value in zip(node.keys, node.values, strict=True)
    ]
    return bare(cst.Dict, elements=elements)


def argument(node: ast.expr | ast.keyword) -> cst.Arg:
    if type(node) is ast.keyword:
        keyword, star = (name_node(node.arg), "") if node.arg else (None, "**")
        return bare(cst.Arg, value=convert(node.value), keyword=keyword, star=star)
    value, star = (node.value, "*") if type(node) is ast.Starred else (node, "")
    return bare(cst.Arg, value=convert(value), keyword=None, star=star)


def _call(node: ast.Call) -> cst.Call:
    arguments = [*map(argument, node.args), *map(argument, node.keywords)]
    return bare(cst.Call, func=convert(node.func), args=arguments)


def _subscript(node: ast.Subscript) -> cst.Subscript:
    parts, comma = [node.slice], None
    if type(node.slice) is ast.Tuple and (kinds := {*map(type, node.slice.elts)}):
        is_spread = ast.Starred in kinds and ast.Slice not in kinds
        parts, comma = (parts, None) if is_spread else (node.slice.elts, _COMMA)
    elements = [bare(cst.SubscriptElement, slice=_index(part), comma=comma) for part in parts]
    return bare(cst.Subscript, value=convert(node.value), slice=elements)


def _index(node: ast.expr) -> Any:
    if type(node) is ast.Slice:
        return convert(node)
    value, star = (node.value, "*") if type(node) is ast.Starred else (node, None)
    return bare(cst.Index, value=convert(value), star=star)


def _comparison(node: ast.Compare) -> cst.Comparison:
    links = [
        bare(cst.ComparisonTarget, operator=convert(operator), comparator=convert(right))
        for operator, right in zip(node.ops, node.comparators, strict=True)
    ]
    return bare(cst.Comparison, left=convert(node.left), comparisons=links)


def _boolean(node: ast.BoolOp) -> Any:
    left, *others = each(node.values)
    for right in others:
        left = bare(cst.BooleanOperation, left=left, operator=convert(node.op), right=right)
    return left


def _comprehension(kind: type[cst.BaseComp], *parts: str) -> Callable[[Any], cst.CSTNode]:
    convert_parts = alike(kind, *parts)

    def make(source: ast.ListComp) -> cst.CSTNode:
        node, inner = convert_parts(source), None
        for clause in reversed(source.generators):
            tests = [bare(cst.CompIf, test=test) for test in each(clause.ifs)]
            target, iterable = convert(clause.target), convert(clause.iter)
            inner = bare(cst.CompFor, target=target, iter=iterable, ifs=tests, inner_for_in=inner)
        set_field(node, "for_in", inner)
        return node

    return make


def annotation_node(node: ast.expr | None) -> cst.Annotation | None:
    return bare(cst.Annotation, annotation=convert(node)) if node else None


def _parameter(node: ast.arg, default: ast.expr | None = None) -> cst.Param:
    annotation = annotation_node(node.annotation)
    return bare(
        cst.Param, name=name_node(node.arg), annotation=annotation, default=convert(default)
    )


def _parameters(node: ast.arguments) -> cst.Parameters:
    declared, only = [*node.posonlyargs, *node.args], len(node.posonlyargs)
    defaults = [*[None] * (len(declared) - len(node.defaults)), *node.defaults]
    positional = [*map(_parameter, declared, defaults)]
    return bare(
        cst.Parameters,
        posonly_params=positional[:only],
        params=positional[only:],
        star_arg=node.vararg and _parameter(node.vararg),
        kwonly_params=[*map(_parameter, node.kwonlyargs, node.kw_defaults)],
        star_kwarg=node.kwarg and _parameter(node.kwarg),
    )


_COMMA = cst.Comma()
_LITERALS: dict[type, type[cst.BaseExpression]] = {
    **dict.fromkeys((bool, type(None)), cst.Name),
    **dict.fromkeys((str, bytes), cst.SimpleString),
    int: cst.Integer,
    float: cst.Float,
    complex: cst.Imaginary,
}
OPERATORS: dict[type, type] = {
    ast.Add: cst.Add,
    ast.Sub: cst.Subtract,
    ast.Mult: cst.Multiply,
    ast.Div: cst.Divide,
    ast.FloorDiv: cst.FloorDivide,
    ast.Mod: cst.Modulo,
    ast.Pow: cst.Power,
    ast.LShift: cst.LeftShift,
    ast.RShift: cst.RightShift,
    ast.MatMult: cst.MatrixMultiply,
    ast.BitAnd: cst.BitAnd,
    ast.BitOr: cst.BitOr,
    ast.BitXor: cst.BitXor,
    ast.USub: cst.Minus,
    ast.UAdd: cst.Plus,
    ast.Invert: cst.BitInvert,
    ast.Not: cst.Not,
    ast.Eq: cst.Equal,
    ast.NotEq: cst.NotEqual,
    ast.Lt: cst.LessThan,
    ast.Gt: cst.GreaterThan,
    ast.LtE: cst.LessThanEqual,
    ast.GtE: cst.GreaterThanEqual,
    ast.And: cst.And,
    ast.Or: cst.Or,
    ast.Is: cst.Is,
    ast.IsNot: cst.IsNot,
    ast.In: cst.In,
    ast.NotIn: cst.NotIn,
}
CONVERTERS.update(
    {
        **{theirs: alike(ours) for theirs, ours in OPERATORS.items()},
        ast.Name: lambda node: name_node(node.id),
        ast.Constant: lambda node: bare(cst.Ellipsis) if node.value is ... else _constant(node),
        ast.Attribute: lambda node: bare(
            cst.Attribute, value=convert(node.value), attr=name_node(node.attr)
        ),
        ast.JoinedStr: _formatted,
        ast.Tuple: lambda node: bare(cst.Tuple, elements=_elements(node.elts)),
        ast.List: lambda node: bare(cst.List, elements=_elements(node.elts)),
        ast.Set: lambda node: bare(cst.Set, elements=_elements(node.elts)),
        ast.Dict: _dict,
        ast.Starred: alike(cst.StarredElement, "value"),
        ast.Call: _call,
        ast.Subscript: _subscript,
        ast.Slice: alike(cst.Slice, "lower", "upper", "step"),
        ast.BinOp: alike(cst.BinaryOperation, "left", "right", operator="op"),
        ast.UnaryOp: alike(cst.UnaryOperation, operator="op", expression="operand"),
        ast.Compare: _comparison,
        ast.BoolOp: _boolean,
        ast.IfExp: alike(cst.IfExp, "test", "body", "orelse"),
        ast.NamedExpr: alike(cst.NamedExpr, "target", "value"),
        ast.Lambda: alike(cst.Lambda, "body", params="args"),
        ast.Yield: alike(cst.Yield, "value"),
        ast.ListComp: _comprehension(cst.ListComp, "elt"),
        ast.SetComp: _comprehension(cst.SetComp, "elt"),
        ast.GeneratorExp: _comprehension(cst.GeneratorExp, "elt"),
        ast.DictComp: _comprehension(cst.DictComp, "key", "value"),
        ast.arguments: _parameters,
        ast.YieldFrom: lambda node: bare(cst.Yield, value=bare(cst.From, item=convert(node.value))),
    }
)
