"""Chooses the steps of a large grid to run: one of each kind that the body can tell apart."""

import numpy as np

from ..compat import ops
from ..compat.launch import Launch
from ..compat.ops import Array, Op, Var
from .blocks import Blocks, Grid
from .steps import Evaluation

_FEW_STEPS = 32  # that are all run; only the time depends on it
_MIX = np.uint64(0x9E3779B97F4A7C15)


def steps_to_run(launch: Launch, grid: Grid) -> Array:
    """Step numbers in order. Each step that is left out repeats what a chosen one does."""
    steps = grid.steps
    is_told_apart = launch.is_mesh or launch.observed is not None or any(map(_counts, launch.ops))
    if steps.count <= _FEW_STEPS or is_told_apart or launch.given is not None:
        return np.arange(steps.count)
    kinds = np.zeros((1,) * len(steps.shape), np.uint64)
    for feature in [
        *_steering(launch, grid),
        *(f for each in grid.blocks for f in overhangs_of(each)),
    ]:
        kinds = mixed(kinds + feature.astype(np.uint64))
    kinds = steps.flat(kinds)
    moving = [blocks for blocks in grid.with_role("output") if blocks.distinct > 1]
    # A run lasts until all the outputs that move have moved.
    opens = np.arange(steps.count) == 0 if not moving else np.ones(steps.count, bool)
    for blocks in moving:
        opens &= blocks.changes
        kinds = mixed(kinds + blocks.changes + np.uint64(2) * np.roll(blocks.changes, -1))
    starts = np.flatnonzero(opens)
    lengths = np.diff(starts, append=steps.count)
    place = np.arange(steps.count) - np.repeat(starts, lengths)
    runs = np.add.reduceat(mixed(kinds + place.astype(np.uint64)), starts)
    witnesses = [step for blocks in grid.blocks for step in witnesses_of(blocks)]
    marked = _first_and_next(runs)
    marked[np.searchsorted(starts, witnesses, "right") - 1] = True
    chosen = np.repeat(marked, lengths)
    # Two alike are enough to show what a step does to the result of the one before it.
    chosen[2:] &= ~((kinds[2:] == kinds[1:-1]) & (kinds[2:] == kinds[:-2]) & (place[2:] > 1))
    chosen[witnesses] = True
    return np.flatnonzero(chosen)


def witnesses_of(blocks: Blocks) -> list[int]:
    """Returns the steps at which the index map shows a mistake."""
    pair = blocks.shared if blocks.operand.role == "output" else None
    return [*(blocks.outside or ())[:1], *(pair or ())[:2]]


def _counts(op: Op) -> bool:
    """Whether it may leave a count behind, which a later step would miss."""
    if isinstance(op.action, ops.Store):
        ref = op.action.target.ref
        return ref.is_integer and ref.role in ("scratch", "prefetch") and not op.action.value.shape
    return isinstance(op.action, ops.Dma | ops.Signal | ops.Wait)


def mixed(hashes: Array) -> Array:
    """Returns a hash of each element."""
    hashes = (hashes + np.uint64(1)) * _MIX
    return np.asarray(hashes ^ (hashes >> np.uint64(29)))


def _first_and_next(runs: Array) -> Array:
    """Marks the first run of each kind, the run that inherits its scratch, and the last."""
    edges = np.flatnonzero(np.concatenate(([True], runs[1:] != runs[:-1])))
    firsts = edges[np.unique(runs[edges], return_index=True)[1]]
    marked = np.zeros(len(runs), bool)
    marked[firsts] = marked[np.minimum(firsts + 1, len(runs) - 1)] = marked[-1] = True
    return marked


def overhangs_of(blocks: Blocks) -> list[Array]:
    """How far each step's block hangs over the ends of its array."""
    axes = zip(blocks.starts, blocks.operand.block, blocks.operand.shape, strict=True)
    overhangs = [
        np.maximum(start + block.size - size, 0) + np.minimum(start, 0)
        for start, block, size in axes
        if start is not None
    ]
    return [overhang for overhang in overhangs if overhang.any()]


def _steering(launch: Launch, grid: Grid) -> list[Array]:
    """For each step, what reaches a condition, a loop, an index or the mask of an access."""
    evaluation = Evaluation(grid.steps)
    evaluation.run(launch.programs[0].body)
    blocks = {each.operand.ref: each for each in grid.blocks}
    pending = [var for op in launch.ops for var in steered_by(op) if var.is_integer]
    features: list[Array | None] = []
    seen = set(pending)
    for var in pending:
        if (values := evaluation.known.get(var)) is not None:
            features.append(values)
        elif (op := var.maker) is not None:
            if isinstance(op.action, ops.Position):
                features.append(evaluation.position(op.action.axis, op.action.is_size))
            elif isinstance(op.action, ops.Load) and op.action.source.ref in blocks:
                source = blocks[op.action.source.ref]
                has_values = launch.argument(source.operand.source, grid.steps.device) is not None
                features.append(source.numbers if has_values else None)
            inputs = [*op.inputs, *(each for body in op.bodies for each in body.results)]
            pending += [each for each in inputs if each.is_integer and each not in seen]
            seen.update(inputs)
    return [feature for feature in features if feature is not None]


def steered_by(op: Op) -> list[Var]:
    match op.action:
        case ops.Compute() | ops.Print():
            return []
        case ops.Store(target, _, mask):
            return [*target.variables, *([mask] if mask else [])]
        case ops.Repeat(_, body) | ops.While(_, body):
            return [*op.inputs, *op.bodies[0].results, *body.results]
    return op.inputs
