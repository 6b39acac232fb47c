"""Edits that add suppression comments."""

from collections.abc import Container, Iterable, Iterator, Sequence

from pallint.catalog.rules import rule
from pallint.findings import Edit, Finding, Fix, Place, Position, Span
from pallint.fix.fixer import Plan, Refusal, apply_fixes, starting_points
from pallint.lint.comments import Layout
from pallint.lint.outcome import Outcome
from pallint.lint.sifting import static_findings
from pallint.lint.suppressions import DIRECTIVE
from pallint.project.discovery import Input
from pallint.project.selection import ALWAYS_SELECTED
from pallint.source.document import Document
from pallint.source.loading import Documents
from pallint.source.text import Source

# Hiding these would only hide that something is unchecked, or that a comment is wrong.
_NEVER_IGNORED = ALWAYS_SELECTED | {"unused-suppression", "invalid-suppression"}


def can_ignore(finding: Finding) -> bool:
    return finding.name not in _NEVER_IGNORED


def ignore_edit(source: Source, layout: Layout, row: int, names: Iterable[str]) -> Edit:
    """Adds `names` to the suppression at the end of the line, or starts one."""
    row = layout.row_for_comment(row)
    line, listed = source.line(row), ", ".join(sorted(set(names)))
    start, end, content = len(line.rstrip()), len(line), f"  # pallint: ignore[{listed}]"
    for match in DIRECTIVE.finditer(line, len(line) - len(layout.comment_on(row) or "")):
        if match["verb"] == "ignore" and (present := (match["names"] or "").rstrip(", \t")):
            start = end = match.start("names") + len(present)
            content = f", {listed}"
    return Edit(Span(Position(row, start + 1), Position(row, end + 1)), content)


def plan_ignores(inputs: Sequence[Input], outcome: Outcome) -> Plan:
    by_file: dict[str, list[Finding]] = {}
    for finding in filter(can_ignore, outcome.findings):
        by_file.setdefault(finding.place.filename, []).append(finding)
    starts, refusals = starting_points([i for i in inputs if i.filename in by_file], outcome)
    documents = Documents({name: start.before for name, start in starts.items()})
    read = {(each.name, each.place) for each in static_findings(outcome.reading.results)}
    changes = []
    for name, start in starts.items():
        try:
            if document := documents.get(name):
                ignored = _with_ignore_fixes(document, by_file[name], read)
                changes.append(apply_fixes(start, ignored))
        except Refusal as refusal:
            refusals[name] = str(refusal)
    return Plan(changes, refusals)


def _with_ignore_fixes(
    document: Document, findings: Sequence[Finding], read: Container[tuple[str, Place]]
) -> Iterator[Finding]:
    """Yields the findings with fixes that add comments. `read` need no deeper check."""
    for cell, python in document.python_cells.items():
        layout = Layout(python)
        by_row: dict[int, list[Finding]] = {}
        for finding in findings:
            if finding.place.cell == cell:
                row = layout.row_for_comment(finding.place.span.start.row)
                by_row.setdefault(row, []).append(finding)
        for row, here in by_row.items():
            names = {each.name for each in here}
            # A plain check would look for these, find nothing, and call the comment unused.
            deeper = (each.name for each in here if (each.name, each.place) not in read)
            if any("static" in rule(name).evidence for name in deeper):
                names.add("unused-suppression")
            edit = ignore_edit(document.cells[cell], layout, row, names)
            yield from (each._replace(fix=Fix("safe", "Ignore", (edit,))) for each in here)
