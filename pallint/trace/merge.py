"""Two depths that find one mistake give one finding."""

from collections.abc import Sequence

from pallint.findings import Finding, Place, Related
from pallint.trace.verdicts import EVIDENCE

_STRENGTH = ("static", "traced", "compiled", "simulated")
_VAGUE = ("trace-failed", "kernel-rejected")
_ABOUT_THE_RUN = ("internal-error", "partial-check", "launch-not-reached")
_API_RULES = ("removed-api", "unknown-keyword", "syntax-error")


def merge(static: Sequence[Finding], deeper: Sequence[Finding]) -> list[Finding]:
    """A static finding keeps its place and its fix, and gains the evidence that confirms it."""
    merged, rest = list(static), []
    for found in deeper:
        matches = [(_closeness(each, found), -index) for index, each in enumerate(static)]
        closeness, index = max(matches, default=(0, 0))
        if closeness:
            merged[-index] = _confirmed(merged[-index], found)
        else:
            rest.append(found)
    return merged + rest


def _overlap(one: Place, other: Place) -> bool:
    if one.filename != other.filename:
        return False
    return one.span.start <= other.span.end and other.span.start <= one.span.end


def _shares_row(one: Place, other: Place) -> bool:
    rows_meet = (
        one.span.start.row <= other.span.end.row and other.span.start.row <= one.span.end.row
    )
    return one.filename == other.filename and rows_meet


def _closeness(static: Finding, deeper: Finding) -> int:
    """How sure it is that two findings are one mistake; 0 if they are not."""
    if deeper.name in _ABOUT_THE_RUN:
        return 0
    static_places = [static.place, *(note.place for note in static.related)]
    deeper_places = [deeper.place, *(note.place for note in deeper.related)]
    if static.name == deeper.name:
        pairs = [(static.place, each) for each in deeper_places]
        pairs += [(each, deeper.place) for each in static_places]
        return (
            8 * _overlap(static.place, deeper.place)
            or 7 * _shares_row(static.place, deeper.place)
            or 6 * any(_shares_row(*pair) for pair in pairs)
            or 2 * (_is_at_launch(deeper) and _meets(static_places, deeper_places))
        )
    # JAX stops at its first error, and words it as it likes: an error that reading has found
    # at the same place is its cause.
    if static.severity != "error" or not _is_from_an_exception(deeper):
        return 0
    if _overlap(static.place, deeper.place) or (
        static.name in _API_RULES and _shares_row(static.place, deeper.place)
    ):
        return 5
    return int(
        deeper.name in _VAGUE and any(_overlap(each, deeper.place) for each in static_places)
    )


def _meets(some: Sequence[Place], others: Sequence[Place]) -> bool:
    return any(_overlap(one, other) for one in some for other in others)


def _is_at_launch(deeper: Finding) -> bool:
    return all(note.message != "the launch" for note in deeper.related)


def _is_from_an_exception(deeper: Finding) -> bool:
    return EVIDENCE.search(deeper.message) is not None or deeper.name in (*_VAGUE, *_API_RULES)


def _confirmed(static: Finding, deeper: Finding) -> Finding:
    if _STRENGTH.index(deeper.evidence) <= _STRENGTH.index(static.evidence):
        return static
    if static.name in _API_RULES:
        message = static.message  # JAX's own words add nothing to the API's history
    elif evidence := EVIDENCE.search(deeper.message):
        message = EVIDENCE.sub("", static.message) + evidence[0]
    else:
        message = deeper.message if deeper.name == static.name else static.message
    known = [static.place, *(note.place for note in static.related)]
    notes = [Related("it goes wrong here", deeper.place), *deeper.related]
    new = [note for note in notes if not any(_shares_row(note.place, each) for each in known)]
    is_certain = deeper.name == static.name and deeper.severity == "error"
    return static._replace(
        severity="error" if is_certain else static.severity,
        evidence=deeper.evidence,
        message=message,
        related=(*static.related, *new),
        fix=static.fix or (deeper.fix if deeper.place.filename == static.place.filename else None),
    )
