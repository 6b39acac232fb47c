"""Findings as plain data, the same for every depth of checking.

Rows and columns count from 1, in code points. Ends are exclusive. File names are absolute.
"""

from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
Evidence = Literal["static", "traced", "compiled", "simulated"]
Applicability = Literal["safe", "unsafe"]


class Position(NamedTuple):
    row: int
    column: int


class Span(NamedTuple):
    start: Position
    end: Position


class Place(NamedTuple):
    filename: str
    span: Span
    cell: int | None = None


class Edit(NamedTuple):
    """Replaces `span` with `content`, whose line ends are those of the file."""

    span: Span
    content: str


class Fix(NamedTuple):
    """Edits to the file of the finding. They land together or not at all."""

    applicability: Applicability
    message: str
    edits: tuple[Edit, ...]


class Related(NamedTuple):
    message: str
    place: Place


class Finding(NamedTuple):
    code: str
    name: str
    severity: Severity
    evidence: Evidence
    message: str
    help: str
    place: Place
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    cause: str | None = None  # which of the causes on the rule's page
    raised: str | None = None  # if JAX raised an error: the end of the message that quotes it
    formerly: tuple[str, ...] = ()  # the rules that earlier releases reported it under
    tests: tuple[str, ...] = ()  # of `launch-reached`: pytest's id of each

    @property
    def names(self) -> tuple[str, ...]:
        """What it answers to in settings, suppressions and baselines."""
        return self.name, *self.formerly


FILE_START = Span(Position(1, 1), Position(1, 1))
