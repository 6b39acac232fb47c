"""Splices edits into text."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable

from pallint.findings import Edit, Fix
from pallint.source.text import LINE_END, Source


def splice(source: Source, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """The text, or its part between two offsets, after `edits`. They must not overlap."""
    pieces, done = [], start
    # Where line ends are mixed, text that moves keeps its own.
    is_uniform = len(set(LINE_END.findall(source.text))) < 2
    for span, content in sorted(edits, key=lambda edit: edit.span):
        pieces += [source.text[done : source.offset(span.start)]]
        pieces += [LINE_END.sub(source.newline, content) if is_uniform else content]
        done = source.offset(span.end)
    return "".join(pieces) + source.text[done:end]


class EditSet:
    """The edits of fixes that can land together. An edit that two fixes share counts once."""

    def __init__(self) -> None:
        self.edits: list[Edit] = []  # in the order of the text

    def add(self, fix: Fix) -> bool:
        """Take the whole fix, or nothing if it touches an earlier one and so has to wait."""
        fresh = [edit for edit in fix.edits if edit not in self._near(edit)]
        if any(_touch(edit, other) for edit in fresh for other in self._near(edit)):
            return False
        for edit in fresh:
            insort(self.edits, edit, key=lambda each: each.span)
        return True

    def _near(self, edit: Edit) -> list[Edit]:
        first = bisect_left(self.edits, edit.span.start, key=lambda each: each.span.end)
        last = bisect_right(self.edits, edit.span.end, key=lambda each: each.span.start)
        return self.edits[first:last]


def _touch(one: Edit, other: Edit) -> bool:
    if one.span.start == one.span.end or other.span.start == other.span.end:
        # The order of an insertion and its neighbour would be a guess.
        return one.span.start <= other.span.end and other.span.start <= one.span.end
    return one.span.start < other.span.end and other.span.start < one.span.end
