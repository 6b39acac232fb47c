"""Blocks that leave their array, padding that reaches a result, and parts that no step covers."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..machine.blocks import Blocks, Grid
from ..machine.events import Overrun, TaintLeft
from ..machine.run import Run
from ..machine.taint import Region
from ..protocol import Problem
from .helpers import index_maps, places
from .helpers.gaps import gaps, is_cut_to_fit
from .helpers.places import (
    at,
    declaration,
    definitions,
    line,
    of_result,
    pipeline_arguments,
    problem,
)
from .helpers.taints import is_padding, is_workspace, spreads
from .helpers.unread import dropped_remainders, unread_blocks
from .helpers.wording import (
    beyond_text,
    part_text,
    ref_text,
    span_text,
    step_text,
    stray_axis,
    unit,
    who,
)


def prove(run: Run) -> Iterator[Problem]:
    yield from _in_body(run)
    for grid in run.distinct_grids:
        yield from _in_grid(run, grid)
    yield from dropped_remainders(run)


def _in_grid(run: Run, grid: Grid) -> Iterator[Problem]:
    # A block that is not copied is only an address, until the body uses it.
    used = {each.buffer.ref for each in run.all(Overrun) if each.kind == "block"}
    for blocks in grid.blocks:
        if blocks.outside and (blocks.operand.is_copied or blocks.operand.ref in used):
            yield _out_of_range(run, grid, blocks, *blocks.outside)
        elif blocks.operand.role == "output" and not blocks.outside:
            yield from _holes(run, blocks)
    if not any(blocks.outside for blocks in grid.blocks):  # whose blocks were meant for the rest
        yield from unread_blocks(run, grid)
    for output in run.launch.with_role("output") if not grid.steps.total else ():
        if not output.is_aliased and all(output.shape):
            found = problem(
                f"the grid has no steps, so nothing writes `{output.name}`",
                places.grid(run) + output.places,
                label=f"it is {grid.steps.grid}",
                help=(
                    "Count the steps with `pl.cdiv`, so that an array smaller than a block has one."
                ),
            )
            yield of_result(run, output.ref, found, run.launch.is_sized_by_data)


def _out_of_range(run: Run, grid: Grid, blocks: Blocks, step: int, axis: int) -> Problem:
    operand = blocks.operand
    box = tuple(
        span if span and at == axis else range(0) for at, span in enumerate(blocks.window(step))
    )
    verb = "writes" if operand.role == "output" else "reads"
    where = beyond_text(Region(operand.ref, box, operand.shape))
    message, help, is_the_grid = index_maps.why_outside(grid, blocks, axis)
    return problem(
        message,
        places.grid(run) + operand.places if is_the_grid else operand.places + places.grid(run),
        label=f"{step_text(blocks.steps.point(step))} {verb} {where}",
        help=help,
    )


def _holes(run: Run, blocks: Blocks) -> Iterator[Problem]:
    operand, grid = blocks.operand, blocks.steps.grid
    spec, sizes = operand.places, places.grid(run)
    if operand.is_aliased and not run.launch.changers(operand.ref):
        return
    for axis, gap in (found := list(gaps(blocks)))[:1]:
        size = operand.shape[axis]
        is_tail = (gap.stop == size and blocks.distinct > 1) or blocks.steps.count == 1
        hole = problem(
            f"no step writes {'the end' if gap.stop == size else 'a part'} of `{operand.name}`",
            sizes + spec if is_tail else spec + sizes,
            label=(
                f"grid {grid} leaves out {span_text(gap.start, gap.stop, axis, operand.shape)} "
                f"of {size}"
            ),
            help=index_maps.for_a_gap(blocks, axis, gap),
        )
        if operand.is_aliased:  # it keeps the input's values, which the caller may yet update
            hole = replace(hole, is_certain=False, tail=(operand.source or 0, axis, len(gap)))
        yield of_result(run, operand.ref, hole)
    is_complete = blocks.is_known and blocks.steps.is_complete and all(operand.shape)
    is_judged = is_complete and operand.is_tiled and operand.index_map and not operand.is_aliased
    if is_judged and (is_cut_to_fit(blocks) or not found) and (first := blocks.first_hole()):
        box = [
            range(index * axis.size, min((index + 1) * axis.size, size))
            for index, axis, size in zip(first, operand.block, operand.shape, strict=True)
        ]
        message = f"the index map skips some blocks of `{operand.name}`"
        label = (
            f"grid {grid} reaches {blocks.distinct} of {math.prod(blocks.counts)} blocks, "
            f"and not {ref_text(operand.ref, box, operand.shape)}"
        )
        is_padded = is_cut_to_fit(blocks)
        aliases = run.launch.setting("no input fills it", "input_output_aliases") * is_padded
        hole = problem(
            message, spec + aliases + sizes, "padding" if is_padded else None, label=label
        )
        yield of_result(run, operand.ref, hole, is_padded)


def _in_body(run: Run) -> Iterator[Problem]:
    for each in {each.op.location: each for each in reversed(run.all(Overrun))}.values():
        op, ref = each.op, each.buffer.ref
        label = f"{who(run, each)} {each.verb} {beyond_text(each.region)}"
        if each.kind == "padding":
            message = (
                f"the last block of {ref_text(ref)} is partial, and no mask stops this store at "
                "the array's end"
            )
            loads = (
                p for m in op.makers(lambda _: True) if m.paths for p in line(m, "loaded here")
            )
            blamed = [*at(op, "stored here"), *definitions(op), *declaration(run, ref), *loads]
            help = (
                "Store with `pallas.triton.store(ref, value, mask=...)`, true only inside "
                "the array."
            )
            yield problem(message, blamed, label=label, help=help)
        elif each.kind == "ref" and op.in_pipeline:
            specs = "out_specs" if ref.role == "output" else "in_specs"
            message = f"the pipeline's grid and index maps lead outside {ref_text(ref)}"
            yield problem(message, pipeline_arguments(op, specs, "grid"), label=label)
    for spread in spreads(run, "padding"):
        if (region := spread.origin.region) is not None:
            blamed = [*spread.first("reduce", "load"), *spread.path, *declaration(run, region.ref)]
            message = f"the padding of a partial block of {ref_text(region.ref)} is used"
            help = (
                "Replace it right after the load, with `jnp.where(position < size, x, 0)`; a "
                "product with 0 keeps a NaN."
            )
            yield spread.told(problem(message, blamed, help=help), _padding_text(region))
    for left in {each.buffer.ref: each for each in reversed(run.all(TaintLeft))}.values():
        ref = left.buffer.ref
        pipelines = [op for op in run.launch.changers(ref) if op.in_pipeline]
        is_hole = pipelines and left.origin.ref is ref and not left.origin.first("load")
        if is_hole and not is_padding(run, left) and not is_workspace(run, ref):
            found = problem(
                f"no step of the pipeline writes a part of {ref_text(ref)}",
                pipeline_arguments(pipelines[0], "grid", "out_specs"),
                label=f"it leaves out {part_text(left.buffer, left.box)}",
            )
            yield of_result(run, ref, found)


def _padding_text(region: Region) -> str:
    axis, (ref, box, shape) = stray_axis(region), region
    if box[axis].start < 0:
        return f"the padding before axis {axis} of {ref_text(ref)}"
    beyond = span_text(shape[axis], box[axis].stop, axis, shape)
    return (
        f"{beyond} of {ref_text(ref)}, the padding after its {shape[axis]} {unit(axis, len(shape))}"
    )
