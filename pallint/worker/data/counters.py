"""Semaphores and barriers. Each is an integer in memory, so one launch can hand it to the next."""

from collections.abc import Hashable

from ..compat import ops
from ..compat.ops import Op, Path
from . import memory
from .execution import DataActor, Execution, NotComputed, Running
from .views import DataView


def add(run: Execution, counter: DataView, amount: int) -> None:
    counter.array[...] = _count(counter) + amount
    run.signals += 1


def _count(counter: DataView) -> int:
    if not counter.is_direct:
        raise NotComputed("it uses a semaphore or a barrier beyond its ref", is_for_good=False)
    return int(counter.array.item())


def amount_of(semaphore: Path, copied: DataView) -> int:
    """Returns what a copy counts for: its bytes on a DMA semaphore, and else 1."""
    return copied.bits // 8 if semaphore.ref.counts == "bytes" else 1


def signal(run: Execution, actor: DataActor, op: Op, action: ops.Signal) -> None:
    for counter in memory.find_all(run, actor, action.semaphore):
        add(run, counter, actor.frame[action.amount.slot])


def wait(run: Execution, actor: DataActor, op: Op, action: ops.Wait) -> Running:
    counter = memory.find(run, actor, action.semaphore)
    if isinstance(action.amount, Path):
        amount = amount_of(action.semaphore, memory.find(run, actor, action.amount))
    else:
        amount = actor.frame[action.amount.slot]
    while _count(counter) < amount:
        yield
    if actor.frame[action.decrements.slot]:
        add(run, counter, -amount)


def _kind(barrier: Path) -> ops.BarrierKind:
    assert isinstance(barrier.ref.counts, ops.BarrierKind)
    return barrier.ref.counts


def arrive(run: Execution, actor: DataActor, op: Op, action: ops.Arrive) -> None:
    if run.leads(actor.position, action.pair):
        kind = _kind(action.barrier)
        for block in run.along(action.pair) if action.after else run.told(actor.position, kind):
            add(run, memory.find(run, actor, action.barrier, block), run.arrival)


def _next_phase(run: Execution, actor: DataActor, barrier: Path) -> tuple[DataView, Hashable, int]:
    """Returns a barrier, its key in `phases`, and the count at which the actor may pass it."""
    counter = memory.find(run, actor, barrier)
    key = counter.buffer, counter.first
    return counter, key, (actor.phases.get(key, 0) + 1) * run.phase(actor.position, _kind(barrier))


def await_phase(run: Execution, actor: DataActor, op: Op, action: ops.AwaitPhase) -> Running:
    counter, key, threshold = _next_phase(run, actor, action.barrier)
    while _count(counter) < threshold:
        yield
    actor.phases[key] = actor.phases.get(key, 0) + 1


def poll(run: Execution, actor: DataActor, op: Op, action: ops.Poll) -> None:
    if isinstance(action.counter.ref.counts, ops.BarrierKind):
        counter, key, threshold = _next_phase(run, actor, action.counter)
        answer = int(_count(counter) >= threshold)
        actor.phases[key] = actor.phases.get(key, 0) + answer
    else:
        answer = _count(memory.find(run, actor, action.counter))
        if answer and action.counter.ref.counts == "bytes":
            raise NotComputed("only the chip knows in what units a DMA semaphore counts")
    actor.frame[op.results[0].slot] = answer


def meet(run: Execution, actor: DataActor, op: Op, action: ops.Meet) -> Running:
    name = None if action.name is None else actor.frame[action.name.slot]
    key, lanes, expected = run.meeting(actor.position, op, name)
    complete, before = run.named.get(key, (0, 0))
    run.named[key] = (complete + 1, 0) if before + lanes >= expected else (complete, before + lanes)
    run.signals += 1
    while action.waits and run.named[key][0] == complete:
        yield


def rendezvous(run: Execution, actor: DataActor, op: Op, _: ops.Rendezvous) -> Running:
    core, subcores = run.subcores(actor.position)
    before = run.meetings.get(core, 0)
    run.meetings[core], run.signals = before + 1, run.signals + 1
    while run.meetings[core] // subcores == before // subcores:
        yield
