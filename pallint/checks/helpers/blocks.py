"""How a buffer's block moves over the grid, as far as its index map shows."""

from collections.abc import Iterator

from pallint.model.dtypes import bits
from pallint.model.graph import Buffer, IndexMap, Launch, Record, name_of
from pallint.model.model import Model
from pallint.model.shapes import element_count
from pallint.model.values import Const, Item, Seq, Value, int_of, items_of


def tensor_core_calls(model: Model) -> Iterator[Launch]:
    """The `pallas_call`s that are certain to be lowered for a TPU's TensorCore."""
    for launch in model.launches:
        if launch.launcher == "pl.pallas_call" and launch.on_tensor_core and launch.context.certain:
            yield launch


def block_indices(buffer: Buffer) -> list[Item] | None:
    """What the buffer's map returns, if it has one result with an index for each dimension."""
    run = buffer.index_map
    if run is None or len(run.results) != 1 or run.mismatch:
        return None
    result = run.results[0]
    items, block = (
        items_of(result.value) if type(result.value) is Seq else [result],
        items_of(run.block),
    )
    return items if items is not None and block is not None and len(items) == len(block) else None


def grid_axis(run: IndexMap, value: Value) -> int | None:
    """The grid axis whose index `value` is."""
    return run.indices.index(value) if value in run.indices else None


def selecting_axes(buffer: Buffer) -> set[int]:
    """The grid axes whose index is returned as it is, so that each step has its own block."""
    run = buffer.index_map
    axes = {grid_axis(run, item.value) for item in block_indices(buffer) or ()} if run else set()
    return {axis for axis in axes if axis is not None}


def ignored_axes(buffer: Buffer) -> set[int] | None:
    """The grid axes along which the block stays where it is. None if the map does arithmetic."""
    run, items = buffer.index_map, block_indices(buffer)
    if run is None or run.grid is None or items is None:
        return None
    if not all(int_of(item.value) is not None or item.value in run.indices for item in items):
        return None
    return set(range(len(run.grid))) - selecting_axes(buffer)


def has_steps(launch: Launch, axis: int) -> bool:
    """Whether a grid axis ordinarily has more than one step."""
    if not launch.grid or axis >= len(launch.grid):
        return False
    size = launch.grid[axis]
    return _is_ordinary(size) if (known := int_of(size)) is None else known > 1


def _is_ordinary(size: Value) -> bool:
    """A size that the code holds against a constant may be as small as one block."""
    if type(size) is Const:
        return True
    return not size.is_compared and all(map(_is_ordinary, size.term.operands if size.term else ()))


def inner_axes(launch: Launch, buffer: Buffer, axis: int) -> list[int]:
    """The grid axes that move a buffer's block within each step of `axis`."""
    return [one for one in sorted(selecting_axes(buffer)) if one > axis and has_steps(launch, one)]


def may_be_read_back(output: Buffer) -> bool:
    """`pl.Buffered(revisit=pl.RevisitMode.ANY)` restores the block. An alias does not."""
    if output.spec is None or output.spec.lacks("pipeline_mode"):
        return False
    mode = output.spec.value("pipeline_mode")
    if type(mode) is not Record:
        return True
    is_immediate = name_of(mode.call.value("revisit")) == "pl.RevisitMode.IMMEDIATE"
    return not (mode.call.lacks("revisit") or is_immediate)


def program_axis(value: Value) -> int | None:
    """The axis, if `value` is `pl.program_id(axis)`."""
    return (
        int_of(value.term.operands[0]) if value.term and value.term.op == "pl.program_id" else None
    )


def is_floored_to_zero(size: Value) -> bool:
    """Whether a division has made a size 0. Any other 0 may be that of an empty array."""
    term = size.term
    if int_of(size) != 0 or term is None or term.op != "//":
        return False
    return bool(int_of(term.operands[0])) or is_floored_to_zero(term.operands[0])


def block_bytes(buffer: Buffer) -> int:
    """The size of one copy of the buffer, without padding; 0 if it is not known."""
    count = element_count(buffer.shape)
    return count * bits(buffer.dtype) // 8 if count and buffer.dtype else 0


def may_feed_pipeline(model: Model, run: IndexMap) -> bool:
    return run.launch.is_pipeline if run.launch else model.mentions("emit_pipeline", "BufferedRef")


def may_be_read_by_hand(model: Model, run: IndexMap) -> bool:
    """A custom buffered ref takes whatever indices it likes from its spec."""
    return may_feed_pipeline(model, run) and model.mentions("BufferedRef", "allocations=")
