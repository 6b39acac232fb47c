"""The comments of a source, each with the lines of code that it speaks for."""

import contextlib
import io
import tokenize
import warnings
from bisect import bisect_right
from typing import NamedTuple

from pallint.findings import Position
from pallint.source.text import Source

_LAYOUT = {tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER}


class Comment(NamedTuple):
    start: Position
    text: str
    first_row: int
    last_row: int


class Layout:
    """How a source falls into lines. Lines joined by a backslash or a string count as one."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._comments: dict[int, str] = {}
        self._lines: list[list[tokenize.TokenInfo]] = [[]]  # only those with code
        self._last_rows: list[int] = []
        self._partner_rows: dict[tuple[int, int], int] = {}  # from one bracket to the other
        # What precedes a syntax error still counts.
        with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError, SystemError):
            self._scan()

    def _scan(self) -> None:
        opened: list[tuple[int, int]] = []
        with warnings.catch_warnings(action="ignore"):
            for token in tokenize.generate_tokens(io.StringIO(self._source.text, None).readline):
                if token.type == tokenize.COMMENT:
                    self._comments[token.start[0]] = token.string
                elif token.type in (tokenize.NEWLINE, tokenize.NL):
                    if self._lines[-1]:
                        self._last_rows.append(token.start[0])
                        self._lines.append([])
                elif token.type not in _LAYOUT:
                    self._lines[-1].append(token)
                if token.exact_type in (tokenize.LPAR, tokenize.LSQB, tokenize.LBRACE):
                    opened.append(token.start)
                elif token.exact_type in (tokenize.RPAR, tokenize.RSQB, tokenize.RBRACE) and opened:
                    self._partner_rows[token.start] = opened[-1][0]
                    self._partner_rows[opened.pop()] = token.start[0]

    def comment_on(self, row: int) -> str | None:
        return self._comments.get(row)

    def row_for_comment(self, row: int) -> int:
        """The first row from `row` on that can end in a comment."""
        index = bisect_right(self._last_rows, row - 1)
        is_code = index < len(self._last_rows) and self._lines[index][0].start[0] <= row
        return self._last_rows[index] if is_code else row

    def comments(self) -> list[Comment]:
        return [
            Comment(
                Position(row, len(self._source.line(row)) - len(text) + 1), text, *self._reach(row)
            )
            for row, text in self._comments.items()
        ]

    def _reach(self, row: int) -> tuple[int, int]:
        """Returns the rows that a comment covers. A formatter may leave it after either bracket."""
        index = bisect_right(self._last_rows, row - 1)
        if index == len(self._last_rows):
            return row, row
        line = self._lines[index]
        start, end = line[0].start[0], self._last_rows[index]
        if start > row:  # on a line of its own
            return row, max(end, *(self._partner_rows.get(token.start, end) for token in line))
        opened_at = self._partner_rows.get(line[0].start, start)
        closed_at = self._partner_rows.get(line[-1].start, end)
        return min(start, opened_at), max(end, closed_at)
