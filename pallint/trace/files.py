"""The user's files as syntax trees, and the way from the worker's locations to their nodes."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pallint.findings import Place, Position, Related, Span
from pallint.source.text import LINE_END, Source, SourceError
from pallint.worker.protocol import Location

Function = ast.FunctionDef | ast.AsyncFunctionDef
_MOST_ROWS = 6  # a longer span hides more than it shows


class File:
    """A file that may be unreadable, or too new for this Python: then it has no syntax."""

    def __init__(self, filename: str, source: Source | None = None) -> None:
        try:
            self.source = source or Source.from_bytes(filename, Path(filename).read_bytes())
        except (OSError, SourceError):
            self.source = Source(filename, "")

    @cached_property
    def tree(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(LINE_END.sub("\n", self.source.text))
        except (SyntaxError, ValueError, RecursionError):
            return ast.Module([], [])

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.parents if isinstance(node, ast.Call)]

    @cached_property
    def bindings(self) -> dict[tuple[ast.AST, str], list[ast.AST]]:
        """For a scope and a name, its parameter and the targets that assign it, in order."""
        found: dict[tuple[ast.AST, str], list[ast.AST]] = {}
        functions = (node for node in self.parents if isinstance(node, Function | ast.Lambda))
        for scope in [self.tree, *functions]:
            for node in own_nodes(scope):
                match node:
                    case ast.arg(name) | ast.Name(name, ast.Store()):
                        found.setdefault((scope, name), []).append(node)
        return found

    @cached_property
    def _on_row(self) -> dict[int | None, list[ast.expr | ast.stmt]]:
        """The nodes that start or end on each row, the outermost first."""
        found: dict[int | None, list[ast.expr | ast.stmt]] = {}
        for node in self.parents:
            if isinstance(node, ast.expr | ast.stmt):
                for row in {_first_row(node), node.lineno, node.end_lineno}:
                    found.setdefault(row, []).append(node)
        return found

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def scopes(self, node: ast.AST) -> list[ast.AST]:
        """The functions around a node, innermost first, then the module."""
        kinds = Function | ast.Lambda | ast.Module
        return [each for each in self.ancestors(node) if isinstance(each, kinds)]

    def node_at(self, location: Location) -> ast.expr | ast.stmt | None:
        """The node with just that span, else the largest that starts there."""
        nodes = self._on_row.get(location.row, [])
        if location.column is None:
            if location.end_row is not None:
                return None  # a running line, not the first of a function
            functions = (node for node in nodes if isinstance(node, Function | ast.Lambda))
            return next((node for node in functions if _first_row(node) == location.row), None)
        start = location.row, location.column
        last = self._on_row.get(location.end_row, [])
        end = location.end_row, location.end_column
        ending = [node for node in last if (node.end_lineno, node.end_col_offset) == end]
        starting = [node for node in nodes if (node.lineno, node.col_offset) == start]
        exact = [node for node in ending if node in starting]
        # Python starts the span of a method call at its name if that is on a later line.
        around = [node for node in ending if (node.lineno, node.col_offset) < start]
        expressions = [node for node in starting if isinstance(node, ast.expr)]
        return next(iter(exact[-1:] or around[-1:] or expressions), None)

    def node_in(self, span: Span) -> ast.expr | ast.stmt | None:
        """The smallest node around a span, of those that start or end on its first row."""
        for node in reversed(self._on_row.get(span.start.row, [])):
            start, end = self.span_of(node)
            if start <= span.start and span.end <= end:
                return node
        return None

    def place(self, location: Location) -> Place:
        if (node := self.node_at(location)) is not None:
            return self.place_of(node)
        if location.column is None or not location.end_row or not location.end_column:
            return self.line_place(location.row)
        start = self._position(location.row, location.column)
        return self.source.place(Span(start, self._position(location.end_row, location.end_column)))

    def place_of(self, node: ast.AST) -> Place:
        """Returns a node's place: of a function, its signature, and of a long call, its callee."""
        start, end = self.span_of(node)
        if isinstance(node, Function):
            rows = [arg.end_lineno or 0 for arg in ast.walk(node.args) if isinstance(arg, ast.arg)]
            end = self.line_place(max([node.lineno, *rows])).span.end
        if end.row - start.row >= _MOST_ROWS:
            if isinstance(node, ast.Call):
                return self.place_of(node.func)
            end = self.line_place(start.row).span.end
        return self.source.place(Span(start, end))

    def span_of(self, node: Any) -> Span:
        end = self._position(node.end_lineno, node.end_col_offset)
        return Span(self._position(node.lineno, node.col_offset), end)

    def line_place(self, row: int) -> Place:
        line = self.source.line(row).rstrip()
        indent = len(line) - len(line.lstrip())
        return self.source.place(Span(Position(row, indent + 1), Position(row, len(line) + 1)))

    def first_line_of(self, span: Span) -> Place:
        end = min(self.line_place(span.start.row).span.end, span.end)
        return self.source.place(Span(span.start, end))

    def _position(self, row: int, offset: int) -> Position:
        before = self.source.line(row).encode(errors="replace")[:offset]
        return Position(row, len(before.decode(errors="ignore")) + 1)


class Code(NamedTuple):
    """A node with its file."""

    file: File
    node: ast.AST

    def at(self, node: ast.AST) -> "Code":
        return Code(self.file, node)

    def note(self, label: str) -> Related:
        return Related(label, self.file.place_of(self.node))

    @property
    def parent(self) -> ast.AST:
        return self.file.parents[self.node]

    @property
    def has_arguments(self) -> bool:
        return isinstance(self.node, ast.Call) and bool(self.node.args or self.node.keywords)

    @property
    def with_store(self) -> "Code":
        """Returns the whole statement for the target of a store, and any other code as it is."""
        is_target = isinstance(getattr(self.node, "ctx", None), ast.Store)
        return self.at(self.parent) if is_target else self

    def holds(self, other: "Code") -> bool:
        return self.node is other.node or self.node in other.file.ancestors(other.node)

    def ends_before(self, other: ast.AST) -> bool:
        """Whether its statement does, or the head of its loop or function."""
        is_assigned = isinstance(self.parent, ast.Assign | ast.AugAssign | ast.AnnAssign)
        end = self.file.span_of(self.parent if is_assigned else self.node).end
        return end <= self.file.span_of(other).start

    def nearest(self, nodes: Iterable[ast.AST]) -> list["Code"]:
        row = _first_row(self.node)
        return [self.at(node) for node in sorted(nodes, key=lambda n: abs(_first_row(n) - row))]


class Files(dict[str, File]):
    def __missing__(self, filename: str) -> File:
        self[filename] = File(filename)
        return self[filename]

    def place(self, location: Location) -> Place:
        return self[location.filename].place(location)

    def code_at(self, location: Location) -> Code | None:
        file = self[location.filename]
        return Code(file, node) if (node := file.node_at(location)) else None

    def code_in(self, place: Place) -> Code | None:
        file = self[place.filename]
        return Code(file, node) if (node := file.node_in(place.span)) else None


def callee(node: ast.AST | None) -> str | None:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function or module, without those of the functions inside it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Function | ast.Lambda | ast.ClassDef):
            yield from own_nodes(child)


def names_in(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def _first_row(node: Any) -> int:
    return int(min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]))
