"""A launch as plain data, for `pallint inspect`."""

from typing import Any

import numpy as np

from ..compat.launch import Launch
from ..compat.launches import decode
from ..machine.blocks import Blocks, Grid
from ..proofs.helpers import capacity
from ..protocol import CapturedLaunch
from .chart import Chart
from .costs import cost_of
from .pipelines import Stream, streams

_MOST_LISTED_STEPS = 4096


def describe(captured: CapturedLaunch, compiled_vmem: int | None = None) -> dict[str, Any]:
    launch = decode(captured)
    with np.errstate(all="ignore"):
        grid = Grid(launch)
        described = [_operand(launch, blocks) for blocks in grid.blocks]
    steps = grid.steps
    return {
        "kernel": launch.name,
        "filename": launch.site.filename,
        "row": launch.site.row,
        "backend": launch.backend,
        "chip": launch.chip["name"],
        "grid": list(steps.grid),
        "parallel": list(steps.parallel),
        "steps": None if None in steps.grid else steps.total,
        "listed_steps": min(steps.count, _MOST_LISTED_STEPS),
        "is_complete": steps.is_complete,
        "operands": described,
        "pipelines": [_stream(each) for each in streams(launch)],
        "cost": cost_of(steps, grid.blocks, captured.params.get("cost_estimate")),
        "memory": [_budget(launch, each, compiled_vmem) for each in capacity.budgets(launch, grid)],
    }


def _budget(launch: Launch, budget: capacity.Budget, compiled_vmem: int | None) -> dict[str, Any]:
    compiled = compiled_vmem if budget.space == "vmem" else None
    problem = capacity.exceeded(launch, budget)
    doubt = "does not fit" if problem and problem.is_certain else "may not fit"
    is_within = budget.used <= budget.limit or compiled is not None
    parts = [{"name": each.name, "bytes": each.total} for each in budget.allocations]
    return {
        "space": budget.label,
        "bytes": budget.used,
        "compiled_bytes": compiled,
        "limit": budget.limit,
        "limit_of": budget.limit_name,
        "verdict": "fits" if is_within else doubt,
        "parts": parts,
    }


def _operand(launch: Launch, blocks: Blocks) -> dict[str, Any]:
    operand, allocation = blocks.operand, capacity.operand_allocation(launch, blocks)
    has_blocks = operand.index_map is not None and blocks.is_known and None not in blocks.steps.grid
    return {
        "name": operand.name,
        "role": operand.role,
        "dtype": operand.ref.type_name,
        "shape": list(operand.shape),
        "is_copied": operand.is_copied,
        "block_shape": [None if axis.squeezed else axis.size for axis in operand.block],
        "padded_shape": list(allocation.padded_shape),
        "space": allocation.space,
        "bytes": allocation.size,
        "buffers": allocation.buffers,
        "aliased": operand.is_aliased,
        "depends_on_data": operand.index_map is not None and not has_blocks,
        "blocks": _blocks(blocks) if has_blocks and all(operand.shape) else None,
    }


def _stream(stream: Stream) -> dict[str, Any]:
    operand, blocks = stream.operand, stream.blocks
    return {
        "name": operand.name,
        "role": "output" if stream.is_written else "input",
        "filename": stream.pipeline and stream.pipeline.filename,
        "row": stream.pipeline and stream.pipeline.row,
        "shape": list(operand.shape),
        "block_shape": blocks and list(blocks.operand.block_shape),
        "is_complete": stream.is_complete,
        "blocks": blocks and _blocks(blocks),
    }


def _blocks(blocks: Blocks) -> dict[str, Any]:
    """How often blocks are moved over the whole grid, and which one each listed step gets."""
    steps, operand = blocks.steps, blocks.operand
    # A pipeline keeps a block while the next step needs it too.
    moves = blocks.changes if operand.is_copied else np.ones(steps.count, bool)
    fetches = np.bincount(steps.flat(blocks.numbers)[moves])
    listed = min(steps.count, _MOST_LISTED_STEPS)
    starts = [steps.flat(start)[:listed].tolist() for start in blocks.starts if start is not None]
    revisit = blocks.revisit if operand.is_copied else None
    clash = (blocks.shared or revisit) if operand.role == "output" else None
    chart = Chart(blocks, moves)
    return {
        "distinct": blocks.distinct,
        "fetches": int(fetches.sum()),
        "fewest_fetches": int(fetches[fetches > 0].min()),
        "most_fetches": int(fetches.max()),
        "holes": chart.count_holes(),
        "overlap": [list(steps.point(step)) for step in clash[:2]] if clash else None,
        "outside": list(steps.point(blocks.outside[0])) if blocks.outside else None,
        "step_starts": [[axis[step] for axis in starts] for step in range(listed)],
        "step_cells": chart.cell_of_step[:listed].tolist(),
        "rows": chart.rows.labels,
        "columns": chart.columns.labels,
        "cells": chart.cells(),
    }
