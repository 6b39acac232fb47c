"""Pallas's operations inside a kernel, and what each does to the refs that it is given."""

from dataclasses import replace

from pallint.model.escape import escape
from pallint.model.evaluate.arrays import consume, derived, traced_index
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.evaluate.refs import load, store, touch
from pallint.model.graph import Array, Call, Record, Ref, name_of
from pallint.model.shapes import shape_of
from pallint.model.values import Const, Item, Seq, Symbol, Unknown, Value, int_of, is_const

_WHOLE = (Item(Const(...)),)
_STARTED_COPIES = ("pltpu.async_copy", "pltpu.async_remote_copy")
_ATOMICS = [
    f"{module}.atomic_{operation}"
    for module in ("pl", "pltriton")
    for operation in ("add", "max", "min", "and", "or", "xor")
]
_SYNCHRONISING = (
    *("pl.semaphore_wait", "pl.semaphore_signal", "pl.semaphore_read"),
    *("plgpu.semaphore_wait", "plgpu.semaphore_signal", "plgpu.barrier_wait"),
    *("plgpu.barrier_arrive", "plgpu.commit_smem", "plgpu.wait_smem_to_gmem"),
)


@LIBRARY.on("pl.program_id", "lax.axis_index")
def _program_id(machine: Machine, call: Call) -> Value:
    result = traced_index(machine)
    result.traced = call.name == "pl.program_id" or machine.context.home is not None
    launch, axis = machine.context.launch, call.value(0)
    # An inner pipeline counts its own steps.
    return (
        result.computed(call.name, axis) if axis and not (launch and launch.is_pipeline) else result
    )


@LIBRARY.on("pl.num_programs")
def _num_programs(machine: Machine, call: Call) -> Value:
    launch, axis = machine.context.launch, int_of(call.value("axis"))
    grid = launch.grid if launch and launch.launcher == "pl.pallas_call" else None
    size = grid[axis] if grid and axis is not None and 0 <= axis < len(grid) else None
    return size if size and type(size) is not Array else Unknown("int")


@LIBRARY.on("pl.ds", "pltpu.make_async_copy", "pltpu.make_async_remote_copy")
def _descriptor(machine: Machine, call: Call) -> Value:
    return Record(call)


@LIBRARY.on("pl.multiple_of")
def _multiple_of(machine: Machine, call: Call) -> Value:
    value, multiple = call.value(0) or Unknown(), call.value(1) or Unknown()
    if type(value) is not Array:
        return Unknown(value.kind).computed(call.name, value, multiple)
    return replace(value).computed(call.name, value, multiple)


def _move(machine: Machine, copy: Call, by: Call) -> None:
    """Notes that the copy described by `copy` begins at `by`."""
    for position, writes in ((0, False), (1, True)):
        operand = copy.value(position) or Unknown()
        if type(operand) is Ref:
            touch(machine, operand, by, writes=writes)
        else:
            escape(operand, mutable=False)


@LIBRARY.on(
    "pltpu.sync_copy", "plgpu.copy_gmem_to_smem", "plgpu.copy_smem_to_gmem", *_STARTED_COPIES
)
def _copy(machine: Machine, call: Call) -> Value:
    _move(machine, call, call)
    return Record(call) if call.name in _STARTED_COPIES else Const(None)


@LIBRARY.on("copy().start", "copy().wait", "copy().wait_send", "copy().wait_recv")
def _use_copy(machine: Machine, call: Call) -> Value | None:
    descriptor = call.value(0)
    if type(descriptor) is not Record:
        return None
    # Another device may be the one that fills the destination of a remote copy.
    if call.name == "copy().start" or "remote" in descriptor.call.name:
        _move(machine, descriptor.call, call)
    return Const(None)


@LIBRARY.on(*_SYNCHRONISING, "pl.debug_print", "jax.debug.print")
def _no_data_moves(machine: Machine, call: Call) -> Value:
    return Unknown() if call.name.endswith("read") else Const(None)


@LIBRARY.on("pltpu.get_barrier_semaphore")
def _barrier_semaphore(machine: Machine, call: Call) -> Value:
    return Unknown()


@LIBRARY.on("plgpu.wgmma")
def _wgmma(machine: Machine, call: Call) -> Value:
    escape(call.value("acc") or Unknown())
    for operand in ("a", "b"):
        touch(machine, call.value(operand), call, writes=False)
    return Const(None)


def _index(item: Item | None) -> tuple[Item, ...]:
    if item is None or (type(item.value) is Seq and item.value.exact and not item.value.items):
        return _WHOLE
    is_tuple = type(item.value) is Seq and item.value.exact
    return tuple(item.value.items) if is_tuple and isinstance(item.value, Seq) else (item,)


@LIBRARY.on("plgpu.load", "pltriton.load", "pltpu.load", "pl.load", "ref.get")
def _load(machine: Machine, call: Call) -> Value:
    ref = call.value(0) or Unknown()
    if type(ref) is Ref:
        index = call.item(1 if call.name == "ref.get" else "idx")
        result = load(machine, ref, _index(index), call.site, call)
    else:
        result = Array(home=machine.context.home, traced=True, bulk=call.name == "plgpu.load")
    result.layout = call.value("layout")
    if not call.lacks("mask"):
        result.reads = frozenset()
    return result


@LIBRARY.on("plgpu.store", "pltriton.store", "pltpu.store", "ref.set")
def _store(machine: Machine, call: Call) -> Value | None:
    ref, stored = call.value(0), call.item(1)
    if type(ref) is not Ref or stored is None or len(call.arguments.positional) > 2:
        return None
    store(machine, ref, _WHOLE, stored, call.site, call)
    return Const(None)


@LIBRARY.on(*_ATOMICS)
def _atomic(machine: Machine, call: Call) -> Value | None:
    """A load and a store that builds on it."""
    ref, index, operand = call.value(0), call.item(1), call.item(2)
    if type(ref) is not Ref or ref.buffer.role != "output" or index is None or operand is None:
        return None
    items = _WHOLE if is_const(index.value, None) else _index(index)
    old = load(machine, ref, items, call.site, call)
    consume(machine, call.site, [operand])
    store(machine, ref, items, Item(replace(old)), call.site, call)
    return replace(old, reads=frozenset())


@LIBRARY.on("ref.view")
def _reinterpret(machine: Machine, call: Call) -> Value | None:
    ref = call.value(0)
    return Ref(ref.buffer, None, None, index=None) if type(ref) is Ref else None


@LIBRARY.on("op.scatter", "op.gather")
def _indexed_update(machine: Machine, call: Call) -> Value:
    array = call.value(0) or Unknown()
    shape = shape_of(array) if call.name == "op.scatter" else None
    result = derived(machine, [array], shape, getattr(array, "dtype", None), array.kind)
    result.reads = frozenset()
    return result.computed(call.name, array)


@LIBRARY.on("plgpu.layout_cast")
def _layout_cast(machine: Machine, call: Call) -> Value | None:
    value = call.value(0)
    return replace(value, layout=call.value("new_layout")) if type(value) is Array else None


@LIBRARY.on("mgpu.utils.dtype_to_ir_type")
def _mlir_type(machine: Machine, call: Call) -> Value | None:
    value = call.value(0)
    return Symbol(name_of(value)) if type(value) is Symbol else None
