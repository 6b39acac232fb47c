"""Parts of an input that no step reads, where that is unlikely to be meant."""

from collections.abc import Iterator
from dataclasses import replace

from ..protocol import Problem
from . import places
from .blocks import Blocks
from .kernel import Kernel
from .wording import span_text


def unread_inputs(kernel: Kernel, operands: list[Blocks]) -> Iterator[Problem]:
    if kernel.launch.caller_slices.handles_tail:
        return
    outputs = [blocks for blocks in operands if blocks.operand.role == "output"]
    for blocks in operands:
        operand = blocks.operand
        is_judged = blocks.are_all_seen and operand.is_tiled and not blocks.follows_data
        for axis, size in enumerate(operand.shape) if operand.role == "input" and is_judged else ():
            if (gap := blocks.gap(axis)) and gap.stop == size:
                found = _short_reduction(kernel, blocks, axis, gap, outputs)
                if found := found or _stuck(kernel, blocks, axis, gap, outputs):
                    yield found


def _unread(kernel: Kernel, blocks: Blocks, axis: int, gap: range) -> str:
    span = span_text(gap.start, gap.stop, axis, blocks.operand.shape)
    return f"no step of grid {kernel.grid} reads {span} of `{blocks.operand.name}`"


def _short_reduction(
    kernel: Kernel, blocks: Blocks, axis: int, gap: range, outputs: list[Blocks]
) -> Problem | None:
    index, operand = blocks.indices[axis], blocks.operand
    along = [at for at, length in enumerate(() if index is None else index.shape) if length > 1]
    reduced = len(along) == 1 and all(
        out.is_known and not out.moves_along(along[0]) for out in outputs
    )
    # An output of another length along the axis is a crop, not a reduction.
    cropped = any(gap.start in out.operand.shape and out.operand.is_whole for out in outputs)
    is_remainder = len(gap) < operand.block[axis].size  # of a grid of `n // block` steps
    if (
        not reduced
        or cropped
        or not (is_remainder or _counts_another_axis(kernel, blocks, axis, gap))
    ):
        return None
    message = (
        f"{_unread(kernel, blocks, axis, gap)}, so the reduction over grid axis {along[0]} "
        "leaves them out"
    )
    blamed = kernel.grid_places() + kernel.spec_places(operand)
    return replace(places.problem("grid-coverage", message, blamed), is_certain=is_remainder)


def _counts_another_axis(kernel: Kernel, blocks: Blocks, axis: int, gap: range) -> bool:
    """A reduction over the start of a cache is common. `n // bk` for `k // bk` leaves a trace."""
    if kernel.launch.caller_slices.repeats_an_operand:
        return False
    size, steps = gap.stop, gap.start // blocks.operand.block[axis].size
    tiled = [
        (length, block.size)
        for output in kernel.with_role("output")
        for length, block in zip(output.shape, output.block, strict=True)
        if 1 < block.size < length
    ]
    return any(length == gap.start or size == steps * block for length, block in tiled)


def _stuck(
    kernel: Kernel, blocks: Blocks, axis: int, gap: range, outputs: list[Blocks]
) -> Problem | None:
    """An input that is cut just as an output is, but stays on its first block along one axis."""
    operand = blocks.operand
    is_exempt = operand.aliased or kernel.launch.caller_slices.repeats_an_operand
    # A map that moves along no axis at all says plainly that it means the first block.
    is_stuck = gap.start == operand.block[axis].size and blocks.distinct > 1
    if is_exempt or not is_stuck or not kernel.is_copied(operand):
        return None
    for output in outputs:
        is_alike = (output.operand.shape, output.operand.block) == (operand.shape, operand.block)
        if is_alike and output.is_known and not output.gap(axis):
            message = (
                f"{_unread(kernel, blocks, axis, gap)}: its index map stays at 0 on axis {axis}, "
                f"while that of `{output.operand.name}` moves"
            )
            problem = places.problem("grid-coverage", message, kernel.spec_places(operand))
            return replace(problem, is_certain=False)
    return None
