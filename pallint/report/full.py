"""The default format: each finding with its code, its related places, help and the fix."""

import difflib
from collections.abc import Iterator, Sequence

from rich.color import ColorSystem
from rich.style import Style

from pallint.findings import Finding, Fix, Place, Position
from pallint.fix.edits import splice
from pallint.report.details import timeline_lines
from pallint.report.frames import GUTTER_STYLE, Line, Mark, clipped, frame, gutter
from pallint.report.terminal import SEVERITY_COLORS, location, one_line, printable_lines
from pallint.source.loading import Documents
from pallint.source.text import LINE_END, Source

_EVIDENCE = {"traced": "tracing", "compiled": "compiling", "simulated": "simulating"}
_MAX_PREVIEW_LINES = 12


def render_full(findings: Sequence[Finding], documents: Documents, color: bool) -> str:
    lines = (line for finding in findings for line in _describe(finding, documents))
    return "".join(_paint(line, color) + "\n" for line in lines)


def _paint(line: Line, color: bool) -> str:
    if not color:
        return "".join(text for text, _ in line).rstrip()
    return "".join(
        Style.parse(style).render(text, color_system=ColorSystem.STANDARD) for text, style in line
    )


def _describe(finding: Finding, documents: Documents) -> Iterator[Line]:
    style = f"bold {SEVERITY_COLORS[finding.severity]}"
    headline = one_line(finding.message)
    yield [(f"{finding.severity}[{finding.code}] {finding.name}", style), (f": {headline}", "bold")]
    width = len(str(max(place.span.end.row for place in finding.places) + 1))
    for index, (place, marks) in enumerate(_marks_by_file(finding, style)):
        yield [
            (" " * width + (":::" if index else "-->"), GUTTER_STYLE),
            (f" {location(place)}", ""),
        ]
        if source := documents.cell(place.filename, place.cell):
            yield from frame(source, marks, width)
        else:
            yield from ([gutter(width), (mark.label, "")] for mark in marks if mark.label)
    yield from _footnote("timeline", timeline_lines(finding), width)
    how = [f"found by {_EVIDENCE[finding.evidence]}"] if finding.evidence in _EVIDENCE else []
    for note in finding.notes or how:
        yield from _footnote("note", printable_lines(note), width)
    yield from _footnote("help", printable_lines(finding.help) if finding.help else [], width)
    if fix := finding.fix:
        title = "fix" if fix.applicability == "safe" else "unsafe fix"
        yield from _footnote(title, [one_line(fix.message)], width)
        if source := documents.cell(finding.place.filename, finding.place.cell):
            yield from list(_preview(source, fix, width))[:_MAX_PREVIEW_LINES]
    yield []


def _marks_by_file(finding: Finding, style: str) -> list[tuple[Place, list[Mark]]]:
    """Each file or cell with its first place, the finding's own file first."""
    groups: dict[object, tuple[Place, list[Mark]]] = {}
    marks = [(finding.place, Mark(finding.place.span, one_line(finding.label), True, style))]
    for message, place in finding.related:
        marks.append((place, Mark(place.span, one_line(message), False, GUTTER_STYLE)))
    for place, mark in marks:
        groups.setdefault((place.filename, place.cell), (place, []))[1].append(mark)
    return list(groups.values())


def _footnote(title: str, lines: Sequence[str], width: int) -> Iterator[Line]:
    for index, text in enumerate(lines):
        if index:
            yield [(" " * (width + len(title) + 5) + text, "")]
        else:
            yield [gutter(width, sign="="), (f"{title}: ", "bold"), (text, "")]


def _preview(source: Source, fix: Fix, width: int) -> Iterator[Line]:
    """Only the rows that the edits touch are compared."""
    first = min((edit.span.start.row for edit in fix.edits), default=1)
    last = max((edit.span.end.row for edit in fix.edits), default=1)
    start, end = source.offset(Position(first, 1)), source.offset(Position(last + 1, 1))
    old = LINE_END.split(source.text[start:end])
    new = LINE_END.split(splice(source, fix.edits, start, end))
    for tag, *bounds in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            for row in range(*bounds[:2]):
                yield [gutter(width, first + row, "-"), (clipped(old[row]), "red")]
            for row in range(*bounds[2:]):
                yield [gutter(width, first + row, "+"), (clipped(new[row]), "green")]
