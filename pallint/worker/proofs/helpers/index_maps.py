"""What the blocks that an index map selects tell of its mistake, and of the remedy."""

import numpy as np

from ...machine.blocks import Blocks, Grid


def moves_along(blocks: Blocks, axis: int) -> list[int]:
    """Returns the grid axes that the block's index on one of the array's axes depends on."""
    index = blocks.indices[axis]
    return [at for at, length in enumerate(() if index is None else index.shape) if length > 1]


def _grid_axis(blocks: Blocks, axis: int) -> int | None:
    """Returns the grid axis whose index the map returns as it is for this axis of the array."""
    along, index = moves_along(blocks, axis), blocks.indices[axis]
    if len(along) != 1 or index is None:
        return blocks.returned_axis(axis)
    return along[0] if np.array_equal(index.reshape(-1), blocks.steps.axes[along[0]]) else None


def _swapped_with(blocks: Blocks, axis: int) -> int | None:
    """Returns another axis of the array, if each of the two fits the grid axis of the other."""
    grid, counts, own = blocks.steps.grid, blocks.counts, _grid_axis(blocks, axis)
    for other in range(len(counts)) if own is not None else ():
        theirs, index = _grid_axis(blocks, other), blocks.indices[other]
        is_single = index is not None and index.size == 1 and counts[axis] == 1 and 1 in grid
        fits = is_single if theirs is None else theirs != own and grid[theirs] == counts[axis]
        if fits and own is not None and grid[own] == counts[other]:
            return other
    return None


def why_outside(grid: Grid, blocks: Blocks, axis: int) -> tuple[str, str, bool]:
    """Returns a message for a block outside its array, a remedy, and if the grid is at fault."""
    name, index, count = f"`{blocks.operand.name}`", blocks.indices[axis], blocks.counts[axis]
    assert index is not None
    size, along = blocks.operand.block[axis].stride, _grid_axis(blocks, axis)
    low, high = int(index.min()), int(index.max())
    end = "before the start" if low < 0 else "past the end"
    if blocks.tables:
        message = f"an index from `{blocks.tables[0].name}` selects a block {end} of {name}"
        help = "Clamp it with `jnp.maximum(index, 0)`, for an empty sequence or a padding entry."
        return message, help * (low < 0), False
    axes = [(each, at) for each in grid.blocks for at in range(len(each.indices))]
    alike = [(each, at) for each, at in axes if _grid_axis(each, at) == along]
    if (other := _swapped_with(blocks, axis)) is not None:
        are_many = len({each.operand.map_start for each, _ in alike}) > 1
        if are_many and all(_swapped_with(*each) is not None for each in alike):
            return (
                "the grid has its axes in another order than all its index maps",
                "Swap the grid's two sizes, to match the index maps.",
                True,
            )
        help = (
            f"Swap what the map returns for dimensions {min(axis, other)} and {max(axis, other)}."
        )
        return f"the index map of {name} takes the grid's axes in the wrong order", help, False
    if size > 1 and high >= size and not (index % size).any() and 0 <= high // size < count:
        help = f"Return the block's number: drop the factor of {size} on dimension {axis}."
        return f"the index map of {name} counts elements, but must count blocks", help, False
    message = f"the index map selects a block {end} of {name}"
    if along is None or not blocks.operand.is_tiled:
        help = f"Drop the offset, or clamp the index with `jnp.clip(index, 0, {count - 1})`."
        return message, help * (index.size > 1 and high - low < count), False
    if max(each.counts[at] for each, at in alike) <= high:
        return f"grid axis {along} has more steps than {name} has blocks", _fit(along, count), True
    if count == 1:
        help = f"Return 0 for dimension {axis}, or make the block smaller along it."
        return f"the block of {name} spans dimension {axis}, but its map moves it", help, False
    share, rest = divmod(high + 1, count)
    help = f"If neighbouring steps share a block, return `index // {share}` for dimension {axis}."
    return f"{name} has fewer blocks than grid axis {along} has steps", help * (not rest), False


def _fit(along: int, count: int) -> str:
    return f"Give grid axis {along} one step for each block: {count}, by `pl.cdiv(size, block)`."


def for_a_gap(blocks: Blocks, axis: int, gap: range) -> str:
    """Returns the remedy for a stretch of an array that no block reaches."""
    count, grid, index = blocks.counts[axis], blocks.steps.grid, blocks.indices[axis]
    if index is None or gap.stop != blocks.operand.shape[axis]:
        return ""
    block, along = blocks.operand.block[axis], _grid_axis(blocks, axis)
    if block.stride != block.size:
        help = f"Return an element's position for dimension {axis}: the index times {block.size}."
        return help * (along is not None)
    if along is not None:
        return _fit(along, count)
    idle = [at for at, steps in enumerate(grid) if steps == count and not blocks.moves_along(at)]
    if index.size == 1 and len(idle) == 1:
        return f"Return the index of grid axis {idle[0]} for dimension {axis}."
    if index.size == 1 and not idle:
        return (
            f"Step through dimension {axis} with a grid axis of {count} steps, or make the block "
            "span it."
        )
    return ""
