"""The blocks and the scratch buffers of a launch cannot fit in VMEM."""

import math
from collections.abc import Iterator

from pallint.catalog.chips import Chip, chips_for
from pallint.checks.helpers.accumulation import covers_block, kernel_guards
from pallint.checks.helpers.blocks import block_bytes, selecting_axes, tensor_core_calls
from pallint.checks.helpers.wording import declaration_note, launch_note
from pallint.checks.report import Report
from pallint.model.dtypes import bits
from pallint.model.graph import Buffer, Launch
from pallint.model.model import Model
from pallint.model.shapes import sizes
from pallint.model.values import int_of
from pallint.worker import vmem
from pallint.worker.vmem import Holding


def check(model: Model) -> Iterator[Report]:
    for launch in tensor_core_calls(model):
        held = {
            buffer: _holding(launch, buffer)
            for buffer in launch.buffers
            if buffer.space == "VMEM" and block_bytes(buffer) and _is_kept(launch, buffer)
        }
        for chip in chips_for(model.target, "tpu") if held else ():
            if report := _report(model, launch, held, chip):
                yield report
                break


def _report(model: Model, launch: Launch, held: dict[Buffer, Holding], chip: Chip) -> Report | None:
    stated, capacity = launch.compiler_option(vmem.STATED), vmem.capacity_of(chip.name, chip.vmem)
    has_default = launch.lacks_compiler_option(vmem.STATED) and not model.mentions(vmem.XLA_FLAG)
    default = chip.scoped_vmem if has_default else None
    limit = vmem.limit_in_force(capacity, int_of(stated.value) if stated else None, default)
    excess = vmem.excess_of([*held.values()], limit, capacity)
    if excess is None:
        return None
    largest, *others = (declaration_note([*held][at])[1] for at in excess.counted)
    # The program's environment can raise the default limit.
    is_certain = excess.is_certain and (not has_default or excess.limit == capacity)
    return Report(
        largest or launch.site,
        excess.message(),
        [
            *(("this takes VMEM too", site) for site in others),
            ("the limit", stated.site if stated else None),
            launch_note(launch),
        ],
        help=excess.remedy(capacity),
        severity="error" if is_certain else "warning",
    )


def _holding(launch: Launch, buffer: Buffer) -> Holding:
    item_bits = bits(buffer.dtype or "")
    size = math.prod(vmem.padded(sizes(buffer.shape) or ())) * item_bits // 8
    if buffer.role == "scratch":
        return Holding(size, may_be_bypassed=_may_be_bypassed(launch, buffer))
    moves = any(
        (int_of(launch.grid[axis]) or 0) > 1 for axis in selecting_axes(buffer) if launch.grid
    )
    copies = 2 if moves and buffer.spec and buffer.spec.lacks("pipeline_mode") else 1
    return Holding(size * copies, sizes(buffer.array_shape) or (), item_bits)


def _is_kept(launch: Launch, buffer: Buffer) -> bool:
    """Scoped buffers come and go, so they are left to tracing."""
    return buffer.role != "scratch" or bool(buffer.parameter and not _is_dropped(launch, buffer))


def _may_be_bypassed(launch: Launch, scratch: Buffer) -> bool:
    """Unless a copy uses it, or a step may read what an earlier step left in it."""
    uses = scratch.accesses
    if any(use.via and "copy" in use.via.name for use in uses):
        return False
    has_steps = any((int_of(size) or 0) > 1 for size in launch.grid or ())
    is_conditional = any(use.context.tracing_guards for use in uses)
    return not (has_steps and uses and (is_conditional or not uses[0].writes))


def _is_dropped(launch: Launch, scratch: Buffer) -> bool:
    """The compiler drops scratch that is never read, or that only passes a value on."""
    if scratch.escaped or not launch.complete:
        return False
    uses = scratch.accesses
    passes_on = all(covers_block(use) and not kernel_guards(launch, use) for use in uses)
    return all(use.writes for use in uses) or (passes_on and uses[0].writes)
