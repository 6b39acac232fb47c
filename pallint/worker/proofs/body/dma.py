"""Copies and semaphores on a TPU.

All devices run the same code, so a copy or signal to a peer is counted as one from a peer.
"""

from functools import partial
from typing import Any

import jax

from ...sizes import size_text
from ..wording import span_text, unit
from . import access, copies
from .buffers import Buffer, Ref
from .garbage import Origin
from .ops import UNKNOWN, Op
from .refs import Handler
from .state import Counter, Credit, State
from .views import View, number, whole_view

_LARGEST_TILE = 128


def _view(state: State, op: Op, ref: Any) -> View | None:
    if ref is None:
        return None
    if isinstance(ref, Buffer):
        return whole_view(ref)
    if isinstance(ref.ref, Buffer):
        return access.view_of(state, op, ref.ref, ref.transforms)
    # The data selects one of several refs.
    buffers = [leaf for leaf in jax.tree.leaves(ref) if isinstance(leaf, Buffer)]
    for buffer in buffers:
        state.lose(buffer)
    return whole_view(buffers[0])._replace(shape=(None,)).unplaced()


def _ends(state: State, op: Op, operands: list[Any]) -> tuple[list[View | None], Any]:
    *refs, device = op.params["tree"].unflatten(operands)
    return [_view(state, op, ref) for ref in refs], device


def _is_symmetric(state: State, device: Any, core: Any = None) -> bool:
    """Cores of one chip are walked in turn, with their own numbers, so they are not alike."""
    kernel = state.kernel
    cores = [
        size for size, name in zip(kernel.grid, kernel.axis_names, strict=True) if name is not None
    ]
    return core is None and (device is None or all(size == 1 for size in cores))


def _start(state: State, op: Op, operands: list[Any]) -> list[Any]:
    (source, target, arrival, departure), device = _ends(state, op, operands)
    assert source is not None and target is not None
    size, symmetric = target.size, _is_symmetric(state, device)
    if device is not None:
        # The peer may have been ahead, or may write where this device would not.
        state.lose(target.buffer)
    if op.in_pipeline and not copies.misses(source) and not copies.misses(target):
        _pad_slot(state, source, target)
        source, target = copies.clipped(source, target)
    elif _within_tile(source) and _within_tile(target):
        source, target = copies.clipped(source, target)
    copies.transfer(state, op, source, target, op.params.get("add", False))
    if op.in_pipeline and source.buffer.ref.in_pipeline and target.buffer.ref.role == "output":
        copies.fill(state, source, Origin("unwritten", source.buffer.ref, ""))
    ends = [(arrival, [target] if departure else [target, source]), (departure, [source])]
    for semaphore, views in ends:
        known = symmetric and size is not None and _counts_bits(semaphore)
        count = semaphore and copies.counter(state, op, semaphore, known)
        if count and size is not None:
            flights = tuple(copies.take_off(state, op, view, view is target) for view in views)
            count.credits.append(Credit(size, op, state.moment.text, flights))
            count.balance += size
    return []


def _counts_bits(semaphore: View | None) -> bool:
    """A copy may signal a regular semaphore too, by an amount that JAX does not state."""
    return semaphore is not None and "dma" in str(semaphore.buffer.ref.aval.dtype)


