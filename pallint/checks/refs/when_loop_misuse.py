"""`pl.when` or `pl.loop` is given a body or a condition that it cannot run."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.indexing import is_traced
from pallint.checks.report import Report
from pallint.model.choices import is_none
from pallint.model.events import Call
from pallint.model.frames import heading
from pallint.model.model import Model
from pallint.model.parameters import Signature
from pallint.model.shapes import show
from pallint.model.values import Arguments, Array, Const, Function, Record, Unknown
from pallint.source.site import Site
from pallint.source.walk import walk


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("pl.when"):
        yield from _condition(call)
    for run in model.calls("op.when", "op.loop"):
        yield from _body(run)
    for call in model.calls("op.call-when-result"):
        message = f"`{call.site.brief}` calls None: `@pl.when` has already run the function"
        yield Report(call.site, message, [("it runs here", (call.value(0) or Unknown()).origin)])
    for write in model.calls("op.leak"):
        yield from _leak(write)


def _condition(call: Call) -> Iterator[Report]:
    condition, site = call.value("condition") or Unknown(), call.site_of("condition")
    term = condition.term
    if type(condition) is Array and condition.shape and call.context.certain:
        yield Report(site, f"the condition must be a scalar, and has shape {show(condition.shape)}")
    elif (
        term
        and term.op == "unary ~"
        and type(term.operands[0]) is Const
        and term.operands[0].kind == "bool"
    ):
        yield Report(
            site,
            f"`{site.brief}` is -1 or -2 for a Python bool, so the body always runs",
            help="Use `not`.",
        )


def _body(run: Call) -> Iterator[Report]:
    body, opener = run.value(0), run.value("opener")
    if type(body) is not Function or type(opener) is not Record:
        return
    name = opener.call.name
    if name not in ("pl.when", "pl.loop") or not opener.call.lacks("init_carry"):
        return
    given, signature = int(name == "pl.loop"), Signature(body, Arguments())
    notes = [(f"`{name}` calls it", run.site)]
    if signature.mismatch(given):
        wanted = "the index as its only argument" if given else "no arguments"
        yield Report(heading(body), f"the body of `{name}` takes {wanted}", notes)
    elif name == "pl.loop" or is_traced(opener.call.value("condition")):
        result = run.result
        if result is not None and is_none(result) is False:
            site = _returned(body) or heading(body)
            yield Report(site, f"the body of `{name}` must not return a value", notes)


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
        help="Keep the value in a scratch ref, or carry it through `lax.cond` or `lax.fori_loop`.",
    )
