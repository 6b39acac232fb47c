"""A traced value is formatted into a print's text while tracing."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import written_in
from pallint.checks.helpers.indexing import is_traced
from pallint.checks.helpers.prints import Print, prints
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.model.values import Item, Text
from pallint.source.site import Site
from pallint.source.walk import dotted_name


def check(model: Model) -> Iterator[Report]:
    for found in prints(model):
        text = found.call.value(0)
        traced = (
            [item for item in text.parts if is_traced(item.value)] if type(text) is Text else []
        )
        if traced:
            site = traced[0].site or found.call.site
            message = f"this prints the description of a tracer, not the value of `{site.brief}`"
            yield Report(site, message, found.notes, _fix(found, traced), backend=found.backend)


def _fix(found: Print, traced: list[Item]) -> Fix | None:
    site = written_in(found.call, found.call.item(0))
    if site is None or found.values or not isinstance(site.node, cst.FormattedString):
        return None
    fields = [part for part in site.node.parts if type(part) is cst.FormattedStringExpression]
    if len(fields) != len(traced) or "triton" in found.backends:
        return None
    text = "".join(
        part.value if isinstance(part, cst.FormattedStringText) else _placeholder(site.at(part))
        for part in site.node.parts
    )
    opening = site.node.start.replace("f", "").replace("F", "")
    values = ", ".join(site.at(field.expression).text for field in fields)
    return unsafe(
        "Pass the values as arguments", site.replace(f"{opening}{text}{site.node.end}, {values}")
    )


def _placeholder(field: Site) -> str:
    """`{}`, after the label that `{name=}` prints."""
    node = field.node
    name = dotted_name(node.expression) if type(node) is cst.FormattedStringExpression else None
    return f"{name}={{}}" if name and getattr(node, "equal", None) else "{}"
