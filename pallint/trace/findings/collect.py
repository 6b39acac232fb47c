"""Turns the worker's records into findings."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from pallint.catalog.rules import all_rules, rule
from pallint.findings import Finding, Place, Related, TimelineStep
from pallint.trace.findings import wording
from pallint.trace.findings.corrections import correction
from pallint.trace.findings.diagnose import Diagnosis, diagnose, is_about_absent_hardware
from pallint.trace.findings.locate.anchors import Locator
from pallint.trace.findings.locate.errors import ErrorPlaces, keyword_at_fault
from pallint.trace.findings.locate.gradients import fixed_gradient_dtypes
from pallint.trace.findings.locate.names import set_here
from pallint.trace.plan.outlines import Outlines
from pallint.worker.conventions import BACKEND_NAMES
from pallint.worker.protocol import Context, CutShort, Failure, FoundProblem, Location, Problem

_MOST_CALLERS = 2
_MOST_FOLLOWED = 4  # places whose sizes are followed to their values
_ByChip = dict[str | None, Finding]


class Collector:
    """The same mistake, met in several launches or on several chips, is one finding."""

    def __init__(self, outlines: Outlines, launching: Sequence[str] = ()) -> None:
        """`launching` are the files that hold launches."""
        self._launching = launching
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
        resolved = list(filter(None, (locator.resolve(*each) for each in problem.places)))
        named = [first for first, *_ in resolved] or [Related("", self._files.place(context.site))]
        place = named[0].place
        # Where the first places get their values tells more than the last places do.
        near = [note for _, *behind in resolved[: _MOST_FOLLOWED - 1] for note in behind]
        near += self._sizes(known.places, [*named[:1], *near[:1], *named[1:]], locator)
        notes = [*named[:_MOST_FOLLOWED], *near[:1], *named, *near, *chain(*resolved)]
        if by_chip := self._rejections.get((problem.rule, _call_of(context))):
            first = by_chip[context.chip]
            notes = [Related(problem.label or problem.message, place), *first.related, *notes]
            by_chip[context.chip] = first._replace(related=self._tidy(notes, first.place, context))
            return
        finding = known.finding(
            place,
            problem.message,
            evidence=problem.evidence,
            severity=None if problem.is_certain else "warning",
            cause=problem.cause,
            backend=context.assumed_backend or context.backend,
            help=problem.help,
            related=self._tidy(notes, place, context),
            label=problem.label,
        ).with_notes(*problem.notes)
        finding = finding._replace(timeline=self._timeline(problem), is_proved=problem.is_proved)
        is_portable = len(known.backends) in (0, len(BACKEND_NAMES)) and not known.help_on
        self._add(
            finding if is_portable or known.severity == "note" else _with_backend(finding, context),
            context.chip,
        )

    def _timeline(self, problem: Problem) -> tuple[TimelineStep, ...]:
        """That of a race. For a deadlock, the marked lines say who waits where."""
        steps = (each for each in problem.timeline if each.location or each.is_missing)
        return tuple(
            TimelineStep(
                each.actor, each.action, self._files.place(each.location) if each.location else None
            )
            for each in (() if problem.hangs else steps)
        )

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
        place = raised_at = notes[0].place if notes else otherwise
        files = dict.fromkeys([*(at.filename for at in failure.trail), *self._launching])
        dtypes = (
            c for name in files for c in fixed_gradient_dtypes(failure.text, self._files[name])
        )
        if known is None and (dtype := next(dtypes, None)):
            known, place = _cause("invalid-shape-argument", "gradient-dtype"), dtype.note("").place
            notes = [Related("the gradient meets the other dtype here", raised_at)]
        words = wording.words_of(failure, known)
        known = known or Diagnosis(rule("trace-failed"))
        sizes = self._sizes(known.entry.places, notes, locator)
        finding = known.rule.finding(
            place,
            words.message,
            evidence="traced",
            cause=known.cause_name,
            related=self._tidy([*notes, *self._callers(failure.trail[1:]), *sizes], place),
        )
        return _raised(finding, words.note, ("trace-failed", raised_at))

    def _in_launch(self, failure: Failure, known: Diagnosis, context: Context) -> Finding:
        locator = Locator(self._outlines, context, failure.trail)
        places = ErrorPlaces(locator, failure, context)
        known = next(_disguised(failure, places), known)
        if failure.stage != "compile" and places.has("empty block"):
            known = _cause("unsupported-block-dimension", "empty")
        blamed, hints = places.find(known.entry.places)
        help, label = known.workaround(failure.text, context.backend), ""
        if known.rule.name == "shape-mismatch" and (misfit := places.misfit()):
            blamed, help, label = [misfit[0], *blamed], misfit[1], misfit[0].message
        place = blamed[0].place if blamed else self._files.place(context.site)
        sizes = self._sizes(known.entry.places, [*blamed, *hints], locator)
        notes = [*blamed, *hints, *sizes, *self._callers(failure.trail[1:])]
        is_on_operation = bool(blamed) and blamed[0].message.startswith("with ")
        calls = [code.node for at in failure.trail[:1] for code in locator.code_of(at)]
        called = next(
            (ast.unparse(each.func) for each in calls if isinstance(each, ast.Call)), None
        )
        words = wording.words_of(failure, known, called)
        finding = known.rule.finding(
            place,
            words.message,
            evidence="compiled" if failure.stage == "compile" else "traced",
            cause=known.cause_name,
            backend=context.backend,
            help=help,
            related=self._tidy(notes, place, context),
            fix=correction(failure, self._files),
            label=blamed[0].message if is_on_operation else label,
        )
        finding = _raised(finding, words.note, ("kernel-rejected", place))
        if context.assumed_backend not in (None, context.backend):
            finding = finding._replace(severity="note")
        return finding if failure.stage == "trace" else _with_backend(finding, context)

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
        causes = _one_a_line(note for note in notes if note.place not in taken)
        return (*causes, *(note for note in way if note.place != place))


def _cause(name: str, cause: str) -> Diagnosis:
    return Diagnosis(rule(name), rule(name).cause(cause))


def _raised(finding: Finding, note: str, vague: tuple[str, Place]) -> Finding:
    """A release that did not know this error reported it under the `vague` rule and place."""
    return finding._replace(is_raised=True, replaces=(vague,)).with_notes(note)


def _with_backend(finding: Finding, context: Context) -> Finding:
    """Says which backend a launch that names none was judged for."""
    if context.assumed_backend is None:
        return finding
    advice = (
        f"The launch names no backend and was judged for {BACKEND_NAMES[context.assumed_backend]}, "
        "the likelier one: choose with `--target`, or give it a backend's `compiler_params`."
    )
    lead = "This is wrong on a TPU only." if finding.severity == "note" else finding.help
    return finding._replace(help=f"{lead} {advice}".strip())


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
    """Returns the gravest finding, with a note on the chips that share each set of figures."""
    ranked = sorted(by_chip.items(), key=lambda pair: _weight(pair[1]), reverse=True)
    first = ranked[0][1]
    if not names_chips or None in by_chip:
        return first
    alike: dict[str, list[str]] = {}
    for chip, finding in ranked:
        alike.setdefault(finding.message, []).append(str(chip))
    told = ((", ".join(chips), text) for text, chips in alike.items())
    return first.with_notes(*(f"on {on}" + f": {t}" * (t != first.message) for on, t in told))
