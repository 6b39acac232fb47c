"""Accesses of two actors that nothing orders, and waits that do not tell which copy has ended."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..compat import ops
from ..machine.actors import Counter, Event, Signalled, Waited
from ..machine.blocks import Blocks
from ..machine.cells import overlap
from ..machine.events import Access, Race
from ..machine.launching import execute
from ..machine.run import Run
from ..protocol import Problem
from .helpers import STRAYING, races
from .helpers.places import Places, at, definitions, line, problem
from .helpers.races import completion, noun, subject, task_text, told, verb
from .helpers.wording import (
    actor_text,
    counter_text,
    part_text,
    position_text,
    ref_text,
    step_text,
    who,
)

FOLLOWS_FROM = (*STRAYING, "dma-unpaired", "mgpu-barrier")


def prove(run: Run) -> Iterator[Problem]:
    for race in races.races(run, "actors", "programs", "ambiguous", "iterations"):
        if not races.is_shared_result(run, race):
            yield _problem(run, _as_meant(run, race))
    if run.launch.previous and run.launch.backend == "tpu" and run.is_finished:
        yield from _too_early(execute(run.launch.previous, followed_by=run))
    for grid in run.distinct_grids:
        inputs = {blocks.operand: blocks for blocks in grid.with_role("input")}
        for output in grid.with_role("output"):
            if output.operand.twin in inputs:
                yield from _overwritten_input(run, inputs[output.operand.twin], output)


def _as_meant(run: Run, race: Race) -> Race:
    """Returns a race with the write first, if the run had the read come before any write."""
    first, second = race.first, race.second
    if race.kind != "actors" or first.kind != "read" or first.buffer.ref.role != "scratch":
        return race
    earlier = itertools.takewhile(lambda each: each is not first, run.all(Access))
    writes = (e for e in earlier if e.kind != "read" and e.buffer is first.buffer)
    is_filled = any(overlap(each.box, first.box) for each in writes)
    return race if is_filled else race._replace(first=second, second=first)


def _problem(run: Run, race: Race) -> Problem:
    first, second, name = race.first, race.second, ref_text(race.second.buffer.ref)
    if race.kind in ("iterations", "programs"):
        is_loop = race.kind == "iterations"
        one = "iteration of a `parallel_loop`" if is_loop else "program"
        message = f"one {one} {verb(second)} {name} where another {verb(first)} it, in any order"
        return told(run, race, message, "parallel-loop" if is_loop else "programs", [])
    if race.kind == "ambiguous" and first.task and first.task.signal:
        return _shared_semaphore(run, race, first.task.signal.counter)
    is_own = all(e.buffer.owner.items() <= e.actor.position.items() for e in (first, second))
    both_write = is_own and "read" not in (first.kind, second.kind)
    if run.launch.backend == "tpu" and both_write:
        return told(run, race, f"two cores write the same part of {name}", "cores", [])
    if first.task is not None:
        return _still_running(run, race)
    peer = "device or core" if run.launch.backend == "tpu" else "thread"
    message = (
        f"{subject(race)} while another {peer} may still be {verb(first)[:-1].rstrip('e')}ing it"
    )
    if both_write and first.op is second.op:
        help = f"Give each {peer} its own part of {name}, indexed by `lax.axis_index`."
        return told(run, race, f"several {peer}s write the same part of {name}", None, [], help)
    missing = [(first.actor, "signals that it is done"), (second.actor, "waits for that signal")]
    return told(run, race, message, None, missing, *_handshake(run, race))


def _shared_semaphore(run: Run, race: Race, counter: Counter) -> Problem:
    """Two copies into one place need two places. Two into different ones need two semaphores."""
    first, name = race.first, ref_text(race.second.buffer.ref)
    missing = [(race.second.actor, "waits on a semaphore that only this copy signals")]
    if race.second.task and race.second.kind == first.kind == "write":
        message = f"a second copy into the same part of {name} starts while the first is running"
        help = (
            "Give the second copy another slot and its semaphore, or wait for the first before it."
        )
        return told(run, race, message, "shared-semaphore", missing, help)
    message = (
        f"{subject(race)} after a wait on {counter_text(counter)} that another copy can end, "
        f"so {task_text(first)} may still be running"
    )
    return told(run, race, message, "shared-semaphore", missing)


def _still_running(run: Run, race: Race) -> Problem:
    first, second = race.first, race.second
    wait, signal, before = completion(run, first), races.next_signal(race), noun(second)
    message = f"{subject(race)} while {task_text(first)} may still be running"
    is_announced = first.task and (first.task.signal or first.task.queue == "tensor core")
    is_receiver = first.buffer.owner.items() <= second.actor.position.items()
    missing, culprit = [(first.actor, f"calls {wait}")], Places()
    if is_announced and is_receiver and first.kind != "read":
        missing, help = [(second.actor, f"calls {wait}")], f"Call {wait} before the {before}."
    elif run.launch.backend == "tpu":
        missing = [(second.actor, "waits for a signal that the buffer is free again")]
        help, culprit = _handshake(run, race)
    elif signal and second.follows(signal.actor, signal.time):
        help = f"In the thread that starts it, call {wait} before the buffer is released."
        if not signal.op.is_internal:
            culprit = line(signal.op, f"{who(run, signal)} releases it too early")
    else:
        missing += [(first.actor, "arrives on a barrier"), (second.actor, "waits on that barrier")]
        help = f"Call {wait} and then arrive on a barrier; wait on that before the {before}."
    return told(run, race, message, "still-running", missing, help, culprit)


def _handshake(run: Run, race: Race) -> tuple[str, Places]:
    """Returns how to order two actors, and the signal or the wait that is misplaced, if any is."""
    first, second = race.first, race.second
    signal, wait = races.next_signal(race), races.last_wait(second)
    owner = second.buffer.owner
    senders = [each.actor.position.items() for each in wait.counter.signals] if wait else []
    if wait and run.launch.devices and not any(owner.items() <= each for each in senders):
        sent, name = wait.counter.signals[0], counter_text(wait.counter)
        label = f"{actor_text(run, second.actor)} gets no signal from {position_text(run, owner)}"
        help = f"Signal {name} on the device that copies to this one: change the `device_id`."
        return help, [*line(sent.op, label), *definitions(sent.op)[:1]]
    for event in _in_round_of(first):
        is_seen = races.is_plain_signal(event) and second.follows(first.actor, event.time)
        if is_seen and event.time < first.time and first.actor is not second.actor:
            if _is_answered_before(event, first):
                help = f"Check where this {noun(second)} goes. If that is right, finish the "
                return f"{help}earlier {noun(first)} before the signal.", []
            end = "wait for the " * bool(first.task)
            help = f"Move the marked signal below the {end}{noun(first)}."
            return help, line(event.op, f"{who(run, event)} signals too early")
    for event in _in_round_of(second):
        if isinstance(event, Waited) and event.clock.get(first.actor, 0) >= first.time:
            help = f"Move the marked wait above the {noun(second)}."
            return help, line(event.op, f"{who(run, event)} waits too late")
    if isinstance(signal, Signalled) and all(
        w.actor is not second.actor for w in signal.counter.waits
    ):
        return f"Wait on {counter_text(signal.counter)} before the {noun(second)}.", []
    return (
        f"Signal when the other is done with it, and wait for that before the {noun(second)}.",
        [],
    )


def _is_answered_before(signal: Event, access: Access) -> bool:
    """Whether its sender waits for its peers' like signal first, so that a later one would hang."""
    end = access.task.seen.get(access.actor, access.time) if access.task else access.time
    between = (
        e for e in signal.actor.trace if signal.time < e.time < end and isinstance(e, Waited)
    )
    return any(each.op is signal.op for wait in between for each in wait.counter.signals)


