"""Turns the worker's records into findings."""

from collections.abc import Iterable, Sequence

from pallint.catalog.rules import Rule, rule
from pallint.findings import Evidence, Finding, Place, Related
from pallint.trace import clues
from pallint.trace.corrections import correction
from pallint.trace.diagnose import detail, is_about_absent_hardware, rule_for
from pallint.trace.places import Files
from pallint.trace.worker.records import Context, Failure, Found, Location

# Starts the half of a message that only tracing knows; `merge` carries it over.
EVIDENCE_MARK = "; with "
_MOST_RELATED = 8
_MOST_OPERANDS = 4
_MOST_CALLERS = 2
_STAGE_VERBS = {"trace": "tracing", "lower": "lowering", "compile": "compiling"}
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
            place = clues.keyword_at_fault(failure, failure.trail[0], self._files) or place
        message = failure.text if failure.rule else detail(failure.text)
        if known is None:
            message = f"the code stopped with {message}"
        elif not failure.rule:
            message = f"{_cause(known)}: {message}"
        related = self._callers(failure.trail[1:])
        if known and not known.name.startswith(("trace-failed", *_NOT_ABOUT_TYPES)):
            related += clues.constants_behind(place, self._files)
        return (known or rule("trace-failed")).finding(
            place, message, evidence="traced", related=self._tidy(related, place, None)
        )

    def _in_launch(self, failure: Failure, known: Rule, context: Context) -> Finding:
        files = self._files
        related = clues.clues(known.name, failure, context, files)
        own = failure.trail[0] if failure.trail else None
        place = files.place(own or context.site) if own or not related else related[0].place
        place = clues.keyword_at_fault(failure, own or context.site, files) or place
        related = [Related(text, files.place(at)) for text, at in failure.related] + related
        related += self._callers(failure.trail[1:])
        if not known.name.startswith(_NOT_ABOUT_TYPES):
            types = f"{detail(failure.text)} {failure.operation}"
            related += clues.dtype_mentions(types, place, context, files)
            for each in [place, *(note.place for note in related[:3])]:
                related += clues.constants_behind(each, files)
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
    summary = known.summary.rstrip(".")
    return (
        summary[0].lower() + summary[1:] if summary[1] in " abcdefghijklmnopqrstuvwxyz" else summary
    )


def _message(failure: Failure, known: Rule, context: Context) -> str:
    shown = ", ".join(context.operands[:_MOST_OPERANDS])
    operands = f"{shown}, ..." if len(context.operands) > _MOST_OPERANDS else shown
    if failure.rule:
        return f"{failure.text}{EVIDENCE_MARK}{operands}" if operands else failure.text
    doing = _STAGE_VERBS[failure.stage]
    if failure.stage != "trace" and context.backend:
        doing += f" for {_BACKEND_NAMES[context.backend]} ({context.chip})"
    if failure.operation:
        doing += f" stops at {failure.operation}"
    else:
        doing += " fails"
    text = detail(failure.text)
    if text.isidentifier() and failure.traceback:  # a bare assertion
        text += f" at `{failure.traceback.splitlines()[-1]}`"
    return f"{_cause(known)}{EVIDENCE_MARK}{operands or 'no operands'}, {doing}: {text}"
