"""The blocks that a grid selects leave the array, or leave part of an output out."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.blocks import grid_axis, has_steps, may_be_read_by_hand
from pallint.checks.helpers.extents import extent_reports
from pallint.checks.helpers.wording import map_notes
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import IndexMap, Launch, Record
from pallint.model.model import Model
from pallint.model.values import Value, int_of, items_of, same
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        if run.launch and not may_be_read_by_hand(model, run):
            yield from _element_offsets(run.launch, run)
    for launch in model.launches:
        if launch.launcher == "pl.pallas_call" and launch.grid and launch.context.certain:
            yield from extent_reports(launch)


def _element_offsets(launch: Launch, run: IndexMap) -> Iterator[Report]:
    block, options = items_of(run.block) or [], run.spec.arguments
    if "indexing_mode" in options.keywords or not options.exact:
        return
    for result in run.results:
        items = items_of(result.value) or [result]
        pairs = zip(items, block, strict=True) if len(items) == len(block) else ()
        for dimension, ((value, _), (size, _)) in enumerate(pairs):
            at = _scaled_index(launch, run, value, size)
            if at is None or _stays_inside(launch, run, dimension, value, at):
                continue
            if site := value.origin:
                yield Report(
                    site,
                    f"`{site.brief}` counts elements, but an index map counts blocks",
                    map_notes(run),
                    _keep_operand(site, at),
                    "Return the block's number, without multiplying it by the block's size.",
                    severity="warning" if int_of(size) is None else None,
                )


def _scaled_index(launch: Launch, run: IndexMap, value: Value, size: Value) -> int | None:
    """Which operand is the grid index, if `value` is that index times the block size."""
    term = value.term
    if term is None or term.op != "*" or type(size) is Record or int_of(size) == 1:
        return None
    for at, (index, factor) in enumerate((term.operands, term.operands[::-1])):
        axis = grid_axis(run, index)
        if axis is not None and same(factor, size) and (not launch.grid or has_steps(launch, axis)):
            return at
    return None


def _stays_inside(launch: Launch, run: IndexMap, dimension: int, index: Value, at: int) -> bool:
    """Whether the known sizes show that a map means to take every n-th block of size n."""
    assert index.term is not None
    axis, size = grid_axis(run, index.term.operands[at]), int_of(index.term.operands[1 - at])
    steps = int_of(launch.grid[axis]) if launch.grid and axis is not None else None
    shapes = [one.array_shape or () for one in launch.buffers if one.spec is run.spec]
    extents = [int_of(shape[dimension]) if dimension < len(shape) else None for shape in shapes]
    if not (steps and size and extents):
        return False
    return all(extent and (steps - 1) * size * size < extent for extent in extents)


def _keep_operand(site: Site, at: int) -> Fix | None:
    if not isinstance(site.node, cst.BinaryOperation):
        return None
    return unsafe(
        "Return the block number", site.replace(site.at((site.node.left, site.node.right)[at]).text)
    )
