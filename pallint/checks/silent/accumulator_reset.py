"""An accumulator starts afresh on the wrong grid steps."""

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
from pallint.model.events import Access
from pallint.model.launch import Buffer, Launch
from pallint.model.model import Model
from pallint.model.values import Array


def check(model: Model) -> Iterator[Report]:
    for launch, buffer in tracked_buffers(model, "output", "scratch"):
        if launch.launcher != "pl.pallas_call" or not launch.on_tensor_core or not buffer.accesses:
            continue
        outputs = [buffer] if buffer.role == "output" else launch.with_role("output")
        ignored = [ignored_axes(output) or set() for output in outputs]
        axes = (
            {axis for axis in set.intersection(*ignored) if _reduces(launch, axis)}
            if ignored
            else set()
        )
        first = buffer.accesses[0]
        if axes and first.writes and first.stored and covers_block(first) and first.context.certain:
            yield from _reset(launch, buffer, outputs[0], first, axes)


def _reduces(launch: Launch, axis: int) -> bool:
    """Whether an input moves along a grid axis, so that each step has something new to add."""
    return has_steps(launch, axis) and any(
        axis in selecting_axes(one) for one in launch.with_role("input")
    )


def _reset(
    launch: Launch, buffer: Buffer, output: Buffer, first: Access, axes: set[int]
) -> Iterator[Report]:
    guards, along = kernel_guards(launch, first), f"grid axis {min(axes)}"
    sums = [
        access
        for access in buffer.accesses
        if accumulates(access) and not kernel_guards(launch, access)
    ]
    notes = [
        ("the sum", sums[0].site if sums else None),
        (f"the output stays put along {along}", output.spec.site if output.spec else None),
    ]
    is_summed_later = buffer is not output and any(
        accumulates(access) for access in output.accesses
    )
    axis = first_step_axis(guards)
    only_sums = all(accumulates(one) for one in buffer.accesses[1:] if one.writes)
    if (
        not guards
        and not is_summed_later
        and (sums or (buffer is output and _depends_on_step(first, axes)))
    ):
        message = (
            f"`{buffer.name}` starts afresh on every step of {along}, so only the last one counts"
        )
        yield Report(first.site, message, notes)
    elif sums and axis in selecting_axes(output) and guards[0].site and only_sums:
        message = f"`{buffer.name}` is reset by grid axis {axis}, but sums along {along}"
        yield Report(guards[0].site, message, notes)


def _depends_on_step(store: Access, axes: set[int]) -> bool:
    """Whether the stored value comes from blocks that move along one of `axes`."""
    value = store.stored.value if store.stored else None
    only_store = sum(access.writes for access in store.ref.buffer.accesses) == 1
    return (
        only_store
        and type(value) is Array
        and any(selecting_axes(load.ref.buffer) & axes for load in value.reads)
    )
