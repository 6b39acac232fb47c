"""Says what a sweep has checked, and which variant shows a mistake."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from pallint.findings import Finding, Place
from pallint.phrases import counted
from pallint.trace.findings.wording import detail
from pallint.trace.options import DEFAULT_DEVICES, TraceOptions
from pallint.trace.sweep.holes import holes_of
from pallint.trace.sweep.tally import Tally, VariantResult, kind_of
from pallint.worker.entry_syntax import parse_equals, reference_text, short_name

_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'["$`\\!]')
_MOST_NAMED = 5  # variants in one line
_BAR_WIDTH = 20


def with_variants(findings: Iterable[Finding], tallies: Sequence[Tally]) -> list[Finding]:
    """Returns each mistake once, with the variant that shows it."""
    remarks: dict[tuple[object, Place], tuple[str, str]] = {}
    repeats: set[tuple[object, Place]] = set()
    for tally in tallies:
        for finding, values, note in _remarks(tally):
            remarks.setdefault((kind_of(finding), finding.place), (values, note))
        repeats |= {(kind_of(e.finding), at) for e in tally.mistakes() for at in e.places}
    told = []
    for each in findings:
        if (key := (kind_of(each), each.place)) in remarks or key not in repeats:
            values, note = remarks.get(key, ("", ""))
            label = ": ".join(filter(None, [values and f"for {values}", each.label]))
            told.append(each._replace(label=label).with_notes(note))
    return told


def summaries(tallies: Sequence[Tally]) -> list[str]:
    """One for each sweep, and for each chip if they differ in it."""
    chips: dict[tuple[int, str], list[str]] = {}
    for tally in tallies:
        if tally.checked or tally.refused:
            own = (_summary(tally), *_holes(tally)) if tally.entry.is_sweep else ()
            for line in (*own, *_comparisons(tally)):
                chips.setdefault((id(tally.entry), line), []).append(tally.chip)
    every = len({tally.chip for tally in tallies})
    return [
        text if len(names) == every else f"{text} (on {', '.join(names)})"
        for (_, text), names in chips.items()
    ]


def commands(tallies: Sequence[Tally], options: TraceOptions) -> list[str]:
    """Returns a line for each witness, with a command that checks little else."""
    lines: dict[str, str] = {}
    for tally in tallies:
        filename = tally.entry.module.filename
        is_own = filename and filename.startswith(os.path.join(options.root, ""))
        words = [_quoted(os.path.relpath(filename))] if filename and is_own else []
        others = (each.entry for each in tallies if each.entry.function != tally.entry.function)
        words += ["--variants 1"] * any(
            e.is_sweep and e.place and e.module.filename == filename for e in others
        )
        words += [f"--target {options.target.backend}"] * bool(options.target.backend)
        words += [f"--chip {tally.chip}"] * bool(options.target.chips)
        words += [f"--devices {options.devices}"] * (options.devices != DEFAULT_DEVICES)
        words += ["--simulate"] * bool(options.simulate)
        for result, _ in tally.witnesses():
            entry = _options(tally, result)
            lines.setdefault(entry, f"to repeat it: pallint check {' '.join([*words, entry])}")
    return list(lines.values())


def _summary(tally: Tally) -> str:
    checked, refused = len(tally.checked), len(tally.refused)
    size = "too many to count" if tally.size is None else f"{tally.size:,}"
    noun = "variant" if tally.size == 1 else "variants"
    text = f"checked {checked:,} of {size} {noun} of `{tally.entry.function}`"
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
        reason = detail(objection.text) if (objection := results[0].objection) else ""
        function = tally.entry.function
        yield f"between variants that it accepts, `{function}` refuses {_named(results)} ({reason})"


def _comparisons(tally: Tally) -> Iterator[str]:
    """Which variants equal the reference, which differ, and which were not compared."""
    if tally.entry.equals is None or not tally.checked:
        return
    groups: dict[str, list[VariantResult]] = {}
    reference = short_name(reference_text(parse_equals(tally.entry.equals)))
    for result in tally.checked:
        gap, witness = result.compared.gap, result.compared.witness
        verdict = "differs from" if witness else "was not compared with" if gap else "equals"
        for text in (
            f" {verdict} {reference}{f', since {gap}' * bool(gap)}",
            *(f": {each}" for each in (*result.compared.remarks, *result.compared.left_out)),
        ):
            groups.setdefault(text, []).append(result)
    for text, results in groups.items():
        line = f"`{tally.entry.function}`{text}"
        if tally.entry.is_sweep:
            named = "" if text.startswith(" equals") else f": {_named(results)}"
            line += f" ({counted(len(results), 'variant')}{named})"
        yield line


def _named(results: Sequence[VariantResult]) -> str:
    more = f"; and {len(results) - _MOST_NAMED:,} more" * (len(results) > _MOST_NAMED)
    return "; ".join(map(_values, results[:_MOST_NAMED])) + more


def bar(done: int, whole: int) -> str:
    return f"[{'#' * (_BAR_WIDTH * done // whole):<{_BAR_WIDTH}}]"


def _values(result: VariantResult) -> str:
    return ", ".join(f"{name}={value}" for name, value in result.variant.values)


def _all(tally: Tally) -> str:
    count = len(tally.refused)
    return "them all" if count == tally.size else f"all {count:,} that were tried"


def _remarks(tally: Tally) -> Iterator[tuple[Finding, str, str]]:
    """Yields each finding with its smallest variant's values, and a note on that variant."""
    if not tally.entry.is_sweep:
        yield from ((each.finding, "", "") for each in tally.mistakes())
        return
    if not (count := len(tally.checked)):
        for result in tally.refused[:1]:
            text = f"no variant was checked, as the function refuses {_all(tally)}, such as "
            for finding in result.findings:
                yield finding, _values(result), text + _pasted(tally, result)
    for first, _, results in tally.mistakes():
        verb = "this holds for" if first.severity == "note" else "it fails in"
        share = f"{len(results):,} of {count:,} variant{'s' * (count > 1)} tried"
        yield (
            first,
            _values(results[0]),
            f"{verb} {share}, the smallest being {_pasted(tally, results[0])}",
        )


def _pasted(tally: Tally, result: VariantResult) -> str:
    return f"{_values(result)}: {_options(tally, result)}"


def _options(tally: Tally, result: VariantResult) -> str:
    entry, equals = f"{tally.entry.prefix}:{result.variant.call}", result.variant.equals
    return f"--entry {_quoted(entry)}" + (f" --equals {_quoted(equals)}" if equals else "")


def _quoted(text: str) -> str:
    is_double = "'" in text and not _SPECIAL_IN_DOUBLE_QUOTES.search(text)
    return f'"{text}"' if is_double else shlex.quote(text)
