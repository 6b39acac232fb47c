"""Decides which findings the user sees: selection, exclusions, suppressions and duplicates."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from pallint.findings import Finding, Place, Related, Span
from pallint.lint.jobs import FileResult
from pallint.lint.stale import invalid_findings, unused_findings
from pallint.lint.suppressions import VERBS, Selector, Suppression, find_suppressions
from pallint.project.project import Project
from pallint.project.selection import ALWAYS_SELECTED
from pallint.source.document import Cell
from pallint.source.loading import Documents

_Use = tuple[str, Selector, Cell]  # a rule's name in a comment of a file
_PARTICULARS = re.compile(r"`[^`]*`|\d+")


def reading_order(finding: Finding) -> tuple[str, int, Span, str]:
    return finding.place.filename, finding.place.cell or 0, finding.place.span, finding.code


def static_findings(results: Mapping[str, FileResult]) -> list[Finding]:
    """Returns one for each rule and place. A file's own beats that of its importer."""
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

    A finding outside `results` and `asked_for` is dropped if it is in an excluded source file.
    """
    sieve = _Sieve(project, results)
    in_scope = [
        finding
        for finding in findings
        if (name := finding.place.filename) in results
        or name in asked_for
        or finding.name == "trace-failed"  # it has kept other code from being checked
        or "site-packages" in name.split(os.sep)  # wherever the environment lies
        or not project.excludes(name)
    ]
    kept = list(filter(sieve.lets_through, _one_a_line(in_scope)))
    kept = [finding for finding in kept if not sieve.has_moved_from_a_comment(finding)]
    kept += filter(sieve.lets_through, list(sieve.stale_suppressions()))
    return sorted(kept, key=reading_order)


def _one_a_line(findings: Iterable[Finding]) -> list[Finding]:
    """Findings on one line that differ only in names and numbers are one, unless each has a fix."""
    kept: dict[object, Finding] = {}
    for each in sorted(findings, key=reading_order):
        filename, span, cell = each.place
        gist = _PARTICULARS.sub("", each.message)
        key: object = each.code, each.severity, filename, cell, span.start.row, gist
        if each.fix or each.severity == "note" or each.code.startswith("PAL0"):
            key = id(each)
        if (first := kept.setdefault(key, each)) is not each:
            kept[key] = first._replace(
                related=(Related(each.message, each.place), *first.related, *each.related),
                replaces=(*first.replaces, (each.name, each.place), *each.replaces),
            )
    return list(kept.values())


class _Sieve:
    def __init__(self, project: Project, results: Mapping[str, FileResult]) -> None:
        self._project, self._results = project, results
        self._suppressions = {name: result.suppressions for name, result in results.items()}
        self._used: set[_Use] = set()

    def _suppressions_in(self, filename: str) -> tuple[Suppression, ...]:
        if filename not in self._suppressions:
            document = Documents().get(filename)
            self._suppressions[filename] = find_suppressions(document) if document else ()
        return self._suppressions[filename]

    def _matching(self, names: Sequence[str], place: Place, *verbs: str) -> set[_Use]:
        return {
            (place.filename, selector, suppression.cell)
            for suppression in self._suppressions_in(place.filename)
            if suppression.verb.text in verbs and suppression.covers(place)
            for selector in suppression.selectors
            if selector.matches(names)
        }

    def lets_through(self, finding: Finding) -> bool:
        matching = self._matching(finding.names, finding.place, *VERBS)
        for name, place in finding.replaces:
            matching |= self._matching([name], place, "ignore")
        self._used |= matching
        selection = self._project.for_file(finding.place.filename).selection
        return not matching and selection.is_on(*finding.names)

    def has_moved_from_a_comment(self, finding: Finding) -> bool:
        """Whether a comment that hides nothing else stands at another end of the mistake.

        Which end comes first may change with the release, for a renamed or a traced finding.
        """
        if finding.evidence == "static" and not finding.formerly:
            return False
        ends = (self._matching(finding.names, place, "ignore") for _, place in finding.related)
        idle = next(filter(None, (matching - self._used for matching in ends)), set())
        self._used |= idle
        return bool(idle)

    def stale_suppressions(self) -> Iterator[Finding]:
        for filename, result in self._results.items():
            if any(finding.name in ALWAYS_SELECTED for finding in result.findings):
                continue  # the rules did not run
            for suppression in result.suppressions:
                selectors, cell = suppression.selectors, suppression.cell
                used = [each for each in selectors if (filename, each, cell) in self._used]
                selection = self._project.for_file(filename).selection
                yield from invalid_findings(filename, suppression)
                yield from unused_findings(filename, suppression, used, selection)
