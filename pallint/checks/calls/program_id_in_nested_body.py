"""Under `interpret=True`, `program_id` is called inside a traced body."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import graded
from pallint.checks.helpers.edits import lies_in, line_before
from pallint.checks.helpers.provenance import uses_of
from pallint.checks.helpers.wording import setting_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Call, Launch
from pallint.model.model import Model
from pallint.model.values import int_of, is_const
from pallint.names.api_uses import pallas_name
from pallint.names.bindings import ancestors, enclosing
from pallint.source.site import Site
from pallint.source.walk import children, walk

_BRANCHES = (
    *(cst.If, cst.IfExp, cst.BooleanOperation, cst.Match, cst.Try),
    *(cst.For, cst.While, cst.BaseComp),
)


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("pl.program_id"):
        launch = call.context.launch
        if (
            launch is None
            or not is_const(launch.value("interpret"), True)
            or call.context.index_map
        ):
            continue
        traced = [one for one in call.context.tracing_guards if one not in launch.context.guards]
        if traced:
            yield Report(
                call.site,
                f"`interpret=True` cannot run `{call.site.brief}` inside a traced body",
                [
                    ("the body", traced[-1].site),
                    setting_note(launch, "interpret", "the interpreter"),
                ],
                _fix(call, launch),
            )


def _fix(call: Call, launch: Launch) -> Fix | None:
    kernel, axis = launch.kernel, call.item("axis")
    if (
        kernel is None
        or not isinstance(kernel.node, cst.FunctionDef)
        or not lies_in(call.site, kernel.site)
    ):
        return None
    if axis is None or axis.site is None or type(axis.site.node) is not cst.Integer:
        return None
    name = f"program_id_{int_of(axis.value)}"
    path = [call.site.at(node) for _, node in ancestors(call.site)]
    path = path[: path.index(kernel.site)]
    bodies = [site for site in path if isinstance(site.node, cst.FunctionDef | cst.Lambda)]
    outside = path[path.index(bodies[-1]) :] if bodies else path
    holder = next((site for site in outside if isinstance(site.node, cst.BaseStatement)), None)
    if holder is None or name in call.site.chunk.words:
        return None
    decorators = getattr(holder.node, "decorators", ())
    start = holder.at(decorators[0]) if decorators else holder
    if start.source.line(start.span.start.row).startswith("elif", len(start.indent)):
        return None
    # Another launch may never trace the call, and have no such axis.
    uses = [use for body in bodies for use in uses_of(body)]
    statements = [holder, *(enclosing(use, cst.SimpleStatementLine) or use for use in uses)]
    return graded(
        "Call it outside the traced body",
        call.site,
        [line_before(start, f"{name} = {call.site.text}"), call.site.replace(name)],
        is_guess=any(_may_be_skipped(site, holder) for site in (call.site, *uses)),
        traced=[condition for each in statements for condition in _conditions(each)],
        context=call.context,
    )


def _may_be_skipped(site: Site, holder: Site) -> bool:
    """Whether Python can go past `site` once it has come to the statement `holder`."""
    block = holder.chunk.parent(holder.node)
    for child, parent in ancestors(site):
        siblings = children(parent)
        start = siblings.index(holder.node) if parent is block else 0
        earlier = siblings[start : siblings.index(child)]
        if isinstance(parent, _BRANCHES) or any(map(_may_return, earlier)):
            return True
        if parent is block:
            return False
    return True


def _may_return(node: cst.CSTNode) -> bool:
    if isinstance(node, cst.Return | cst.FunctionDef):
        return type(node) is cst.Return
    return any(map(_may_return, children(node)))


def _conditions(statement: Site) -> Iterator[Site]:
    """`pl.when` does not trace its body if the condition is Python's False."""
    for node in walk(statement.node):
        if type(node) is cst.Call and pallas_name(statement.at(node.func)) == "pl.when":
            yield from (statement.at(argument.value) for argument in node.args)
