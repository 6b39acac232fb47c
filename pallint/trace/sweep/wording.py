"""Says what a sweep has checked, and which variant shows a mistake."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from pallint.findings import Finding, Place
from pallint.trace.findings.wording import detail
from pallint.trace.sweep.holes import holes_of
from pallint.trace.sweep.tally import Tally, VariantResult

_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'["$`\\!]')
_MOST_HOLES = 5  # that are named for each `raise` or `assert`


def with_variants(findings: Iterable[Finding], tallies: Sequence[Tally]) -> list[Finding]:
    remarks: dict[tuple[str, Place], str] = {}
    repeats: set[tuple[str, Place]] = set()
    for tally in tallies:
        for finding, remark in _remarks(tally):
            remarks.setdefault((finding.name, finding.place), remark)
        repeats |= {(each.finding.name, at) for each in tally.mistakes() for at in each.places}
    return [
        each._replace(message=each.message + remarks.get(key, ""))
        for each in findings
        if (key := (each.name, each.place)) in remarks or key not in repeats
    ]


def summaries(tallies: Sequence[Tally]) -> list[str]:
    """One for each sweep, and for each chip if they differ in it."""
    chips: dict[tuple[int, str], list[str]] = {}
    for tally in tallies:
        if tally.checked or tally.refused:
            for line in (_summary(tally), *_holes(tally)):
                chips.setdefault((id(tally.entry), line), []).append(tally.chip)
    every = len({tally.chip for tally in tallies})
    return [
        text if len(names) == every else f"{text} (on {', '.join(names)})"
        for (_, text), names in chips.items()
    ]


def _summary(tally: Tally) -> str:
    checked, refused = len(tally.checked), len(tally.refused)
    size = "too many to count" if tally.size is None else f"{tally.size:,}"
    noun = "variant" if tally.size == 1 else "variants"
    text = f"checked {checked:,} of {size} {noun} of `{tally.entry.call.partition('(')[0]}`"
    if refused:
        text += f", which refuses {refused:,} more" if checked else f", which refuses {_all(tally)}"
    if tally.is_cut_short:
        return f"{text} (stopped, since variants hang)"
    is_whole = checked + refused == tally.size
    return text if is_whole else f"{text} (a sample; `--variants` enlarges it)"


def _holes(tally: Tally) -> Iterator[str]:
    """A line for each `raise` or `assert`, so that a common refusal does not hide a rare one."""
    by_place: dict[object, list[VariantResult]] = {}
    for result in holes_of(tally):
        by_place.setdefault(result.objection and result.objection.trail[:1], []).append(result)
    for results in by_place.values():
        named = "; ".join(map(_values, results[:_MOST_HOLES]))
        more = f"; and {len(results) - _MOST_HOLES:,} more" * (len(results) > _MOST_HOLES)
        reason = detail(objection.text) if (objection := results[0].objection) else ""
        function = tally.entry.call.partition("(")[0]
        yield f"between variants that it accepts, `{function}` refuses {named}{more} ({reason})"


def _values(result: VariantResult) -> str:
    return ", ".join(f"{name}={value}" for name, value in result.variant.values)


def _all(tally: Tally) -> str:
    count = len(tally.refused)
    return "them all" if count == tally.size else f"all {count:,} that were tried"


def _remarks(tally: Tally) -> Iterator[tuple[Finding, str]]:
    if not (count := len(tally.checked)):
        for result in tally.refused[:1]:
            text = f"; no variant was checked, as the function refuses {_all(tally)}, such as "
            for finding in result.findings:
                yield finding, text + _pasted(tally, result)
    for first, _, results in tally.mistakes():
        verb = "this holds for" if first.severity == "note" else "it fails in"
        share = f"{len(results):,} of {count:,} variant{'s' * (count > 1)} tried"
        yield first, f"; {verb} {share}, the smallest being {_pasted(tally, results[0])}"


def _pasted(tally: Tally, result: VariantResult) -> str:
    entry = f"{tally.entry.prefix}:{result.variant.call}"
    is_double = "'" in entry and not _SPECIAL_IN_DOUBLE_QUOTES.search(entry)
    return f"{_values(result)}: --entry " + (f'"{entry}"' if is_double else shlex.quote(entry))
