"""SARIF 2.1.0, with each rule's page as its help."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pallint import __version__
from pallint.catalog.rules import Rule, rule
from pallint.findings import Finding, Fix, Place, Span
from pallint.report.details import detail_lines
from pallint.report.pages import rule_page
from pallint.source.folders import path_in_repository, repository_top

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_ROOT = "SRCROOT"
_IN_MESSAGE = str.maketrans({"{": "{{", "}": "}}"})  # single ones mark a placeholder
_IN_LINK = str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\"})
Json = dict[str, Any]


def render_sarif(findings: Sequence[Finding]) -> str:
    rules = sorted({rule(finding.name) for finding in findings})
    indexes = {each.name: index for index, each in enumerate(rules)}
    driver = {"name": "pallint", "version": __version__, "rules": list(map(_rule, rules))}
    # Code scanning takes every path to count from the top of the repository.
    top = repository_top(os.getcwd()) or os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {_ROOT: {"uri": Path(top).as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, indexes[finding.name], top) for finding in findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(described: Rule) -> Json:
    return {
        "id": described.code,
        "name": described.name,
        "shortDescription": {"text": described.summary},
        "fullDescription": {"text": f"{described.summary} {described.help}"},
        "help": {"text": described.help, "markdown": rule_page(described)},
        "defaultConfiguration": {"level": described.severity},
    }


def _result(finding: Finding, rule_index: int, top: str) -> Json:
    # GitHub shows a related place only where the message links to it.
    links = (
        f"[{text.translate(_IN_LINK)}]({index})"
        for index, (text, _) in enumerate(finding.related, 1)
    )
    details = (each.translate(_IN_LINK) for each in detail_lines(finding))
    result = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message("\n".join([finding.message, *details, *links]), finding.place),
        "locations": [_location(finding.place, top)],
        "relatedLocations": [
            {"id": index, "message": _message(message, place), **_location(place, top)}
            for index, (message, place) in enumerate(finding.related, 1)
        ],
        "properties": {"evidence": finding.evidence, "help": finding.help},
    }
    if finding.fix and finding.fix.edits and finding.place.cell is None:
        result["fixes"] = [_fix(finding.fix, _artifact(finding.place.filename, top))]
    return result


def _message(text: str, place: Place | None = None) -> Json:
    cell = f"Cell {place.cell}, line {place.span.start.row}: " if place and place.cell else ""
    return {"text": cell + text.translate(_IN_MESSAGE)}


def _location(place: Place, top: str) -> Json:
    # A region counts in the file, and a cell's rows are not those of the notebook's JSON.
    region = {"startLine": 1} if place.cell else _region(place.span)
    artifact = _artifact(place.filename, top)
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _artifact(filename: str, top: str) -> Json:
    if below := path_in_repository(filename, top):
        return {"uri": quote(os.fsencode(below)), "uriBaseId": _ROOT}
    return {"uri": Path(filename).as_uri()}


def _region(span: Span) -> Json:
    keys = ("startLine", "startColumn", "endLine", "endColumn")
    return dict(zip(keys, (*span.start, *span.end), strict=True))


def _fix(fix: Fix, artifact: Json) -> Json:
    replacements = [
        {"deletedRegion": _region(span), "insertedContent": {"text": content}}
        for span, content in fix.edits
    ]
    return {
        "description": _message(fix.message),
        "artifactChanges": [{"artifactLocation": artifact, "replacements": replacements}],
        "properties": {"applicability": fix.applicability},
    }
