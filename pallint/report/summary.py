"""The lines that close a report, and the table of --statistics."""

import json
import math
from collections import Counter
from collections.abc import Sequence

from pallint.findings import Finding
from pallint.phrases import counted
from pallint.project.project import Project
from pallint.report.terminal import SEVERITY_COLORS, location, printable, short_path
from pallint.trace.options import LaunchCounts

_MOST_UNREACHED = 3
_MOST_NAMED = 20  # lines of a list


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
    """The findings to show to a person, and the lines that stand for many unreached launches."""
    name = "launch-not-reached"
    unreached = [each for each in findings if each.name == name]
    if len(unreached) <= _MOST_UNREACHED or project.asks_for(name):
        return findings, []
    by_file: dict[str, list[str]] = {}
    for place in (each.place for each in unreached):
        row = f"cell {place.cell}:" * bool(place.cell) + str(place.span.start.row)
        by_file.setdefault(short_path(place.filename), []).append(row)
    line = f"{len(unreached)} launches in {counted(len(by_file), 'file')} were not reached; "
    line += f"{project.option_that_asks_for(name)} shows what to add for each:"
    places = [printable(f"{path}:{', '.join(rows)}") for path, rows in by_file.items()]
    if more := len(places[_MOST_NAMED:]):
        places[_MOST_NAMED:] = [f"and {counted(more, 'more file')}"]
    lines = [line, *(f"  {each}" for each in places)] if places[1:] else [f"{line} {places[0]}"]
    return [each for each in findings if each.name != name], lines


def reach_lines(reached: Sequence[Finding], project: Project) -> list[str]:
    """A line for each launch, with the tests that make it."""
    # A message that is too long for one line stands whole in the first note.
    lines = [f"{location(each.place)}: {(*each.notes, each.message)[0]}" for each in reached]
    if len(lines) <= _MOST_NAMED or project.asks_for(name := "launch-reached"):
        return lines
    more = counted(len(lines) - _MOST_NAMED, "more launch", "more launches")
    return [
        *lines[:_MOST_NAMED],
        f"Tests reach {more}; {project.option_that_asks_for(name)} shows each.",
    ]


def hidden_lines(found: Sequence[Finding], shown: Sequence[Finding]) -> list[str]:
    hidden = len(found) - len(shown)
    return [f"The baseline hides {counted(hidden, 'finding')}."] if hidden else []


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
