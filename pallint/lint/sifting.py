"""Decides which findings the user sees: selection, exclusions, suppressions and duplicates."""

from collections.abc import Container, Iterable, Iterator, Mapping

from pallint.findings import Finding, Span
from pallint.lint.jobs import FileResult
from pallint.lint.stale import invalid_findings, unused_findings
from pallint.lint.suppressions import Selector, Suppression, find_suppressions
from pallint.project.project import Project
from pallint.project.selection import ALWAYS_SELECTED
from pallint.source.document import Documents


def reading_order(finding: Finding) -> tuple[str, int, Span, str]:
    return finding.place.filename, finding.place.cell or 0, finding.place.span, finding.code


def static_findings(results: Mapping[str, FileResult]) -> list[Finding]:
    """One for each rule and place. A file's own account beats that of a file that imports it."""
    unique: dict[object, Finding] = {}
    for filename, result in results.items():
        for finding in result.findings:
            key = finding.code, finding.place, finding.name == "internal-error" and finding.message
            if finding.place.filename == filename or key not in unique:
                unique[key] = finding
    return list(unique.values())


def sift(
    project: Project,
    findings: Iterable[Finding],
    results: Mapping[str, FileResult],
    asked_for: Container[str] = (),
) -> list[Finding]:
    """What is left of `findings`, sorted, with findings about the suppressions in `results`.

    A finding outside `results` and `asked_for` is dropped if its file is excluded.
    """
    sieve = _Sieve(project, results)
    kept = [
        finding
        for finding in findings
        if (name := finding.place.filename) in results
        or name in asked_for
        or not project.excludes(name)
        if sieve.lets_through(finding)
    ]
    kept += filter(sieve.lets_through, list(sieve.stale_suppressions()))
    return sorted(kept, key=reading_order)


class _Sieve:
    def __init__(self, project: Project, results: Mapping[str, FileResult]) -> None:
        self._project, self._results = project, results
        self._suppressions = {name: result.suppressions for name, result in results.items()}
        self._used: dict[tuple[str, Suppression], set[Selector]] = {}

    def _suppressions_in(self, filename: str) -> tuple[Suppression, ...]:
        if filename not in self._suppressions:
            document = Documents().get(filename)
            self._suppressions[filename] = find_suppressions(document) if document else ()
        return self._suppressions[filename]

    def lets_through(self, finding: Finding) -> bool:
        filename = finding.place.filename
        is_hidden = finding.name in self._project.for_file(filename).disabled
        for suppression in self._suppressions_in(filename):
            if suppression.covers(finding):
                matching = {each for each in suppression.selectors if each.matches(finding)}
                self._used.setdefault((filename, suppression), set()).update(matching)
                is_hidden |= bool(matching)
        return not is_hidden

    def stale_suppressions(self) -> Iterator[Finding]:
        for filename, result in self._results.items():
            if any(finding.name in ALWAYS_SELECTED for finding in result.findings):
                continue  # the rules did not run
            for suppression in result.suppressions:
                used = self._used.get((filename, suppression), ())
                disabled = self._project.for_file(filename).disabled
                yield from invalid_findings(filename, suppression)
                yield from unused_findings(filename, suppression, used, disabled)
