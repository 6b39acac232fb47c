"""Turns findings into text for people and for other tools."""

from collections.abc import Sequence

from pallint.findings import Finding
from pallint.source.loading import Documents

FOR_PEOPLE = ("full", "concise")


def render(
    findings: Sequence[Finding],
    output_format: str = "full",
    documents: Documents | None = None,
    *,
    color: bool = False,
    verbose: bool = False,
) -> str:
    """`verbose` shows every related place. Each format is imported only when it is asked for."""
    findings = findings if verbose else [each.briefly() for each in findings]
    documents = documents or Documents()
    if output_format == "full":
        from pallint.report.full import render_full

        return render_full(findings, documents, color)
    if output_format == "json":
        from pallint.report.json import render_json

        return render_json(findings)
    if output_format == "sarif":
        from pallint.report.sarif import render_sarif

        return render_sarif(findings)
    if output_format == "github":
        from pallint.report.github import render_github

        return render_github(findings)
    from pallint.report.concise import render_concise

    return render_concise(findings, color)
