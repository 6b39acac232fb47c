"""Finds or makes the buffer that a ref stands for, on one device, core or block."""

from collections.abc import Hashable

import numpy as np

from ..compat.launch import PADDING, SPOILT, Operand
from ..compat.ops import Array, AxisKey, Ref
from .blocks import Blocks
from .buffers import Buffer
from .cells import clip, compact, cut
from .run import OutOfWork, Run
from .taint import Origin, Region


def buffer_of(run: Run, ref: Ref, position: dict[AxisKey, int], key: Hashable = 0) -> Buffer:
    """`key` tells the blocks of an operand apart, or the visits to a scope."""
    owner = run.owner(ref, position)
    name = ref, key, *owner.values()
    if (buffer := run.buffers.get(name)) is None:
        operand = run.operands.get(ref)
        buffer = Buffer(ref, operand.block_shape if operand else ref.shape, owner, key)
        run.buffers[name] = buffer
        if operand is not None and ref.role != "scratch":
            _open_block(run, buffer, operand)
        elif run.is_blind:
            run.untrack(buffer)
        else:
            clear(run, buffer)
    return buffer


def discard(run: Run, buffer: Buffer) -> None:
    run.buffers.pop((buffer.ref, buffer.key, *buffer.owner.values()), None)


def clear(run: Run, buffer: Buffer) -> None:
    """Makes scratch as it is when it has just been allocated."""
    ref = buffer.ref
    # A union is never accessed as a whole, and its members may read what another has written.
    is_unwritten = ref.dtype is not None and ref.space != "regs"
    if is_unwritten and buffer.is_tracked and (ref.scope or ref in run.operands):
        buffer.cells.fill(run.origins.mark(Origin("unwritten", ref)))
    buffer.numbers.forget()


def _open_block(run: Run, buffer: Buffer, operand: Operand) -> None:
    launch = run.launch
    device = run.number(buffer.owner, tuple(launch.devices))
    blocks = run.grids[device].blocks[launch.operands.index(operand)]
    index = buffer.key if isinstance(buffer.key, tuple) else (None,) * len(operand.shape)
    buffer.array_shape, buffer.in_place = operand.shape, not operand.is_copied
    buffer.offset = tuple(
        0 if at is None else at * axis.stride - axis.padding[0]
        for at, axis in zip(index, operand.block, strict=True)
    )
    bounds = (range(-at, size - at) for at, size in zip(buffer.offset, operand.shape, strict=True))
    buffer.valid = clip(buffer.whole, tuple(bounds))
    is_shared = buffer.in_place and operand.role != "prefetch"
    if is_shared and blocks.is_known:
        is_twin = operand.twin is not None and not operand.twin.is_copied
        array = operand.source if is_twin else operand
        buffer.storage = array, *buffer.owner.values()
    if blocks.outside and not all(buffer.valid):
        buffer.is_stray = buffer.in_place
        run.untrack(buffer)
    elif operand.role == "output" and not blocks.is_known:
        run.untrack(buffer)
    elif operand.role == "output" and _starts_unwritten(run, blocks):
        buffer.cells.fill(mark := run.origins.mark(Origin("unwritten", buffer.ref)))
        if covered := run.covered.get((buffer.ref, device)):
            buffer.cells.fill_around(covered, mark)
    elif blocks.is_known:
        _hold_values(run, buffer, operand, device)
        _hold_holes(run, buffer, launch.holes_in(operand, device), device)
        if operand.role == "input" and launch.backend != "mosaic-gpu":  # whose TMA fills in zeros
            _pad(run, buffer)


def _starts_unwritten(run: Run, blocks: Blocks) -> bool:
    operand = blocks.operand
    if operand.ref.dtype is None or run.is_blind:
        return False
    if not operand.is_copied:
        return not operand.is_aliased and operand.is_tiled and not run.has_hidden_order
    # A TPU does not fetch the blocks of an aliased output. A revisit is reported as such.
    is_resident = (operand.is_whole and blocks.steps.count == 1) or run.launch.backend != "tpu"
    return not (operand.is_aliased and is_resident) and not blocks.revisit


def _hold_values(run: Run, buffer: Buffer, operand: Operand, device: int) -> None:
    values, twin = run.launch.argument(operand.source, device), operand.twin
    changers = (op for each in (operand, twin) if each for op in run.launch.changers(each.ref))
    # A change would not show through another window on the same array, or in a later step.
    has_other_windows = twin and run.launch.users(twin.ref) and run.launch.users(operand.ref)
    if any(changers) and (has_other_windows or not operand.is_whole or run.is_blind):
        return
    if values is not None and values.shape == operand.shape and operand.ref.is_integer:
        window = tuple(slice(span.start, span.stop) for span in buffer.in_array(buffer.valid))
        buffer.numbers.write(buffer.valid, values[window])
        buffer.numbers.are_given = True


def _hold_holes(run: Run, buffer: Buffer, levels: Array | None, device: int) -> None:
    if levels is None or levels.shape != buffer.array_shape or not all(buffer.valid):
        return
    origin = Origin("given", buffer.ref)
    marks = [0, *(run.origins.mark(origin._replace(level=level)) for level in (PADDING, SPOILT))]
    slices = tuple(slice(span.start, span.stop) for span in buffer.in_array(buffer.valid))
    window = compact(cut(levels, slices))
    if covered := run.covered.get((buffer.ref, device)):
        buffer.cells.fill_around(covered, marks[window.item()])
    elif not buffer.cells.write(buffer.valid, np.array(marks, np.int32)[window], None, True):
        raise OutOfWork


def _pad(run: Run, buffer: Buffer) -> None:
    for axis, (valid, whole) in enumerate(zip(buffer.valid, buffer.whole, strict=True)):
        for span in (range(valid.stop, whole.stop), range(valid.start)):
            if span:
                box = (*buffer.whole[:axis], span, *buffer.whole[axis + 1 :])
                inside = (*buffer.valid[:axis], span, *buffer.valid[axis + 1 :])
                region = Region(buffer.ref, buffer.in_array(inside), buffer.array_shape)
                marks = run.origins.uniform(Origin("padding", buffer.ref, region), len(box))
                buffer.cells.write(box, marks, None, True)
