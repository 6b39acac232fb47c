"""Parts of an input that nothing reads, where no output is cropped to match."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...compat import ops
from ...compat.ops import Ref
from ...machine.blocks import Blocks, Grid
from ...machine.events import Access, Overrun
from ...machine.run import Run
from ...protocol import Positional, Problem
from . import places
from .index_maps import for_a_gap, moves_along
from .places import at, pipeline_arguments, problem
from .wording import span_text

_ROUND_UP = (
    "Count the steps with `pl.cdiv`, and mask the last, partial block; or pad the input with zeros."
)


def unread_blocks(run: Run, grid: Grid) -> Iterator[Problem]:
    """The end of an axis is left out. A part in the middle, or one entry, is plainly chosen."""
    outputs = grid.with_role("output")
    for blocks in grid.with_role("input"):
        operand = blocks.operand
        is_judged = blocks.are_all_seen and operand.is_tiled and not blocks.tables
        if not is_judged or operand.is_aliased or not run.launch.users(operand.ref):
            continue
        for axis, (size, block) in enumerate(zip(operand.shape, operand.block, strict=True)):
            if not (gap := blocks.gap(axis)) or gap.stop != size or gap.start == 1:
                continue
            along = moves_along(blocks, axis)
            if _is_crop(run, along, outputs) or _follows_an_index(run, blocks):
                continue
            if _is_skipped(run, blocks, axis):
                continue
            if any(_shares_gap(blocks, axis, each) for each in outputs):
                continue
            is_remainder = bool(along) and len(gap) < block.size  # of a grid of `n // block` steps
            is_suspect = along or _lags(blocks, outputs) or _is_reduced(run, operand.ref)
            if is_remainder or (is_suspect and not run.launch.repeats_an_operand):
                found = _unread_end(run, blocks, axis, gap, outputs)
                tail = operand.source or 0, axis, len(gap)
                yield replace(found, is_certain=is_remainder, tail=tail)


def _unread_end(run: Run, blocks: Blocks, axis: int, gap: range, outputs: list[Blocks]) -> Problem:
    operand, along = blocks.operand, moves_along(blocks, axis)
    span = span_text(gap.start, gap.stop, axis, operand.shape)
    label = f"grid {blocks.steps.grid} leaves out {span} of `{operand.name}`"
    cause, own = None if along else "unread-input", blocks.returned_axis(axis)
    if not along and (own is None or any(_axes_along(each, own) for each in outputs)):
        message = (
            f"the block is shorter than its input on dimension {axis}, and never moves along it"
        )
        return problem(message, operand.places[::-1], cause, label=label)
    summed = along[0] if along else own
    message = f"the reduction over grid axis {summed} leaves out the end of `{operand.name}`"
    help = _ROUND_UP if len(gap) < operand.block[axis].size else for_a_gap(blocks, axis, gap)
    return problem(message, places.grid(run) + operand.places, cause, label=label, help=help)


def _axes_along(blocks: Blocks, grid_axis: int) -> list[int]:
    return [at for at in range(len(blocks.indices)) if blocks.returned_axis(at) == grid_axis]


def _shares_gap(blocks: Blocks, axis: int, output: Blocks) -> bool:
    """Whether the same steps leave the same gap in an output, which is then the finding."""
    own = blocks.returned_axis(axis)
    alike = [axis] * _is_cut_alike(blocks, output)
    alike += [] if own is None else _axes_along(output, own)
    return any(output.gap(each) == blocks.gap(axis) for each in alike)


def _is_skipped(run: Run, blocks: Blocks, axis: int) -> bool:
    """Whether the grid has a step for each block, and the body may pass a step by."""

    def is_conditional(op: ops.Op | None) -> bool:
        return op is not None and (isinstance(op.action, ops.Branch) or is_conditional(op.parent))

    steps = max((blocks.steps.shape[at] for at in moves_along(blocks, axis)), default=0)
    users = run.launch.users(blocks.operand.ref)
    return steps >= blocks.counts[axis] and all(is_conditional(op.parent) for op in users)


def _lags(blocks: Blocks, outputs: list[Blocks]) -> bool:
    """It is cut just as an output is, and moves, but not as far."""
    return blocks.distinct > 1 and any(_is_cut_alike(blocks, each) for each in outputs)


def _is_cut_alike(one: Blocks, other: Blocks) -> bool:
    return (one.operand.shape, one.operand.block) == (other.operand.shape, other.operand.block)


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


def _is_crop(run: Run, along: list[int], outputs: list[Blocks]) -> bool:
    """Whether each piece of the input has its own piece of an output, by its spec or an index."""
    for output in outputs:
        stores = run.launch.changers(output.operand.ref)
        is_indexed = bool(along) and any(path.variables for op in stores for path in op.paths)
        if is_indexed or not output.is_known or any(map(output.moves_along, along)):
            return True
    return False


def dropped_remainders(run: Run) -> Iterator[Problem]:
    """A loop or a pipeline reduces an input in chunks, and stops before its end."""
    if not run.is_finished or run.all(Overrun):
        return
    reads: dict[Ref, list[Access]] = defaultdict(list)
    for access in run.all(Access):
        reads[access.buffer.ref].append(access)
    for operand in run.launch.with_role("input"):
        users, own = run.launch.users(operand.ref), reads[operand.ref]
        is_pipelined = bool(users) and all(op.in_pipeline for op in users)
        loop = users[0].loop if len(users) == 1 else None
        if not (loop or is_pipelined) or operand.is_aliased or operand.ref in run.untracked:
            continue
        if any(op.loop in run.steered for op in users) or not all(
            a.is_sure and not a.is_steered and a.buffer.valid == a.buffer.whole for a in own
        ):
            continue
        for axis, size in enumerate(operand.block_shape):
            spans = {access.box[axis] for access in own}
            if any(span[-1] == size - 1 for span in spans):
                continue
            spans = spans.union(*(surveyed(operand.ref, axis) for surveyed in run.spans))
            chunk = max(map(len, spans), default=1)
            covered = chunk * len(spans)
            is_remainder = size - covered < chunk
            if (
                chunk < covered < size
                and (is_remainder or (is_pipelined and not run.launch.repeats_an_operand))
                and spans == {range(s, s + chunk) for s in range(0, covered, chunk)}
                and _is_summed(run, own, axis)
            ):
                message = (
                    f"the {'pipeline' if is_pipelined else 'loop'} stops before the end of "
                    f"`{operand.name}`"
                )
                left = span_text(covered, size, axis, operand.block_shape)
                label = f"{len(spans)} chunks of {chunk} leave out {left}"
                blamed = pipeline_arguments(users[0], "grid")
                if loop and not is_pipelined:
                    bounds = [("the loop's bound", Positional(each, 1)) for each in loop.frames[:1]]
                    blamed = [*bounds, *places.line(loop, "the loop"), *at(users[0], "read here")]
                help = _ROUND_UP if is_remainder else f"Give it {-(-size // chunk)} steps."
                found = problem(message, blamed, label=label, help=help, is_certain=is_remainder)
                yield replace(found, tail=(operand.source or 0, axis, size - covered))


def _is_summed(run: Run, reads: list[Access], axis: int) -> bool:
    """Whether the first chunk reaches no place of an output that the last does not reach too.

    Otherwise each has a place of its own, and the kernel crops its input, as pooling does.
    """
    stores = [a for a in run.all(Access) if a.kind != "read" and a.buffer.ref.role == "output"]

    def reached(start: int) -> set[object]:
        derived = run.flow.descendants(a.source for a in reads if a.box[axis].start == start)
        return {(each.buffer, each.box) for each in stores if each.source in derived}

    end = max(each.box[axis].start for each in reads)
    return bool(end and (first := reached(0)) and first <= reached(end))
