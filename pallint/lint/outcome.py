"""A whole static check, and what any check hands to a report."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pallint.findings import Finding, Place
from pallint.lint.reading import Reading, Runner, read_inputs
from pallint.lint.sifting import sift, static_findings
from pallint.project.discovery import Input
from pallint.project.project import Project
from pallint.trace.options import LaunchCounts


class Outcome(NamedTuple):
    findings: list[Finding]
    reading: Reading
    counts: LaunchCounts | None = None  # None if the files were only read
    remarks: Sequence[str] = ()
    warnings: Sequence[str] = ()
    stopped_by: int | None = None  # the signal with which the user ended the program
    traced_in_full: frozenset[str] | None = None  # files; None if they were only read
    reached: Sequence[Finding] = ()  # the `launch-reached` notes, which are no part of `findings`
    witness_tests: Sequence[str] = ()

    @property
    def coverage_lines(self) -> list[str]:
        return [] if self.counts is None else [str(self.counts), *self.remarks]


def check_inputs(
    project: Project, inputs: Sequence[Input], runner: Runner | None = None
) -> Outcome:
    """Never imports jax or the user's code."""
    reading = read_inputs(project, inputs, runner)
    findings = sift(project, static_findings(reading.results), reading.results, reading.stamps)
    return Outcome(findings, reading)


def exit_code(findings: Sequence[Finding]) -> int:
    if any(finding.name == "internal-error" for finding in findings):
        return 2
    return int(any(finding.severity != "note" for finding in findings))


def without_echoes(findings: Sequence[Finding]) -> list[Finding]:
    """Leaves out what a mistake that is shown explains: a wrong result, or a note on its place."""

    def rows(places: Iterable[Place]) -> set[tuple[str, int]]:
        return {
            (at.filename, row)
            for at in places
            for row in range(at.span.start.row, at.span.end.row + 1)
        }

    def launches(finding: Finding) -> list[Place]:
        return [at for label, at in finding.related if "launch" in label]

    others = [f for f in findings if f.name != "wrong-result" and f.severity != "note"]
    faulty = rows(at for each in others for at in each.places)
    rejected = {
        (each.place.filename, each.place.span.start.row)
        for each in others
        if each.severity == "error"
    }

    def is_echo(each: Finding) -> bool:
        if (each.name, each.cause) == ("partial-check", "release"):
            return (each.place.filename, each.place.span.start.row) in rejected
        is_explained = (each.name, each.cause) == ("wrong-result", "explained")
        return is_explained and bool(faulty & rows([each.place, *launches(each)]))

    return [each for each in findings if not is_echo(each)]
