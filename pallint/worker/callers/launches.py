"""The holes in a launch's results: its own, and those that it takes over from its operands."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..compat.launch import PADDING, SPOILT, Given, Launch
from ..compat.launches import decode
from ..compat.ops import Array
from ..machine.blocks import Blocks
from ..machine.events import TaintLeft, TaintUsed
from ..machine.launching import execute
from ..machine.run import Run
from ..machine.taint import Origin
from ..proofs.helpers.gaps import gaps, is_cut_to_fit
from ..proofs.helpers.taints import is_padding
from ..protocol import CapturedLaunch
from .marks import Unfollowed
from .walk import MOST_ELEMENTS

Marks = list[list[Array]]  # for each result and each device


def own_holes(captured: CapturedLaunch) -> Marks:
    return _of_results(_run(decode(captured), {}))


def passed_on(captured: CapturedLaunch, given: Given) -> tuple[Marks, bool]:
    """Returns the marks, and whether the kernel takes an index or a condition from a hole."""
    run = _run(decode(captured), given)
    return _of_results(run), any(each.origin.level for each in run.all(TaintUsed))


def _run(launch: Launch, given: Given) -> Run:
    if (
        max((math.prod(each.shape) for each in launch.with_role("output")), default=0)
        > MOST_ELEMENTS
    ):
        raise Unfollowed("the array is too large")
    is_known = all(each.is_pure for each in launch.unknown)
    if not is_known or not (run := execute(replace(launch, given=given))).is_finished:
        raise Unfollowed(f"pallint cannot follow each step of `{launch.name}`")
    return run


def _of_results(run: Run) -> Marks:
    return [
        [_of_result(run, position, device) for device in run.grids]
        for position in range(len(run.launch.with_role("output")))
    ]


def _of_result(run: Run, position: int, device: int) -> Array:
    launch, grid = run.launch, run.grids[device]
    output = launch.results[position]
    marks = np.zeros(output.shape, np.int8)
    blocks = next(iter(grid.with_role("output")[position:]), None)
    if blocks and (not blocks.is_known or blocks.outside):
        return marks
    if launch.given:
        if (before := launch.holes_in(output, device)) is not None:
            marks[...] = before
    elif blocks:
        _mark_gaps(marks, blocks)
    elif not output.is_aliased:
        marks[...] = PADDING if launch.is_sized_by_data else SPOILT
    for buffer, cells, owner in run.released:
        if buffer.ref is output.ref and run.grids[owner] is grid and all(buffer.valid):
            levels = np.zeros(1 if cells is None else cells.max() + 1, np.int8)
            for mark in filter(None, () if cells is None else np.unique(cells).tolist()):
                left = TaintLeft(run.origins[mark], buffer, buffer.valid, None)
                levels[mark] = _level(left.origin) if launch.given else _own_level(run, left)
            marks[_slices(buffer.in_array(buffer.valid))] = 0 if cells is None else levels[cells]
    return marks


def _mark_gaps(marks: Array, blocks: Blocks) -> None:
    if not blocks.operand.is_aliased:
        marks[...] = PADDING if is_cut_to_fit(blocks) else SPOILT
    for axis, gap in gaps(blocks):
        marks[(*[slice(None)] * axis, slice(gap.start, gap.stop))] = SPOILT


def _level(origin: Origin) -> int:
    return SPOILT if origin.level and origin.first("reduce") else origin.level


def _own_level(run: Run, left: TaintLeft) -> int:
    return PADDING if is_padding(run, left) else SPOILT


def _slices(box: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(span.start, span.stop) for span in box)
