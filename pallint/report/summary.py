"""The lines that close a report, and the table of --statistics."""

import json
import math
from collections import Counter
from collections.abc import Sequence

from pallint.findings import Finding
from pallint.phrases import counted
from pallint.project.project import Project
from pallint.project.selection import rules_matching
from pallint.report.terminal import SEVERITY_COLORS
from pallint.trace.options import LaunchCounts

_MOST_UNREACHED = 3


def summary_lines(findings: Sequence[Finding], counts: LaunchCounts | None = None) -> list[str]:
    """`counts` are those of a deeper check, which has passed only if it has left nothing out."""
    if not findings:
        is_whole = counts is None or counts.percent_in_full == 100
        return ["All checks passed!" if is_whole else "Found nothing in what was checked."]
    severities: Counter[str] = Counter(finding.severity for finding in findings)
    totals = [counted(severities[name], name) for name in SEVERITY_COLORS if severities[name]]
    lines = [f"Found {', '.join(totals)}."]
    fixes = Counter(finding.fix.applicability for finding in findings if finding.fix)
    if fixes["safe"]:
        more = f" ({fixes['unsafe']} more with `--unsafe`)" if fixes["unsafe"] else ""
        lines.append(f"{fixes['safe']} fixable with `pallint fix --apply`{more}.")
    elif fixes["unsafe"]:
        lines.append(f"{fixes['unsafe']} fixable with `pallint fix --apply --unsafe`.")
    return lines


def folded(findings: Sequence[Finding], project: Project) -> tuple[Sequence[Finding], list[str]]:
    """The findings to show to a person, and a line that stands for many unreached launches."""
    name, layers = "launch-not-reached", (project.choices.layer, project.settings.layer)
    unreached = [each for each in findings if each.name == name]
    selectors = (word for each in layers for word in (*(each.select or ()), *each.extend_select))
    if len(unreached) <= _MOST_UNREACHED or frozenset([name]) in map(rules_matching, selectors):
        return findings, []
    files = counted(len({each.place.filename for each in unreached}), "file")
    line = f"{len(unreached)} launches in {files} were not reached; `--extend-select {name}` shows"
    return [each for each in findings if each.name != name], [f"{line} what to add for each."]


def shortfall(counts: LaunchCounts | None, fail_under: float | None) -> str | None:
    """Why the gate fails, if it does."""
    percent = counts.percent_in_full if counts else 0
    if percent >= (fail_under or 0):
        return None
    if counts is None:
        return "--fail-under: reading checks no launch in full; add --trace"
    # Rounding up could show the very share that was asked for.
    share = f"{math.floor(percent * 10) / 10:g}%"
    return f"{share} of the launches were checked in full, and {fail_under:g}% must be"


def render_statistics(findings: Sequence[Finding], as_json: bool) -> str:
    """How often each rule fired, the most frequent first."""
    counts = Counter((finding.code, finding.name) for finding in findings)
    fixable = Counter(
        each.code for each in findings if each.fix and each.fix.applicability == "safe"
    )
    rows = sorted(counts.items(), key=lambda row: (-row[1], row[0]))
    if as_json:
        table = [
            {"code": code, "name": name, "count": count, "fixable_count": fixable[code]}
            for (code, name), count in rows
        ]
        return json.dumps(table, indent=2) + "\n"
    width = len(str(max(counts.values(), default=0)))
    return "".join(
        f"{count:>{width}}\t{code}\t[{'*' if fixable[code] else ' '}] {name}\n"
        for (code, name), count in rows
    )
