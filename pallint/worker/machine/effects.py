"""What each action other than control does. `EFFECTS` is the table of them all."""

from collections.abc import Callable
from typing import Any, get_args

from ..compat import ops
from ..compat.ops import Op, Var
from . import accesses, copies, counting, paths, values
from .accesses import AccessMode
from .actors import Actor, Running, Task
from .casting import MOST_STOLEN
from .computing import as_item
from .events import Lost, RegistersSet
from .promises import SUM
from .run import Run
from .taint import either
from .values import Given, Value, as_value

_MATMUL = ((1,), (0,)), ((), ())


def _value(actor: Actor, var: Var) -> Value:
    return as_value(actor.frame[var.slot], var)


def _mask(run: Run, actor: Actor, op: Op, var: Var | None) -> Value | None:
    if var is None:
        return None
    paths.steer(run, actor, op, actor.frame[var.slot], "a mask")
    return _value(actor, var)


def _position(run: Run, actor: Actor, op: Op, action: ops.Position) -> None:
    found: int | None = actor.position.get(action.axis)
    if action.is_size:
        grid = run.grids[run.number(actor.position, tuple(run.launch.devices))].steps.grid
        computed = dict(zip((axis.key for axis in run.launch.axes), grid, strict=True))
        size = computed.get(action.axis)
        found = run.sizes.get(action.axis, None if size is None else Given(size))
    actor.frame[op.results[0].slot] = Value() if found is None else found


def _load(run: Run, actor: Actor, op: Op, action: ops.Load) -> None:
    resolved, *peers = paths.find_all(run, actor, op, action.source)
    mode = AccessMode(action.queue and counting.enqueue(actor, op, action.queue))
    if mode.task is not None:
        actor.latest[op] = mode.task
    mask = _mask(run, actor, op, action.mask)
    other = _value(actor, action.other) if action.other else None
    value = accesses.load(run, actor, op, resolved, mode, mask, other)
    for each in (accesses.load(run, actor, op, peer) for peer in peers):
        source, digest = run.flow.join(value.source, each.source), hash((value.digest, each.digest))
        value = Value(None, either(value.taint, each.taint), source, digest)
    actor.frame[op.results[0].slot] = as_item(run, value, op.results[0])


def _store(run: Run, actor: Actor, op: Op, action: ops.Store) -> None:
    for load in run.awaited_loads.get(op, ()):
        if load in actor.latest:  # a store cannot start before its value has arrived
            actor.latest[load].end(actor, actor.time + 1, "tmem-load")
    task = (
        Task(op) if action.arrival else action.queue and counting.enqueue(actor, op, action.queue)
    )
    mode = AccessMode(task, ((actor, action.queue),) if action.queue else (), action.is_atomic)
    value, mask = _value(actor, action.value), _mask(run, actor, op, action.mask)
    for resolved in paths.find_all(run, actor, op, action.target):
        if not action.combiner:
            unknown = value._replace(data=None)
            accesses.store(
                run, actor, op, resolved, unknown if action.is_atomic else value, mode, mask
            )
            continue
        old = accesses.update(run, actor, op, resolved, value, mode, mask)
        for var in op.results:
            actor.frame[var.slot] = old
    if action.arrival:
        counter = counting.counter_at(run, actor, op, paths.find(run, actor, op, action.arrival))
        counting.signal(run, actor, op, counter, run.arrival, task)


def _product(run: Run, actor: Actor, op: Op, action: ops.Product) -> None:
    """The tensor core is taken to do a thread's work in order."""
    if not run.leads(actor.position, action.pair):
        return
    stream = actor.issuer, action.queue
    if action.queue == "wgmma":
        task = counting.enqueue(actor, op, action.queue)
    else:
        task = actor.issuer.latest[stream] = Task(
            op, actor.issuer.latest.get(stream), queue=action.queue
        )
    total, modes = (
        paths.find(run, actor, op, action.total),
        [AccessMode(task, (stream,))] * len(action.factors),
    )
    left, lefts = action.factors[0], (actor.issuer, counting.LEFT_FACTORS)
    if (
        action.queue == "tensor core"
        and isinstance(left, ops.Path)
        and left.ref.space == "smem"
        and run.commits_left_factors
    ):
        early = Task(op, actor.issuer.latest.get(lefts), queue=action.queue, whole=task)
        actor.issuer.latest[lefts], modes[0] = early, AccessMode(early, (stream,))
    accumulates = paths.steer(run, actor, op, actor.frame[action.accumulates.slot], "a condition")
    views = [f if isinstance(f, Var) else paths.find(run, actor, op, f) for f in action.factors]
    blocks = run.along(action.pair)
    loaded = [
        [
            _value(actor, each)
            if isinstance(each, Var)
            else accesses.load(
                run, actor, op, paths.at_peer(run, each, block) if block else each, mode
            )
            for each, mode in zip(views, modes, strict=True)
        ]
        for block in blocks
    ]
    source = run.flow.node(*(factor.source for factors in loaded for factor in factors))
    for block, factors in zip(blocks, loaded, strict=True):
        taint = factors[0].taint if len(factors) == 1 else None
        if len(factors) == 2 and len(blocks) == 1:
            taint = values.product(run.origins, op, factors[0], factors[1], _MATMUL, (2, 2))
        elif len(factors) > 1:
            taint = either(*(f.taint for f in factors if f.taint is not None and f.taint.size == 1))
        result = Value(None, taint, source, hash(tuple(factor.digest for factor in factors)))
        own = paths.at_peer(run, total, block) if block else total
        if accumulates is None:
            run.flow.used.add(own.buffer.parts.everything.source)
        write = accesses.update if accumulates else accesses.store
        write(run, actor, op, own, result, AccessMode(task, (stream, (actor.issuer, SUM))))


