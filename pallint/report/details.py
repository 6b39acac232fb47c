"""What a finding says besides its message, as plain lines."""

from pallint.findings import Finding, Place
from pallint.report.terminal import location, printable


def detail_lines(finding: Finding) -> list[str]:
    """Returns the label, the timeline and the notes, for a format that draws no code."""
    notes = (f"note: {each}" for each in finding.notes)
    return list(filter(None, [finding.label, *timeline_lines(finding), *notes]))


def timeline_lines(finding: Finding) -> list[str]:
    """Returns a row for each step: where it stands, who does it, and what."""

    def where(place: Place | None) -> str:
        if place is None:
            return "MISSING"
        is_near = (place.filename, place.cell) == (finding.place.filename, finding.place.cell)
        return f"line {place.span.start.row}" if is_near else location(place).rpartition(":")[0]

    rows = [(where(place), actor, action) for actor, action, place in finding.timeline]
    widths = [max((len(row[at]) for row in rows), default=0) for at in (0, 1)]
    return [printable(f"{at:<{widths[0]}}  {who:<{widths[1]}}  {what}") for at, who, what in rows]
