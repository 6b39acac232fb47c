"""Under `interpret=True`, `program_id` is called inside a traced body."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.helpers.edits import lies_in, line_before
from pallint.checks.helpers.wording import setting_note
from pallint.checks.report import Report, safe
from pallint.findings import Fix
from pallint.model.events import Call
from pallint.model.launch import Launch
from pallint.model.model import Model
from pallint.model.values import int_of, is_const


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
    statements = [
        one for one in kernel.node.body.body if kernel.site.at(one).span.end > call.site.span.start
    ]
    holder = kernel.site.at(statements[0])
    decorators = getattr(holder.node, "decorators", ())
    start = holder.at(decorators[0]) if decorators else holder
    if name in call.site.chunk.words or start.span.start.row == kernel.site.span.start.row:
        return None
    hoisted = line_before(start, f"{name} = {call.site.text}")
    return safe("Call it at the top level of the kernel", hoisted, call.site.replace(name))
