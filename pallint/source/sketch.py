"""libcst trees without layout, made from CPython's own parse at a third of the cost.

A sketch has the structure that evaluation follows, but no white space, brackets or positions;
reading those raises AttributeError. It can show that a file has nothing to report, and no more.
"""

import ast
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from pallint.source.validity import REJECTIONS, parse_quietly


def sketch(text: str) -> cst.Module | None:
    """None if CPython rejects the text, or it holds rare syntax such as `async`."""
    try:
        return _bare(cst.Module, body=_lines(parse_quietly(text).body))
    except (*REJECTIONS, KeyError):
        return None


_set = object.__setattr__  # the nodes are frozen


def _bare(kind: type[cst.CSTNodeT], **fields: object) -> cst.CSTNodeT:
    node = object.__new__(kind)
    for name, value in fields.items():
        _set(node, name, value)
    return node


def _convert(node: ast.AST | None) -> Any:
    return node and _CONVERTERS[type(node)](node)


def _each(nodes: Sequence[ast.AST]) -> list[Any]:
    return [_CONVERTERS[type(node)](node) for node in nodes]


def _alike(kind: type[cst.CSTNode], *same: str, **renamed: str) -> Callable[[Any], cst.CSTNode]:
    """The converter for a node whose fields each hold one child."""
    fields = [*zip(same, same, strict=True), *renamed.items()]

    def convert(source: ast.AST) -> cst.CSTNode:
        node = object.__new__(kind)
        for ours, theirs in fields:
            _set(node, ours, _convert(getattr(source, theirs)))
        return node

    return convert


def _name(text: str) -> cst.Name:
    node = object.__new__(cst.Name)
    _set(node, "value", text)
    return node


def _dotted(path: str) -> cst.BaseExpression:
    owner, _, last = path.rpartition(".")
    return _bare(cst.Attribute, value=_dotted(owner), attr=_name(last)) if owner else _name(last)


def _constant(node: ast.Constant) -> cst.BaseExpression:
    return _bare(_LITERALS[type(node.value)], value=repr(node.value))


def _formatted(node: ast.JoinedStr) -> cst.FormattedString:
    parts = [
        _bare(cst.FormattedStringExpression, expression=_convert(part.value))
        for part in node.values
        if type(part) is ast.FormattedValue
    ]
    return _bare(cst.FormattedString, parts=parts)


def _elements(nodes: Sequence[ast.expr]) -> list[cst.BaseElement]:
    return [
        _convert(node) if type(node) is ast.Starred else _bare(cst.Element, value=_convert(node))
        for node in nodes
    ]


def _dict(node: ast.Dict) -> cst.Dict:
    elements = [
        _bare(cst.DictElement, key=_convert(key), value=_convert(value))
        if key
        else _bare(cst.StarredDictElement, value=_convert(value))
        for key, value in zip(node.keys, node.values, strict=True)
    ]
    return _bare(cst.Dict, elements=elements)


def _argument(node: ast.expr | ast.keyword) -> cst.Arg:
    if type(node) is ast.keyword:
        keyword, star = (_name(node.arg), "") if node.arg else (None, "**")
        return _bare(cst.Arg, value=_convert(node.value), keyword=keyword, star=star)
    value, star = (node.value, "*") if type(node) is ast.Starred else (node, "")
    return _bare(cst.Arg, value=_convert(value), keyword=None, star=star)


def _call(node: ast.Call) -> cst.Call:
    arguments = [*map(_argument, node.args), *map(_argument, node.keywords)]
    return _bare(cst.Call, func=_convert(node.func), args=arguments)


def _subscript(node: ast.Subscript) -> cst.Subscript:
    parts, comma = [node.slice], None
    if type(node.slice) is ast.Tuple and (kinds := {*map(type, node.slice.elts)}):
        is_spread = ast.Starred in kinds and ast.Slice not in kinds
        parts, comma = (parts, None) if is_spread else (node.slice.elts, _COMMA)
    elements = [_bare(cst.SubscriptElement, slice=_index(part), comma=comma) for part in parts]
    return _bare(cst.Subscript, value=_convert(node.value), slice=elements)


def _index(node: ast.expr) -> Any:
    if type(node) is ast.Slice:
        return _convert(node)
    value, star = (node.value, "*") if type(node) is ast.Starred else (node, None)
    return _bare(cst.Index, value=_convert(value), star=star)


def _comparison(node: ast.Compare) -> cst.Comparison:
    links = [
        _bare(cst.ComparisonTarget, operator=_convert(operator), comparator=_convert(right))
        for operator, right in zip(node.ops, node.comparators, strict=True)
    ]
    return _bare(cst.Comparison, left=_convert(node.left), comparisons=links)


def _boolean(node: ast.BoolOp) -> Any:
    left, *others = _each(node.values)
    for right in others:
        left = _bare(cst.BooleanOperation, left=left, operator=_convert(node.op), right=right)
    return left


