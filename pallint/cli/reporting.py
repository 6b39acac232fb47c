"""Prints an outcome in the chosen format, and picks the exit code."""

import sys
from collections.abc import Sequence
from typing import TextIO

from pallint.cli.options import Output
from pallint.cli.streams import say, wants_color, write, write_file
from pallint.errors import PallintError
from pallint.lint.baseline import baseline_file, without_baseline, write_baseline
from pallint.lint.outcome import Outcome, exit_code, without_echoes
from pallint.lint.sifting import reading_order
from pallint.phrases import counted
from pallint.project.project import Project
from pallint.report import FOR_PEOPLE, render
from pallint.report.summary import (
    folded,
    hidden_lines,
    reach_lines,
    render_statistics,
    shortfall,
    summary_lines,
)
from pallint.report.terminal import printable, short_path
from pallint.source.loading import Documents


def report(
    project: Project,
    output: Output,
    outcome: Outcome,
    documents: Documents,
    remarks: Sequence[str] = (),
    stream: TextIO | None = None,
) -> int:
    """Prints the findings and the closing lines with `remarks`, and returns the exit code."""
    stream = stream or sys.stdout
    findings, remarks = outcome.findings, list(remarks)
    if not output.no_baseline and (baseline := baseline_file(project, output.baseline)):
        findings = without_baseline(findings, baseline, documents)
        remarks += hidden_lines(outcome.findings, findings)
    findings = without_echoes(findings)
    remarks += outcome.coverage_lines
    for warning in outcome.warnings:
        say(warning, "warning")

    output_format = output.output_format or project.settings.output_format
    if output.statistics and output_format not in (*FOR_PEOPLE, "json"):
        raise PallintError(f"--statistics has no {output_format} format")
    if output.statistics:
        text = render_statistics(findings, as_json=output_format == "json")
    else:
        color = not output.output_file and wants_color(stream, output.color)
        shown, fold = folded(findings, project) if output_format in FOR_PEOPLE else (findings, [])
        if output_format == "json":
            shown = sorted([*shown, *outcome.reached], key=reading_order)
        text = render(shown, output_format, documents, color=color, verbose=output.verbose)
        text += "".join(f"{line}\n" for line in fold)
    if output_format in FOR_PEOPLE and not output.quiet:
        is_idle = not (findings or outcome.counts or outcome.reading.has_files)
        summary = ["No file was checked."] if is_idle else summary_lines(findings, outcome.counts)
        closing = [*reach_lines(outcome.reached, project), *summary, *remarks]
        text += "".join(f"{printable(line)}\n" for line in closing)
    if output.output_file:
        write_file(output.output_file, text.encode(errors="backslashreplace"))
    else:
        write(stream, text)
    if remarks and output_format not in FOR_PEOPLE and not output.quiet:
        say("\n".join(remarks))
    return final_code(exit_code(findings), outcome, output)


def accept_and_report(
    project: Project, output: Output, outcome: Outcome, documents: Documents, run: str
) -> int:
    """The exit code for what is left once the findings of `run` are in the baseline."""
    filename, count = write_baseline(project, output.baseline, run, outcome, documents)
    say(f"Wrote {counted(count, 'finding')} to {short_path(filename)}.")
    return report(project, output._replace(baseline=filename), outcome, documents)


def final_code(code: int, outcome: Outcome, output: Output) -> int:
    """The exit code after --fail-under and --exit-zero."""
    if reason := shortfall(outcome.counts, output.fail_under):
        say(reason, "error")
        code = max(code, 1)
    return 0 if output.exit_zero and code == 1 else code
