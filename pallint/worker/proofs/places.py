"""Narrows a launch to the argument that an author would change, by reading their source."""

import ast
import linecache
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ..protocol import Location, Problem

Related = tuple[str, Location | None]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_RELATED = 12


def problem(rule: str, message: str, places: Iterable[Related]) -> Problem:
    """A problem at the first known place. The others are related to it, one for each line."""
    by_line: dict[tuple[str, int], tuple[str, Location]] = {}
    for label, location in places:
        if location:
            line = location.filename, location.row
            if line not in by_line or _height(location) < _height(by_line[line][1]) > 5:
                by_line[line] = label, location
    found = list(by_line.values())
    return Problem(rule, message, tuple(found[:_MOST_RELATED]))


def lines(found: Problem) -> set[tuple[str, int]]:
    return {(at.filename, at.row) for _, at in found.places if isinstance(at, Location)}


def _height(location: Location) -> int:
    return (location.end_row or location.row) - location.row


@lru_cache(maxsize=16)
def _module(filename: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _location(filename: str, node: ast.expr | ast.stmt | ast.keyword) -> Location:
    return Location(filename, node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)


def _covers(node: ast.expr | ast.stmt, row: int) -> bool:
    return node.lineno <= row <= (node.end_lineno or node.lineno)


def _scopes(near: Location) -> list[ast.AST]:
    """The functions around a line, innermost first, and then the module."""
    module = _module(near.filename)
    around = [n for n in ast.walk(module) if isinstance(n, _FUNCTIONS) and _covers(n, near.row)]
    return [*reversed(around), module]


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, _FUNCTIONS):
            yield from _own_nodes(child)
        else:
            for decorator in child.decorator_list:
                yield from ast.walk(decorator)


def _keyword(near: Location, names: tuple[str, ...]) -> ast.keyword | None:
    """The keyword argument within `near`, or else the closest one before it."""
    last_row = near.end_row or near.row
    for scope in _scopes(near):
        found = [n for n in _own_nodes(scope) if isinstance(n, ast.keyword) and n.arg in names]
        found.sort(key=lambda node: node.lineno)
        within = [node for node in found if near.row <= node.lineno <= last_row]
        before = [node for node in found if node.lineno < near.row]
        if within or before:
            return within[0] if within else before[-1]
    return None


def _assignment(near: Location, name: str) -> ast.Assign | None:
    for scope in _scopes(near):
        found = [
            node
            for node in _own_nodes(scope)
            if isinstance(node, ast.Assign)
            and (node.lineno < near.row or isinstance(scope, ast.Module))
            and name in _names(*node.targets)
        ]
        if found:
            return found[-1]
    return None


def _names(*nodes: ast.AST) -> list[str]:
    return [n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)]


def _with_definitions(label: str, filename: str, node: ast.expr, depth: int) -> list[Related]:
    """An expression, and the assignments that it is computed from."""
    here = _location(filename, node)
    found: list[Related] = [(label, here)]
    owners = _names(*(n.value for n in ast.walk(node) if isinstance(n, ast.Attribute)))
    for name in dict.fromkeys(_names(node)) if depth else ():
        assignment = _assignment(here, name)
        if assignment and not isinstance(assignment.value, ast.Attribute) and name not in owners:
            found += _with_definitions(
                f"`{name}` is set here", filename, assignment.value, depth - 1
            )
    return found


def argument(
    label: str, near: Location | None, *names: str, item: int | None = None, depth: int = 1
) -> list[Related]:
    """A keyword argument of the call at `near`, or one item of it, with what defines it."""
    keyword = _keyword(near, names) if near else None
    if near is None or keyword is None:
        return []
    value = keyword.value
    if item is not None:
        assignment = _assignment(near, value.id) if isinstance(value, ast.Name) else None
        listed = assignment.value if assignment else value
        if isinstance(listed, ast.List | ast.Tuple) and item < len(listed.elts):
            plain = not any(isinstance(element, ast.Starred) for element in listed.elts)
            value = listed.elts[item] if plain else value
    return _with_definitions(label, near.filename, value, depth)


def pipeline_arguments(call: Location | None, *names: str) -> list[Related]:
    """Arguments of the `emit_pipeline` whose result is called at `call`, and then that call."""
    found: list[Related] = []
    for name in names:
        keyword = _keyword(call, (name,)) if call else None
        listed = getattr(keyword.value, "elts", [None]) if keyword else []
        for item in range(len(listed)):
            found += argument(f"`{name}` of the pipeline", call, name, item=item, depth=2)
    return [*found, ("the pipeline runs here", call)]


def call_arguments(label: str, call: Location | None) -> list[Related]:
    """The call at this place, and the assignments that its first two arguments come from."""
    found: list[Related] = [(label, call)]
    for node in ast.walk(_module(call.filename)) if call else ():
        if call and isinstance(node, ast.Call) and node.lineno == call.row:
            for value in node.args[:2]:
                found += _with_definitions(label, call.filename, value, 1)
    return found


def function(label: str, start: Location | None) -> list[Related]:
    """What the function that starts on this line returns, and the call that it is written in."""
    if start is None:
        return []
    nodes = list(ast.walk(_module(start.filename)))
    lambdas = [n for n in nodes if isinstance(n, ast.Lambda) and n.lineno == start.row]
    if len(lambdas) == 1:
        calls = [
            node
            for node in nodes
            if isinstance(node, ast.Call)
            and lambdas[0] in [*node.args, *(k.value for k in node.keywords)]
        ]
        return [(label, _location(start.filename, node)) for node in (lambdas[0], *calls)]
    definition = None if lambdas else _definition(start)
    results = (
        [n.value for n in _own_nodes(definition) if isinstance(n, ast.Return)] if definition else []
    )
    found = [p for r in results if r for p in _with_definitions(label, start.filename, r, 1)]
    return found or [(label, start)]


def _definition(start: Location) -> ast.FunctionDef | None:
    for node in ast.walk(_module(start.filename)):
        if isinstance(node, ast.FunctionDef):
            rows = [node.lineno, *(decorator.lineno for decorator in node.decorator_list)]
            if start.row in rows:
                return node
    return None


def parameter(start: Location | None, name: str) -> list[Related]:
    """The lines of a kernel that rebind a parameter, and then the parameter."""
    definition = _definition(start) if start else None
    if start is None or definition is None:
        return []
    rebound: list[Related] = [
        (f"this rebinds the name `{name}` and stores nothing", _location(start.filename, node))
        for node in ast.walk(definition)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
    ]
    declared = [
        Location(start.filename, arg.lineno, arg.lineno, arg.col_offset, arg.end_col_offset)
        for arg in ast.walk(definition.args)
        if isinstance(arg, ast.arg) and arg.arg == name
    ]
    return [*rebound, *((f"`{name}` is declared here", location) for location in declared)]


def parameter_names(start: Location | None) -> list[str]:
    definition = _definition(start) if start else None
    return [arg.arg for arg in definition.args.args] if definition else []
