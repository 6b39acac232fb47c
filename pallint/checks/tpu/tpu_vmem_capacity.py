"""The blocks and the scratch buffers of a launch cannot fit in VMEM."""

from collections.abc import Iterator

from pallint.catalog.chips import chips_for
from pallint.checks.helpers.accumulation import covers_block, kernel_guards
from pallint.checks.helpers.blocks import block_bytes, selecting_axes, tensor_core_calls
from pallint.checks.helpers.wording import byte_size, declaration_note, launch_note
from pallint.checks.report import Report
from pallint.findings import Severity
from pallint.model.dtypes import bits
from pallint.model.launch import Buffer, Launch
from pallint.model.model import Model
from pallint.model.shapes import element_count, sizes
from pallint.model.values import int_of

Needs = dict[Buffer, int]


def check(model: Model) -> Iterator[Report]:
    for launch in tensor_core_calls(model):
        buffers = [one for one in launch.buffers if one.space == "VMEM" and block_bytes(one)]
        if not buffers:
            continue
        chip = min(chips_for(model.target, "tpu"), key=lambda one: one.vmem)
        capacity = chip.vmem
        needs = {one: size for one in buffers if (size := _bytes(launch, one, capacity))}
        limit = launch.compiler_option("vmem_limit_bytes")
        if sum(needs.values()) > capacity:
            yield _report(launch, needs, f"a {chip.name} has {byte_size(capacity)}", "error")
        elif limit and (stated := int_of(limit.value) or 0) > 0:
            yield from _against_limit(launch, needs, stated, capacity)


def _against_limit(launch: Launch, needs: Needs, limit: int, capacity: int) -> Iterator[Report]:
    """XLA may hold an operand whole in VMEM, outside the limit; one of an odd shape most of all."""
    certain = {one: size for one, size in needs.items() if _stays_outside(one, capacity)}
    likely = {one: size for one, size in needs.items() if one in certain or _is_tiled(one)}
    room = f"`vmem_limit_bytes` allows {byte_size(limit)}"
    if sum(likely.values()) > limit:
        yield _report(launch, likely, room, "error" if sum(certain.values()) > limit else "warning")


def _stays_outside(buffer: Buffer, capacity: int) -> bool:
    size = (element_count(buffer.array_shape) or 0) * bits(buffer.dtype or "") // 8
    return buffer.role == "scratch" or size > capacity


def _is_tiled(buffer: Buffer) -> bool:
    shape = sizes(buffer.array_shape) or ()
    return len(shape) > 1 and shape[-2] % 8 == 0 and shape[-1] % 128 == 0


def _report(launch: Launch, needs: Needs, room: str, severity: Severity) -> Report:
    largest, *others = (declaration_note(one)[1] for one in sorted(needs, key=lambda b: -needs[b]))
    limit = launch.compiler_option("vmem_limit_bytes")
    return Report(
        largest or launch.site,
        f"the launch needs at least {byte_size(sum(needs.values()))} of VMEM, and {room}",
        [
            *(("this takes VMEM too", site) for site in others),
            ("the limit", limit.site if limit else None),
            launch_note(launch),
        ],
        severity=severity,
    )


def _bytes(launch: Launch, buffer: Buffer, capacity: int) -> int:
    size = block_bytes(buffer)
    if buffer.role == "scratch":
        # Scoped buffers come and go.
        return size if buffer.parameter and not _is_dropped(launch, buffer) else 0
    moves = any(
        (int_of(launch.grid[axis]) or 0) > 1 for axis in selecting_axes(buffer) if launch.grid
    )
    if moves and buffer.spec:
        return size * (2 if buffer.spec.lacks("pipeline_mode") else 1)
    # The compiler may place a whole array as it likes, if it fits at all.
    return size if size > capacity and buffer.accesses else 0


def _is_dropped(launch: Launch, scratch: Buffer) -> bool:
    """The compiler drops scratch that is never read, or that only passes a value on."""
    if scratch.escaped or not launch.complete:
        return False
    uses = scratch.accesses
    passes_on = all(covers_block(use) and not kernel_guards(launch, use) for use in uses)
    return all(use.writes for use in uses) or (passes_on and uses[0].writes)
