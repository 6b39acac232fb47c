"""Parts of an input that nothing reads, where no output is cropped to match."""

from collections import defaultdict
from collections.abc import Iterator

from ...compat import ops
from ...compat.ops import Ref
from ...machine.blocks import Blocks, Grid
from ...machine.events import Access, Overrun
from ...machine.run import Run
from ...protocol import Positional, Problem
from . import places
from .places import at, pipeline_arguments, problem
from .wording import span_text


def unread_blocks(run: Run, grid: Grid) -> Iterator[Problem]:
    """The end of an axis is left out. A part in the middle, or one entry, is plainly chosen."""
    slices, outputs = run.launch.caller_slices, grid.with_role("output")
    for blocks in grid.with_role("input") if not slices.handles_tail else ():
        operand = blocks.operand
        is_judged = blocks.are_all_seen and operand.is_tiled and not blocks.tables
        if not is_judged or operand.is_aliased or not run.launch.users(operand.ref):
            continue
        for axis, (size, block) in enumerate(zip(operand.shape, operand.block, strict=True)):
            if not (gap := blocks.gap(axis)) or gap.stop != size or gap.start == 1:
                continue
            along = _moves_along(blocks, axis)
            if _is_crop(along, gap.start, outputs) or _follows_an_index(run, blocks):
                continue
            span = span_text(gap.start, gap.stop, axis, operand.shape)
            unread = f"no step of grid {grid.steps.grid} reads {span} of `{operand.name}`"
            is_remainder = bool(along) and len(gap) < block.size  # of a grid of `n // block` steps
            if along and (is_remainder or not slices.repeats_an_operand):
                message = f"{unread}, so the reduction over grid axis {along[0]} leaves them out"
                yield problem(message, places.grid(run) + operand.places, is_certain=is_remainder)
            elif not slices.repeats_an_operand and (
                _lags(blocks, outputs) or _is_reduced(run, operand.ref)
            ):
                message = f"{unread}: its index map stays at 0 on axis {axis}"
                yield problem(message, operand.places[::-1], "unread-input", is_certain=False)


def _lags(blocks: Blocks, outputs: list[Blocks]) -> bool:
    """It is cut just as an output is, and moves, but not as far."""
    cut = blocks.operand.shape, blocks.operand.block
    return blocks.distinct > 1 and any((o.operand.shape, o.operand.block) == cut for o in outputs)


def _is_reduced(run: Run, ref: Ref) -> bool:
    """Without a sum or a product, to take a corner of an array is all that a kernel may mean."""
    users = set(run.launch.users(ref))
    return any(
        not users.isdisjoint((op, *op.makers(lambda _: True)))
        for op in run.launch.ops
        if isinstance(op.action, ops.Product)
        or (isinstance(op.action, ops.Compute) and op.action.name.startswith(("reduce", "dot")))
    )


def _follows_an_index(run: Run, blocks: Blocks) -> bool:
    """Whether each device takes a part of its own."""
    asked = blocks.operand.index_map.walk() if blocks.operand.index_map else ()
    return any(
        isinstance(op.action, ops.Position) and op.action.axis in run.launch.devices for op in asked
    )


def _moves_along(blocks: Blocks, axis: int) -> list[int]:
    index = blocks.indices[axis]
    return [at for at, length in enumerate(() if index is None else index.shape) if length > 1]


def _is_crop(along: list[int], length: int, outputs: list[Blocks]) -> bool:
    """Each piece of an output has its piece of the input, or a whole output is as long."""
    for output in outputs:
        sizes = zip(output.operand.block_shape, output.operand.shape, strict=True)
        if (length, length) in sizes or not output.is_known or any(map(output.moves_along, along)):
            return True
    return False


def dropped_remainders(run: Run) -> Iterator[Problem]:
    """A loop of `n // chunk` iterations that reduces an input, and never reads what is left."""
    if not run.is_finished or run.launch.caller_slices.handles_tail or run.all(Overrun):
        return
    # A loop that stores to a place of its own for each chunk crops the input, as pooling does.
    stores = (op for each in run.launch.with_role("output") for op in run.launch.changers(each.ref))
    cropping = {op.loop for op in stores if any(path.variables for path in op.paths)}
    reads: dict[Ref, list[Access]] = defaultdict(list)
    for access in run.all(Access):
        reads[access.buffer.ref].append(access)
    for operand in run.launch.with_role("input"):
        users, own = run.launch.users(operand.ref), reads[operand.ref]
        loop = users[0].loop if len(users) == 1 and not operand.is_aliased else None
        if loop is None or loop in cropping or loop in run.steered or operand.ref in run.untracked:
            continue
        if not all(
            a.is_sure and not a.is_steered and a.buffer.valid == a.buffer.whole for a in own
        ):
            continue
        for axis, size in enumerate(operand.block_shape):
            spans = {access.box[axis] for access in own}
            chunk = max(map(len, spans), default=1)
            covered = size - size % chunk
            if (
                covered < size
                and len(spans) > 1
                and spans == {range(s, s + chunk) for s in range(0, covered, chunk)}
            ):
                message = (
                    f"the loop reads `{operand.name}` in {len(spans)} chunks of {chunk}, and never "
                    f"reads its {span_text(covered, size, axis, operand.block_shape)}"
                )
                bounds = [("the loop's bound", Positional(each, 1)) for each in loop.frames[:1]]
                blamed = pipeline_arguments(users[0], "grid") if users[0].in_pipeline else bounds
                yield problem(
                    message, [*blamed, *places.line(loop, "the loop"), *at(users[0], "read here")]
                )
