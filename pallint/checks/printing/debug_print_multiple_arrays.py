"""One print is given an array and something else."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import graded
from pallint.checks.helpers.edits import callee_text, lies_in, own_line, written_in
from pallint.checks.helpers.prints import PLACEHOLDER, Print, prints, quoted
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.model.shapes import shape_of
from pallint.model.values import Item
from pallint.phrases import counted
from pallint.source.site import Site

CALLS = ("pl.debug_print", "jax.debug.print")
_SEPARATORS = " ,;:|"


def check(model: Model) -> Iterator[Report]:
    with_scalars = {found.call.site for found in prints(model) if not found.arrays}
    for found in prints(model):
        arrays, others = found.arrays, len(found.values) - len(found.arrays)
        # Triton takes several arrays, but no placeholders.
        may_work = "triton" in found.backends and (len(found.backends) == 1 or not found.fields)
        if not arrays or len(found.values) < 2 or may_work:
            continue
        given = counted(len(arrays), "array") + (
            f" and {counted(others, 'other value')}" if others else ""
        )
        notes = [
            ("this is an array", site) for _, site in arrays if not lies_in(site, found.call.site)
        ]
        works_elsewhere = found.call.site in with_scalars or (
            not found.fields and "triton" in model.default_backends
        )
        yield Report(
            found.call.site,
            f"a kernel prints several scalars or one array alone, and this call has {given}",
            [*notes, *found.notes],
            _split(found, works_elsewhere),
        )


def _split(found: Print, works_elsewhere: bool) -> Fix | None:
    call, literal = found.call, found.literal
    sites = [site for item in found.values if (site := written_in(call, item))]
    statement = call.site.parent
    if literal is None or not found.is_plain or len(sites) != len(found.values):
        return None
    if statement is None or type(statement.node) is not cst.Expr:
        return None
    assert isinstance(literal.node, cst.SimpleString)
    labels = _labels(literal.node.raw_value, len(sites))
    if labels is None or "\\N" in literal.text:
        return None
    calls = [
        f"{callee_text(call)}({', '.join([quoted(literal.node, text), *values])})"
        for text, values in _groups(labels, found.values, sites)
    ]
    between = call.site.source.newline + statement.indent if own_line(call.site) else "; "
    return graded(
        "Print each array on its own",
        statement,
        [statement.replace(between.join(calls))],
        is_guess=works_elsewhere,
        needs_trace=True,
        context=call.context,
    )


def _labels(text: str, count: int) -> list[str] | None:
    """The text before each value, and after the last."""
    cuts = [match.span() for match in PLACEHOLDER.finditer(text) if match[1]]
    if not cuts:
        return [f"{text} ", *[""] * count]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(text)]
    return (
        [text[start:end] for start, end in zip(starts, ends, strict=True)]
        if len(cuts) == count
        else None
    )


def _groups(
    labels: list[str], values: list[Item], sites: list[Site]
) -> list[tuple[str, list[str]]]:
    """A format and its values for each new call. Neighbouring scalars stay together."""
    groups: list[tuple[str, list[str]]] = []
    after_scalar = False
    for label, item, site in zip(labels, values, sites, strict=False):
        is_scalar = shape_of(item.value) == ()
        written = site.source.slice(site.outer_span)
        if is_scalar and after_scalar:
            text, given = groups.pop()
            groups.append((f"{text}{label}{{}}", [*given, written]))
        else:
            groups.append((f"{label.lstrip(_SEPARATORS) if groups else label}{{}}", [written]))
        after_scalar = is_scalar
    if after_scalar:
        groups[-1] = (groups[-1][0] + labels[-1], groups[-1][1])
    elif tail := labels[-1].lstrip(_SEPARATORS):
        groups.append((tail, []))  # a TPU prints nothing after an array
    return groups
