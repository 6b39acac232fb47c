"""Text on its way to a terminal: nothing from a user's file may act as a control sequence."""

import os
import re

from pallint.findings import Place
from pallint.source.folders import relative_to

SEVERITY_COLORS = {"error": "red", "warning": "yellow", "note": "cyan"}
# Controls, line separators, marks that reorder text, and the bytes of undecodable file names.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """On one line, with every control character spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.rstrip().expandtabs(4)) for line in text.split("\n")]


def one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, printable_lines(text))))


def short_path(filename: str) -> str:
    """Relative to the working folder if it lies inside."""
    return relative_to(filename, os.getcwd()) or filename


def location(place: Place) -> str:
    cell = f":cell {place.cell}" if place.cell else ""
    row, column = place.span.start
    return f"{printable(short_path(place.filename))}{cell}:{row}:{column}"
