"""Code frames: numbered source lines with marks under the places that matter."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from pallint.findings import Span
from pallint.report.terminal import printable
from pallint.source.text import Source

Line = list[tuple[str, str]]  # pieces of text, each with its rich style
GUTTER_STYLE = "bold blue"
_MAX_COLUMNS = 160
_MAX_MARKED_ROWS = 4


class Mark(NamedTuple):
    span: Span
    label: str
    is_primary: bool
    style: str

    @property
    def rows(self) -> list[int]:
        """A long span shows its first rows and its last. A related one shows only its first."""
        start, end = self.span
        last = max(start.row, end.row - (end.column == 1)) if self.is_primary else start.row
        rows = range(start.row, last + 1)
        return list(rows) if len(rows) <= _MAX_MARKED_ROWS else [*rows[:2], last]


def visible(text: str) -> str:
    return printable(text.replace("\t", "    "))


def clipped(text: str, start: int = 0) -> str:
    """At most a screen's width of `text`, from `start` on."""
    end = start + _MAX_COLUMNS
    return "..." * (start > 0) + visible(text[start:end]) + "..." * (len(text) > end)


def gutter(width: int, number: int | str = "", sign: str = "|") -> tuple[str, str]:
    return f"{number:>{width}} {sign} ", GUTTER_STYLE


def frame(source: Source, marks: Sequence[Mark], width: int) -> Iterator[Line]:
    """`width` is that of the line numbers."""
    rows = {row for mark in marks for row in mark.rows}
    for mark in marks:
        if mark.is_primary:
            around = (mark.rows[0] - 1, mark.rows[-1] + 1)
            rows.update(row for row in around if row > 0 and source.line(row).strip())
    rows.update([row + 1 for row in rows if row + 2 in rows])
    yield [gutter(width)]
    for row in sorted(rows):
        if row - 1 not in rows and row > min(rows):
            yield [("...", GUTTER_STYLE)]
        here = sorted((m for m in marks if row in m.rows), key=lambda mark: not mark.is_primary)
        yield from _marked_line(source.line(row), row, here, width)
    yield [gutter(width)]


def _marked_line(text: str, row: int, marks: Sequence[Mark], width: int) -> Iterator[Line]:
    bounds = [_bounds(text, row, mark.span) for mark in marks]
    first = bounds[0][0] if bounds else 0
    shift = first - _MAX_COLUMNS // 4 if first > _MAX_COLUMNS * 3 // 4 else 0
    yield [gutter(width, row), (clipped(text, shift), "")]
    for mark, (start, end) in zip(marks, bounds, strict=True):
        start, end = (min(max(index, shift), shift + _MAX_COLUMNS) for index in (start, end))
        indent = 3 * (shift > 0) + cell_len(visible(text[shift:start]))
        underline = ("^" if mark.is_primary else "-") * max(cell_len(visible(text[start:end])), 1)
        label = f" {mark.label}" if mark.label and row == mark.rows[-1] else ""
        yield [gutter(width), (" " * indent, ""), (underline + label, mark.style)]


def _bounds(text: str, row: int, span: Span) -> tuple[int, int]:
    start = span.start.column - 1 if row == span.start.row else len(text) - len(text.lstrip())
    return start, span.end.column - 1 if row == span.end.row else len(text.rstrip())
