"""Which statements of a function a value can reach, judged by the names that they use."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..protocol import Location
from .frames import enclosing_statements, syntax_of

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BRANCHES = (ast.If, ast.While, ast.For, ast.AsyncFor, ast.Match)
_METADATA = frozenset(
    {"shape", "dtype", "ndim", "size", "nbytes", "sharding", "len", "isinstance", "type"}
)
_ONLY_LOOKS = re.compile(r"assert|print|display")


@dataclass(frozen=True, eq=False)
class Statement:
    """A simple statement, or the head of a compound one. `.name` stands for any such attribute."""

    node: ast.stmt
    uses: frozenset[str]  # for their values, and not just for their shapes or types
    changes: frozenset[str]
    under: "Statement | None"  # the branch or loop that decides whether it runs
    returns: bool


@dataclass(frozen=True, eq=False)
class Scope:
    statements: dict[ast.stmt, Statement]

    @functools.lru_cache(maxsize=1024)  # noqa: B019, since scopes last as long as the process
    def reach(
        self, sources: frozenset[Statement], names: frozenset[str]
    ) -> tuple[frozenset[Statement], frozenset[str]]:
        """All that may derive from these statements and names, in whatever order they run."""
        reached = sources | {
            each for each in self.statements.values() if each.uses & names or each.under in sources
        }
        changed = names.union(*(each.changes for each in reached))
        is_complete = (reached, changed) == (sources, names)
        return (sources, names) if is_complete else self.reach(reached, changed)


@functools.cache
def statement_at(location: Location) -> tuple[Scope, Statement] | None:
    around = [node for node in enclosing_statements(location) if _holds(node, location)]
    if not around:
        return None
    owners = [node for node in around[:-1] if isinstance(node, _DEFINITIONS)]
    scope = _scope(location.filename, owners[-1] if owners else syntax_of(location.filename))
    statement = scope.statements.get(around[-1])
    return (scope, statement) if statement else None


def _holds(node: ast.stmt, at: Location) -> bool:
    """Several statements may share a line."""
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return at.column is None or start <= (at.row, at.column) < end


@functools.cache
def _scope(filename: str, owner: ast.AST) -> Scope:
    return Scope({each.node: each for each in _statements(owner, None, _imported(filename))})


@functools.cache
def _imported(filename: str) -> frozenset[str]:
    aliases = (node for node in ast.walk(syntax_of(filename)) if isinstance(node, ast.alias))
    return frozenset(each.asname or each.name.partition(".")[0] for each in aliases)


def _statements(
    owner: ast.AST, under: Statement | None, imported: frozenset[str]
) -> Iterator[Statement]:
    for node in ast.iter_child_nodes(owner):
        if isinstance(node, _DEFINITIONS):
            inside = list(ast.walk(node))
            own = {each.arg for each in inside if isinstance(each, ast.arg)} | _stored(inside)
            uses = frozenset(_used(node)) - {name for name in own if name[0] != "."}
            yield Statement(node, uses, frozenset({node.name}), under, returns=False)
        elif isinstance(node, ast.stmt):
            statement = _statement(node, under, imported)
            yield statement
            yield from _statements(
                node, statement if isinstance(node, _BRANCHES) else under, imported
            )
        elif isinstance(node, ast.ExceptHandler | ast.match_case):
            yield from _statements(node, under, imported)


def _statement(node: ast.stmt, under: Statement | None, imported: frozenset[str]) -> Statement:
    head = [n for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr | ast.withitem)]
    inside = [each for part in head for each in ast.walk(part)]
    changes = _stored(inside)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        changes |= _changed_by(node.value, imported)
    uses = frozenset(name for part in head for name in _used(part))
    returns = isinstance(node, ast.Return) or any(
        isinstance(each, ast.Yield | ast.YieldFrom) for each in inside
    )
    return Statement(node, uses, frozenset(changes - imported), under, returns)


def _used(node: ast.AST) -> Iterator[str]:
    if any(map(_is_metadata, [node, *_compared(node)])):
        return
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
        yield _name(node)
    own = {each.arg for each in node.args.args} if isinstance(node, ast.Lambda) else set()
    for child in ast.iter_child_nodes(node):
        yield from (name for name in _used(child) if name not in own)


def _compared(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Call) and "assert" in _name(node.func):
        return node.args[:2]
    return [node.left, *node.comparators] if isinstance(node, ast.Compare) else []


def _is_metadata(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr=name) | ast.Call(func=ast.Name(id=name)):
            return name in _METADATA
        case ast.Subscript(value=value) | ast.Call(func=ast.Attribute() as value):
            return _is_metadata(value)
    return False


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    return {_name(each) for each in nodes if isinstance(getattr(each, "ctx", None), ast.Store)}


def _changed_by(call: ast.Call, imported: frozenset[str]) -> set[str]:
    """A call whose result is dropped changes its receiver, or else its first argument."""
    if _ONLY_LOOKS.search(ast.unparse(call.func)):
        return set()
    if isinstance(call.func, ast.Attribute) and _name(call.func.value) not in imported:
        return {_name(call.func.value)}
    return set(map(_name, call.args[:1]))


def _name(node: ast.AST) -> str:
    """Of what holds a value: `table` for `table[i]`, and `.table` for `self.table`."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Subscript(value=value) | ast.Starred(value=value):
            return _name(value)
    return "?"
