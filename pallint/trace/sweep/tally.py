"""What the variants of one sweep have shown on one chip."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pallint.findings import Finding, Place
from pallint.trace.findings.blame import is_gap
from pallint.trace.plan.entries import Entry
from pallint.trace.rows import Description
from pallint.worker.protocol import (
    CheckedLaunch,
    Compared,
    Failure,
    FoundProblem,
    Point,
    Record,
    Tried,
    Variant,
    Witness,
)

_SHAPE = re.compile(r"\[([\d,]*)\]")


class VariantResult(NamedTuple):
    variant: Variant
    records: list[Record]
    findings: list[Finding]
    descriptions: list[Description]

    @property
    def launches(self) -> list[CheckedLaunch]:
        checked = (each for each in self.records if isinstance(each, CheckedLaunch))
        return [each for each in checked if each.description is None]

    @property
    def compared(self) -> Compared:
        told = (each for each in self.records if isinstance(each, Compared))
        return next(told, Compared(gap="the call or its reference fails"))

    @property
    def objection(self) -> Failure | None:
        """The function's own `raise` or `assert`."""
        failures = (each for each in self.records if isinstance(each, Failure))
        return next((each for each in failures if each.is_deliberate), None)


class Mistake(NamedTuple):
    finding: Finding  # in the smallest variant
    places: set[Place]  # in all variants
    results: list[VariantResult]


def is_about_capacity(finding: Finding) -> bool:
    return finding.name.endswith(("-capacity", "-shared-memory"))


def kind_of(finding: Finding) -> object:
    """Returns its rule. A launch may be left unchecked for several causes, which differ too."""
    return finding.name, finding.cause if finding.name == "partial-check" else None


def _identity(finding: Finding) -> tuple[object, Place]:
    """A launch overflows a memory only once, whichever buffer is the largest and gets marked."""
    launch = next((at for label, at in finding.related if label == "the launch"), finding.place)
    return kind_of(finding), launch if is_about_capacity(finding) else finding.place


class Tally:
    def __init__(self, entry: Entry, chip: str) -> None:
        self.entry, self.chip = entry, chip
        self.size: int | None = None
        self.is_cut_short = False  # variants hung
        self.other_records: list[Record] = []  # of no variant, such as a failed import
        self.results: list[VariantResult] = []
        self._most_launches = 0

    def add(self, results: Sequence[VariantResult]) -> None:
        self.results = sorted([*self.results, *results], key=lambda each: each.variant.point)
        self._most_launches = max((len(each.launches) for each in self.results), default=0)

    @property
    def checked(self) -> list[VariantResult]:
        """The smallest first, as all lists here."""
        return [each for each in self.results if not self.is_refused(each)]

    @property
    def refused(self) -> list[VariantResult]:
        return list(filter(self.is_refused, self.results))

    def history(self) -> tuple[Tried, ...]:
        shown: dict[Point, list[int]] = {}
        for number, mistake in enumerate(self.mistakes()):
            for result in mistake.results if mistake.finding.severity != "note" else ():
                shown.setdefault(result.variant.point, []).append(number)
        return tuple(self._tried(each, shown.get(each.variant.point, ())) for each in self.results)

    def mistakes(self) -> list[Mistake]:
        """Notes too."""
        found: dict[tuple[object, Place], Mistake] = {}
        for result in self.checked:
            for finding in result.findings:
                mistake = found.setdefault(_identity(finding), Mistake(finding, set(), []))
                mistake.places.add(finding.place)
                if not mistake.results or mistake.results[-1] is not result:
                    mistake.results.append(result)
        return list(found.values())

    def witnesses(self) -> Iterator[tuple[VariantResult, Witness]]:
        """Yields the smallest variant of each wrong result."""
        wrong = [each.results for each in self.mistakes() if each.finding.name == "wrong-result"]
        # Where another finding explains the wrong numbers, no `wrong-result` is shown.
        for results in wrong or [self.checked]:
            differing = ((each, w) for each in results if (w := each.compared.witness))
            yield from itertools.islice(differing, 1)

    def telling_records(self) -> Iterator[Record]:
        """Each mistake is met first in its smallest variant, which therefore words the finding."""
        yield from self.other_records
        smallest = {mistake.results[0].variant for mistake in self.mistakes()}
        for result in self.checked:
            is_telling = result.variant in smallest or not result.findings
            for record in result.records:
                if isinstance(record, Failure | FoundProblem):
                    yield from [record] if is_telling or is_gap(record) else ()
                elif not (self.entry.is_sweep and getattr(record, "description", None)):
                    yield record
        if not self.checked and self.refused:
            yield from self.refused[0].records

    def is_refused(self, result: VariantResult) -> bool:
        """An objection after the last launch is about its result, and so a failure."""
        if (objection := result.objection) is None:
            return False
        return objection.context is not None or len(result.launches) < max(self._most_launches, 1)

    def _tried(self, result: VariantResult, mistakes: Sequence[int]) -> Tried:
        if self.is_refused(result):
            return Tried(result.variant.point, is_refused=True)
        contexts = [each.context for each in result.launches]
        parts = (part for each in contexts for part in each.parts)
        shapes = (shape for each in contexts for shape in _SHAPE.findall("".join(each.operands)))
        return Tried(
            result.variant.point,
            mistakes=tuple(mistakes),
            blocks=tuple(sorted({size for part in parts for size in part.shape})),
            extents=tuple(sorted({int(n) for shape in shapes for n in shape.split(",") if n})),
        )
