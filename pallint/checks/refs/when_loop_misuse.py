"""`pl.when` or `pl.loop` is given a body or a condition that it cannot run."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.helpers.indexing import is_traced
from pallint.checks.report import Report
from pallint.model.choices import is_none
from pallint.model.definitions import heading
from pallint.model.graph import Array, Call, Function, Record, name_of
from pallint.model.model import Model
from pallint.model.parameters import Signature, signature_of
from pallint.model.shapes import differ, shape_of, show
from pallint.model.values import Arguments, Const, Number, Unknown, Value, is_const
from pallint.source.site import Site
from pallint.source.walk import walk

CALLS = ("pl.when", "pl.loop")
_KEEP_IN_A_REF = (
    "Keep the value in a scratch ref, or carry it through `lax.cond` or `lax.fori_loop`."
)


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("pl.when"):
        yield from _condition(call)
    for run in model.calls("op.when", "op.loop"):
        yield from _body(run)
    for call in model.calls("op.call-when-result"):
        message = f"`{call.site.brief}` calls None: `@pl.when` has already run the function"
        yield Report(
            call.site,
            message,
            [("it runs here", (call.value(0) or Unknown()).origin)],
            help="Remove the call.",
        )
    for write in model.calls("op.leak"):
        yield from _leak(write)
    for keyword in ("if", "with", "for"):
        for use in model.calls(f"op.opener.{keyword}"):
            name = name_of(use.value(0))
            message = f"`{name}` decorates a function, and cannot stand after `{keyword}`"
            yield Report(use.site, message, help=f"Put the body in a `def` under `@{name}(...)`.")
    for update in model.calls("op.unbound"):
        if update.context.launch and update.context.traced_guards():
            message = (
                f"`{update.site.brief}` belongs to the outer function, so this cannot update it"
            )
            yield Report(update.site, message, help=_KEEP_IN_A_REF)
    for run in model.calls("op.fori"):
        if run.context.launch and run.context.certain:
            yield from _fori_body(run)


def _condition(call: Call) -> Iterator[Report]:
    condition, site = call.value("condition") or Unknown(), call.site_of("condition")
    term = condition.term
    if type(condition) is Function and isinstance(condition.node, cst.FunctionDef):
        yield Report(
            call.site,
            "`pl.when` needs a condition; without one, the body never runs",
            help="Write `@pl.when(condition)`.",
        )
    elif type(condition) is Array and condition.shape and call.context.certain:
        yield Report(
            site,
            f"the condition must be a scalar, and has shape {show(condition.shape)}",
            help="Select with `jnp.where`, or reduce it with `jnp.all` or `jnp.any`.",
        )
    elif term and term.op == "unary ~" and _is_python_bool(term.operands[0], call):
        yield Report(
            site,
            f"`{site.brief}` is -1 or -2 for a Python bool, so the body always runs",
            help="Use `not`.",
        )


def _is_python_bool(value: Value, call: Call) -> bool:
    # A helper's `flag: bool` may get a tracer, but not the one that a launch passes on.
    is_passed_on = type(value) is Number and not value.term and call.context.launch is not None
    return value.kind == "bool" and (type(value) is Const or is_passed_on)


def _body(run: Call) -> Iterator[Report]:
    body, opener = run.value(0), run.value("opener")
    if is_const(body, None) and type(run.site_of(0).node) is cst.Call:
        message = f"`{run.site_of(0).brief}` runs the body at once"
        yield Report(run.site_of(0), message, help="Pass the function itself, without brackets.")
    if type(body) is not Function or type(opener) is not Record:
        return
    name = opener.call.name
    if name not in ("pl.when", "pl.loop") or not opener.call.lacks("init_carry"):
        return
    given, signature = int(name == "pl.loop"), Signature(body, Arguments())
    notes = [(f"`{name}` calls it", run.site)]
    if signature.mismatch(given):
        wanted = "the index as its only argument" if given else "no arguments"
        yield Report(
            heading(body),
            f"the body of `{name}` takes {wanted}",
            notes,
            help="Give it those parameters, and take the rest from the outer function.",
        )
    elif name == "pl.loop" or is_traced(opener.call.value("condition")):
        result = run.result
        if result is not None and is_none(result) is False:
            site = _returned(body) or heading(body)
            yield Report(
                site, f"the body of `{name}` must not return a value", notes, help=_KEEP_IN_A_REF
            )


def _fori_body(run: Call) -> Iterator[Report]:
    signature, start, result = signature_of(run.value(0)), run.value(1), run.result
    if signature is None or start is None or result is None:
        return
    body, notes = signature.function, [("`lax.fori_loop` calls it", run.site)]
    before, after = shape_of(start), shape_of(result)
    if signature.mismatch(2):
        yield Report(
            heading(body), "the body of `lax.fori_loop` takes the index and the carry", notes
        )
    elif is_const(result, None) and before is not None:
        yield Report(
            run.site_of(0),
            "the body of `lax.fori_loop` must return the carry",
            [("the body", heading(body))],
            help="End the body with `return carry`.",
        )
    elif before is not None and after is not None and differ(before, after):
        message = f"the carry starts with shape {show(before)}, but the body returns {show(after)}"
        help = f"Start from a value of shape {show(after)}, as with `jnp.zeros`."
        yield Report(run.site, message, [("the body", heading(body))], help=help)


def _returned(body: Function) -> Site | None:
    values = [
        node.value for node in walk(body.node.body) if type(node) is cst.Return and node.value
    ]
    return body.site.at(values[-1]) if values else None


def _leak(write: Call) -> Iterator[Report]:
    yield Report(
        write.site,
        f"`{write.site.brief}` is given a traced value that cannot leave this body",
        [("it is used here", write.site_of(0))],
        help=_KEEP_IN_A_REF,
    )
