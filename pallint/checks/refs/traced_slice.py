"""A ref is sliced with bounds that are not known while tracing."""

from collections.abc import Iterator

import libcst as cst

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import graded
from pallint.checks.helpers.indexing import indexings, is_traced
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Array, Record, Surroundings
from pallint.model.model import Model
from pallint.model.values import Slice, Value, identity, int_of, same
from pallint.names.bindings import enclosing
from pallint.names.imports import spell
from pallint.source.site import Site

_INTEGERS = "Keep the arithmetic in integers, with `//`."


def check(model: Model) -> Iterator[Report]:
    for ref, index, site, context in indexings(model):
        for value, where in index:
            where = where or site
            if type(value) is Slice and (is_traced(value.start) or is_traced(value.stop)):
                message = f"`{where.brief}` has traced bounds; a ref takes `pl.ds(start, size)`"
                yield Report(where, message, fix=_fix(value, where, context))
            elif (
                value.kind == "float" and ref.certain and "triton" not in model.backends_at(context)
            ):
                yield Report(
                    where, f"`{where.brief}` is a float, and cannot index a ref", help=_INTEGERS
                )
            elif bound := _float_bound(value, where):
                yield Report(
                    bound, f"`{bound.brief}` holds a float, and cannot slice a ref", help=_INTEGERS
                )
    for use in model.calls("op.getitem"):
        for value, where in use.arguments.positional[1:]:
            if type(value) is Slice and (is_traced(value.start) or is_traced(value.stop)):
                where = where or use.site
                message = f"`{where.brief}` has traced bounds, which a loaded value cannot take"
                yield Report(where, message, help="Slice the ref with `pl.ds(start, size)`.")
    for access in model.accesses:
        for value, where in access.index or ():
            if (
                type(value) is Record
                and value.call.name == "pl.ds"
                and is_traced(value.call.value("size"))
            ):
                message = "the size of a loaded or stored slice must be a Python int, and is traced"
                yield Report(
                    value.call.site_of("size"),
                    message,
                    [("it is used here", where)],
                    help=(
                        "Slice the largest size that can occur, and mask the rest with `jnp.where`."
                    ),
                )


def _float_bound(window: Value, site: Site) -> Site | None:
    if type(window) is Slice and "float" in (window.start.kind, window.stop.kind):
        return site
    if type(window) is Record and window.call.name == "pl.ds":
        floats = (item for item in window.call.arguments.positional if item.value.kind == "float")
        return next((item.site or site for item in floats), None)
    return None


def _fix(window: Slice, site: Site, context: Surroundings) -> Fix | None:
    node, spelt = site.node, spell(site, f"{PALLAS}.ds")
    if not isinstance(node, cst.Slice) or node.step or not (node.lower and node.upper and spelt):
        return None
    size = _size(window, site.at(node.upper))
    if size is None:
        return None
    start, subscript = site.at(node.lower), enclosing(site, cst.Subscript)
    assert subscript and isinstance(subscript.node, cst.Subscript)
    edits = [site.replace(f"{spelt[0]}({start.text}, {size})"), *spelt[1]]
    ref = site.at(subscript.node.value)
    return graded("Use `pl.ds`", site, edits, traced=[ref, start], context=context)


def _size(window: Slice, upper: Site) -> str | None:
    """The text of `n` in `start : start + n` and in `i * n : (i + 1) * n`."""
    stop, start, node = window.stop.term, window.start.term, upper.node
    if stop is None or not isinstance(node, cst.BinaryOperation):
        return None
    for (rest, size), written in zip(
        (stop.operands, stop.operands[::-1]), (node.right, node.left), strict=True
    ):
        if type(size) is Array:
            continue
        if stop.op == "+" and same(rest, window.start):
            return upper.at(written).text
        if stop.op == "*" and start and start.op == "*" and rest.term and rest.term.op == "+":
            steps = [one for one in rest.term.operands if int_of(one) != 1]
            expected = {identity(one) for one in (*steps, size)}
            if len(steps) == 1 and expected == set(map(identity, start.operands)):
                return upper.at(written).text
    return None
