"""Two depths that find one mistake give one finding."""

from collections.abc import Sequence

from pallint.catalog.rules import rule
from pallint.findings import Finding, Place, Related
from pallint.trace.files import Files
from pallint.trace.findings.api_errors import API_RULES
from pallint.trace.findings.collect import LAUNCH_LABEL
from pallint.trace.findings.wording import EVIDENCE

_STRENGTH = ("static", "traced", "compiled", "simulated")
_VAGUE = ("trace-failed", "kernel-rejected")
_ABOUT_THE_RUN = ("internal-error", "partial-check", "launch-not-reached")
_RAISES_NOTHING = "PAL9"
# Reading explains these fully; JAX's own words add nothing.
_SELF_EVIDENT = (*API_RULES, "syntax-error")
# For each rule that tracing proves, the mistakes that lead to it.
_CAUSES = {
    "dma-unpaired": ("semaphore-value-non-integer", "semaphore-value-range"),
    "output-block-revisited": ("accumulator-reset",),
    "output-never-written": ("discarded-result", "dma-unpaired", "kernel-returns-value"),
    "read-before-init": ("accumulator-reset", "discarded-result", "dma-unpaired"),
    "ref-index-out-of-range": ("tpu-any-memory",),
    "result-stored-in-input": ("output-never-written",),
}


def merge(static: Sequence[Finding], deeper: Sequence[Finding]) -> list[Finding]:
    """A static finding keeps its place and its fix, and gains the evidence that confirms it."""
    merged, rest = list(static), []
    for found in deeper:
        likeness = [_likeness(each, found) for each in static]
        if any(likeness):
            index = likeness.index(max(likeness))
            merged[index] = _confirmed(merged[index], found)
        else:
            rest.append(found)
    return _without_consequences(merged, rest)


def _without_consequences(read: list[Finding], traced: list[Finding]) -> list[Finding]:
    """What a mistake leads to, in the same kernel, is told as a part of that mistake."""
    kept, files = [*read, *traced], Files()
    for found in traced:
        causes = (each for each in kept if each.name in _CAUSES.get(found.name, ()))
        cause = next((each for each in causes if _in_one_function(each, found, files)), None)
        if cause is not None and found in kept:
            kept[kept.index(cause)] = cause._replace(
                severity=found.severity if found.severity == "error" else cause.severity,
                evidence=max(cause.evidence, found.evidence, key=_STRENGTH.index),
                message=f"{cause.message}; as a result, {found.message}",
                related=_joined(cause, found),
            )
            kept.remove(found)
    return kept


def _in_one_function(cause: Finding, found: Finding, files: Files) -> bool:
    rows = files[cause.place.filename].rows_of_function_at(cause.place.span.start.row)
    here = (place for place in _places(found) if place.filename == cause.place.filename)
    return any(place.span.start.row in rows for place in here)


def _joined(kept: Finding, other: Finding) -> tuple[Related, ...]:
    notes = [Related("it goes wrong here", other.place), *other.related]
    return (*kept.related, *(n for n in notes if not _shares_row(n.place, _places(kept))))


def _likeness(static: Finding, deeper: Finding) -> int:
    """How sure it is that two findings are one mistake; 0 if they are not."""
    if deeper.name in _ABOUT_THE_RUN:
        return 0
    is_same_rule = static.name == deeper.name
    # JAX stops at its first error, and words it as it likes: an error that reading has found
    # at the same place is its cause.
    is_raised = EVIDENCE.search(deeper.message) or deeper.name in (*_VAGUE, *API_RULES)
    is_silent = rule(static.name).code.startswith(_RAISES_NOTHING)
    may_be_cause = static.severity == "error" and is_raised and not is_silent
    if not (is_same_rule or may_be_cause):
        return 0
    here, there = _places(static), _places(deeper)
    is_at_launch = all(note.message != LAUNCH_LABEL for note in deeper.related)
    is_loose = static.name in _SELF_EVIDENT or deeper.name in _VAGUE
    signs = (  # the weakest first
        is_same_rule and is_at_launch and any(_overlaps(each, there) for each in here),
        static.name in API_RULES and deeper.name in _VAGUE and _overlaps(static.place, there),
        is_loose and may_be_cause and _overlaps(deeper.place, here),
        is_loose and _shares_row(static.place, [deeper.place]),
        _overlaps(static.place, [deeper.place]),
        is_same_rule and (_shares_row(static.place, there) or _shares_row(deeper.place, here)),
        is_same_rule and _shares_row(static.place, [deeper.place]),
        is_same_rule and _overlaps(static.place, [deeper.place]),
    )
    return max((rank for rank, is_shown in enumerate(signs, 1) if is_shown), default=0)


def _places(finding: Finding) -> list[Place]:
    return [finding.place, *(note.place for note in finding.related)]


def _overlaps(place: Place, others: Sequence[Place]) -> bool:
    start, end = place.span
    spans = (other.span for other in others if other.filename == place.filename)
    return any(start <= span.end and span.start <= end for span in spans)


def _shares_row(place: Place, others: Sequence[Place]) -> bool:
    start, end = place.span
    spans = (other.span for other in others if other.filename == place.filename)
    return any(start.row <= span.end.row and span.start.row <= end.row for span in spans)


def _confirmed(static: Finding, deeper: Finding) -> Finding:
    if _STRENGTH.index(deeper.evidence) <= _STRENGTH.index(static.evidence):
        return static
    is_same_rule = deeper.name == static.name
    is_same_file = deeper.place.filename == static.place.filename
    return static._replace(
        severity="error" if is_same_rule and deeper.severity == "error" else static.severity,
        evidence=deeper.evidence,
        message=_message(static, deeper),
        related=_joined(static, deeper),
        fix=static.fix or (deeper.fix if is_same_rule and is_same_file else None),
    )


def _message(static: Finding, deeper: Finding) -> str:
    if static.name in _SELF_EVIDENT:
        return static.message
    if evidence := EVIDENCE.search(deeper.message):
        return EVIDENCE.sub("", static.message) + evidence[0]
    return deeper.message if deeper.name == static.name else static.message