def _comprehension(kind: type[cst.BaseComp], *parts: str) -> Callable[[Any], cst.CSTNode]:
    convert_parts = _alike(kind, *parts)

    def convert(source: ast.ListComp) -> cst.CSTNode:
        node, inner = convert_parts(source), None
        for clause in reversed(source.generators):
            tests = [_bare(cst.CompIf, test=test) for test in _each(clause.ifs)]
            target, iterable = _convert(clause.target), _convert(clause.iter)
            inner = _bare(cst.CompFor, target=target, iter=iterable, ifs=tests, inner_for_in=inner)
        _set(node, "for_in", inner)
        return node

    return convert


def _annotation(node: ast.expr | None) -> cst.Annotation | None:
    return _bare(cst.Annotation, annotation=_convert(node)) if node else None


def _parameter(node: ast.arg, default: ast.expr | None = None) -> cst.Param:
    annotation = _annotation(node.annotation)
    return _bare(cst.Param, name=_name(node.arg), annotation=annotation, default=_convert(default))


def _parameters(node: ast.arguments) -> cst.Parameters:
    declared, only = [*node.posonlyargs, *node.args], len(node.posonlyargs)
    defaults = [*[None] * (len(declared) - len(node.defaults)), *node.defaults]
    positional = [*map(_parameter, declared, defaults)]
    return _bare(
        cst.Parameters,
        posonly_params=positional[:only],
        params=positional[only:],
        star_arg=node.vararg and _parameter(node.vararg),
        kwonly_params=[*map(_parameter, node.kwonlyargs, node.kw_defaults)],
        star_kwarg=node.kwarg and _parameter(node.kwarg),
    )


def _lines(statements: Sequence[ast.stmt]) -> list[cst.CSTNode]:
    return [
        node
        if hasattr(source, "body") or type(source) is ast.Match
        else _bare(cst.SimpleStatementLine, body=[node])
        for source, node in zip(statements, _each(statements), strict=True)
    ]


def _block(statements: Sequence[ast.stmt]) -> cst.IndentedBlock:
    return _bare(cst.IndentedBlock, body=_lines(statements))


def _clause(kind: type[cst.CSTNode], statements: Sequence[ast.stmt]) -> cst.CSTNode | None:
    return _bare(kind, body=_block(statements)) if statements else None


def _definition(node: ast.FunctionDef | ast.ClassDef) -> cst.CSTNode:
    decorators = [_bare(cst.Decorator, decorator=one) for one in _each(node.decorator_list)]
    shared = {"name": _name(node.name), "body": _block(node.body), "decorators": decorators}
    if isinstance(node, ast.ClassDef):
        bases, keywords = [*map(_argument, node.bases)], [*map(_argument, node.keywords)]
        return _bare(cst.ClassDef, bases=bases, keywords=keywords, **shared)
    parameters, returns = _convert(node.args), _annotation(node.returns)
    return _bare(cst.FunctionDef, params=parameters, returns=returns, **shared)


def _if(node: ast.If) -> cst.If:
    is_elif = bool(node.orelse) and node.orelse[0].col_offset == node.col_offset
    otherwise = _convert(node.orelse[0]) if is_elif else _clause(cst.Else, node.orelse)
    return _bare(cst.If, test=_convert(node.test), body=_block(node.body), orelse=otherwise)


def _loop(node: ast.For | ast.While) -> cst.CSTNode:
    shared = {"body": _block(node.body), "orelse": _clause(cst.Else, node.orelse)}
    if isinstance(node, ast.While):
        return _bare(cst.While, test=_convert(node.test), **shared)
    return _bare(cst.For, target=_convert(node.target), iter=_convert(node.iter), **shared)


def _as(target: cst.CSTNode | None) -> cst.AsName | None:
    return _bare(cst.AsName, name=target) if target else None


def _as_name(name: str | None) -> cst.AsName | None:
    return _as(_name(name)) if name else None


def _with(node: ast.With) -> cst.With:
    items = [
        _bare(
            cst.WithItem, item=_convert(one.context_expr), asname=_as(_convert(one.optional_vars))
        )
        for one in node.items
    ]
    return _bare(cst.With, items=items, body=_block(node.body))


def _try(node: ast.Try) -> cst.Try:
    handlers = [
        _bare(
            cst.ExceptHandler,
            body=_block(one.body),
            type=_convert(one.type),
            name=_as_name(one.name),
        )
        for one in node.handlers
    ]
    otherwise, final = _clause(cst.Else, node.orelse), _clause(cst.Finally, node.finalbody)
    body = _block(node.body)
    return _bare(cst.Try, body=body, handlers=handlers, orelse=otherwise, finalbody=final)


def _match(node: ast.Match) -> cst.Match:
    cases = [
        _bare(
            cst.MatchCase,
            pattern=_pattern(one.pattern),
            guard=_convert(one.guard),
            body=_block(one.body),
        )
        for one in node.cases
    ]
    return _bare(cst.Match, subject=_convert(node.subject), cases=cases)


def _pattern(node: ast.pattern) -> cst.MatchPattern:
    """Only the names that it binds, and whether it matches everything."""
    if isinstance(node, ast.MatchAs) and node.pattern is None:
        return _bare(cst.MatchAs, pattern=None, name=node.name and _name(node.name))
    names = (getattr(part, "name", None) or getattr(part, "rest", None) for part in ast.walk(node))
    parts = [_bare(cst.MatchStar, name=_name(name)) for name in names if name]
    return _bare(cst.MatchList, patterns=parts)


