"""Turns the worker's records into findings."""

from collections.abc import Iterable, Sequence
from typing import cast

from pallint.catalog.rules import Rule, rule
from pallint.findings import Evidence, Finding, Place, Related
from pallint.trace.files import Files
from pallint.trace.findings import wording
from pallint.trace.findings.corrections import correction
from pallint.trace.findings.diagnose import is_about_absent_hardware, rule_for
from pallint.trace.findings.locate import functions, names, set_up
from pallint.worker.protocol import Context, Failure, Found, Location

LAUNCH_LABEL = "the launch"
_Key = tuple[str, Place]
_MOST_RELATED = 8
_MOST_CALLERS = 2
_MOST_FOLLOWED = 4  # related places whose names are followed to their values
# The likeliest first: if an error has no line of its own, the first clue is its place.
_CLUES = (
    functions.in_index_map,
    functions.in_kernel,
    functions.near_error,
    set_up.in_parts,
    set_up.in_arguments,
    set_up.in_calls,
)
# These help to mend an error, but are never its place.
_HINTS = (set_up.in_operands, set_up.in_settings, functions.under_jit, functions.in_signature)
# These fail where the ref is used, but what has to change is its declaration.
_ABOUT_THE_SET_UP = ("tiling-rank", "tiling-divisibility", "swizzle-mismatch")
# How the names start of the rules for which sizes and dtypes are beside the point.
_NOT_ABOUT_TYPES = (
    "debug-print",
    "index-map",
    "kernel-arity",
    "kernel-captures",
    "kernel-returns",
    "missing-",
    "python-control-flow",
    "ref-used-as-value",
    "removed-",
    "trace-failed",
    "unknown-",
    "when-loop",
)
_NOT_ABOUT_SIZES = ("missing-commit-smem", "result-stored-in-input")
_CHOOSE_A_TARGET = (
    "This is wrong on a TPU only, and the launch does not show its backend: "
    "choose one with `--target`."
)


