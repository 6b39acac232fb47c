"""Reads `# pallint: ignore[...]` and `# pallint: ignore-file[...]` comments."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pallint.findings import Place, Position, Span
from pallint.project.selection import rules_matching
from pallint.source.document import Cell, Document

if TYPE_CHECKING:
    from pallint.lint.comments import Comment

DIRECTIVE = re.compile(
    r"\#[ \t]*pallint[ \t]*:[ \t]*(?P<verb>[\w-]*)(?:[ \t]*\[(?P<names>[^\]\#]*)\])?[^\#]*"
)
VERBS = ("ignore", "ignore-file")
ENTRY_VERBS = ("trace", "equals")
_SELECTOR = re.compile(r"[^,\s]+")


class Selector(NamedTuple):
    text: str
    span: Span

    def matches(self, names: Iterable[str]) -> bool:
        return not rules_matching(self.text).isdisjoint(names)


class Suppression(NamedTuple):
    """Any `# pallint:` comment but an entry to trace. One with an unknown verb hides nothing."""

    verb: Selector
    selectors: tuple[Selector, ...]
    cell: Cell
    span: Span
    removal: Span  # what to delete to be rid of it
    first_row: int
    last_row: int

    def covers(self, place: Place) -> bool:
        """For a place in the comment's own file."""
        if self.verb.text != "ignore":
            return self.verb.text == "ignore-file"
        _, (start, end), cell = place
        return cell == self.cell and start.row <= self.last_row and self.first_row <= end.row


def find_suppressions(document: Document) -> tuple[Suppression, ...]:
    found: list[Suppression] = []
    for cell, source in document.python_cells.items():
        if "pallint" in source.text:
            from pallint.lint.comments import Layout

            for comment in Layout(source).comments():
                found += _in_comment(comment, cell, source.line(comment.start.row))
    return tuple(found)


def _in_comment(comment: "Comment", cell: Cell, line: str) -> Iterator[Suppression]:
    row = comment.start.row

    def span(start: int, end: int) -> Span:
        return Span(Position(row, start + 1), Position(row, end + 1))

    for match in DIRECTIVE.finditer(line, comment.start.column - 1):
        if match["verb"] in ENTRY_VERBS:
            continue
        names = _SELECTOR.finditer(line, *match.span("names")) if match["names"] else ()
        before = line[: match.start()].rstrip()
        if match.end() < len(line):  # another tool's comment follows
            removal = span(*match.span())
        elif before:
            removal = span(len(before), len(line))
        else:
            removal = Span(Position(row, 1), Position(row + 1, 1))
        yield Suppression(
            Selector(match["verb"], span(*match.span("verb"))),
            tuple(Selector(name[0], span(*name.span())) for name in names),
            cell,
            span(match.start(), match.start() + len(match[0].rstrip())),
            removal,
            comment.first_row,
            comment.last_row,
        )
