"""Python needs the value of something that is only traced."""

from collections.abc import Iterator

import libcst as cst

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import JNP, wrap
from pallint.checks.helpers.indexing import is_traced
from pallint.checks.report import Report
from pallint.findings import Edit, Fix, Span
from pallint.model.graph import Call
from pallint.model.model import Model
from pallint.model.values import Unknown, Value
from pallint.names.imports import spell
from pallint.names.variables import assigned_names
from pallint.source.site import Site
from pallint.source.walk import walk

_USES = {
    "if": ("decide an `if`", "Use `@pl.when(condition)` or `jnp.where`."),
    "conditional": ("decide a conditional expression", "Use `jnp.where` or `lax.cond`."),
    "while": ("decide a `while`", "Use `lax.while_loop`."),
    "assert": ("be asserted", "Use `pl.debug_check`."),
    "and": ("be joined by `and`", "Use `&`, with brackets around each side."),
    "or": ("be joined by `or`", "Use `|`, with brackets around each side."),
    "not": ("be negated by `not`", "Use `jnp.logical_not`."),
    "chain": ("be compared in a chain", "Write `(a < b) & (b < c)`; `&` binds tighter than `==`."),
    "range": ("bound a `range`", "Use `@pl.loop` or `lax.fori_loop`."),
    "number": ("become a Python number", "Use `.astype` and `jnp` functions."),
    "extreme": ("go into Python's `min` or `max`", "Use `jnp.minimum` or `jnp.maximum`."),
    "in": ("be looked for by `in`", "Compare with `==`, and join the results with `|`."),
    "shape": ("give a size", "Use a Python int. For an offset range, add to `jnp.arange(size)`."),
    "mask": ("select elements as a mask", "Keep the shape, with `jnp.where`."),
    "index": ("index a Python or NumPy container", "Index a ref, or use `lax.switch`."),
    "numpy": ("go into a NumPy function", "Use the `jnp` function."),
}


def check(model: Model) -> Iterator[Report]:
    joined = {use.site for use in model.calls("op.concretize.and", "op.concretize.or")}
    for how, (phrase, remedy) in _USES.items():
        for use in model.calls(f"op.concretize.{how}"):
            if use.site in joined and how not in ("and", "or"):
                continue
            notes = [("the traced value comes from here", _source(use.value(0) or Unknown()))]
            message = f"a traced value cannot {phrase}: `{use.site.brief}`"
            yield Report(use.site, message, notes, _fix(how, use), remedy)


def _source(value: Value) -> Site | None:
    while value.term and (traced := [one for one in value.term.operands if is_traced(one)]):
        value = traced[0]
    return value.origin


def _fix(how: str, use: Call) -> Fix | None:
    site, node = use.site, use.site.node
    if how in ("and", "or") and isinstance(node, cst.BooleanOperation):
        sides = [site.at(side) for side in (node.left, node.right)]
        brackets = [
            edit
            for side in sides
            if not getattr(side.node, "lpar", ())
            for edit in wrap(side, "(", ")")
        ]
        sign = "&" if how == "and" else "|"
        is_boolean = (use.value(0) or Unknown()).kind == "bool"
        return (
            unsafe(f"Use `{sign}`", site.at(node.operator).replace(sign), *brackets)
            if is_boolean
            else None
        )
    if how == "extreme" and isinstance(node, cst.Call) and len(node.args) == 2:
        function = site.at(node.func)
        spelt = (
            spell(site, f"{JNP}.{function.text}imum") if function.text in ("min", "max") else None
        )
        return unsafe(f"Use `{spelt[0]}`", function.replace(spelt[0]), *spelt[1]) if spelt else None
    return _as_when(site) if how == "if" and use.context.index_map is None else None


def _as_when(test: Site) -> Fix | None:
    statement, spelt = test.parent, spell(test, f"{PALLAS}.when")
    if statement is None or not isinstance(statement.node, cst.If) or spelt is None:
        return None
    body = statement.node.body
    jumps = any(isinstance(node, cst.Return | cst.Break | cst.Continue) for node in walk(body))
    if (
        statement.node.orelse
        or jumps
        or assigned_names(body)
        or not statement.text.startswith("if")
    ):
        return None
    opening = Edit(Span(statement.span.start, test.outer_span.start), f"@{spelt[0]}(")
    closing = test.append(f"){test.source.newline}{statement.indent}def _()")
    return unsafe("Use `pl.when`", opening, closing, *spelt[1])
