"""Semaphores and barriers: signals, and the waits that block an actor."""

from collections.abc import Hashable, Sequence

from ..compat import ops
from ..compat.ops import Op, Path, Queue
from . import accesses, paths
from .actors import Actor, Assumption, Counter, Event, Running, Signalled, Task, Waited
from .events import Lost, Overrun
from .paths import ResolvedView
from .run import Halted, Run
from .values import Value

LEFT_FACTORS = "left factors"  # the stream of the tensor core's reads of them


def counter_at(run: Run, actor: Actor, op: Op, resolved: ResolvedView) -> Counter:
    """Returns the semaphore or barrier there. It is lost once its count cannot be known."""
    buffer, view, ref = resolved.buffer, resolved.view, resolved.buffer.ref
    counter = buffer.counters.get(view.box)
    if counter is not None and actor.unknown_condition is None and view.is_box:
        return counter
    box = view.reach().box
    if (region := accesses.beyond(run, resolved, box)) and run.is_sure(actor):
        run.events.append(Overrun(*actor.stamp(op), buffer, region, "uses"))
        raise Halted
    if ref.role != "scratch":
        give_up(run, actor, op, resolved, "other launches share it")
    elif actor.unknown_condition is not None or view.unplaced:
        give_up(run, actor, op, resolved)
    if box not in buffer.counters:
        counter = buffer.counters[box] = Counter(
            (ref, box, *buffer.owner.values()), ref, box, is_lost=not buffer.is_tracked
        )
        run.counters.append(counter)
        if isinstance(ref.counts, ops.BarrierKind):
            counter.phase = run.phase(actor.position, ref.counts)
            counter.visit = buffer.key if isinstance(buffer.key, int) else 0
    return buffer.counters[box]


def give_up(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    reason: str | None = None,
    source: int = 0,
) -> None:
    if resolved.buffer.is_tracked and not resolved.view.unplaced:
        unchecked = f"the signals and waits on `{resolved.buffer.ref.name}`, and what they order"
        run.lose(Lost(op, unchecked, reason, source), actor)
    run.untrack(resolved.buffer)


def provided(run: Run, key: Hashable, phase: int = 0) -> Counter:
    """A counter that the hardware provides."""
    if key not in run.team.counters:
        run.team.counters[key] = Counter(key, phase=phase)
        run.counters.append(run.team.counters[key])
    return run.team.counters[key]


def signal(
    run: Run, actor: Actor, op: Op, counter: Counter, amount: int, task: Task | None = None
) -> None:
    counter.total += amount
    event = Signalled(*actor.stamp(op), counter, amount, counter.total, task)
    actor.trace.append(event)
    counter.signals.append(event)
    if task is not None:
        task.signal = task.signal or event
    if counter.sleepers:
        run.team.ready.extend(counter.sleepers)
        counter.sleepers.clear()


def wait(actor: Actor, op: Op, counter: Counter, amount: int, decrements: bool = True) -> Running:
    event = Waited(*actor.stamp(op), counter, amount)
    if counter.phase:
        # Each thread counts the completions that it has seen. A warp starts from its warpgroup's.
        others = [actor.parent] if actor.parent else actor.warps
        actor.phases[counter] = actor.phases.get(counter, 0) + 1
        seen = actor.phases[counter] + max((a.phases.get(counter, 0) for a in others), default=0)
        event.threshold = seen * counter.phase
        while counter.total < event.threshold and not counter.is_lost:
            yield event
    else:
        while counter.total < counter.consumed + amount and not counter.is_lost:
            yield event
        event.threshold = counter.consumed + amount
        counter.consumed += amount * decrements
    actor.trace.append(event)
    counter.waits.append(event)
    actor.last_wait = event


def _amount(run: Run, actor: Actor, op: Op, resolved: ResolvedView, var: ops.Var) -> int:
    item = actor.frame[var.slot]
    amount = paths.steer(run, actor, op, item, "an amount")
    if amount is None or amount < 0:
        reason = None if amount is None else "an amount is negative"
        give_up(run, actor, op, resolved, reason, item.source if isinstance(item, Value) else 0)
    return amount or 0


def copied_amount(
    run: Run, actor: Actor, op: Op, semaphore: ResolvedView, copied: ResolvedView
) -> int:
    """A DMA semaphore counts what has been copied, and another kind counts copies."""
    if copied.view.size is None:
        give_up(run, actor, op, semaphore._replace(view=copied.view))
    return (copied.view.size or 0) if semaphore.buffer.ref.counts == "bytes" else 1


def signal_semaphore(run: Run, actor: Actor, op: Op, action: ops.Signal) -> None:
    for resolved in paths.find_all(run, actor, op, action.semaphore):
        amount = _amount(run, actor, op, resolved, action.amount)
        signal(run, actor, op, counter_at(run, actor, op, resolved), amount)


def await_semaphore(run: Run, actor: Actor, op: Op, action: ops.Wait) -> Running:
    resolved, described = paths.find(run, actor, op, action.semaphore), None
    if isinstance(action.amount, Path):
        described = paths.find(run, actor, op, action.amount, _no_lists(action.amount))
        amount = copied_amount(run, actor, op, resolved, described)
    else:
        amount = _amount(run, actor, op, resolved, action.amount)
    counter = counter_at(run, actor, op, resolved)
    if counter.is_lost and described and not op.in_pipeline:
        accesses.fill(run, actor, described, None)  # a copy that was not followed may have come
    return wait(actor, op, counter, amount, actor.frame[action.decrements.slot] != 0)


