"""The bytes and FLOPs of a launch, and the least time that its chip needs for them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jax.experimental.pallas import CostEstimate

from .. import vmem
from ..compat.ops import Array, Ref
from ..compat.rates import rates_of
from ..machine.blocks import Blocks
from ..machine.steps import MOST_STEPS, Steps
from ..protocol import Cost
from .work import Work, WorkCounter


class _Fetched(NamedTuple):
    """The bits in all the blocks of an operand that are copied in or out."""

    inside: int  # the array
    stored: int


def cost_of(steps: Steps, operands: Sequence[Blocks], estimate: CostEstimate | None) -> Cost:
    launch, work = steps.launch, Work()
    left_out, padding = _grid_gaps(steps), 0
    if steps.total:
        with np.errstate(all="ignore"):
            counter = WorkCounter(steps, launch.programs[0])
            counter.count()
            work, left_out = counter.work, left_out + counter.left_out
            for blocks in (each for each in operands if each.operand.is_copied):
                fetched = _fetched(blocks)
                work[blocks.operand.ref] += fetched.inside
                padding += (fetched.stored - fetched.inside) // 8
                left_out += [] if blocks.is_known else ["refetches that depend on data"]
    moved = Counter({ref: bits // 8 for ref, bits in work.items() if isinstance(ref, Ref)})
    products = {dtypes: flops for dtypes, flops in work.items() if not isinstance(dtypes, Ref)}
    rates = rates_of(launch.chip)
    flops = sum(products.values())
    busy = rates and sum(count / rates.peak(*dtypes) for dtypes, count in products.items())
    return Cost(
        bytes_moved=moved.total(),
        flops=flops,
        block_bytes=moved.total() + padding,
        padding_bytes=padding,
        memory_seconds=_traffic(steps, moved) / rates.bandwidth if rates else None,
        compute_seconds=busy if rates else None,
        bandwidth=rates.bandwidth if rates else None,
        peak_flops=(flops / busy if busy else rates.wide) if rates else None,
        left_out="; ".join(dict.fromkeys(left_out)) or None,
        estimated_flops=int(estimate.flops) if estimate else None,
        estimated_bytes_moved=int(estimate.bytes_accessed) if estimate else None,
    )


def _grid_gaps(steps: Steps) -> list[str]:
    gaps = {
        "the steps of a grid whose size depends on data": None in steps.grid,
        f"the grid past {MOST_STEPS:,} steps": steps.total > MOST_STEPS,
        "the bodies for other kinds of core": len(steps.launch.programs) > 1,
    }
    return [gap for gap, applies in gaps.items() if applies]


def _fetched(blocks: Blocks) -> _Fetched:
    """Returns what is fetched. A TPU keeps a block for the next step, and a GPU does not."""
    steps, operand = blocks.steps, blocks.operand
    inside: Array = np.ones((), np.int64)
    for start, block, size in zip(blocks.starts, operand.block_shape, operand.shape, strict=True):
        first = 0 if start is None else start
        inside = inside * np.maximum(np.minimum(first + block, size) - np.maximum(first, 0), 0)
    is_tpu = steps.launch.backend == "tpu"
    fetches = steps.flat(inside)[blocks.changes if is_tpu else slice(None)]
    is_tiled = is_tpu and operand.ref.space != "smem"
    stored = vmem.padded(operand.block_shape) if is_tiled else operand.block_shape
    bits = operand.ref.bits
    return _Fetched(int(fetches.sum()) * bits, len(fetches) * math.prod(stored) * bits)


def _traffic(steps: Steps, moved: Counter[Ref]) -> int:
    """What must cross from HBM. A GPU's cache may serve every refetch."""
    if steps.launch.backend == "tpu":
        return moved.total()
    sizes = {each.ref: math.prod(each.shape) * each.ref.bits // 8 for each in steps.launch.operands}
    return sum(min(size, sizes.get(ref, size)) for ref, size in moved.items())
