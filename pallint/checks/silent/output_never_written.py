"""An output is rebound instead of stored to, or no store reaches it."""

import re
from collections.abc import Iterator

from pallint.checks.grading import unsafe
from pallint.checks.helpers.accumulation import kernel_guards, may_be_aliased, tracked_buffers
from pallint.checks.helpers.blocks import has_steps, program_axis, selecting_axes
from pallint.checks.helpers.rebinding import rebindings
from pallint.checks.helpers.steps import is_past_the_grid
from pallint.checks.helpers.wording import declaration_note, launch_note, setting_note, spec_note
from pallint.checks.report import Report
from pallint.model.choices import is_none
from pallint.model.graph import Access, Buffer, Call, Launch
from pallint.model.model import Model
from pallint.model.values import Term, int_of
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    rebound = set()
    for launch in model.launches:
        for parameter, target in rebindings(launch):
            rebound.add(parameter)
            yield Report(
                target,
                f"this rebinds the name `{target.text}` and stores nothing",
                [("the ref", parameter), launch_note(launch)],
                unsafe("Store to the ref", target.append("[...]")),
            )
    for launch, buffer in tracked_buffers(model, "output"):
        returns_value = any(is_none(item.value) is not True for item in launch.returns)
        if (
            buffer.parameter is None
            or buffer.parameter in rebound
            or may_be_aliased(launch)
            or returns_value
        ):
            continue
        stores = [access for access in buffer.accesses if access.writes]
        if stores:
            yield from _some_steps(launch, buffer, stores)
        elif launch.returns and launch.context.certain and not _is_handed_on(launch, buffer):
            yield _never(launch, buffer, buffer.parameter)


def _is_handed_on(launch: Launch, buffer: Buffer) -> bool:
    """Whether the output is unused by name, or some branch or copy means to write it."""
    assert launch.kernel is not None
    name = buffer.name
    meant = re.compile(rf"\b{name}(?:\.at\b|\[[^\n]*\]\s*[-+*]?=[^=]|\s*[,)])")
    body = launch.kernel.site.at(launch.kernel.node.body).text
    return name.startswith(("_", "unused")) or bool(
        meant.search(re.sub(rf"_like\({name}\b", "", body))
    )


def _never(launch: Launch, buffer: Buffer, parameter: Site) -> Report:
    stray = [
        access for other in launch.with_role("input") for access in other.accesses if access.writes
    ]
    rebound = [
        one
        for one in launch.events
        if type(one) is Call
        and one.name == "op.rebind"
        and getattr(one.value(0), "buffer", None) is buffer
    ]
    notes = [("the output", parameter), declaration_note(buffer), launch_note(launch)]
    if rebound:
        return Report(
            rebound[0].site,
            f"this rebinds the name `{rebound[0].site.text}` and stores nothing",
            notes,
        )
    if stray:
        message = f"this stores into an input, and the output `{buffer.name}` is never written"
        return Report(stray[-1].site, message, notes)
    return Report(parameter, f"the kernel never writes its output `{buffer.name}`", notes)


def _some_steps(launch: Launch, buffer: Buffer, stores: list[Access]) -> Iterator[Report]:
    """Every store is under one `pl.when` that some blocks never meet."""
    guards = [kernel_guards(launch, store) for store in stores]
    if any(len(found) != 1 or found[0][:3] != guards[0][0][:3] for found in guards):
        return
    guard = guards[0][0]
    term = guard.condition.term if guard.condition and guard.kind == "when" else None
    if term is None or term.op not in ("==", "!=", "<", "<=", ">", ">=") or guard.site is None:
        return
    if is_past_the_grid(launch, guard):
        message = f"the grid's steps end one before this, so `{buffer.name}` is never written"
        notes = [("the store", stores[0].site), setting_note(launch, "grid", "the grid")]
        yield Report(guard.site, message, notes, help="The last step is the axis's size minus 1.")
        return
    axes = [program_axis(side) for side in term.operands if int_of(side) is None]
    own = selecting_axes(buffer)
    if axes and all(axis in own and has_steps(launch, axis) for axis in axes) and _may_fail(term):
        message = (
            f"`{buffer.name}` is written only under this condition, so other blocks hold garbage"
        )
        yield Report(
            guard.site,
            message,
            [("the store", stores[0].site), spec_note(buffer.spec)],
            severity="warning",
        )


def _may_fail(term: Term) -> bool:
    """A bound such as `i < 8` may hold on the whole grid; these conditions cannot."""
    return term.op == "==" or all(program_axis(side) is not None for side in term.operands)
