"""The holes in a launch's results: its own, and those that it takes over from its operands."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..compat.launch import PADDING, SPOILT, Given, Launch
from ..compat.launches import decode
from ..compat.ops import Array
from ..machine.cells import Box, unbroadcast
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
    """Returns marks that take no memory along the axes on which they are uniform."""
    shape = run.launch.results[position].shape
    layers = list(_layers(run, position, device))
    stored = [
        size if any(len(box[axis]) < size or own.shape[axis] > 1 for box, own in layers) else 1
        for axis, size in enumerate(shape)
    ]
    if math.prod(stored) > MOST_ELEMENTS:
        raise Unfollowed("the array is too large")
    marks = np.zeros(stored, np.int8)
    for box, own in layers:
        marks[tuple(slice(span.start, span.stop) for span in box)] = own
    return np.broadcast_to(marks, shape)


def _layers(run: Run, position: int, device: int) -> Iterator[tuple[Box, Array]]:
    """Yields boxes of a result with their marks. Later ones cover earlier ones."""
    launch, grid = run.launch, run.grids[device]
    output = launch.results[position]
    whole = tuple(map(range, output.shape))

    def uniform(level: int) -> Array:
        return np.full((1,) * len(whole), level, np.int8)

    blocks = next(iter(grid.with_role("output")[position:]), None)
    if blocks and (not blocks.is_known or blocks.outside):
        return
    if launch.given:
        if (before := launch.holes_in(output, device)) is not None:
            yield whole, unbroadcast(before)
    elif blocks:
        if not blocks.operand.is_aliased:
            yield whole, uniform(PADDING if is_cut_to_fit(blocks) else SPOILT)
        for axis, gap in gaps(blocks):
            yield (*whole[:axis], gap, *whole[axis + 1 :]), uniform(SPOILT)
    elif not output.is_aliased:
        yield whole, uniform(PADDING if launch.is_sized_by_data else SPOILT)
    for buffer, cells, owner in run.released:
        if buffer.ref is output.ref and run.grids[owner] is grid and all(buffer.valid):
            levels = np.zeros(1 if cells is None else cells.max() + 1, np.int8)
            for mark in filter(None, () if cells is None else np.unique(cells).tolist()):
                left = TaintLeft(run.origins[mark], buffer, buffer.valid, None)
                levels[mark] = _level(left.origin) if launch.given else _own_level(run, left)
            yield buffer.in_array(buffer.valid), uniform(0) if cells is None else levels[cells]


def _level(origin: Origin) -> int:
    return SPOILT if origin.level and origin.first("reduce") else origin.level


def _own_level(run: Run, left: TaintLeft) -> int:
    return PADDING if is_padding(run, left) else SPOILT
