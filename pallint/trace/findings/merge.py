"""One mistake is one finding, whichever depths find it and whatever it leads to."""

import ast
from collections.abc import Sequence
from itertools import chain, zip_longest

from pallint.catalog.rules import rule
from pallint.findings import Finding, Place, Related
from pallint.trace.files import Files, Function
from pallint.trace.findings.api_errors import API_RULES

_STRENGTH = ("static", "traced", "compiled", "simulated")
_WAY_HERE = ("the launch", "in the test", "called from")  # labels that tell the least


def merge(static: Sequence[Finding], deeper: Sequence[Finding]) -> list[Finding]:
    """A static finding keeps its place and its fix, and gains the evidence that confirms it."""
    merged, rest = list(static), []
    for found in deeper:
        likeness = [_likeness(each, found) for each in static]
        if not any(likeness):
            rest.append(found)
        elif _strength(found) > _strength(merged[index := likeness.index(max(likeness))]):
            merged[index] = _confirmed(static[index], found)
    return _without_consequences(merged, rest)


def _strength(finding: Finding) -> int:
    return _STRENGTH.index(finding.evidence)


def _likeness(static: Finding, deeper: Finding) -> tuple[int, ...]:
    """Empty for two mistakes. Else the same rule counts most, and then the nearer place.

    JAX stops at its first error, and words it as it likes. So an error that reading has found
    there is its cause, under whichever rule JAX's words fall.
    """
    is_milder_twin = deeper.severity == "warning" and static.name in deeper.formerly
    is_same_rule = static.name == deeper.name or is_milder_twin
    can_raise = static.severity == "error" and rule(static.name).fails != "silently"
    if not (is_same_rule or (can_raise and deeper.is_raised)):
        return ()
    is_explained = bool(rule(deeper.name).all_messages) and not is_same_rule
    nearness = (
        _overlaps(static.place, deeper.place),
        _shares_row(static.place, [deeper.place]),
        _shares_row(deeper.place, static.places),
        _shares_row(static.place, deeper.places) and not is_explained,
    )
    return (is_same_rule, *nearness) if any(nearness) else ()


def _confirmed(static: Finding, deeper: Finding) -> Finding:
    """Returns one finding for both. The one that knows more of the remedy words it."""
    is_there = _shares_row(static.place, [deeper.place])
    confirmed = static._replace(
        evidence=deeper.evidence,
        related=_joined(static, deeper, deeper.label or "it goes wrong here"),
        label=deeper.label if is_there and deeper.label else static.label,
        replaces=(*static.replaces, *deeper.replaces),
        timeline=deeper.timeline,
    )
    if static.name in API_RULES:  # reading knows the replacement, and JAX's words add nothing
        return confirmed
    confirmed = confirmed.with_notes(*deeper.notes)
    if deeper.name != static.name:
        return confirmed
    remedy = deeper if _insight(deeper) > _insight(static) else static
    is_same_file = deeper.place.filename == static.place.filename
    return confirmed._replace(
        severity="error" if deeper.severity == "error" else static.severity,
        message=static.message if deeper.is_raised or any(_insight(static)) else remedy.message,
        cause=remedy.cause or deeper.cause,
        is_proved=deeper.is_proved,
        help=remedy.help,
        formerly=(*static.formerly, *deeper.formerly),
        fix=static.fix or (deeper.fix if is_same_file else None),
    )


def _insight(finding: Finding) -> tuple[bool, bool, bool]:
    """Whether it has a fix, a remedy from its own facts, and one of its page's causes."""
    page = rule(finding.name)
    stock = {page.help, *(each.help for each in page.causes), *dict(page.help_on).values()}
    return bool(finding.fix), finding.help not in {"", *stock}, bool(finding.cause)


def _without_consequences(read: list[Finding], traced: list[Finding]) -> list[Finding]:
    """What a mistake leads to, in the same kernel, is told as a part of that mistake."""
    kept, files = [*read, *traced], Files()
    for found in traced:
        # Two findings of the proofs are independent, unless one points at the other's expression.
        suspects = (
            each
            for each in kept
            if not each.is_proved or any(_overlaps(each.place, place) for _, place in found.related)
        )
        causes = (each for each in suspects if found.name in rule(each.name).leads_to)
        cause = next((each for each in causes if _in_one_kernel(each, found, files)), None)
        if cause is not None and found in kept:
            kept[kept.index(cause)] = cause._replace(
                severity=found.severity if found.severity == "error" else cause.severity,
                evidence=max(cause, found, key=_strength).evidence,
                related=_joined(cause, found, f"as a result, {found.message}"),
                replaces=(*cause.replaces, *found.replaces),
            )
            kept.remove(found)
    return kept


def _in_one_kernel(cause: Finding, found: Finding, files: Files) -> bool:
    """A function without parameters, such as the body of `pl.when`, is part of the outer one."""
    if _shares_row(found.place, cause.places):
        return True
    if (code := files.code_in(cause.place)) is None:
        return False
    around: list[ast.AST] = [code.node, *code.file.scopes(code.node)]
    function = next((f for f in around if isinstance(f, Function) and f.args.args), code.node)
    return _shares_row(cause.place._replace(span=code.file.span_of(function)), found.places)


def _joined(kept: Finding, other: Finding, label: str) -> tuple[Related, ...]:
    """Returns the places of both in turn, so that the most telling of each come first."""
    theirs = [Related(label, other.place), *other.related]
    theirs = [note for note in theirs if not _shares_row(note.place, [kept.place])]
    ours = [note for note in kept.related if not _shares_row(note.place, [other.place])]
    theirs = [note for note in theirs if not _shares_row(note.place, [at for _, at in ours])]
    both = filter(None, chain.from_iterable(zip_longest(theirs, ours)))
    return tuple(sorted(both, key=lambda note: note.message.startswith(_WAY_HERE)))


def _overlaps(place: Place, other: Place) -> bool:
    is_near = place.span.start <= other.span.end and other.span.start <= place.span.end
    return is_near and _shares_row(place, [other])


def _shares_row(place: Place, others: Sequence[Place]) -> bool:
    start, end = place.span
    spans = (e.span for e in others if (e.filename, e.cell) == (place.filename, place.cell))
    return any(start.row <= span.end.row and span.start.row <= end.row for span in spans)
