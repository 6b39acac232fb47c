"""What the index maps alone prove: blocks out of range, holes, revisits and shared blocks."""

import math
from collections.abc import Iterator
from itertools import islice

from ..protocol import Problem
from . import places
from .blocks import Blocks
from .kernel import Kernel, Operand
from .unread import unread_inputs
from .wording import region_text, span_text, step_text, unit


def check_grid(
    kernel: Kernel, operands: list[Blocks], workspaces: list[Operand]
) -> Iterator[Problem]:
    outputs = [blocks for blocks in operands if blocks.operand.role == "output"]
    for blocks in operands:
        if blocks.overrun:
            step, table, index, size = blocks.overrun
            who = step_text(blocks.steps.point(step))
            message = f"{who} reads entry {index} of `{table}`, which has {size}"
            blamed = kernel.spec_places(blocks.operand) + kernel.grid_places()
            yield places.problem("ref-index-out-of-range", message, blamed)
        elif blocks.outside:
            # A block that is not copied is only an address, until the body uses it.
            if kernel.is_copied(blocks.operand):
                yield out_of_range(kernel, blocks, *blocks.outside)
        elif blocks.operand.role == "output" and blocks.operand not in workspaces:
            yield from _shared_or_revisited(kernel, blocks)
    if not any(blocks.outside for blocks in operands):
        holes = [problem for blocks in outputs for problem in _holes(kernel, blocks)]
        yield from holes or islice(unread_inputs(kernel, operands), 1)


def out_of_range(kernel: Kernel, blocks: Blocks, step: int, axis: int) -> Problem:
    operand, span = blocks.operand, blocks.window(step)[axis]
    assert span is not None
    verb = "writes" if operand.role == "output" else "reads"
    message = (
        f"{step_text(blocks.steps.point(step))} {verb} "
        f"{span_text(span.start, span.stop, axis, operand.shape)} of `{operand.name}`, "
        f"an array of {operand.shape[axis]} {unit(axis, len(operand.shape))}"
    )
    return places.problem(
        "grid-coverage", message, kernel.spec_places(operand) + kernel.grid_places()
    )


def _shared_or_revisited(kernel: Kernel, blocks: Blocks) -> Iterator[Problem]:
    operand, point = blocks.operand, blocks.steps.point
    if not kernel.is_copied(operand):
        return
    if blocks.shared:
        first, second, axis = blocks.shared
        message = (
            f"{step_text(point(first))} and {step_text(point(second))} both write block "
            f"{blocks.index(first)} of `{operand.name}`, and grid axis {axis} is parallel"
        )
        blamed = kernel.spec_places(operand) + kernel.semantics_places()
        yield places.problem("output-block-revisited", message, blamed)
    elif blocks.revisit and not operand.is_restored:
        first, second = blocks.revisit
        message = (
            f"{step_text(point(second))} comes back to block {blocks.index(first)} of "
            f"`{operand.name}`, which was written out after {step_text(point(first))} "
            "and is not read back"
        )
        blamed = kernel.spec_places(operand) + kernel.grid_places()
        yield places.problem("output-block-revisited", message, blamed)


def _holes(kernel: Kernel, blocks: Blocks) -> Iterator[Problem]:
    operand = blocks.operand
    if operand.aliased or not blocks.are_all_seen or not all(operand.wanted):
        return
    has_excused_gap = False
    for axis, (size, wanted) in enumerate(zip(operand.shape, operand.wanted, strict=True)):
        if not (gap := blocks.gap(axis)):
            continue
        is_handled = (
            kernel.launch.caller_slices.handles_tail and size - gap.start < operand.block[axis].size
        )
        if gap.start >= wanted.stop or is_handled:
            has_excused_gap = True
        else:
            message = (
                f"no step of grid {kernel.grid} writes "
                f"{span_text(gap.start, gap.stop, axis, operand.shape)} of `{operand.name}`, "
                f"an array of {size} {unit(axis, len(operand.shape))}"
            )
            spec, grid = kernel.spec_places(operand), kernel.grid_places()
            is_tail = (gap.stop == size and blocks.distinct > 1) or blocks.steps.count == 1
            yield places.problem("grid-coverage", message, grid + spec if is_tail else spec + grid)
            return
    is_judged = blocks.is_known and operand.is_tiled and not has_excused_gap
    if is_judged and (hole := blocks.first_hole()):
        box = [
            range(index * axis.size, min((index + 1) * axis.size, size))
            for index, axis, size in zip(hole, operand.block, operand.shape, strict=True)
        ]
        total, region = math.prod(blocks.counts), region_text(operand.name, box, operand.shape)
        message = (
            f"no step of grid {kernel.grid} writes {region}: "
            f"the index map reaches {blocks.distinct} of {total} blocks"
        )
        yield places.problem(
            "grid-coverage", message, kernel.spec_places(operand) + kernel.grid_places()
        )
