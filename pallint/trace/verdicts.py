"""Turns the worker's records into findings."""

import re
from collections.abc import Iterable, Sequence

from pallint.catalog.rules import Rule, rule
from pallint.findings import Evidence, Finding, Place, Related
from pallint.trace.clues import functions, names, set_up
from pallint.trace.corrections import correction
from pallint.trace.diagnose import detail, is_about_absent_hardware, rule_for
from pallint.trace.places import Files
from pallint.trace.worker.records import Context, Failure, Found, Location

# The half of a message that only tracing knows; `merge` carries it over.
EVIDENCE = re.compile(r"; (?:traced|tracing|lowering|compiling) .*", re.S)
_MOST_RELATED = 8
_MOST_OPERANDS = 4
_MOST_CALLERS = 2
_STAGE_VERBS = {"trace": "tracing", "lower": "lowering", "compile": "compiling"}
# The likeliest first: if an error has no line of its own, the first clue is its place.
_CLUES = (
    functions.in_index_map,
    functions.in_kernel,
    functions.near_error,
    set_up.in_parts,
    set_up.in_arguments,
    set_up.in_calls,
)
_PROPER_NAMES = ("JAX", "Python", "Pallas", "Mosaic", "Triton", "SMEM")
# These fail where the ref is used, but what has to change is its declaration.
_ABOUT_THE_SET_UP = ("tiling-rank", "tiling-divisibility", "swizzle-mismatch")
_BACKEND_NAMES = {"tpu": "TPU", "triton": "Triton", "mosaic-gpu": "Mosaic GPU"}
# Rules for which the sizes or the dtypes in the user's code are beside the point.
_NOT_ABOUT_TYPES = ("index-map", "debug-print", "kernel-arity", "kernel-returns", "kernel-capt",
                    "python-control", "ref-used", "when-loop", "missing-", "removed-", "unknown-")  # fmt: skip


