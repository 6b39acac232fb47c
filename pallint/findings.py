"""Findings as plain data, the same for every depth of checking.

Rows and columns count from 1, in code points. Ends are exclusive. File names are absolute.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]
Evidence = Literal["static", "traced", "compiled", "simulated"]
Applicability = Literal["safe", "unsafe"]
MOST_RELATED = 4  # places that are shown, unless all are asked for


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


class TimelineStep(NamedTuple):
    """One thing that an actor does on the way to a race, or ought to do."""

    actor: str
    action: str
    place: Place | None  # None for a step that is missing


class Finding(NamedTuple):
    code: str
    name: str
    severity: Severity
    evidence: Evidence
    message: str  # one sentence: what is wrong
    help: str  # empty if the facts do not single out a remedy
    place: Place
    related: tuple[Related, ...] = ()  # the whole chain, the most telling first
    fix: Fix | None = None
    label: str = ""  # for its own marked line: the step, the device and the sizes
    notes: tuple[str, ...] = ()  # secondary text, such as JAX's own words
    timeline: tuple[TimelineStep, ...] = ()
    cause: str | None = None  # which of the causes on the rule's page
    is_raised: bool = False  # by JAX or a compiler, as opposed to read or proved
    is_proved: bool = False  # so what follows from it is already a part of it
    formerly: tuple[str, ...] = ()  # the rules that earlier releases reported it under
    # The rules and places of findings that it replaces. What would hide one of them hides it.
    replaces: tuple[tuple[str, Place], ...] = ()
    tests: tuple[str, ...] = ()  # of `launch-reached`: pytest's id of each

    @property
    def names(self) -> tuple[str, ...]:
        """What it answers to in settings, suppressions and baselines."""
        return self.name, *self.formerly

    def with_notes(self, *notes: str) -> "Finding":
        return self._replace(notes=tuple(dict.fromkeys(filter(None, (*self.notes, *notes)))))

    def briefly(self) -> "Finding":
        """Returns it with its most telling related places. One on a line of its own tells more."""
        rows = [(at.filename, at.cell, at.span.start.row) for at in self.places]
        ranks = sorted(range(1, len(rows)), key=lambda at: rows[at] in rows[:at])
        return self._replace(
            related=tuple(self.related[at - 1] for at in sorted(ranks[:MOST_RELATED]))
        )

    @property
    def places(self) -> list[Place]:
        return [self.place, *(note.place for note in self.related)]

    def moved(self, move: Callable[[Place], Place]) -> "Finding":
        """Returns it with each of its places moved."""
        return self._replace(
            place=move(self.place),
            related=tuple(Related(text, move(at)) for text, at in self.related),
            timeline=tuple(e._replace(place=e.place and move(e.place)) for e in self.timeline),
            replaces=tuple((name, move(at)) for name, at in self.replaces),
        )


FILE_START = Span(Position(1, 1), Position(1, 1))
