"""Workflow commands, which GitHub Actions shows as annotations."""

import os
from collections.abc import Sequence

from pallint.findings import Finding
from pallint.report.details import detail_lines
from pallint.report.terminal import location, printable, printable_lines, short_path
from pallint.source.folders import path_in_repository

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render_github(findings: Sequence[Finding]) -> str:
    return "".join(map(_annotation, findings))


def _annotation(finding: Finding) -> str:
    filename, (start, end), cell = finding.place
    workspace = os.environ.get("GITHUB_WORKSPACE")
    properties: dict[str, object] = {
        "title": f"pallint ({finding.code} {finding.name})",
        "file": (workspace and path_in_repository(filename, workspace)) or short_path(filename),
    }
    if cell is None:  # a cell's rows are not those of the notebook's JSON
        properties |= {"line": start.row, "endLine": end.row}
        if start.row == end.row:  # GitHub rejects columns on a span of several lines
            properties |= {"col": start.column, "endColumn": end.column}
    lines = [f"{location(finding.place)}: {finding.code} {finding.message}", *detail_lines(finding)]
    lines += [f"{location(place)}: {message}" for message, place in finding.related]
    lines += [f"help: {finding.help}"] if finding.help else []
    message = "\n".join(printable_lines("\n".join(lines))).translate(_IN_MESSAGE)
    listed = ",".join(
        f"{key}={printable(str(value).translate(_IN_PROPERTY))}"
        for key, value in properties.items()
    )
    return f"::{_LEVELS[finding.severity]} {listed}::{message}\n"
