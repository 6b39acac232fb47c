"""A BlockSpec is given its index map first."""

from collections.abc import Iterator

from pallint.checks.grading import graded
from pallint.checks.helpers.comments import ArgumentText, swap_comments
from pallint.checks.helpers.edits import written_in
from pallint.checks.report import Report
from pallint.findings import Edit, Fix
from pallint.model.graph import Function
from pallint.model.model import Model
from pallint.model.values import Partial
from pallint.source.site import Site

CALLS = ("pl.BlockSpec", "plgpu.BlockSpec")


def check(model: Model) -> Iterator[Report]:
    for spec in model.calls(*CALLS):
        given = spec.arguments.positional
        if not given or not isinstance(given[0].value, Function | Partial):
            continue
        sites = [site for item in given[:2] if (site := written_in(spec, item))]
        has_shape = len(sites) == 2 and not isinstance(given[1].value, Function | Partial)
        fix = _swap(*sites) if has_shape else None
        message = "the first argument of `BlockSpec` is the block shape, not the index map"
        yield Report(spec.site_of(0), message, fix=fix)


def _swap(first: Site, second: Site) -> Fix:
    source, spans = first.source, (first.outer_span, second.outer_span)
    edits = [Edit(span, source.slice(other)) for span, other in (spans, spans[::-1])]
    comments = swap_comments(*(ArgumentText(source, span) for span in spans))
    edits += comments or ()
    return graded("Swap the arguments", first, edits, is_guess=comments is None, written=[first])
