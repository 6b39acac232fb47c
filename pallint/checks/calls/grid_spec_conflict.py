"""`pallas_call` is given a grid spec and, beside it, something that the grid spec holds."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.comments import ArgumentText, listed
from pallint.checks.helpers.edits import add_argument, lies_in, written_in
from pallint.checks.report import Report
from pallint.findings import Edit, Fix, Span
from pallint.model.graph import Call, Record
from pallint.model.model import Model
from pallint.model.values import int_of, items_of


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("pl.pallas_call"):
        grid_spec = call.value("grid_spec")
        if type(grid_spec) is not Record:
            continue
        for name in ("grid", "in_specs", "out_specs", "scratch_shapes"):
            value = call.value(name)
            if isinstance(value, Record) or items_of(value) or int_of(value):
                yield Report(
                    call.site_of(name),
                    f"`{name}` belongs inside the `grid_spec`, not beside it",
                    [("the grid spec", call.site_of("grid_spec"))],
                    _fix(call, grid_spec.call, name),
                )


def _fix(call: Call, grid_spec: Call, name: str) -> Fix | None:
    node, site = call.site.node, written_in(call, call.item(name))
    if site is None or not isinstance(node, cst.Call) or not grid_spec.lacks(name):
        return None
    at = [argument.value is site.node for argument in node.args].index(True)
    if at == 0 or not lies_in(grid_spec.site, call.site):
        return None
    moved = ArgumentText(site.source, Span(site.at(node.args[at]).span.start, site.outer_span.end))
    before = site.at(node.args[at - 1].value).outer_span.end
    removed = moved.lines or Span(before, site.outer_span.end)
    text = listed([(f"{name}={site.text}", moved)], grid_spec.site.indent)
    if "#" in text:  # it gets lines of its own, before the first keyword
        spec = grid_spec.site
        keywords = [one for one in getattr(spec.node, "args", ()) if one.keyword]
        above = keywords and ArgumentText(site.source, spec.at(keywords[0]).span).above
        lines = text.strip("\r\n").rstrip() + site.source.newline
        added = [Edit(Span(above.start, above.start), lines)] if above else []
    else:
        added = add_argument(grid_spec.site, text)
    if not added or site.source.slice(removed).count("#") > text.count("#"):
        return None
    return unsafe("Move it into the grid spec", Edit(removed, ""), *added)