class Collector:
    """The same mistake, met in several launches or on several chips, is one finding."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._found: dict[_Key, Finding] = {}
        self._chips: dict[_Key, list[str]] = {}
        self._rejections: dict[tuple[str, Location, str | None], _Key] = {}

    def findings(self, chosen_chips: Sequence[str]) -> list[Finding]:
        if len(set(chosen_chips)) < 2:
            return list(self._found.values())
        return [
            found._replace(message=f"{found.message} (on {', '.join(chips)})") if chips else found
            for found, chips in zip(self._found.values(), self._chips.values(), strict=True)
        ]

    def add_failure(self, failure: Failure, otherwise: Place) -> None:
        """`otherwise` is the place of a failure that has neither a line nor a launch."""
        context, known = failure.context, rule_for(failure)
        if context is None:
            self._add(self._outside_launch(failure, known, otherwise), None)
        elif is_about_absent_hardware(failure):
            message = f"not checked, for want of the right hardware: {wording.detail(failure.text)}"
            place = self._files.place(context.site)
            self._add(rule("partial-check").finding(place, message, evidence="traced"), context)
        else:
            finding = self._in_launch(failure, known or rule("kernel-rejected"), context)
            self._rejections[finding.name, context.site, context.chip] = finding.name, finding.place
            self._add(finding, context)

    def add_problem(self, found: Found) -> None:
        """Call this after the failures: a proof may be about what JAX has rejected anyway."""
        problem, context = found.problem, found.context
        place = self._files.place(problem.location or context.site)
        related = self._related((t, at) for t, at in problem.places[1:] if isinstance(at, Location))
        if problem.location and problem.rule not in _NOT_ABOUT_SIZES:
            for each in [place, *(note.place for note in related[:_MOST_FOLLOWED])]:
                related += names.constants_behind(each, self._files)
        if key := self._rejections.get((problem.rule, context.site, context.chip)):
            known = self._found[key]
            notes = [Related(problem.message, place), *known.related, *related]
            self._found[key] = known._replace(related=self._tidy(notes, known.place, context))
            return
        evidence = cast(Evidence, problem.evidence)
        finding = rule(problem.rule).finding(
            place, problem.message, evidence=evidence, cause=problem.cause, backend=context.backend
        )
        if not problem.is_certain:
            finding = finding._replace(severity="warning")
        self._add(finding._replace(related=self._tidy(related, place, context)), context)

    def _add(self, finding: Finding, context: Context | None) -> None:
        key = finding.name, finding.place
        known = self._found.setdefault(key, finding)
        is_stronger = finding.evidence == "simulated" and known.evidence != "simulated"
        if is_stronger or (known.severity == "note" and finding.severity != "note"):
            self._found[key] = finding
        chips = self._chips.setdefault(key, [])
        if context and context.chip and context.chip not in chips:
            chips.append(context.chip)

    def _outside_launch(self, failure: Failure, known: Rule | None, otherwise: Place) -> Finding:
        message, known = wording.outside_launch(failure, known), known or rule("trace-failed")
        place = otherwise
        if failure.trail:
            keyword = set_up.keyword_at_fault(failure, failure.trail[0], self._files)
            place = keyword or self._files.place(failure.trail[0])
        related = self._callers(failure.trail[1:])
        if not known.name.startswith(_NOT_ABOUT_TYPES):
            related += names.constants_behind(place, self._files)
        return known.finding(place, message, evidence="traced", related=self._tidy(related, place))

    def _in_launch(self, failure: Failure, known: Rule, context: Context) -> Finding:
        if functions.misuses_a_body(known.name, failure, context, self._files):
            known = rule("when-loop-misuse")
        place, related = self._located(failure, known, context)
        if not known.name.startswith(_NOT_ABOUT_TYPES):
            related += self._sizes_and_dtypes(failure, context, place, related)
        finding = known.finding(
            place,
            wording.in_launch(failure, known, context),
            evidence="compiled" if failure.stage == "compile" else "traced",
            backend=context.backend,
            related=self._tidy(related, place, context),
            fix=correction(failure, self._files),
        )
        if context.is_backend_assumed:
            return finding._replace(severity="note", help=_CHOOSE_A_TARGET)
        return finding

    def _located(
        self, failure: Failure, known: Rule, context: Context
    ) -> tuple[Place, list[Related]]:
        files = self._files
        clues = [clue for find in _CLUES for clue in find(known.name, failure, context, files)]
        given = self._related(failure.related)
        own = self._related(("it fails here", at) for at in failure.trail[:1])
        leads = [*clues, *own] if known.name in _ABOUT_THE_SET_UP else [*own, *clues]
        place = next((note.place for note in [*leads, *given]), files.place(context.site))
        call = failure.trail[0] if failure.trail else context.site
        place = set_up.keyword_at_fault(failure, call, files) or place
        hints = [hint for find in _HINTS for hint in find(known.name, failure, context, files)]
        return place, [*own, *given, *clues, *hints, *self._callers(failure.trail[1:])]

    def _sizes_and_dtypes(
        self, failure: Failure, context: Context, place: Place, related: Sequence[Related]
    ) -> list[Related]:
        text = f"{wording.detail(failure.text)} {failure.operation}"
        found = names.dtype_mentions(text, place, context, self._files)
        for each in [place, *(note.place for note in related[:_MOST_FOLLOWED])]:
            found += names.constants_behind(each, self._files)
        outer = [at for at in context.callers if at.row != context.site.row]
        return found + self._related(("with these arguments", at) for at in outer[:1])

    def _related(self, notes: Iterable[tuple[str, Location]]) -> list[Related]:
        return [Related(text, self._files.place(at)) for text, at in notes]

    def _callers(self, trail: Iterable[Location]) -> list[Related]:
        return self._related(("called from here", at) for at in dict.fromkeys(trail))[
            :_MOST_CALLERS
        ]

    def _tidy(
        self, related: Iterable[Related], place: Place, context: Context | None = None
    ) -> tuple[Related, ...]:
        """Each line once, and the launch last."""
        launch = self._files.place(context.site) if context else place
        distinct: dict[tuple[str, int, int], Related] = {}
        for note in related:
            if note.place not in (place, launch) and len(distinct) < _MOST_RELATED:
                start, end = note.place.span
                distinct.setdefault((note.place.filename, start.row, end.row), note)
        last = [Related(LAUNCH_LABEL, launch)] if launch != place else []
        return (*distinct.values(), *last)
