"""The comments that belong to an argument, so that a fix can move them with it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pallint.findings import Edit, Position, Span
from pallint.source.text import Source

_LINE_TAIL = re.compile(r"\s*?,?(\s*(?:#.*)?)")
_CLOSING_TAIL = re.compile(r"(?:\s*[,)\]])*(\s*(?:#.*)?)")


class ArgumentText(NamedTuple):
    """An argument, or an entry of a dict, from its keyword to the end of its value."""

    source: Source
    span: Span

    @property
    def above(self) -> Span | None:
        """The lines of comments before it, which may be none. None unless it starts its line."""
        row, column = self.span.start
        if self.source.line(row)[: column - 1].strip():
            return None
        first = row
        while self.source.line(first - 1).lstrip().startswith("#"):
            first -= 1
        return Span(Position(first, 1), Position(row, 1))

    def beside(self, *, past_brackets: bool = False) -> Span | None:
        """The comment after it, which may be empty. None if more code follows on its line."""
        row, column = self.span.end
        line = self.source.line(row)
        tail = (_CLOSING_TAIL if past_brackets else _LINE_TAIL).fullmatch(line, column - 1)
        return tail and Span(Position(row, tail.start(1) + 1), Position(row, len(line) + 1))

    @property
    def lines(self) -> Span | None:
        """Its lines with their comments, if it has them to itself."""
        above = self.above if self.beside() else None
        return above and Span(above.start, Position(self.span.end.row + 1, 1))

    @property
    def comments(self) -> list[Span]:
        """Where its comments are or would be. A comment on a shared line is nobody's."""
        above, beside = self.above, self.beside()
        return [above, beside] if above and beside else []


def listed(arguments: Sequence[tuple[str, ArgumentText]], indent: str) -> str:
    """The inside of a call with a new text for each argument. With comments, one to a line."""
    comments = [[*map(old.source.slice, old.comments)] or ["", ""] for _, old in arguments]
    if not any("#" in text for pair in comments for text in pair):
        return ", ".join(text for text, _ in arguments)
    lines = []
    for (text, _), (above, beside) in zip(arguments, comments, strict=True):
        lines += [*(line.strip() for line in above.splitlines()), f"{text},{beside}"]
    newline = arguments[0][1].source.newline
    step = "\t" if "\t" in indent else "    "
    return "".join(f"{newline}{indent}{step}{line}" for line in lines) + newline + indent


def swap_comments(first: ArgumentText, second: ArgumentText) -> list[Edit] | None:
    """None if a comment of one has no place at the other."""
    source, edits = first.source, []
    if first.span.end.row == second.span.end.row:
        return []
    for one, other in (
        (first.above, second.above),
        (first.beside(), second.beside(past_brackets=True)),
    ):
        texts = [source.slice(span) if span else "" for span in (one, other)]
        if "#" in "".join(texts):
            if one is None or other is None:
                return None
            edits += [Edit(one, texts[1]), Edit(other, texts[0])]
    return edits
