"""One JSON array, with ruff's field names."""

import json
from collections.abc import Sequence
from typing import Any

from pallint.findings import Finding, Fix, Place, Span, TimelineStep


def render_json(findings: Sequence[Finding]) -> str:
    return json.dumps([as_json(finding) for finding in findings], indent=2) + "\n"


def as_json(finding: Finding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "evidence": finding.evidence,
        "message": finding.message,
        "label": finding.label,
        "notes": finding.notes,
        "help": finding.help,
        **_place(finding.place),
        "related": [{"message": message, **_place(place)} for message, place in finding.related],
        "fix": _fix(finding.fix) if finding.fix else None,
        **({"timeline": list(map(_step, finding.timeline))} if finding.timeline else {}),
        **({"tests": finding.tests} if finding.tests else {}),
    }


def _step(step: TimelineStep) -> dict[str, Any]:
    return {"actor": step.actor, "action": step.action, "place": step.place and _place(step.place)}


def _place(place: Place) -> dict[str, Any]:
    return {"filename": place.filename, "cell": place.cell, **_span(place.span)}


def _span(span: Span) -> dict[str, Any]:
    return {"location": span.start._asdict(), "end_location": span.end._asdict()}


def _fix(fix: Fix) -> dict[str, Any]:
    edits = [{"content": edit.content, **_span(edit.span)} for edit in fix.edits]
    return {"applicability": fix.applicability, "message": fix.message, "edits": edits}
