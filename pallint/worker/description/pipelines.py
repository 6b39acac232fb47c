"""The blocks that the `emit_pipeline`s inside a kernel copy, as the machine has seen them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..compat.launch import Axis, BlockAxis, Launch, Operand
from ..compat.ops import Ref
from ..machine.blocks import Blocks
from ..machine.events import Access
from ..machine.launching import execute
from ..machine.run import Run
from ..machine.steps import Steps
from ..protocol import Location


class Stream(NamedTuple):
    """What one pipeline copies from an operand, or to it."""

    pipeline: Location | None
    operand: Operand
    is_written: bool
    blocks: Blocks | None  # with a step for each copy; None if their places depend on data
    is_complete: bool


def streams(launch: Launch) -> Iterator[Stream]:
    if not any(op.in_pipeline for op in launch.ops):
        return
    run = execute(launch, is_stepwise=True)
    copies: dict[tuple[Location | None, Ref, bool], list[Access]] = defaultdict(list)
    for access in run.all(Access):
        is_here = not any(access.actor.position[axis] for axis in launch.devices)
        if access.op.in_pipeline and access.buffer.ref in run.operands and is_here:
            copies[access.op.location, access.buffer.ref, access.kind != "read"].append(access)
    for (pipeline, ref, is_written), accesses in copies.items():
        is_complete = run.is_finished and not run.has_skipped_steps and not run.is_blind
        is_complete &= all(access.is_sure for access in accesses)
        # A block is a hole only if nothing else can write it.
        is_sole = all(op.in_pipeline and op.location == pipeline for op in launch.changers(ref))
        has_holes = is_written and is_complete and is_sole and len(run.distinct_grids) == 1
        operand = run.operands[ref]
        is_placed = all(operand.shape) and operand.shape and all(a.is_placed for a in accesses)
        blocks = _as_blocks(run, operand, accesses, has_holes) if is_placed else None
        yield Stream(pipeline, operand, is_written, blocks, is_complete)


def _as_blocks(run: Run, operand: Operand, accesses: list[Access], has_holes: bool) -> Blocks:
    """The copies as a grid of one axis, which is what a chart draws. Actors come in turn."""
    turns = {actor: at for at, actor in enumerate(dict.fromkeys(one.actor for one in accesses))}
    ordered = sorted(accesses, key=lambda access: turns[access.actor])
    boxes = [access.buffer.in_array(access.box) for access in ordered]
    starts = np.array([[span.start for span in box] for box in boxes]).T
    sizes = [max(1, *map(len, spans)) for spans in zip(*boxes, strict=True)]
    axes = tuple(
        BlockAxis(size, 1 if (along % size).any() else size)
        for size, along in zip(sizes, starts, strict=True)
    )
    program = run.launch.programs[0]._replace(axes=(Axis("copy", len(boxes), "sequential"),))
    is_kept = operand.is_aliased or not has_holes
    moved = replace(operand, block=axes, index_map=None, is_copied=False, is_aliased=is_kept)
    blocks = Blocks(moved, Steps(replace(run.launch, programs=[program])))
    blocks.starts = list(starts)
    blocks.indices = [along // axis.stride for along, axis in zip(starts, axes, strict=True)]
    return blocks
