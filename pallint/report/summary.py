"""The lines that close a report, and the table of --statistics."""

import json
from collections import Counter
from collections.abc import Sequence

from pallint.findings import Finding
from pallint.phrases import counted
from pallint.report.terminal import SEVERITY_COLORS


def summary_lines(findings: Sequence[Finding]) -> list[str]:
    if not findings:
        return ["All checks passed!"]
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
