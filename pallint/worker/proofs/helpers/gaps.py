"""The parts of an output that no block reaches, and which of them are padding."""

from collections.abc import Iterator

from ...machine.blocks import Blocks


def gaps(blocks: Blocks) -> Iterator[tuple[int, range]]:
    """Yields the first gap of each axis that the data has no say in."""
    operand = blocks.operand
    for axis, (size, block) in enumerate(zip(operand.shape, operand.block, strict=True)):
        if not blocks.is_all_seen(axis) or not (gap := blocks.gap(axis)):
            continue
        # An update in place may leave whole blocks as they are. `n // block` leaves less.
        is_remainder = gap.stop == size and len(gap) < block.size <= gap.start
        is_judged = not operand.is_aliased or (is_remainder and operand.is_tiled)
        if is_judged and not (blocks.tables and blocks.are_all_seen and gap.stop == size):
            yield axis, gap


def is_cut_to_fit(blocks: Blocks) -> bool:
    """Whether the grid's size, or a table that leaves out the end, says how much is in use."""
    found = ((blocks.gap(axis), size) for axis, size in enumerate(blocks.operand.shape))
    ends_early = bool(blocks.tables) and any(gap and gap.stop == size for gap, size in found)
    return blocks.steps.launch.is_sized_by_data or ends_early