def _import(node: ast.Import | ast.ImportFrom) -> cst.CSTNode:
    names: object = [
        _bare(cst.ImportAlias, name=_dotted(one.name), asname=_as_name(one.asname))
        for one in node.names
    ]
    if isinstance(node, ast.Import):
        return _bare(cst.Import, names=names)
    module, dots = node.module and _dotted(node.module), [cst.Dot()] * node.level
    names = cst.ImportStar() if node.names[0].name == "*" else names
    return _bare(cst.ImportFrom, module=module, names=names, relative=dots)


def _assignment(node: ast.Assign) -> cst.Assign:
    targets = [_bare(cst.AssignTarget, target=target) for target in _each(node.targets)]
    return _bare(cst.Assign, targets=targets, value=_convert(node.value))


def _augmented(node: ast.AugAssign) -> cst.AugAssign:
    operator = getattr(cst, f"{_OPERATORS[type(node.op)].__name__}Assign")()
    target, value = _convert(node.target), _convert(node.value)
    return _bare(cst.AugAssign, target=target, operator=operator, value=value)


def _annotated(node: ast.AnnAssign) -> cst.AnnAssign:
    target, annotation = _convert(node.target), _annotation(node.annotation)
    return _bare(cst.AnnAssign, target=target, annotation=annotation, value=_convert(node.value))


def _deletion(node: ast.Delete) -> cst.Del:
    target = node.targets[0] if len(node.targets) == 1 else ast.Tuple(node.targets, ast.Del())
    return _bare(cst.Del, target=_convert(target))


def _declaration(node: ast.Global | ast.Nonlocal) -> cst.CSTNode:
    kind = cst.Global if isinstance(node, ast.Global) else cst.Nonlocal
    return _bare(kind, names=[_bare(cst.NameItem, name=_name(name)) for name in node.names])


_COMMA = cst.Comma()
_LITERALS: dict[type, type[cst.BaseExpression]] = {
    **dict.fromkeys((bool, type(None)), cst.Name),
    **dict.fromkeys((str, bytes), cst.SimpleString),
    int: cst.Integer,
    float: cst.Float,
    complex: cst.Imaginary,
}
_OPERATORS: dict[type, type] = {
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
_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    **{theirs: _alike(ours) for theirs, ours in _OPERATORS.items()},
    ast.Name: lambda node: _name(node.id),
    ast.Constant: lambda node: _bare(cst.Ellipsis) if node.value is ... else _constant(node),
    ast.Attribute: lambda node: _bare(
        cst.Attribute, value=_convert(node.value), attr=_name(node.attr)
    ),
    ast.JoinedStr: _formatted,
    ast.Tuple: lambda node: _bare(cst.Tuple, elements=_elements(node.elts)),
    ast.List: lambda node: _bare(cst.List, elements=_elements(node.elts)),
    ast.Set: lambda node: _bare(cst.Set, elements=_elements(node.elts)),
    ast.Dict: _dict,
    ast.Starred: _alike(cst.StarredElement, "value"),
    ast.Call: _call,
    ast.Subscript: _subscript,
    ast.Slice: _alike(cst.Slice, "lower", "upper", "step"),
    ast.BinOp: _alike(cst.BinaryOperation, "left", "right", operator="op"),
    ast.UnaryOp: _alike(cst.UnaryOperation, operator="op", expression="operand"),
    ast.Compare: _comparison,
    ast.BoolOp: _boolean,
    ast.IfExp: _alike(cst.IfExp, "test", "body", "orelse"),
    ast.NamedExpr: _alike(cst.NamedExpr, "target", "value"),
    ast.Lambda: _alike(cst.Lambda, "body", params="args"),
    ast.Yield: _alike(cst.Yield, "value"),
    ast.ListComp: _comprehension(cst.ListComp, "elt"),
    ast.SetComp: _comprehension(cst.SetComp, "elt"),
    ast.GeneratorExp: _comprehension(cst.GeneratorExp, "elt"),
    ast.DictComp: _comprehension(cst.DictComp, "key", "value"),
    ast.arguments: _parameters,
    ast.FunctionDef: _definition,
    ast.ClassDef: _definition,
    ast.If: _if,
    ast.For: _loop,
    ast.While: _loop,
    ast.With: _with,
    ast.Try: _try,
    ast.Match: _match,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Assign: _assignment,
    ast.AugAssign: _augmented,
    ast.AnnAssign: _annotated,
    ast.Delete: _deletion,
    ast.Global: _declaration,
    ast.Nonlocal: _declaration,
    ast.Expr: _alike(cst.Expr, "value"),
    ast.Return: _alike(cst.Return, "value"),
    ast.Raise: _alike(cst.Raise, "exc"),
    ast.Assert: _alike(cst.Assert, "test", "msg"),
    ast.Pass: _alike(cst.Pass),
    ast.Break: _alike(cst.Break),
    ast.Continue: _alike(cst.Continue),
}
