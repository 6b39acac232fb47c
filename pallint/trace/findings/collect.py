"""Turns the worker's records into findings."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pallint.catalog.rules import all_rules, rule
from pallint.findings import Finding, Place, Related
from pallint.trace.findings import wording
from pallint.trace.findings.corrections import correction
from pallint.trace.findings.diagnose import Diagnosis, diagnose, is_about_absent_hardware
from pallint.trace.findings.former import with_former_names
from pallint.trace.findings.locate.anchors import Locator
from pallint.trace.findings.locate.errors import ErrorPlaces, keyword_at_fault
from pallint.trace.findings.locate.names import set_here
from pallint.trace.plan.outlines import Outlines
from pallint.worker.protocol import Context, CutShort, Failure, FoundProblem, Location

_MOST_RELATED = 8
_MOST_CALLERS = 2
_MOST_FOLLOWED = 4  # places whose sizes are followed to their values
_CHOOSE_A_TARGET = (
    "This is wrong on a TPU only, and the launch does not show its backend: "
    "choose one with `--target`."
)
_ByChip = dict[str | None, Finding]


class Collector:
    """The same mistake, met in several launches or on several chips, is one finding."""

    def __init__(self, outlines: Outlines) -> None:
        self._outlines, self._files = outlines, outlines.files
        self._found: dict[object, _ByChip] = {}
        self._rejections: dict[object, _ByChip] = {}

    def findings(self, chosen_chips: Sequence[str]) -> list[Finding]:
        return [_across_chips(each, len(set(chosen_chips)) > 1) for each in self._found.values()]

    def add_failure(self, failure: Failure, otherwise: Place) -> None:
        """`otherwise` is the place of a failure that has neither a line nor a launch."""
        context, known = failure.context, diagnose(failure)
        if context is None:
            self._add(self._outside_launch(failure, known, otherwise), None)
        elif is_about_absent_hardware(failure):
            message = f"not checked, for want of the right hardware: {wording.detail(failure.text)}"
            place = self._files.place(context.site)
            self._add(
                rule("partial-check").finding(place, message, evidence="traced"), context.chip
            )
        else:
            finding = self._in_launch(failure, known or Diagnosis(rule("kernel-rejected")), context)
            by_chip = self._add(finding, context.chip)
            self._rejections[finding.name, _call_of(context)] = by_chip

    def add_problem(self, found: FoundProblem) -> None:
        """Call this after the failures: a proof may be about what JAX has rejected anyway."""
        problem, context = found.problem, found.context
        known, locator = rule(problem.rule), Locator(self._outlines, context)
        notes = [note for label, at in problem.places for note in locator.resolve(label, at)]
        place = notes[0].place if notes else self._files.place(context.site)
        notes += self._sizes(known.places, notes, locator)
        if by_chip := self._rejections.get((problem.rule, _call_of(context))):
            first = by_chip[context.chip]
            notes = [Related(problem.message, place), *first.related, *notes]
            by_chip[context.chip] = first._replace(related=self._tidy(notes, first.place, context))
            return
        finding = known.finding(
            place,
            problem.message,
            evidence=problem.evidence,
            severity=None if problem.is_certain else "warning",
            cause=problem.cause,
            backend=context.backend,
            related=self._tidy(notes, place, context),
        )
        self._add(finding, context.chip)

    def add_ending(self, ending: CutShort) -> None:
        place = self._files.place(ending.location)
        related = self._tidy(
            [Related("zeros stand in here", self._files.place(ending.site))], place
        )
        note = rule("partial-check").finding(
            place, ending.message, evidence="traced", cause="stand-in", related=related
        )
        self._add(note, None)

    def _add(self, finding: Finding, chip: str | None) -> _ByChip:
        # One line may be left unchecked for several reasons.
        is_gap = rule(finding.name).severity == "note"
        key = finding.name, finding.place, is_gap and (finding.cause, finding.evidence)
        by_chip = self._found.setdefault(key, {})
        by_chip[chip] = max(by_chip.get(chip, finding), finding, key=_weight)
        return by_chip

    def _outside_launch(
        self, failure: Failure, known: Diagnosis | None, otherwise: Place
    ) -> Finding:
        locator = Locator(self._outlines, None, failure.trail)
        calls = [call for at in failure.trail[:1] for call in locator.code_of(at)]
        notes = [note for call in calls for note in keyword_at_fault(failure, call)]
        notes = notes or [Related("", self._files.place(at)) for at in failure.trail[:1]]
        place = notes[0].place if notes else otherwise
        words = wording.outside_launch(failure, known)
        known = known or Diagnosis(rule("trace-failed"))
        sizes = self._sizes(known.entry.places, notes, locator)
        finding = known.rule.finding(
            place,
            "".join(words),
            evidence="traced",
            cause=known.cause_name,
            related=self._tidy([*self._callers(failure.trail[1:]), *sizes], place),
        )
        return with_former_names(finding._replace(raised=words.error), failure)

    def _in_launch(self, failure: Failure, known: Diagnosis, context: Context) -> Finding:
        locator = Locator(self._outlines, context, failure.trail)
        places = ErrorPlaces(locator, failure, context)
        known = next(_disguised(failure, places), known)
        blamed, hints = places.find(known.entry.places)
        place = blamed[0].place if blamed else self._files.place(context.site)
        sizes = self._sizes(known.entry.places, [*blamed, *hints], locator)
        notes = [*blamed, *hints, *self._callers(failure.trail[1:]), *sizes]
        words = wording.in_launch(failure, known, context)
        finding = known.rule.finding(
            place,
            "".join(words),
            evidence="compiled" if failure.stage == "compile" else "traced",
            cause=known.cause_name,
            help=known.help(failure.text, context.backend),
            related=self._tidy(notes, place, context),
            fix=correction(failure, self._files),
        )._replace(raised=words.error)
        finding = with_former_names(finding, failure)
        if context.is_backend_assumed:
            return finding._replace(severity="note", help=_CHOOSE_A_TARGET)
        return finding

    def _sizes(
        self, places: Sequence[str], notes: Sequence[Related], locator: Locator
    ) -> list[Related]:
        followed = notes[:_MOST_FOLLOWED] if "sizes" in places else ()
        found = filter(None, (self._files.code_in(note.place) for note in followed))
        return set_here(size for code in found for size in locator.names.sizes(code.with_store))

    def _callers(self, trail: Iterable[Location]) -> list[Related]:
        callers = list(dict.fromkeys(trail))[:_MOST_CALLERS]
        return [Related("called from here", self._files.place(at)) for at in callers]

    def _way_here(self, context: Context) -> Iterator[Related]:
        """The outermost call that chose the launch's arguments, its test, and the launch."""
        launch = context.site.filename, context.site.row
        outside = (at for at in context.callers if (at.filename, at.row) != launch)
        calls = filter(None, map(self._files.code_at, outside))
        choosing = [call for call in calls if call.has_arguments]
        yield from (call.note("called from here") for call in choosing[-1:])
        frames = filter(None, map(self._files.code_at, context.callers if context.test else ()))
        functions = [each.at(f) for each in frames for f in each.file.scopes(each.node)[:-1]]
        yield from (each.note(f"in the test `{context.test}`") for each in functions[-1:])
        yield Related("the launch", self._files.place(context.site))

    def _tidy(
        self, notes: Iterable[Related], place: Place, context: Context | None = None
    ) -> tuple[Related, ...]:
        """Each line once, and the way to the launch last."""
        way = list(self._way_here(context)) if context else []
        taken = [place, *(note.place for note in way)]
        causes = _one_a_line(note for note in notes if note.place not in taken)[:_MOST_RELATED]
        return (*causes, *(note for note in way if note.place != place))


