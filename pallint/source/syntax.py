"""The libcst tree of a module, one top-level definition at a time and only on demand."""

import re
import string
from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import libcst as cst

from pallint.findings import Position, Span
from pallint.source.chunks import Cut, cut
from pallint.source.limits import STRING_OR_COMMENT
from pallint.source.positions import Positions
from pallint.source.sketch import SketchError, sketch
from pallint.source.text import LINE_END, Source
from pallint.source.validity import python_accepts, require_parsable, syntax_error
from pallint.source.walk import children

P = ParamSpec("P")
T = TypeVar("T")
_WORD = re.compile(r"[^\W\d]\w*")
_PROSE = re.compile(STRING_OR_COMMENT, re.VERBOSE | re.DOTALL)
_LAZY = re.compile(r"(?m)((?:^|[;:])[ \t]*)(lazy[ \t]+)(import|from)\b")
_PUNCTUATION = {ord(mark): " " for mark in string.punctuation if mark != "_"}


class _Parsed:
    """A tree with the facts about it that are worked out only for a finding."""

    def __init__(self, text: str) -> None:
        self.module = cst.parse_module(text)

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.module)

    @cached_property
    def parents(self) -> dict[cst.CSTNode, cst.CSTNode]:
        parents: dict[cst.CSTNode, cst.CSTNode] = {}
        todo: list[cst.CSTNode] = [self.module]
        for node in todo:
            below = children(node)
            parents.update(dict.fromkeys(below, node))
            todo += below
        return parents


# An edit leaves most definitions as they were, and many files import the same few modules.
_parse = lru_cache(maxsize=600)(_Parsed)
_sketch = lru_cache(maxsize=2000)(sketch)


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
    def code(self) -> str:
        """The text without what its comments and strings say."""
        return _PROSE.sub("'", self.text)

    @cached_property
    def code_words(self) -> frozenset[str]:
        return frozenset(self.code.translate(_PUNCTUATION).split())

    @cached_property
    def _parsed(self) -> _Parsed:
        require_parsable(self.text, self.first_row)
        try:
            return _parse(self.text)
        except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError) as error:
            raise syntax_error(self.tree.source, error, self.first_row) from None

    @cached_property
    def module(self) -> cst.Module:
        return (_sketch(self.text) if self.tree.is_sketch else None) or self._parsed.module

    @property
    def _exact(self) -> _Parsed:
        if self.tree.is_sketch:
            raise SketchError
        return self._parsed

    def validate(self) -> None:
        """Raise SourceError unless this is Python. CPython answers several times sooner."""
        if "module" not in vars(self) and not python_accepts(self.text):
            _ = self._parsed

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self._exact.parents.get(node)

    def span(self, node: cst.CSTNode) -> Span:
        start, end = self._exact.positions.of(node)
        return Span(self._position(*start, is_start=True), self._position(*end, is_start=False))

    def _position(self, line: int, column: int, *, is_start: bool) -> Position:
        row, printed = line + self.first_row, self._parsed.positions.lines[line]
        actual = _eager(self.tree.source.line(row))
        if printed == actual:
            return Position(row, column + 1)
        # libcst drops some white space, so count the other characters instead.
        marks = [index for index, char in enumerate(actual) if not char.isspace()]
        before = sum(not char.isspace() for char in printed[:column])
        if is_start and before < len(marks):
            return Position(row, marks[before] + 1)
        return Position(row, marks[min(before, len(marks)) - 1] + 2 if before and marks else 1)


class SyntaxTree:
    """A module as chunks. Reading `Chunk.module` may raise SourceError."""

    def __init__(self, source: Source, *, whole: bool = False, is_sketch: bool = False) -> None:
        self.source, self.is_sketch = source, is_sketch
        text = LINE_END.sub("\n", source.text) if "\r" in source.text else source.text
        text = _eager(text)
        pieces = [Cut(text, 1, None)] if whole else cut(text)
        self.chunks = [Chunk(self, piece) for piece in pieces]
        self.memo: dict[Hashable, Any] = {}

    def validate(self) -> None:
        for chunk in self.chunks:
            chunk.validate()


def _eager(text: str) -> str:
    """Returns the text with plain imports for `lazy` ones. Every name keeps its column."""
    if "lazy" not in text:
        return text
    return _LAZY.sub(lambda match: match[1] + match[3] + " " * len(match[2]), text)


def once_per_tree(
    compute: Callable[Concatenate[SyntaxTree, P], T],
) -> Callable[Concatenate[SyntaxTree, P], T]:
    """Keeps the result on the tree, so that it goes when the tree does."""

    def remembered(tree: SyntaxTree, /, *args: P.args, **keywords: P.kwargs) -> T:
        key = (compute, *args, *keywords.items())
        if key not in tree.memo:
            tree.memo[key] = compute(tree, *args, **keywords)
        return cast(T, tree.memo[key])

    return remembered
