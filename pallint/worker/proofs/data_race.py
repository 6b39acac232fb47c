"""Accesses of two actors that nothing orders, and waits that do not tell which copy has ended."""

from collections.abc import Iterator

import numpy as np

from ..compat import ops
from ..machine.actors import Waited
from ..machine.blocks import Blocks
from ..machine.events import Access, Race
from ..machine.launching import execute
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, witnesses
from .helpers.places import at, problem
from .helpers.witnesses import completion, racing_part, task_text, verb
from .helpers.wording import actor_text, counter_text, loop_position_text, part_text, step_text, who

FOLLOWS_FROM = (*STRAYING, "dma-unpaired", "mgpu-barrier")


def prove(run: Run) -> Iterator[Problem]:
    for race in witnesses.races(run, "actors", "programs", "ambiguous", "iterations"):
        if not witnesses.is_shared_result(run, race):
            message, cause = _told(run, race)
            places, timeline = witnesses.race_places(run, race), witnesses.race_timeline(run, race)
            yield problem(message, places, cause, timeline=timeline)
    if run.launch.previous and run.launch.backend == "tpu" and run.is_finished:
        yield from _too_early(execute(run.launch.previous, followed_by=run))
    for grid in run.distinct_grids:
        inputs = {blocks.operand: blocks for blocks in grid.with_role("input")}
        for output in grid.with_role("output"):
            if output.operand.twin in inputs:
                yield from _overwritten_input(run, inputs[output.operand.twin], output)


def _told(run: Run, race: Race) -> tuple[str, str | None]:
    first, second = race.first, race.second
    does = f"{who(run, second)} {verb(second)} {racing_part(run, race)}"
    if race.kind == "iterations":
        return (
            f"{does}, and {loop_position_text(first.loop_position)} {verb(first)} it, "
            "though the iterations of a `parallel_loop` may run in any order"
        ), "parallel-loop"
    if race.kind == "ambiguous" and first.task and first.task.signal:
        counter = counter_text(first.task.signal.counter)
        return (
            f"{does} while {task_text(first)} may still be running: {who(run, first)} starts it, "
            f"and other signals on {counter} can end the wait that is meant for it"
        ), "shared-semaphore"
    is_own = all(e.buffer.owner.items() <= e.actor.position.items() for e in (first, second))
    if run.launch.backend == "tpu" and is_own and "read" not in (first.kind, second.kind):
        return f"{does}, and so does {actor_text(run, first.actor)}, in no fixed order", "cores"
    if first.task is not None and race.kind == "actors":
        return (
            f"{does} while {task_text(first)} may still be running: {who(run, first)} starts it, "
            f"and {completion(first)} would have to come first"
        ), "still-running"
    other = who(run, first)
    if race.kind == "programs":
        return f"{does}, and {other} runs in parallel and {verb(first)} it", "programs"
    return f"{does}, and {other} {verb(first)} it; neither waits for a signal from the other", None


def _too_early(run: Run) -> Iterator[Problem]:
    """A barrier is there to keep a device from writing to a peer that is not in the kernel yet."""
    for access in run.all(Access) if run.is_finished else ():
        owner = access.buffer.owner.items()
        peers = [actor for actor in run.teams if owner <= actor.position.items()]
        waits = (e for e in access.actor.trace if isinstance(e, Waited) and e.time < access.time)
        if access.kind == "read" or any(access.follows(peer, 1) for peer in peers):
            continue
        barrier = next(
            (w for w in waits if w.counter.ref and w.counter.ref.space == "barrier"), None
        )
        if barrier is not None and peers and not run.teams[access.actor].has_lost_order:
            message = (
                f"{who(run, access)} writes {part_text(access.buffer, access.box)} on "
                f"{actor_text(run, peers[0])}, which may still be in the launch before: the next "
                "launch signals the same barrier semaphore, so the wait can end without it"
            )
            places = [*at(barrier.op, "this barrier"), *at(access.op, "the copy")]
            places += run.launch.setting("both launches have this id", "collective_id")
            yield problem(message, places, "reused-barrier", is_certain=False)
            return


def _overwritten_input(run: Run, given: Blocks, result: Blocks) -> Iterator[Problem]:
    """A step fetches an input block after the output that aliases it has been written there."""
    is_read = any(isinstance(op.action, ops.Load) for op in run.launch.users(given.operand.ref))
    are_blocked = given.operand.is_copied and result.operand.is_copied
    if not (is_read and are_blocked and given.is_known and result.is_known) or result.revisit:
        return
    if given.outside or result.outside or result.distinct < 2 or not result.operand.is_tiled:
        return
    steps, counts = given.steps, result.counts
    # The step after which each block of the output is written out.
    ends = np.flatnonzero(np.roll(result.changes, -1))
    written = np.full(counts, steps.count)
    written[tuple(steps.flat(index)[ends] for index in result.indices if index is not None)] = ends
    sizes = zip(given.starts, given.operand.block, result.operand.block, counts, strict=True)
    corners = [
        np.stack(
            [steps.flat(np.clip(at // out.size, 0, n - 1)) for at in (start, start + own.size - 1)]
        )
        for start, own, out, n in sizes
        if start is not None
    ]
    earlier = written[tuple(corners)].min(0)
    if (late := np.flatnonzero(given.changes & (earlier < np.arange(steps.count)))).size:
        step = int(late[0])
        message = (
            f"{step_text(steps.point(step))} fetches block {given.index(step)} of "
            f"`{given.operand.name}`, where {step_text(steps.point(int(earlier[step])))} has "
            f"already written `{result.operand.name}`, which aliases it"
        )
        aliases = run.launch.setting("the alias", "input_output_aliases")
        yield problem(message, [*aliases, *given.operand.places, *result.operand.places], "aliased")
