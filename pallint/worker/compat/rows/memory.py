"""Loads, stores, atomics and semaphores, which all backends share."""

from typing import Any, cast, get_args

from .. import ops
from ..decoder import Atom, Equation, Row
from ..ops import Combiner, Path, Var


def combiner(operation: Any) -> Combiner | None:
    """Returns ours for one of JAX's names of an atomic operation."""
    name = str(getattr(operation, "value", operation)).lower()
    if operation is not None and name not in (*get_args(Combiner), "xchg"):
        raise ValueError(f"`{name}`")
    return None if operation is None or name == "xchg" else cast(Combiner, name)


def _get(e: Equation) -> list[Atom] | None:
    """Emits a load. On a SparseCore, a mask spreads the ref's start over the chosen lanes."""
    (source,) = e.transformed(e.take(1), "tree")
    if (mask := e.last_if("has_mask")) is None:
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
    """Emits a store. On a SparseCore, a mask may pack the chosen lanes at the ref's start."""
    ref, value = e.take(2)
    (target,), mask = e.transformed([ref], "tree"), e.last_if("has_mask")
    if e.param("compress", True) and mask:
        value = e.computed("compress_lanes", value, value, mask)
        mask = e.computed("leading_lanes", mask, mask)
    adds = e.param("add", False) or e.name == "addupdate"
    _exchange(e, ops.Store(target, value, mask, "add" if adds else None))


def _unpacked(e: Equation) -> list[Any]:
    ref, transforms, *rest = e.unflattened("args_tree")
    return [e.decoder.path(ref, transforms), *rest]


def _masked_load(e: Equation) -> None:
    source, mask, other = _unpacked(e)
    e.emit(ops.Load(source, mask, other))


def _masked_swap(e: Equation) -> None:
    target, value, mask = _unpacked(e)
    _exchange(e, ops.Store(target, value, mask))


def _atomic(e: Equation) -> None:
    target, value, *masks = _unpacked(e)
    (mask,) = masks or [None]
    store = ops.Store(target, value, mask, combiner(e.param("atomic_type")), is_atomic=True)
    e.emit(store, None if e.is_used else ())


def _compare_and_swap(e: Equation) -> None:
    target, expected, value = e.take(3)
    e.emit(ops.Store(target, value, None, "compare", is_atomic=True, expected=expected))


def _signal(e: Equation) -> None:
    semaphore, amount, device, core = _unpacked(e)
    kind = e.param("device_id_type")
    if device is not None or core is not None:
        semaphore = semaphore.then(e.decoder.peer(device, kind, core))
    e.effect(ops.Signal(semaphore, amount))


def _wait(e: Equation) -> None:
    parameter = [e.param("decrement")] if e.has("decrement") else []  # an operand before 0.12.2
    semaphore, amount, decrements = *_unpacked(e), *parameter
    e.effect(ops.Wait(semaphore, amount, e.decoder.number(decrements)))


def _read(e: Equation) -> None:
    (semaphore,) = _unpacked(e)
    e.emit(ops.Poll(semaphore))


def _launch_wide(e: Equation) -> list[Atom]:
    """Returns the one barrier semaphore, or another global one for each `get_global`."""
    (path,) = e.results
    assert isinstance(path, Path)
    is_barrier = e.name == "get_barrier_semaphore"
    path.ref.name = "the barrier semaphore" if is_barrier else "the global semaphore"
    path.ref.space = "barrier" if is_barrier else "gmem"
    key = (e.name, e.param("tag", None)) if is_barrier else path.ref
    return [Path(e.decoder.shared.setdefault(key, path.ref))]


ROWS: dict[str, Row] = {
    "addupdate": Row(_swap),
    "atomic_cas": Row(_compare_and_swap),
    "atomic_rmw": Row(_atomic),
    "get": Row(_get),
    "get_barrier_semaphore": Row(_launch_wide),
    "get_global": Row(_launch_wide, "what"),
    "load": Row(_get, "layout"),
    "masked_load": Row(_masked_load, "cache_modifier eviction_policy is_volatile"),
    "masked_swap": Row(_masked_swap, "eviction_policy"),
    "mgpu_atomic_store": Row(_atomic),
    "semaphore_read": Row(_read),
    "semaphore_signal": Row(_signal, "memory_scope"),
    "semaphore_wait": Row(_wait, "memory_scope"),
    "store": Row(_swap),
    "swap": Row(_swap),
}
