"""What each action other than control and arithmetic does. `EFFECTS` is the table of them all.

A copy takes effect at once. Without a race, that is the result of every schedule.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compat import ops
from ..compat.elements import is_float
from ..compat.ops import Array, Combiner, Op, Var
from . import counters, memory, products
from .execution import DataActor, Execution, NotComputed, Running
from .operations import array_of, item_of
from .views import OUTSIDE, SKIPPED, DataView, whole

_COMBINERS: dict[Combiner | None, Callable[[Array, Array], Any]] = {
    None: lambda old, new: new,
    "add": np.add,
    "and": np.bitwise_and,
    "dec": lambda old, new: np.where((old == 0) | (old > new), new, old - 1),
    "inc": lambda old, new: np.where(old >= new, 0, old + 1),
    "max": np.maximum,
    "min": np.minimum,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_BYTE_WORK = 0.25  # of a copy


def _position(run: Execution, actor: DataActor, op: Op, action: ops.Position) -> None:
    actor.frame[op.results[0].slot] = (actor.grid if action.is_size else actor.position)[
        action.axis
    ]


def _mask(actor: DataActor, var: Var | None) -> Array | None:
    return None if var is None else array_of(actor.frame, var).astype(bool, copy=False)


def _load(run: Execution, actor: DataActor, op: Op, action: ops.Load) -> None:
    (result,), (view, *peers) = op.results, memory.find_all(run, actor, action.source)
    values = memory.read(run, view)
    for each in peers:
        values = _COMBINERS[action.combiner](values, memory.read(run, each))
    if (mask := _mask(actor, action.mask)) is not None:
        other = run.filler(view.dtype) if action.other is None else actor.frame[action.other.slot]
        values = np.where(mask, values, np.asarray(other, view.dtype))
    elif values is view.array and not view.buffer.is_constant:
        values = values.copy()
    if values.shape != result.shape or values.dtype != result.storage:
        raise NotComputed("pallint has no model of how this ref is laid out")
    actor.frame[result.slot] = item_of(values, result)


def _store(run: Execution, actor: DataActor, op: Op, action: ops.Store) -> None:
    values, mask = array_of(actor.frame, action.value), _mask(actor, action.mask)
    for view in memory.find_all(run, actor, action.target):
        outside = view.where(OUTSIDE)
        if outside is not None and (outside if mask is None else outside & mask).any():
            raise NotComputed("it writes beyond its ref", is_for_good=False)
        if not action.combiner and not op.results:
            memory.write(run, actor, op, view, values, mask)
            continue
        combine = _COMBINERS.get(action.combiner)
        if action.expected:
            expected = array_of(actor.frame, action.expected)
            combine = lambda old, new: np.where(old == expected, new, old)  # noqa: B023, E731
        assert combine is not None
        before = _update(run, actor, op, view, values.astype(view.dtype), mask, combine)
        for var in op.results:
            actor.frame[var.slot] = item_of(before.reshape(var.shape), var)
    if action.arrival:
        counters.add(run, memory.find(run, actor, action.arrival), run.arrival)


def _update(
    run: Execution,
    actor: DataActor,
    op: Op,
    view: DataView,
    values: Array,
    mask: Array | None,
    combine: Callable[[Array, Array], Any],
) -> Array:
    """Returns what each element held just before its value was combined with it."""
    before = np.full(view.shape, run.filler(view.dtype))
    for turn in view.turns(mask):
        run.spend(before.size * 4)
        np.copyto(before, memory.read(run, view), where=True if turn is None else turn)
        memory.write(run, actor, op, view, np.asarray(combine(before, values), view.dtype), turn)
    return before


def transfer(
    run: Execution,
    actor: DataActor,
    op: Op | None,
    source: DataView,
    target: DataView,
    combiner: Combiner | None = None,
    beyond: Array | None = None,
) -> None:
    """Copies. What the source lacks is poison or `beyond`, and what the target lacks is dropped."""
    run.spend(target.bits / 8 * _BYTE_WORK)
    values = memory.read(run, source, beyond).reshape(target.shape)
    mask = None if (skipped := source.where(SKIPPED)) is None else ~skipped.reshape(target.shape)
    if combiner and op:
        _update(run, actor, op, target, values, mask, _COMBINERS[combiner])
    else:
        memory.write(run, actor, op, target, values, mask, source)


def _dma(run: Execution, actor: DataActor, op: Op, action: ops.Dma) -> None:
    """Arrays are padded to whole tiles, so a copy may run on beyond an array, but not miss it."""
    source, target = (memory.find(run, actor, each) for each in (action.source, action.target))
    if (outside := target.where(OUTSIDE)) is not None and outside.all():
        raise NotComputed("it writes beyond its ref", is_for_good=False)
    transfer(run, actor, op, source, target, action.combiner)
    for path in filter(None, (action.departure, action.arrival)):
        counters.add(run, memory.find(run, actor, path), counters.amount_of(path, target))


def _copy_in(run: Execution, actor: DataActor, op: Op, action: ops.CopyIn) -> None:
    """Each block of a multicast fetches a share for all. A leader is told of everyone's copy."""
    source, blocks = memory.find(run, actor, action.source), run.along(action.cluster_axes)
    if action.split_axis is not None:
        index = [(0, length, 1) for length in source.shape]
        share = source.shape[action.split_axis] // len(blocks)
        index[action.split_axis] = run.number(actor.position, action.cluster_axes) * share, share, 1
        source = source.select(index)
    beyond = np.zeros((), source.dtype) if action.beyond == "zeros" else None
    is_multicast = not action.is_leader_tracked
    for block in blocks if is_multicast else blocks[:1]:
        target = memory.find(run, actor, action.target, block if is_multicast else None)
        transfer(run, actor, op, source, target, None, beyond)
        if action.barrier:
            barrier = memory.find(run, actor, action.barrier, block)
            counters.add(run, barrier, run.arrival // len(blocks))


def _copy_out(run: Execution, actor: DataActor, op: Op, action: ops.CopyOut) -> None:
    source = memory.find(run, actor, action.source)
    for target in memory.find_all(run, actor, action.target):
        transfer(run, actor, op, source, target, action.combiner)


def _steal(run: Execution, actor: DataActor, op: Op, action: ops.Steal) -> None:
    counters.add(run, memory.find(run, actor, action.barrier), run.arrival)


def _stolen(run: Execution, actor: DataActor, op: Op, action: ops.Stolen) -> None:
    """No cluster gets another's work, which is one of the ways that it may go."""
    for var in op.results:
        actor.frame[var.slot] = 0


def _print(run: Execution, actor: DataActor, op: Op, action: ops.Print) -> None:
    """As a GPU does, it prints a line for each element, and past Python's `sys.stdout`."""
    if not run.prints:
        return
    arrays = np.broadcast_arrays(*(whole(array_of(actor.frame, v), v.shape) for v in action.values))
    template = action.text.split("{}") if "{}" in action.text else [f"{action.text} "]
    for index in np.ndindex(shape := arrays[0].shape if arrays else ()):
        texts = [
            f"{float(a[index]):f}" if is_float(a.dtype) else str(int(a[index])) for a in arrays
        ]
        gaps = [*template, *[" "] * len(texts)]
        line = "".join(gap + text for gap, text in zip(gaps, [*texts, ""], strict=False))
        place = f"{list(index)}/{shape}: " if shape else ""
        os.write(1, f"{place}{line.rstrip()}\n".encode())


def _opaque(run: Execution, actor: DataActor, op: Op, action: ops.Opaque) -> None:
    raise NotComputed(f"pallint has no model of `{op.name}`")


# These only order what has here happened already.
IDLE = (ops.CloseGroup, ops.Drain, ops.Fence, ops.SetRegisters)
EFFECTS: dict[type, Callable[[Execution, DataActor, Op, Any], Running | None]] = {
    ops.Arrive: counters.arrive,
    ops.AwaitPhase: counters.await_phase,
    ops.CopyIn: _copy_in,
    ops.CopyOut: _copy_out,
    ops.Dma: _dma,
    ops.Load: _load,
    ops.Meet: counters.meet,
    ops.Opaque: _opaque,
    ops.Poll: counters.poll,
    ops.Position: _position,
    ops.Print: _print,
    ops.Product: products.tensor_cores,
    ops.Rendezvous: counters.rendezvous,
    ops.Signal: counters.signal,
    ops.Steal: _steal,
    ops.Stolen: _stolen,
    ops.Store: _store,
    ops.Wait: counters.wait,
}