class Verdicts:
    """The same mistake, met in several launches or on several chips, is one finding."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._found: dict[tuple[str, Place], Finding] = {}
        self._rejections: dict[tuple[str, Location, str | None], tuple[str, Place]] = {}
        self._chips: dict[tuple[str, Place], list[str]] = {}

    def findings(self, chosen_chips: Sequence[str]) -> list[Finding]:
        if len(set(chosen_chips)) < 2:
            return list(self._found.values())
        return [
            found._replace(message=f"{found.message} (on {', '.join(chips)})") if chips else found
            for found, chips in zip(self._found.values(), self._chips.values(), strict=True)
        ]

    def add_problem(self, found: Found) -> None:
        problem, context = found.problem, found.context
        place = self._files.place(problem.location or context.site)
        related = [Related(text, self._files.place(at)) for text, at in problem.related]
        finding = rule(problem.rule).finding(
            place,
            problem.message,
            evidence=problem.evidence,  # type: ignore[arg-type]
            related=self._tidy(related, place, context),
        )
        if (key := self._rejections.get((problem.rule, context.site, context.chip))) is None:
            self._add(finding, context)
            return
        # JAX has rejected the launch for the same reason.
        known = self._found[key]
        notes = [Related(problem.message, place), *known.related, *related]
        self._found[key] = known._replace(related=self._tidy(notes, known.place, context))

    def add_failure(self, failure: Failure, otherwise: Place) -> None:
        """`otherwise` is the place of a failure that has neither a line nor a launch."""
        context, known = failure.context, rule_for(failure)
        if context is None:
            self._add(self._outside_launch(failure, known, otherwise), None)
        elif is_about_absent_hardware(failure):
            message = f"not checked without the real hardware: {detail(failure.text)}"
            place = self._files.place(context.site)
            self._add(rule("partial-check").finding(place, message, evidence="traced"), context)
        else:
            finding = self._in_launch(failure, known or rule("kernel-rejected"), context)
            self._rejections[finding.name, context.site, context.chip] = finding.name, finding.place
            self._add(finding, context)

    def _add(self, finding: Finding, context: Context | None) -> None:
        key = finding.name, finding.place
        self._found.setdefault(key, finding)
        chips = self._chips.setdefault(key, [])
        if context and context.chip and context.chip not in chips:
            chips.append(context.chip)

    def _outside_launch(self, failure: Failure, known: Rule | None, otherwise: Place) -> Finding:
        place = self._files.place(failure.trail[0]) if failure.trail else otherwise
        if failure.trail and known:
            place = set_up.keyword_at_fault(failure, failure.trail[0], self._files) or place
        message = failure.text if failure.rule else detail(failure.text)
        if known is None:
            message = f"the code stopped with {message}"
        elif not failure.rule:
            message = f"{_cause(known)}: {message}"
        related = self._callers(failure.trail[1:])
        if known and not known.name.startswith(("trace-failed", *_NOT_ABOUT_TYPES)):
            related += names.constants_behind(place, self._files)
        return (known or rule("trace-failed")).finding(
            place, message, evidence="traced", related=self._tidy(related, place, None)
        )

    def _in_launch(self, failure: Failure, known: Rule, context: Context) -> Finding:
        files = self._files
        if functions.misuses_a_body(known.name, failure, context, files):
            known = rule("when-loop-misuse")
        found = [clue for find in _CLUES for clue in find(known.name, failure, context, files)]
        given = [Related(text, files.place(at)) for text, at in failure.related]
        own = [Related("it fails here", files.place(at)) for at in failure.trail[:1]]
        launch = Related("the launch", files.place(context.site))
        leads = [*found, *own] if known.name in _ABOUT_THE_SET_UP else [*own, *found]
        call = failure.trail[0] if failure.trail else context.site
        place = set_up.keyword_at_fault(failure, call, files) or [*leads, *given, launch][0].place
        related = [*own, *given, *found]
        related += self._callers(failure.trail[1:])
        if not known.name.startswith(_NOT_ABOUT_TYPES):
            types = f"{detail(failure.text)} {failure.operation}"
            related += names.dtype_mentions(types, place, context, files)
            for each in [place, *(note.place for note in related[:3])]:
                related += names.constants_behind(each, files)
            outer = [at for at in context.callers if at.row != context.site.row]
            related += [Related("with these arguments", files.place(at)) for at in outer[:1]]
        evidence: Evidence = "compiled" if failure.stage == "compile" else "traced"
        finding = known.finding(
            place,
            _message(failure, known, context),
            evidence=evidence,
            related=self._tidy(related, place, context),
            fix=correction(failure, files),
        )
        if not context.is_backend_assumed:
            return finding
        return finding._replace(
            severity="note",
            help="This is wrong on a TPU only, and the launch does not show its backend: "
            "choose one with `--target`.",
        )

    def _callers(self, trail: Iterable[Location]) -> list[Related]:
        places = dict.fromkeys(map(self._files.place, trail))
        return [Related("called from here", place) for place in places][:_MOST_CALLERS]

    def _tidy(
        self, related: Iterable[Related], place: Place, context: Context | None
    ) -> tuple[Related, ...]:
        distinct: dict[Place, Related] = {}
        for note in related:
            if note.place != place and len(distinct) < _MOST_RELATED:
                distinct.setdefault(note.place, note)
        if context and (launch := self._files.place(context.site)) != place:
            distinct.pop(launch, None)
            distinct[launch] = Related("the launch", launch)
        return tuple(distinct.values())


def _cause(known: Rule) -> str:
    """The rule's summary as the start of a message."""
    summary = known.summary.rstrip(".")
    return summary if summary.startswith(_PROPER_NAMES) else summary[0].lower() + summary[1:]


def _message(failure: Failure, known: Rule, context: Context) -> str:
    shown = [
        *context.operands[:_MOST_OPERANDS],
        *["..."] * (len(context.operands) > _MOST_OPERANDS),
    ]
    operands = f" with {', '.join(shown)}" if shown else ""
    if failure.rule:
        return f"{failure.text}; traced{operands}" if operands else failure.text
    doing = _STAGE_VERBS[failure.stage]
    if failure.stage != "trace" and context.backend:
        doing += f" for {_BACKEND_NAMES[context.backend]} ({context.chip})"
    result = f"stops at {failure.operation}" if failure.operation else "fails"
    text = detail(failure.text)
    if text.isidentifier() and failure.traceback:  # a bare assertion
        text += f" at `{failure.traceback.splitlines()[-1]}`"
    return f"{_cause(known)}; {doing}{operands} {result}: {text}"
