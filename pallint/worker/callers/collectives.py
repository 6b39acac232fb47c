"""What each device gets from a collective, of the values and of the marks."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..compat.constants import Lazy, given
from ..compat.ops import Array
from .marks import Known, summed

_REDUCTIONS: dict[str, Any] = {"pmax": np.maximum, "pmin": np.minimum}
_REDUCTIONS |= dict.fromkeys(("psum", "psum_invariant", "reduce_scatter"), np.add)
_MOVES = ("all_gather", "all_gather_invariant", "all_to_all", "ppermute")


def is_collective(equation: Any, position: dict[Any, int]) -> bool:
    """Whether it is one that is followed: of one array, along whole axes of the mesh."""
    if equation.primitive.name not in (*_REDUCTIONS, *_MOVES) or len(equation.invars) != 1:
        return False
    return not equation.params.get("axis_index_groups") and set(_axes(equation)) <= set(position)


def exchanged(
    equation: Any, shards: Sequence[Known], positions: Sequence[dict[Any, int]]
) -> list[Known]:
    nothing = given(np.broadcast_to(np.int8(0), equation.invars[0].aval.shape))
    axes, reduction = _axes(equation), _REDUCTIONS.get(equation.primitive.name, np.add)

    def on(own: dict[Any, int]) -> Known:
        peers = [
            (position, shard)
            for position, shard in zip(positions, shards, strict=True)
            if all(position[axis] == at for axis, at in own.items() if axis not in axes)
        ]
        peers.sort(key=lambda peer: [peer[0][axis] for axis in axes])
        rank = [position for position, _ in peers].index(own)

        def lazily(parts: list[Lazy | None], reduce: Callable[[list[Array]], Array]) -> Lazy:
            def compute() -> Array:
                arrays = [np.asarray((part or nothing)()) for part in parts]
                return _received(equation, arrays, rank, reduce)

            return functools.cache(compute)

        values, marks = [each.value for _, each in peers], [each.marks for _, each in peers]
        return Known(
            lazily(values, functools.partial(functools.reduce, reduction)) if all(values) else None,
            lazily(marks, summed) if any(marks) else None,
        )

    return list(map(on, positions))


def _axes(equation: Any) -> list[Any]:
    return list(jax.tree.leaves(equation.params.get("axes", equation.params.get("axis_name"))))


def _received(
    equation: Any, arrays: list[Array], rank: int, reduce: Callable[[list[Array]], Array]
) -> Array:
    name, params = equation.primitive.name, equation.params
    if name == "ppermute":
        sent = (arrays[source] for source, target in params["perm"] if target == rank)
        return next(sent, np.zeros_like(arrays[0]))
    if name == "all_to_all":
        parts = [np.split(each, len(arrays), params["split_axis"])[rank] for each in arrays]
        result = np.concatenate(parts, params["concat_axis"])
    elif name in _MOVES:
        result = np.stack(arrays, params["all_gather_dimension"])
    elif name == "reduce_scatter":
        result = np.split(reduce(arrays), len(arrays), params["scatter_dimension"])[rank]
    else:
        result = reduce(arrays)
    return result.reshape(equation.outvars[0].aval.shape)
