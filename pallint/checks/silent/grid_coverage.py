"""The blocks that a grid selects leave the array, or leave part of an output out."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.blocks import block_indices, grid_axis, has_steps, may_be_read_by_hand
from pallint.checks.edits import PL
from pallint.checks.report import Report, unsafe
from pallint.checks.silent.accumulation import may_be_aliased
from pallint.checks.wording import map_notes, spec_note
from pallint.findings import Fix
from pallint.model.imports import spell
from pallint.model.launch import Buffer, IndexMap, Launch
from pallint.model.model import Model
from pallint.model.shapes import block_size
from pallint.model.values import Record, Value, int_of, items_of, same
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        if run.launch and not may_be_read_by_hand(model, run):
            yield from _element_offsets(run.launch, run)
    for launch in model.launches:
        if launch.launcher == "pl.pallas_call" and launch.grid and launch.context.certain:
            for buffer in launch.with_role("input", "output"):
                yield from _extents(launch, buffer)


def _element_offsets(launch: Launch, run: IndexMap) -> Iterator[Report]:
    block, options = items_of(run.block) or [], run.spec.arguments
    if "indexing_mode" in options.keywords or not options.exact:
        return
    for result in run.results:
        items = items_of(result.value) or [result]
        for (value, _), (size, _) in (
            zip(items, block, strict=True) if len(items) == len(block) else ()
        ):
            at = _scaled_index(launch, run, value, size)
            if at is not None and (site := value.origin):
                yield Report(
                    site,
                    f"`{site.brief}` counts elements, but an index map counts blocks",
                    map_notes(run),
                    _keep_operand(site, at),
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


def _keep_operand(site: Site, at: int) -> Fix | None:
    if not isinstance(site.node, cst.BinaryOperation):
        return None
    return unsafe(
        "Return the block number", site.replace(site.at((site.node.left, site.node.right)[at]).text)
    )


def _extents(launch: Launch, buffer: Buffer) -> Iterator[Report]:
    run, items, shape = buffer.index_map, block_indices(buffer), buffer.array_shape
    if (
        run is None
        or items is None
        or shape is None
        or len(shape) != len(items)
        or launch.grid is None
    ):
        return
    block = items_of(run.block) or []
    for (index, site), (size, _), extent in zip(items, block, map(int_of, shape), strict=True):
        step = None if type(size) is Record else int_of(block_size(size))
        axis, offset = _shifted_axis(run, index)
        steps = int_of(launch.grid[axis]) if axis is not None else None
        if not (step and extent and steps) or axis is None:
            continue
        grid = (items_of(launch.value("grid")) or [launch.settings["grid"]])[axis]
        grid_site, last = grid.site or launch.site, steps - 1 + offset
        if last * step >= extent and buffer.space == "VMEM":
            message = f"grid step {steps - 1} selects block {last}, past a dimension of {extent}"
            yield Report(
                (site if offset else None) or grid_site,
                message,
                [("the grid", grid_site), spec_note(run.spec)],
            )
        elif (
            not offset
            and steps * step < extent
            and buffer.role == "output"
            and not may_be_aliased(launch)
        ):
            message = f"the grid never reaches elements {steps * step}:{extent} of an output"
            notes = [("the size comes from here", grid.value.origin), spec_note(run.spec)]
            yield Report(grid_site, message, notes, _round_up(grid.value))


def _shifted_axis(run: IndexMap, index: Value) -> tuple[int | None, int]:
    """The axis and `n`, for `i` and `i + n`."""
    term = index.term
    if term and term.op == "+" and (offset := int_of(term.operands[1])) is not None:
        return grid_axis(run, term.operands[0]), offset
    return grid_axis(run, index), 0


def _round_up(size: Value) -> Fix | None:
    site = size.origin
    if (
        site is None
        or size.term is None
        or size.term.op != "//"
        or not isinstance(site.node, cst.BinaryOperation)
    ):
        return None
    spelt = spell(site, f"{PL}.cdiv")
    sides = ", ".join(site.at(side).text for side in (site.node.left, site.node.right))
    return unsafe("Round up", site.replace(f"{spelt[0]}({sides})"), *spelt[1]) if spelt else None
