"""Turns the worker's locations into places in files, and finds the syntax around them."""

import ast
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pallint.findings import Place, Position, Span
from pallint.source.text import LINE_END, Source, SourceError
from pallint.worker.protocol import Location

Node = ast.expr | ast.stmt | ast.keyword | ast.arg
Function = ast.FunctionDef | ast.AsyncFunctionDef
_MOST_ROWS = 6  # a longer span hides more than it shows


class File:
    """A file that may be unreadable, or too new for this Python: then it has no syntax."""

    def __init__(self, filename: str) -> None:
        try:
            self.source = Source.from_bytes(filename, Path(filename).read_bytes())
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

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def scopes(self, node: ast.AST) -> list[ast.AST]:
        """The functions around a node, innermost first, then the module."""
        return [each for each in self.ancestors(node) if isinstance(each, Function | ast.Module)]

    def rows_of_function_at(self, row: int) -> range:
        """The innermost function around a line that is not the body of `pl.when` or the like."""
        spans = [
            range(node.lineno, (node.end_lineno or node.lineno) + 1)
            for node in self.parents
            if isinstance(node, Function) and node.args.args
        ]
        return min((span for span in spans if row in span), key=len, default=range(row, row + 1))

    def node_at(self, location: Location) -> Node | None:
        """The node with just that span, else the largest that starts there."""
        nodes = [n for n in self.parents if isinstance(n, ast.expr | ast.stmt)]
        if location.column is None:
            if location.end_row is not None:
                return None  # a running line, not the first of a function
            functions = (node for node in nodes if isinstance(node, Function | ast.Lambda))
            return next((node for node in functions if _first_row(node) == location.row), None)
        end = location.end_row, location.end_column
        ending = [node for node in nodes if (node.end_lineno, node.end_col_offset) == end]
        start = location.row, location.column
        starting = [node for node in nodes if (node.lineno, node.col_offset) == start]
        exact = [node for node in ending if node in starting]
        # Python starts the span of a method call at its name if that is on a later line.
        around = [node for node in ending if (node.lineno, node.col_offset) < start]
        expressions = [node for node in starting if isinstance(node, ast.expr)]
        return next(iter(exact[-1:] or around[-1:] or expressions), None)

    def place(self, location: Location) -> Place:
        if (node := self.node_at(location)) is not None:
            return self.place_of(node)
        if location.column is None or not location.end_row or not location.end_column:
            return self.line_place(location.row)
        start = self._position(location.row, location.column)
        return self.source.place(Span(start, self._position(location.end_row, location.end_column)))

    def place_of(self, node: Node) -> Place:
        """Of a function, its signature. Of a long call, its callee."""
        start, end = self.span_of(node)
        if isinstance(node, Function):
            rows = [arg.end_lineno or 0 for arg in ast.walk(node.args) if isinstance(arg, ast.arg)]
            end = self.line_place(max([node.lineno, *rows])).span.end
        if end.row - start.row >= _MOST_ROWS:
            if isinstance(node, ast.Call):
                return self.place_of(node.func)
            end = self.line_place(start.row).span.end
        return self.source.place(Span(start, end))

    def span_of(self, node: Node) -> Span:
        end = self._position(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return Span(self._position(node.lineno, node.col_offset), end)

    def line_place(self, row: int) -> Place:
        line = self.source.line(row).rstrip()
        indent = len(line) - len(line.lstrip())
        return self.source.place(Span(Position(row, indent + 1), Position(row, len(line) + 1)))

    def _position(self, row: int, offset: int) -> Position:
        before = self.source.line(row).encode(errors="replace")[:offset]
        return Position(row, len(before.decode(errors="ignore")) + 1)


def _first_row(function: Function | ast.Lambda) -> int:
    return min(node.lineno for node in [function, *getattr(function, "decorator_list", ())])


class Files(dict[str, File]):
    def __missing__(self, filename: str) -> File:
        self[filename] = File(filename)
        return self[filename]

    def place(self, location: Location) -> Place:
        return self[location.filename].place(location)

    def node_at(self, location: Location) -> Node | None:
        return self[location.filename].node_at(location)
