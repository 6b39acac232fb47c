"""Loads, stores, atomics and semaphores, which all backends share."""

from typing import Any

from .. import ops
from ..decoder import Atom, Equation, Row
from ..ops import Path, Var


def _trailing_mask(e: Equation) -> Var | None:
    """On a SparseCore, a mask packs the chosen lanes together at the start of the ref."""
    return e.operands[-1] if e.params.get("has_mask") else None


def _get(e: Equation) -> list[Atom] | None:
    (source,) = e.transformed(e.operands[:1], 1, "tree")
    if (mask := _trailing_mask(e)) is None:
        e.emit(ops.Load(source))
        return None
    e.emit(ops.Load(source, e.computed("leading_lanes", mask, mask), e.decoder.number(0)))
    (packed,) = e.results
    assert isinstance(packed, Var)
    return [e.computed("expand_lanes", packed, packed, mask)]


def _exchange(e: Equation, store: ops.Store) -> None:
    if e.is_used:
        e.emit(ops.Load(store.target, store.mask, store.value))
    e.effect(store)


def _swap(e: Equation) -> None:
    (target,), value = e.transformed(e.operands[:1], 2, "tree"), e.operands[1]
    if mask := _trailing_mask(e):
        value = e.computed("compress_lanes", value, value, mask)
        mask = e.computed("leading_lanes", mask, mask)
    _exchange(e, ops.Store(target, value, mask, e.name == "addupdate" or bool(e.params.get("add"))))


def _unpacked(e: Equation) -> list[Any]:
    ref, transforms, *rest = e.unflattened("args_tree")
    return [e.decoder.path(ref, transforms), *rest]


def _masked_load(e: Equation) -> None:
    e.emit(ops.Load(*_unpacked(e)))


def _atomic(e: Equation) -> None:
    target, value, *mask = _unpacked(e)
    adds = "XCHG" not in str(e.params["atomic_type"])
    store = ops.Store(target, value, next(iter(mask), None), adds, is_atomic=True)
    e.emit(store, None if e.is_used else ())


def _compare_and_swap(e: Equation) -> None:
    e.emit(ops.Store(e.operands[0], e.operands[2], adds=True, is_atomic=True))


def _signal(e: Equation) -> None:
    semaphore, amount, device, core = _unpacked(e)
    if device is not None or core is not None:
        semaphore = semaphore.then(e.decoder.peer(device, e.params["device_id_type"], core))
    e.effect(ops.Signal(semaphore, amount))


def _wait(e: Equation) -> None:
    semaphore, amount, decrements = _unpacked(e)
    e.effect(ops.Wait(semaphore, amount, e.decoder.number(decrements)))


def _launch_wide(e: Equation) -> list[Atom]:
    """The barrier semaphore is the same wherever it is asked for. Each `get_global` is another."""
    (path,) = e.results
    assert isinstance(path, Path)
    is_barrier = e.name == "get_barrier_semaphore"
    path.ref.name = "the barrier semaphore" if is_barrier else "the global semaphore"
    path.ref.space = "barrier" if is_barrier else "gmem"
    key = (e.name, e.params.get("tag")) if is_barrier else path.ref
    return [Path(e.decoder.shared.setdefault(key, path.ref))]


ROWS: dict[str, Row] = {
    "addupdate": _swap,
    "atomic_cas": _compare_and_swap,
    "atomic_rmw": _atomic,
    "get": _get,
    "get_barrier_semaphore": _launch_wide,
    "get_global": _launch_wide,
    "load": _get,
    "masked_load": _masked_load,
    "masked_swap": lambda e: _exchange(e, ops.Store(*_unpacked(e))),
    "mgpu_atomic_store": _atomic,
    "semaphore_signal": _signal,
    "semaphore_wait": _wait,
    "store": _swap,
    "swap": _swap,
}
