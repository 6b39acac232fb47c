"""An output block is accumulated across steps that do not keep it."""

from collections.abc import Iterator

from pallint.checks.blocks import has_steps, ignored_axes, selecting_axes
from pallint.checks.report import Report
from pallint.checks.silent.accumulation import (
    accumulates,
    covers_block,
    first_step_axis,
    kernel_guards,
    tracked_buffers,
)
from pallint.checks.wording import setting_note
from pallint.model.launch import Buffer, Launch
from pallint.model.model import Model
from pallint.model.shapes import sizes
from pallint.model.values import items_of, name_of, str_of


def check(model: Model) -> Iterator[Report]:
    for launch, buffer in tracked_buffers(model, "output"):
        sums = [
            access for access in buffer.accesses if accumulates(access) and covers_block(access)
        ]
        ignored = [axis for axis in sorted(ignored_axes(buffer) or ()) if has_steps(launch, axis)]
        # A block that starts afresh within each step of an axis is only scratch along that axis.
        resets = [one for one in buffer.accesses if one.writes and not accumulates(one)]
        starts = {first_step_axis(kernel_guards(launch, reset)) for reset in resets}
        ignored = [axis for axis in ignored if starts <= {axis}]
        if not (sums and ignored and buffer.spec and launch.context.certain):
            continue
        if problem := _problem(launch, buffer, ignored):
            semantics = launch.compiler_option("dimension_semantics")
            is_known = launch.grid is not None and sizes(launch.grid) is not None
            notes = [
                ("the sum", sums[0].site),
                setting_note(launch, "grid", "the grid"),
                ("the axes' semantics", semantics.site if semantics else None),
            ]
            site = buffer.spec.site_of("index_map")
            yield Report(site, problem, notes, severity=None if is_known else "warning")


def _problem(launch: Launch, buffer: Buffer, ignored: list[int]) -> str | None:
    if launch.backend == "triton":
        return (
            f"the steps of grid axis {ignored[0]} run in parallel on Triton, and race on this block"
        )
    if not launch.on_tensor_core or buffer.space != "VMEM":
        return None
    semantics = launch.compiler_option("dimension_semantics")
    names = [
        str_of(value) or name_of(value)
        for value, _ in (items_of(semantics.value) if semantics else None) or ()
    ]
    for axis in ignored:
        if names[axis : axis + 1] in (["parallel"], ["pltpu.PARALLEL"]):
            return f'grid axis {axis} is "parallel", but all its steps add to this one block'
        later = [
            one for one in sorted(selecting_axes(buffer)) if one > axis and has_steps(launch, one)
        ]
        if later:
            return f"the sum runs along grid axis {axis}, but axis {later[0]} evicts the block"
    return None
