"""The libcst parse of a module, one top-level definition at a time and only on demand."""

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache

import libcst as cst
from libcst.metadata import CodePosition, CodeRange, MetadataWrapper, PositionProvider

from pallint.findings import Position, Span
from pallint.source.chunks import Cut, cut
from pallint.source.text import LINE_END, Source
from pallint.source.validity import python_accepts, require_parsable, syntax_error
from pallint.source.walk import children

_WORD = re.compile(r"[^\W\d]\w*")


class _Parsed:
    """A tree with the facts about it that are worked out only for a finding."""

    def __init__(self, text: str) -> None:
        self.module = cst.parse_module(text)

    @cached_property
    def ranges(self) -> Mapping[cst.CSTNode, CodeRange]:
        return MetadataWrapper(self.module, unsafe_skip_copy=True).resolve(PositionProvider)

    @cached_property
    def printed_lines(self) -> list[str]:
        return self.module.code.split("\n")

    @cached_property
    def parents(self) -> dict[cst.CSTNode, cst.CSTNode]:
        parents: dict[cst.CSTNode, cst.CSTNode] = {}
        todo: list[cst.CSTNode] = [self.module]
        for node in todo:
            below = children(node)
            parents.update(dict.fromkeys(below, node))
            todo += below
        return parents


# An edit, or a pass of fixes, leaves most definitions as they were.
_parse = lru_cache(maxsize=128)(_Parsed)


class Chunk:
    """A top-level function or class, or the statements between two of them."""

    def __init__(self, tree: "SyntaxTree", piece: Cut) -> None:
        self.tree = tree
        self.text, self.first_row, self.name = piece

    @cached_property
    def words(self) -> frozenset[str]:
        """Every identifier in the text, those in comments and strings too."""
        return frozenset(_WORD.findall(self.text))

    @cached_property
    def _parsed(self) -> _Parsed:
        require_parsable(self.text, self.first_row)
        try:
            return _parse(self.text)
        except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError) as error:
            raise syntax_error(self.tree.source, error, self.first_row) from None

    @property
    def module(self) -> cst.Module:
        return self._parsed.module

    def validate(self) -> None:
        """Raise SourceError unless this is Python. CPython answers several times sooner."""
        if "_parsed" not in vars(self) and not python_accepts(self.text):
            _ = self._parsed

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._parsed.parents.get(node)

    def span(self, node: cst.CSTNode) -> Span:
        found = self._parsed.ranges[node]
        return Span(self._position(found.start, True), self._position(found.end, False))

    def _position(self, at: CodePosition, is_start: bool) -> Position:
        row = at.line + self.first_row - 1
        lines = self._parsed.printed_lines
        printed = lines[at.line - 1] if at.line <= len(lines) else ""
        actual = self.tree.source.line(row)
        if printed == actual:
            return Position(row, at.column + 1)
        # libcst drops some white space, so count the other characters instead.
        marks = [index for index, char in enumerate(actual) if not char.isspace()]
        before = sum(not char.isspace() for char in printed[: at.column])
        if is_start and before < len(marks):
            return Position(row, marks[before] + 1)
        return Position(row, marks[min(before, len(marks)) - 1] + 2 if before and marks else 1)


class SyntaxTree:
    """A module as chunks. Reading `Chunk.module` may raise SourceError."""

    def __init__(self, source: Source, *, whole: bool = False) -> None:
        self.source = source
        text = LINE_END.sub("\n", source.text) if "\r" in source.text else source.text
        pieces = [Cut(text, 1, None)] if whole else cut(text)
        self.chunks = [Chunk(self, piece) for piece in pieces]

    def validate(self) -> None:
        for chunk in self.chunks:
            chunk.validate()


def parse(source: Source, *, whole: bool = False) -> SyntaxTree:
    """The tree of a source that is known to be Python throughout. Raises SourceError."""
    tree = SyntaxTree(source, whole=whole)
    tree.validate()
    return tree