def _fence(run: Run, actor: Actor, op: Op, action: ops.Fence) -> None:
    actor.fence(op, action.kind)
    counting.gather_lanes(run, actor, op)


def _set_registers(run: Run, actor: Actor, op: Op, action: ops.SetRegisters) -> None:
    count = actor.frame[action.registers.slot]
    if isinstance(count, int) and run.is_sure(actor):
        run.events.append(RegistersSet(*actor.stamp(op), count))


def _steal(run: Run, actor: Actor, op: Op, action: ops.Steal) -> None:
    team, visits, cluster = run.team, actor.root.visits, run.axes_of_kind("cluster")
    answer, barrier = (paths.find(run, actor, op, each) for each in (action.answer, action.barrier))
    axes = run.axes_of_kind("cluster", "thread") if action.axes is None else action.axes
    blocks = run.along([axis for axis in cluster if axis in axes])
    # Blocks that ask on their own each take a whole cluster's work.
    asker = run.number(actor.position, [axis for axis in cluster if axis not in axes])
    visits[op] = visits.get(op, 0) + 1
    if visits[op] > team.requests[asker]:
        has_more = team.requests[asker] < MOST_STOLEN
        point = team.unstarted.popleft() if team.unstarted and has_more else None
        team.requests[asker] += 1
        for block in blocks:
            team.answers[paths.at_peer(run, answer, block).buffer, answer.view.box] = point
    if run.number(actor.position, axes):
        # The first thread of each block also expects the answer's bytes.
        is_first = not run.number(actor.position, [a for a in axes if a not in blocks[0]])
        counter = counting.counter_at(run, actor, op, barrier)
        return counting.signal(run, actor, op, counter, run.arrival - is_first)
    for at, block in enumerate(blocks):
        task, unique = Task(op), Value(digest=len(run.events))
        accesses.store(run, actor, op, paths.at_peer(run, answer, block), unique, AccessMode(task))
        counter = counting.counter_at(run, actor, op, paths.at_peer(run, barrier, block))
        counting.signal(run, actor, op, counter, 1 if at else run.arrival, task)


def _stolen(run: Run, actor: Actor, op: Op, action: ops.Stolen) -> None:
    resolved = paths.find(run, actor, op, action.answer)
    run.flow.used.add(accesses.load(run, actor, op, resolved).source)
    point = run.team.answers.get((resolved.buffer, resolved.view.box))
    position = dict(zip((axis.key for axis in run.launch.axes), point or (), strict=False))
    answers = [*(position.get(axis, 0) for axis in action.axes), int(point is not None)]
    for var, answer in zip(op.results, answers, strict=True):
        actor.frame[var.slot] = answer


def _opaque(run: Run, actor: Actor, op: Op, action: ops.Opaque) -> None:
    """It may do anything to the refs that it is given."""
    names = ", ".join(dict.fromkeys(f"`{ref.name}`" for path in action.paths for ref in path.refs))
    unchecked = f"what this does to {names}" if names else "what this does"
    unchecked += ", and races between threads" * (action.may_order and len(run.team.actors) > 1)
    run.lose(Lost(op, unchecked, f"pallint has no model of `{op.name}`"))
    source = run.flow.node(*(_value(actor, var).source for var in action.operands))
    run.flow.used.add(source)
    for path in action.paths:
        members = [each for each in path.detours if isinstance(each, ops.Member)]
        run.untrack(paths.find(run, actor, op, ops.Path(path.ref, tuple(members))).buffer)
    for var in op.results:
        actor.frame[var.slot] = Value(None, None, source, len(run.events))
    if action.may_order:
        run.has_hidden_order = True
        for kind in get_args(ops.FenceKind):
            actor.fence(op, kind)
        for queue, groups in actor.queues.items():
            groups.append([])
            counting.complete(actor, op, queue, 0)
        for task in (*actor.latest.values(), *actor.root.latest.values()):
            task.lose()


def _poll(run: Run, actor: Actor, op: Op, action: ops.Poll) -> None:
    """The answer depends on the schedule. To test a barrier may also be to wait on it."""
    if isinstance(action.counter.ref.counts, ops.BarrierKind):
        _opaque(run, actor, op, ops.Opaque((action.counter,), ()))


EFFECTS: dict[type, Callable[[Run, Actor, Op, Any], Running | None]] = {
    ops.Arrive: counting.arrive,
    ops.AwaitPhase: counting.await_phase,
    ops.CloseGroup: counting.close_group,
    ops.CopyIn: copies.copy_in,
    ops.CopyOut: copies.copy_out,
    ops.Dma: copies.dma,
    ops.Drain: counting.drain,
    ops.Fence: _fence,
    ops.Load: _load,
    ops.Meet: counting.meet,
    ops.Opaque: _opaque,
    ops.Poll: _poll,
    ops.Position: _position,
    ops.Print: lambda *_: None,
    ops.Product: _product,
    ops.Rendezvous: counting.rendezvous,
    ops.SetRegisters: _set_registers,
    ops.Signal: counting.signal_semaphore,
    ops.Steal: _steal,
    ops.Stolen: _stolen,
    ops.Store: _store,
    ops.Wait: counting.await_semaphore,
}
