"""One line for each finding."""

from collections.abc import Sequence

import click

from pallint.findings import Finding
from pallint.report.terminal import SEVERITY_COLORS, location, one_line


def render_concise(findings: Sequence[Finding], color: bool) -> str:
    lines = []
    for finding in findings:
        place, label = location(finding.place), f"{finding.severity}[{finding.code}]"
        if color:
            place = click.style(place, bold=True)
            label = click.style(label, fg=SEVERITY_COLORS[finding.severity], bold=True)
        facts = f" ({finding.label})" if finding.label else ""
        lines.append(f"{place}: {label} {finding.name}: {one_line(finding.message + facts)}\n")
    return "".join(lines)
