"""Sketches of statements and blocks."""

import ast
from collections.abc import Sequence

import libcst as cst

from pallint.source.sketch.expressions import OPERATORS, annotation_node, argument
from pallint.source.sketch.nodes import CONVERTERS, alike, bare, convert, each, name_node


def lines(statements: Sequence[ast.stmt]) -> list[cst.CSTNode]:
    return [
        node
        if hasattr(source, "body") or type(source) is ast.Match
        else bare(cst.SimpleStatementLine, body=[node])
        for source, node in zip(statements, each(statements), strict=True)
    ]


def _block(statements: Sequence[ast.stmt]) -> cst.IndentedBlock:
    return bare(cst.IndentedBlock, body=lines(statements))


def _clause(kind: type[cst.CSTNode], statements: Sequence[ast.stmt]) -> cst.CSTNode | None:
    return bare(kind, body=_block(statements)) if statements else None


def _definition(node: ast.FunctionDef | ast.ClassDef) -> cst.CSTNode:
    decorators = [bare(cst.Decorator, decorator=one) for one in each(node.decorator_list)]
    shared = {"name": name_node(node.name), "body": _block(node.body), "decorators": decorators}
    if isinstance(node, ast.ClassDef):
        bases, keywords = [*map(argument, node.bases)], [*map(argument, node.keywords)]
        return bare(cst.ClassDef, bases=bases, keywords=keywords, **shared)
    parameters, returns = convert(node.args), annotation_node(node.returns)
    return bare(cst.FunctionDef, params=parameters, returns=returns, **shared)


def _if(node: ast.If) -> cst.If:
    is_elif = bool(node.orelse) and node.orelse[0].col_offset == node.col_offset
    otherwise = convert(node.orelse[0]) if is_elif else _clause(cst.Else, node.orelse)
    return bare(cst.If, test=convert(node.test), body=_block(node.body), orelse=otherwise)


def _loop(node: ast.For | ast.While) -> cst.CSTNode:
    shared = {"body": _block(node.body), "orelse": _clause(cst.Else, node.orelse)}
    if isinstance(node, ast.While):
        return bare(cst.While, test=convert(node.test), **shared)
    return bare(cst.For, target=convert(node.target), iter=convert(node.iter), **shared)


def _as(target: cst.CSTNode | None) -> cst.AsName | None:
    return bare(cst.AsName, name=target) if target else None


def _as_name(name: str | None) -> cst.AsName | None:
    return _as(name_node(name)) if name else None


def _with(node: ast.With) -> cst.With:
    items = [
        bare(cst.WithItem, item=convert(one.context_expr), asname=_as(convert(one.optional_vars)))
        for one in node.items
    ]
    return bare(cst.With, items=items, body=_block(node.body))


def _try(node: ast.Try) -> cst.Try:
    handlers = [
        bare(
            cst.ExceptHandler,
            body=_block(one.body),
            type=convert(one.type),
            name=_as_name(one.name),
        )
        for one in node.handlers
    ]
    otherwise, final = _clause(cst.Else, node.orelse), _clause(cst.Finally, node.finalbody)
    body = _block(node.body)
    return bare(cst.Try, body=body, handlers=handlers, orelse=otherwise, finalbody=final)


def _match(node: ast.Match) -> cst.Match:
    cases = [
        bare(
            cst.MatchCase,
            pattern=_pattern(one.pattern),
            guard=convert(one.guard),
            body=_block(one.body),
        )
        for one in node.cases
    ]
    return bare(cst.Match, subject=convert(node.subject), cases=cases)


def _pattern(node: ast.pattern) -> cst.MatchPattern:
    """Only the names that it binds, and whether it matches everything."""
    if isinstance(node, ast.MatchAs) and node.pattern is None:
        return bare(cst.MatchAs, pattern=None, name=node.name and name_node(node.name))
    names = (getattr(part, "name", None) or getattr(part, "rest", None) for part in ast.walk(node))
    parts = [bare(cst.MatchStar, name=name_node(name)) for name in names if name]
    return bare(cst.MatchList, patterns=parts)


def _import(node: ast.Import | ast.ImportFrom) -> cst.CSTNode:
    names: object = [
        bare(cst.ImportAlias, name=_dotted(one.name), asname=_as_name(one.asname))
        for one in node.names
    ]
    if isinstance(node, ast.Import):
        return bare(cst.Import, names=names)
    module, dots = node.module and _dotted(node.module), [cst.Dot()] * node.level
    names = cst.ImportStar() if node.names[0].name == "*" else names
    return bare(cst.ImportFrom, module=module, names=names, relative=dots)


def _assignment(node: ast.Assign) -> cst.Assign:
    targets = [bare(cst.AssignTarget, target=target) for target in each(node.targets)]
    return bare(cst.Assign, targets=targets, value=convert(node.value))


def _augmented(node: ast.AugAssign) -> cst.AugAssign:
    operator = getattr(cst, f"{OPERATORS[type(node.op)].__name__}Assign")()
    target, value = convert(node.target), convert(node.value)
    return bare(cst.AugAssign, target=target, operator=operator, value=value)


def _annotated(node: ast.AnnAssign) -> cst.AnnAssign:
    target, annotation = convert(node.target), annotation_node(node.annotation)
    return bare(cst.AnnAssign, target=target, annotation=annotation, value=convert(node.value))


def _deletion(node: ast.Delete) -> cst.Del:
    target = node.targets[0] if len(node.targets) == 1 else ast.Tuple(node.targets, ast.Del())
    return bare(cst.Del, target=convert(target))


def _declaration(node: ast.Global | ast.Nonlocal) -> cst.CSTNode:
    kind = cst.Global if isinstance(node, ast.Global) else cst.Nonlocal
    return bare(kind, names=[bare(cst.NameItem, name=name_node(name)) for name in node.names])


def _dotted(path: str) -> cst.BaseExpression:
    owner, _, last = path.rpartition(".")
    return (
        bare(cst.Attribute, value=_dotted(owner), attr=name_node(last))
        if owner
        else name_node(last)
    )


CONVERTERS.update(
    {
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
        ast.Expr: alike(cst.Expr, "value"),
        ast.Return: alike(cst.Return, "value"),
        ast.Raise: alike(cst.Raise, "exc"),
        ast.Assert: alike(cst.Assert, "test", "msg"),
        ast.Pass: alike(cst.Pass),
        ast.Break: alike(cst.Break),
        ast.Continue: alike(cst.Continue),
    }
)