def _no_lists(path: Path) -> Sequence[Value]:
    return [Value()] * len(path.lists)


def arrive(run: Run, actor: Actor, op: Op, action: ops.Arrive) -> None:
    if not run.leads(actor.position, action.pair):
        return
    resolved, task = paths.find(run, actor, op, action.barrier), None
    kind = resolved.buffer.ref.counts
    assert isinstance(kind, ops.BarrierKind)
    if action.after is not None:
        stream = actor.issuer, LEFT_FACTORS if action.is_for_left else action.after
        task = actor.issuer.latest[stream] = Task(op, actor.issuer.latest.get(stream), stream)
        blocks = run.along(action.pair)
    else:
        blocks = run.told(actor.position, kind)
        if kind.orders_tensor_core:
            actor.fence(op, "before sync")
    for block in blocks:
        counter = counter_at(
            run, actor, op, paths.at_peer(run, resolved, block) if block else resolved
        )
        signal(run, actor, op, counter, run.arrival, task)


def await_phase(run: Run, actor: Actor, op: Op, action: ops.AwaitPhase) -> Running:
    counter = counter_at(run, actor, op, paths.find(run, actor, op, action.barrier))
    yield from wait(actor, op, counter, counter.phase)
    kind = counter.ref and counter.ref.counts
    if isinstance(kind, ops.BarrierKind) and kind.orders_tensor_core:
        assert actor.last_wait is not None  # the fence is a part of the wait
        actor.fences.setdefault("after sync", []).append(
            Event(actor, actor.time, actor.last_wait, op, actor.loop_position)
        )


def rendezvous(run: Run, actor: Actor, op: Op, _: ops.Rendezvous) -> Running | None:
    if actor.unknown_condition is not None:
        run.lose(Lost(op, "the order of the subcores"), actor)
        run.team.has_lost_order = True
    if run.team.has_lost_order:
        return None
    counter = provided(run, *run.subcores(actor.position))
    signal(run, actor, op, counter, 1)
    return wait(actor, op, counter, counter.phase)


def meet(run: Run, actor: Actor, op: Op, action: ops.Meet) -> Running | None:
    name = None
    if action.name is not None:
        name = paths.steer(run, actor, op, actor.frame[action.name.slot], "a barrier")
    key, lanes, expected = run.meeting(actor.position, op, name)
    if action.waits:
        actor.fence(op, "lanes")
    if action.name is None and lanes == expected:
        return None  # a warpgroup is one actor anyway
    if actor.unknown_condition is not None or (action.name and name is None):
        run.lose(Lost(op, "what this barrier orders"), actor)
        run.team.has_lost_order = True
    if run.team.has_lost_order:
        for each in (c for c in run.team.counters.values() if c.name is not None):
            each.is_lost = True
            run.team.ready.extend(each.sleepers)
            each.sleepers.clear()
        return None
    counter = provided(run, key, expected)
    if counter.total >= counter.phase:
        previous = run.team.counters.pop(key)
        counter = provided(run, key, expected)
        counter.previous = previous
    counter.name = (
        run.number(actor.position, run.axes_of_kind("thread")) + 1 if name is None else name
    )
    signal(run, actor, op, counter, lanes)
    return wait(actor, op, counter, counter.phase) if action.waits else None


def enqueue(actor: Actor, op: Op, queue: Queue, implies: Task | None = None) -> Task:
    """A task that its thread can wait for by count."""
    task = Task(op, implies, queue=queue)
    actor.queues.setdefault(queue, [[]])[-1].append(task)
    return task


def close_group(run: Run, actor: Actor, op: Op, action: ops.CloseGroup) -> None:
    """A group that may exist counts as one, which lets a wait complete the most."""
    for each in (actor, *actor.warps):
        each.queues.setdefault(action.queue, [[]]).append([])


def drain(run: Run, actor: Actor, op: Op, action: ops.Drain) -> None:
    left = paths.steer(run, actor, op, actor.frame[action.left.slot], "a count")
    # In a loop of unknown length, any number of groups may have followed these.
    left = left or 0 if actor.unknown_condition is None else 0
    assumption: Assumption | None = None if action.is_promised else "wgmma"
    complete(actor, op, action.queue, left, action.reads_only, assumption)
    if action.queue != "wgmma":
        gather_lanes(run, actor, op)


def gather_lanes(run: Run, actor: Actor, op: Op) -> None:
    """JAX follows a commit or a wait with a barrier of the warpgroup, and inline code does not."""
    if not run.launch.has_auto_barriers and op.name != "inline_mgpu":
        actor.fence(op, "lanes")


def complete(
    actor: Actor,
    op: Op,
    queue: Queue,
    left: int,
    reads_only: bool = False,
    assumption: Assumption | None = None,
) -> None:
    time = actor.stamp(op)[1]
    actor.drains.append((queue, time, op))
    for each in (actor, *actor.warps):
        groups = each.queues.get(queue, [[]])
        count = max(len(groups) - 1 - left, 0)
        for group in map(groups.__getitem__, reversed(range(count))):
            ends = [task.implies or task if reads_only else task for task in group]
            if ends and actor in (ends[0].seen if assumption else ends[0].promised):
                break  # and so are all before it
            for task in ends:
                task.end(actor, time, assumption)
        if not reads_only and not assumption:
            del groups[:count]
