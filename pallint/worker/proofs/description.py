"""A launch as plain data, for `pallint inspect`."""

from typing import Any

import numpy as np

from ..protocol import CapturedLaunch
from . import memory
from .blocks import Blocks
from .chart import Chart
from .kernel import Kernel, read_kernel
from .steps import Steps

_MOST_LISTED_STEPS = 4096


def describe(launch: CapturedLaunch, compiled_vmem: int | None = None) -> dict[str, Any]:
    kernel = read_kernel(launch)
    with np.errstate(all="ignore"):
        steps = Steps(kernel)
        operands = [Blocks(operand, steps) for operand in kernel.operands] if steps.count else []
        described = [_operand(kernel, blocks) for blocks in operands]
    return {
        "kernel": launch.params.get("name") or kernel.function[0],
        "filename": launch.location.filename,
        "row": launch.location.row,
        "backend": launch.backend,
        "chip": launch.chip["name"],
        "grid": list(kernel.grid),
        "parallel": list(kernel.parallel),
        "steps": None if None in kernel.grid else steps.total,
        "listed_steps": min(steps.count, _MOST_LISTED_STEPS),
        "is_complete": steps.is_complete,
        "operands": described,
        "memory": [
            _budget(kernel, budget, compiled_vmem) for budget in memory.budgets(kernel, operands)
        ],
    }


def _budget(kernel: Kernel, budget: memory.Budget, compiled_vmem: int | None) -> dict[str, Any]:
    compiled = compiled_vmem if budget.space == "vmem" else None
    problem = memory.exceeded(kernel, budget)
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


def _operand(kernel: Kernel, blocks: Blocks) -> dict[str, Any]:
    operand, allocation = blocks.operand, memory.operand_allocation(kernel, blocks)
    has_blocks = operand.mapping is not None and blocks.is_known and None not in kernel.grid
    return {
        "name": operand.name,
        "role": operand.role,
        "dtype": str(operand.aval.dtype),
        "shape": list(operand.shape),
        "is_copied": kernel.is_copied(operand),
        "block_shape": [None if axis.squeezed else axis.size for axis in operand.block],
        "padded_shape": list(allocation.padded_shape),
        "space": allocation.space,
        "bytes": allocation.size,
        "buffers": allocation.buffers,
        "aliased": operand.aliased,
        "depends_on_data": operand.mapping is not None and not has_blocks,
        "blocks": _blocks(kernel, blocks) if has_blocks and all(operand.shape) else None,
    }


def _blocks(kernel: Kernel, blocks: Blocks) -> dict[str, Any]:
    """How often blocks are moved over the whole grid, and which one each listed step gets."""
    steps, operand = blocks.steps, blocks.operand
    # A pipeline keeps a block while the next step needs it too.
    moves = blocks.changes if kernel.is_copied(operand) else np.ones(steps.count, bool)
    fetches = np.bincount(steps.flat(blocks.numbers)[moves])
    listed = min(steps.count, _MOST_LISTED_STEPS)
    starts = [steps.flat(start)[:listed].tolist() for start in blocks.starts if start is not None]
    revisit = blocks.revisit if kernel.is_copied(operand) else None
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
