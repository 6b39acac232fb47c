"""Splices edits into text."""

from collections.abc import Iterable

from pallint.findings import Edit, Fix
from pallint.source.text import LINE_END, Source


def splice(source: Source, edits: Iterable[Edit]) -> str:
    """The text after `edits`, which must not overlap."""
    pieces, done = [], 0
    for span, content in sorted(edits, key=lambda edit: edit.span):
        pieces += [source.text[done : source.offset(span.start)]]
        pieces += [LINE_END.sub(source.newline, content)]
        done = source.offset(span.end)
    return "".join(pieces) + source.text[done:]


class EditSet:
    """The edits of fixes that can land together. An edit that two fixes share counts once."""

    def __init__(self) -> None:
        self.edits: list[Edit] = []

    def add(self, fix: Fix) -> bool:
        """Take the whole fix, or nothing if it touches an earlier one and so has to wait."""
        fresh = [edit for edit in fix.edits if edit not in self.edits]
        if any(_touch(edit, other) for edit in fresh for other in self.edits):
            return False
        self.edits += fresh
        return True


def _touch(one: Edit, other: Edit) -> bool:
    if one.span.start == one.span.end or other.span.start == other.span.end:
        # The order of an insertion and its neighbour would be a guess.
        return one.span.start <= other.span.end and other.span.start <= one.span.end
    return one.span.start < other.span.end and other.span.start < one.span.end