def _within_tile(view: View) -> bool:
    """Arrays are padded to whole tiles, and a copy may run on to the end of the last one."""
    tiles = [1] * len(view.box) + [32 * 8 // max(view.bits, 8), _LARGEST_TILE]
    spans = zip(view.box, view.buffer.shape, tiles[len(tiles) - len(view.box) :], strict=True)
    return all(
        not s or (0 <= s[0] < size and s[-1] < -(-size // tile) * tile) for s, size, tile in spans
    )


def _pad_slot(state: State, source: View, target: View) -> None:
    """A pipeline fetches only part of a ragged block. The rest of the slot is padding."""
    buffer = target.buffer
    if not buffer.ref.in_pipeline or not (source.is_exact and target.is_exact):
        return
    if len(source.axes) != len(target.axes):
        return
    for axis, slot_axis in zip(source.axes, target.axes, strict=True):
        if axis is not None and slot_axis is not None:
            size, stop = source.buffer.shape[axis], source.box[axis].start + buffer.shape[slot_axis]
            if stop > size:
                origin = padding(
                    buffer.ref, source.buffer.ref.name, source.buffer.shape, axis, stop
                )
                box = [
                    whole if at in target.axes else target.box[at]
                    for at, whole in enumerate(buffer.whole)
                ]
                copies.fill(state, target._replace(box=tuple(box)), origin)


def padding(ref: Ref, name: str, shape: tuple[int, ...], axis: int, stop: int) -> Origin:
    size = shape[axis]
    beyond = span_text(size, stop, axis, shape)
    return Origin(
        "padding",
        ref,
        f"{beyond} of `{name}`, the padding after its {size} {unit(axis, len(shape))}",
    )


def _wait(state: State, op: Op, operands: list[Any]) -> list[Any]:
    (_, target, semaphore, other), _ = _ends(state, op, operands)
    assert target is not None
    if other and other.buffer.ref.role == "scratch":
        other.buffer.ref.changes[op] = None  # a wait for one end may be meant for both
    size = target.size
    count = semaphore and copies.counter(state, op, semaphore, size is not None)
    if count and semaphore and size is not None:
        _take(state, op, semaphore.buffer, count, size, target)
    elif not op.in_pipeline and semaphore and semaphore.buffer.ref.role != "scratch":
        copies.fill(state, target, None)  # another kernel started the copy
    if not count and not state.certain and not op.in_pipeline:
        copies.fill(state, target, None)  # so may a peer, under a condition of its own
    return []


def _take(
    state: State, op: Op, buffer: Buffer, count: Counter, amount: int, target: View | None
) -> None:
    if amount > count.balance:
        if target is None:
            message = (
                f"waits for {amount} on {count.name}, which is signalled only up to {count.balance}"
            )
        elif count.balance:
            message = (
                f"waits on {count.name} for {size_text(amount // 8)}, and the copies started on "
                f"it carry only {size_text(count.balance // 8)}"
            )
        else:
            message = f"waits on {count.name} for a copy that is not running"
        copies.report(
            state, "dma-unpaired", f"{state.moment.text} {message}, so it hangs", op, buffer
        )
        state.hangs = True
        return
    count.balance -= amount
    if target is not None:
        place = target.buffer, target.box
        count.credits.sort(key=lambda c: all((f.buffer, f.box) != place for f in c.flights))
    while amount > 0:
        credit = count.credits.pop(0)
        state.land(credit.flights)
        if credit.amount > amount:
            count.credits.insert(0, credit._replace(amount=credit.amount - amount))
        amount -= credit.amount


def _semaphore(state: State, op: Op, operands: list[Any]) -> list[Any]:
    buffer, transforms, value, *rest = op.params["args_tree"].unflatten(operands)
    view, amount = access.view_of(state, op, buffer, transforms), number(value)
    signals = op.name == "semaphore_signal"
    # On a GPU, semaphores are shared by programs that run at the same time.
    plain = _is_symmetric(state, *rest) if signals else number(rest[0]) == 1
    known = plain and state.kernel.backend == "tpu" and amount is not None and amount >= 0
    count = copies.counter(state, op, view, known)
    if count and amount and signals:
        count.credits.append(Credit(amount, op, state.moment.text))
        count.balance += amount
    elif count and amount:
        _take(state, op, buffer, count, amount, None)
    return []


def settle(state: State, buffer: Buffer) -> None:
    """A semaphore must be back at zero when its scope ends."""
    for count in list(state.counters.get(buffer, {}).values()):
        if count.balance and buffer.tracked:
            last = count.credits[-1]
            if last.flights:
                message = f"{last.when} starts a copy on {count.name} that is never awaited"
            else:
                message = (
                    f"{count.name} ends at {count.balance}, not 0: its signals exceed its waits"
                )
            copies.report(state, "dma-unpaired", message, last.op, buffer)


def _barrier_semaphore(state: State, op: Op, _: list[Any]) -> list[Any]:
    if state.barrier is None:
        declared = partial(op.at, "the barrier semaphore")
        state.barrier = Buffer(Ref("barrier", "scratch", op.eqn.outvars[0].aval, declared), ())
    if state.is_blind:
        state.lose(state.barrier)
    return [state.barrier]


HANDLERS: dict[str, Handler] = {
    "dma_start": _start,
    "dma_wait": _wait,
    "get_barrier_semaphore": _barrier_semaphore,
    "semaphore_read": lambda state, op, operands: [UNKNOWN],
    "semaphore_signal": _semaphore,
    "semaphore_wait": _semaphore,
}
