"""An output block that is left and visited again, or that parallel steps both write."""

import bisect
from collections.abc import Iterator

from ..compat import ops
from ..machine.blocks import Blocks
from ..machine.cells import Box
from ..machine.events import Access, Race
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, places, races
from .helpers.places import at, context, declaration, of_result, pipeline_arguments, problem
from .helpers.taints import is_workspace
from .helpers.wording import part_text, ref_text, step_text

FOLLOWS_FROM = STRAYING


def prove(run: Run) -> Iterator[Problem]:
    for grid in run.distinct_grids:
        for blocks in grid.with_role("output"):
            is_judged = blocks.operand.is_copied and not blocks.outside and not run.has_hidden_order
            clashes = is_judged and (blocks.shared or blocks.revisit)
            for found in _in_grid(run, blocks) if clashes else ():
                if is_workspace(run, blocks.operand.ref):
                    found = of_result(run, blocks.operand.ref, found, is_workspace=True)
                yield found
    for race in races.races(run, "programs"):
        if races.is_shared_result(run, race):
            yield _between_programs(run, race)
    yield from _in_pipelines(run)


def _in_grid(run: Run, blocks: Blocks) -> Iterator[Problem]:
    operand, point, on_tpu = blocks.operand, blocks.steps.point, run.launch.backend == "tpu"
    if blocks.shared:
        first, second, axis = blocks.shared
        message = (
            f"grid axis {axis} is parallel, but its steps write the same block of `{operand.name}`"
        )
        label = (
            f"{step_text(point(first))} and {step_text(point(second))} both write block "
            f"{blocks.index(first)}"
        )
        has_one_core = on_tpu and run.launch.chip["cores"] == 1 and not run.launch.on_sparse_core
        note = f"{run.launch.chip['name']} has one core, but a TPU with two splits the axis"
        is_sum = any(op.is_update for op in run.launch.changers(operand.ref))
        help = f'Mark grid axis {axis} `"arbitrary"` in `dimension_semantics`.'
        yield problem(
            message,
            operand.places + places.semantics(run),
            "parallel-axis" if on_tpu else None,
            label=label,
            help=help if on_tpu and is_sum else _own_blocks(blocks, axis),
            notes=(note,) * has_one_core,
            is_certain=not has_one_core,
        )
    elif blocks.revisit and not operand.is_read_back:
        first, second = blocks.revisit
        message = (
            f"a block of `{operand.name}` is written out and visited again, without being read back"
        )
        label = (
            f"{step_text(point(second))} comes back to block {blocks.index(first)} of "
            f"{step_text(point(first))}"
        )
        pairs = enumerate(zip(point(first), point(second), strict=True))
        axis = next(axis for axis, (one, other) in pairs if one != other)
        help = (
            f"Move grid axis {axis} to the end of the grid, in every index map and "
            "`program_id` too."
        )
        yield problem(
            message,
            operand.places + places.grid(run),
            "evicted" if on_tpu else None,
            label=label,
            help="" if blocks.moves_along(axis) else _own_blocks(blocks, axis) or help,
        )


def _own_blocks(blocks: Blocks, axis: int) -> str:
    """Returns the remedy for an index map that leaves out a grid axis which has blocks waiting."""
    for dimension, (index, count) in enumerate(zip(blocks.indices, blocks.counts, strict=True)):
        if index is not None and index.size == 1 and count == blocks.steps.shape[axis] > 1:
            return (
                f"Return the index of grid axis {axis} for dimension {dimension} of "
                f"`{blocks.operand.name}`."
            )
    return ""


def _between_programs(run: Run, race: Race) -> Problem:
    first, second = race.first, race.second
    ref = second.buffer.ref
    is_mixed = "atomic" in (first.kind, second.kind)
    message = f"programs that run in parallel write the same part of {ref_text(ref)}"
    message += ", only one of them atomically" * is_mixed
    label = (
        f"{step_text(first.loop_position.point)} and {step_text(second.loop_position.point)} "
        f"both write {races.racing_part(run, race)}"
    )
    stores = [p for each in (first, second) for p in at(each.op, "stored here")]
    spec = declaration(run, ref)
    is_by_spec = not run.launch.is_mesh and not first.is_steered
    blamed = [
        *(spec + stores if is_by_spec else stores + spec),
        *context(first.op),
        *context(second.op),
    ]
    if second.op.in_pipeline:
        blamed = pipeline_arguments(second.op, "out_specs", "grid")
    is_sum = run.launch.backend == "triton" and any(op.is_update for op in run.launch.changers(ref))
    help = (
        None if is_sum else f"Give each program its own part of {ref_text(ref)}, by its grid index."
    )
    return problem(
        message,
        blamed + places.grid(run),
        "racing-sum" if is_sum else None,
        label=label,
        help="Start from an input of zeros that is aliased to the output, and drop the plain store."
        if is_mixed
        else help,
        timeline=races.race_timeline(run, race, []),
    )


def _in_pipelines(run: Run) -> Iterator[Problem]:
    """An `emit_pipeline` writes a block out, moves on, and comes back without fetching it."""
    sent: dict[object, dict[Box, None]] = {}
    read = {each.buffer.ref for each in run.all(Access) if each.kind == "read"}
    for access in run.all(Access):
        action, ref = access.op.action, access.buffer.ref
        is_out = isinstance(action, ops.Dma | ops.CopyOut) and access.kind == "write"
        if not is_out or not access.op.in_pipeline or not access.is_sure or ref.role != "output":
            continue
        # A pipeline that is run again starts afresh.
        runs = bisect.bisect_left(access.actor.pipelines, access.time)
        boxes = sent.setdefault((access.actor, access.buffer, runs), {})
        if access.box in boxes and access.box != next(reversed(boxes)) and ref not in read:
            message = (
                f"the pipeline writes a block of {ref_text(ref)} out and visits it again, without "
                "reading it back"
            )
            yield problem(
                message,
                pipeline_arguments(access.op, "out_specs", "grid"),
                label=f"it comes back to {part_text(access.buffer, access.box)}",
                help=(
                    "Put the axes that the output's index map ignores last in the pipeline's grid."
                ),
            )
            read.add(ref)  # once is enough
        boxes[access.box] = None
