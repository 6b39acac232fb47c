"""Chooses the steps of a large grid to walk: one of each kind that the body can tell apart."""

from typing import Any

import numpy as np

from ...compat.equations import inner_jaxprs, is_ref
from .. import jaxprs
from ..arithmetic import Array
from ..blocks import Blocks
from ..kernel import Kernel, equations
from ..steps import Evaluation, Steps, grid_axis

_FEW_STEPS = 256
_MIX = np.uint64(0x9E3779B97F4A7C15)
_COUNTING = frozenset({"dma_start", "dma_wait", "semaphore_signal", "semaphore_wait"})


def steps_to_walk(kernel: Kernel, steps: Steps, operands: list[Blocks]) -> Array:
    """Step numbers in order. Each step that is left out repeats what a walked one does."""
    if steps.count <= _FEW_STEPS or kernel.primitives & _COUNTING:
        return np.arange(steps.count)
    kinds = np.zeros((1,) * len(steps.shape), np.uint64)
    for feature in [*_steering(kernel, steps), *(f for blocks in operands for f in _edges(blocks))]:
        kinds = _mixed(kinds + feature.astype(np.uint64))
    kinds = steps.flat(kinds)
    moving = [b for b in operands if b.operand.role == "output" and b.distinct > 1]
    # A run lasts until all the outputs that move have moved.
    opens = np.arange(steps.count) == 0 if not moving else np.ones(steps.count, bool)
    for blocks in moving:
        opens &= blocks.changes
        kinds = _mixed(kinds + blocks.changes + np.uint64(2) * np.roll(blocks.changes, -1))
    starts = np.flatnonzero(opens)
    lengths = np.diff(starts, append=steps.count)
    place = np.arange(steps.count) - np.repeat(starts, lengths)
    runs = np.add.reduceat(_mixed(kinds + place.astype(np.uint64)), starts)
    chosen = np.repeat(_first_and_next(runs), lengths)
    # Two alike are enough to show what a step does to the result of the one before it.
    chosen[2:] &= ~((kinds[2:] == kinds[1:-1]) & (kinds[2:] == kinds[:-2]) & (place[2:] > 1))
    for blocks in operands:
        pair = blocks.shared if blocks.operand.role == "output" else None
        chosen[[*(blocks.outside or ())[:1], *(pair or ())[:2]]] = True
    return np.flatnonzero(chosen)


def _mixed(hashes: Array) -> Array:
    hashes = (hashes + np.uint64(1)) * _MIX
    return np.asarray(hashes ^ (hashes >> np.uint64(29)))


def _first_and_next(runs: Array) -> Array:
    """Marks the first run of each kind, and the run that inherits its scratch."""
    edges = np.flatnonzero(np.concatenate(([True], runs[1:] != runs[:-1])))
    firsts = edges[np.unique(runs[edges], return_index=True)[1]]
    marked = np.zeros(len(runs), bool)
    marked[firsts] = marked[np.minimum(firsts + 1, len(runs) - 1)] = True
    return marked


def _edges(blocks: Blocks) -> list[Array]:
    """How far each step's block hangs over the ends of its array."""
    axes = zip(blocks.starts, blocks.operand.block, blocks.operand.shape, strict=True)
    overhangs = [
        np.maximum(start + block.size - size, 0) + np.minimum(start, 0)
        for start, block, size in axes
        if start is not None
    ]
    return [overhang for overhang in overhangs if overhang.any()]


def _steering(kernel: Kernel, steps: Steps) -> list[Array]:
    """The scalars that reach a condition, a loop, an index or the mask of an access."""
    tables = [None] * len(kernel.operands)
    known = Evaluation(steps).variables(kernel.jaxpr, tables)
    behind: dict[Any, set[Any]] = {}
    steering: set[Any] = set()
    features = []
    for eqn in kernel.jaxpr.eqns:
        operands = [atom for atom in eqn.invars if not jaxprs.is_literal(atom)]
        if eqn.primitive.name == "swap":
            operands = [atom for atom in operands if atom is not eqn.invars[1]]
        scalars = set().union(*(behind.get(atom, ()) for atom in operands))
        if any(is_ref(atom.aval) for atom in operands):
            steering |= scalars
        for var in eqn.outvars:
            if isinstance(known.get(var), np.ndarray):
                behind[var] = {var}
            elif getattr(var.aval.dtype, "kind", "") in ("b", "i", "u"):
                behind[var] = scalars
        for inner in (e for jaxpr in inner_jaxprs(eqn) for e in equations(jaxpr)):
            if inner.primitive.name in ("program_id", "axis_index"):
                axis = grid_axis(kernel, inner)
                features.append(None if axis is None else steps.ids[axis])
    return [
        feature for feature in [*features, *(known[var] for var in steering)] if feature is not None
    ]