def _in_round_of(access: Access) -> list[Event]:
    """Returns its actor's own signals and waits in the same step and round, the nearest first."""
    trace = (each for each in access.actor.trace if not each.op.is_internal)
    alike = (each for each in trace if each.loop_position == access.loop_position)
    return sorted(alike, key=lambda each: abs(each.time - access.time))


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
                f"{ref_text(access.buffer.ref)} is written on a peer that may still be in the "
                "launch before, since the next launch's signal can end the barrier"
            )
            part = f"{part_text(access.buffer, access.box)} on {actor_text(run, peers[0])}"
            places = [*at(barrier.op, "this barrier"), *at(access.op, f"this writes {part}")]
            places += run.launch.setting("both launches have this id", "collective_id")
            label = f"{who(run, barrier)} can pass this early"
            yield problem(message, places, "reused-barrier", label=label, is_certain=False)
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
            f"a block of `{given.operand.name}` is fetched after its alias "
            f"`{result.operand.name}` has overwritten it"
        )
        label = (
            f"{step_text(steps.point(step))} fetches block {given.index(step)}, which "
            f"{step_text(steps.point(int(earlier[step])))} has written"
        )
        places = run.launch.setting("the alias", "input_output_aliases")
        places += [*given.operand.places, *result.operand.places]
        yield problem(message, places, "aliased", label=label)
