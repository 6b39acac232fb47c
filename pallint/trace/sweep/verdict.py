"""The row of one call: whether it fits, by what its records show."""

from pallint.findings import Finding
from pallint.public import published
from pallint.trace.findings.wording import detail
from pallint.trace.plan.entries import Entry
from pallint.trace.rows import Row, Status, fullest_memory, totals_of
from pallint.trace.sweep.tally import VariantResult, is_about_capacity
from pallint.worker.protocol import Failure


def row_of(entry: Entry, chip: str, result: VariantResult, is_refused: bool) -> Row:
    """`chip` stands in for that of the launches, if there is none."""
    chips = (each.context.chip for each in result.launches)
    status, reason = _verdict(result, is_refused)
    return Row(
        f"{entry.prefix}:{result.variant.call}",
        dict(result.variant.values),
        next(filter(None, chips), chip),
        status,
        reason,
        () if is_refused else tuple(published(result.findings)),
        fullest_memory(result.descriptions),
        totals_of(result.descriptions),
        tuple(result.descriptions),
    )


def _verdict(result: VariantResult, is_refused: bool) -> tuple[Status, str | None]:
    if is_refused and result.objection:
        return "refused", detail(result.objection.text)
    mistakes = [each for each in result.findings if each.severity != "note"]
    too_large = list(filter(is_about_capacity, mistakes))
    if certain := [each for each in too_large if each.severity == "error"]:
        return "does not fit", _told(certain[0])
    # The findings of failures come before those of proofs.
    if failure := next((each for each in result.records if isinstance(each, Failure)), None):
        return "fails", _told(result.findings[0]) if result.findings else detail(failure.text)
    if others := [each for each in mistakes if each not in too_large]:
        return "wrong", _told(others[0])
    return ("may not fit", _told(too_large[0])) if too_large else ("fits", None)


def _told(finding: Finding) -> str:
    return f"{finding.name}: {finding.message}"
