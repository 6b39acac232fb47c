"""A float stands where JAX wants a count."""

from collections.abc import Iterator

import libcst as cst

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import graded, unsafe
from pallint.checks.helpers.floats import as_integer, integer_arithmetic, whole_number
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Array, Launch
from pallint.model.model import Model
from pallint.model.values import Item, Value, items_of
from pallint.names.api_uses import assigned_value
from pallint.names.imports import spell
from pallint.source.site import Site

CALLS = ("pl.CostEstimate", "pltpu.CompilerParams")


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        grid = launch.settings.get("grid")
        if grid and not launch.is_pipeline:
            for size in items_of(grid.value) or [grid]:
                yield from _integer(size, launch.site_of("grid"), "a grid size", launch)
    for call in model.calls("pl.CostEstimate"):
        for item in (*call.arguments.positional, *call.arguments.keywords.values()):
            yield from _integer(item, call.site, "a field of `CostEstimate`")
    for call in model.calls("pltpu.CompilerParams"):
        if limit := call.item("vmem_limit_bytes"):
            yield from _integer(limit, call.site, "`vmem_limit_bytes`")


def _integer(item: Item, around: Site, what: str, launch: Launch | None = None) -> Iterator[Report]:
    value = item.value
    if value.kind != "float" or type(value) is Array:
        return
    site = item.site or around
    made = value.origin if value.term and value.origin else site
    message = f"`{made.brief}` is a float, but {what} must be an integer"
    notes = [("it is used here", site), ("the float", value.origin), launch_note(launch)]
    fix = _convert(site, value) if item.site else None
    yield Report(made, message, notes, fix or _fix(made, value, launch))


def _convert(site: Site, value: Value) -> Fix | None:
    """For a whole number, where it is used: other code may want the float."""
    is_rounded = value.term is not None and value.term.op in ("np.ceil", "np.floor")
    if not (is_rounded or (value.term is None and whole_number(value) is not None)):
        return None
    if not isinstance(site.node, cst.BaseExpression):
        return None
    written = [] if is_rounded and assigned_value(site) == value.origin else [site]
    edits = as_integer(site, value)
    return graded("Convert to an integer", site, edits, written=written, changed=[site])


def _fix(site: Site, value: Value, launch: Launch | None) -> Fix | None:
    if not isinstance(site.node, cst.BaseExpression):
        return None
    op = value.term.op if value.term else ""
    if op == "/" and value.term and isinstance(site.node, cst.BinaryOperation):
        if any(operand.kind == "float" for operand in value.term.operands):
            return unsafe("Convert to an integer", *as_integer(site, value))
        if launch is None:
            return unsafe("Use integer division", *integer_arithmetic(value))
        name, imports = spell(site, f"{PALLAS}.cdiv") or ("", ())
        sides = ", ".join(site.at(side).text for side in (site.node.left, site.node.right))
        return unsafe("Round up", site.replace(f"{name}({sides})"), *imports) if name else None
    return unsafe("Convert to an integer", *as_integer(site, value))