def _call_of(context: Context) -> object:
    """A helper may launch unrelated kernels from one site."""
    return context.site, context.kernel, context.callers, context.chip


def _one_a_line(notes: Iterable[Related]) -> list[Related]:
    distinct: dict[object, Related] = {}
    for note in notes:
        distinct.setdefault((note.place.filename, note.place.span.start.row), note)
    return list(distinct.values())


def _disguised(failure: Failure, places: ErrorPlaces) -> Iterator[Diagnosis]:
    """The rules whose mistake stands in the text, and shows only as this other error."""
    for each in all_rules():
        for word, pattern in each.disguises:
            if re.search(pattern, failure.text) and places.has(word):
                yield Diagnosis(each)


def _weight(finding: Finding) -> tuple[int, bool]:
    return ("note", "warning", "error").index(finding.severity), finding.evidence == "simulated"


def _across_chips(by_chip: _ByChip, names_chips: bool) -> Finding:
    """Chips share a sentence only if its figures are the same for them."""
    first, *others = sorted(by_chip.items(), key=lambda pair: _weight(pair[1]), reverse=True)
    if not names_chips or None in by_chip:
        return first[1]
    alike: dict[str, list[str]] = {}
    for chip, finding in [first, *others]:
        # An error names its chip only to say where it was met; a proof gives that chip's facts.
        words = finding.message.replace(str(chip), "") if finding.raised else finding.message
        alike.setdefault(words, []).append(str(chip))
    lines = [f"{by_chip[chips[0]].message} (on {', '.join(chips)})" for chips in alike.values()]
    message, raised = "\n".join(lines), first[1].raised
    lead = len(first[1].message) - len(raised or "")
    return first[1]._replace(message=message, raised=raised and message[lead:])
