"""The refs that a kernel receives, from the operands, specs and declarations of its launch."""

from pallint.model.dtypes import dtype_of
from pallint.model.escape import escape
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Array, Buffer, Call, Launch, Record, Ref, Role, name_of
from pallint.model.shapes import as_shape, as_size, block_size, is_squeezed, shape_of
from pallint.model.values import (
    Choice,
    Const,
    Dict,
    Item,
    Number,
    Seq,
    Shape,
    Unknown,
    Value,
    int_of,
    is_const,
    items_of,
)

BLOCK_SPECS = ("pl.BlockSpec", "plgpu.BlockSpec")
SEMAPHORES = ("DMA", "REGULAR", "BARRIER", "Barrier")
_SPACES = {
    **dict.fromkeys(("pl.ANY", "pltpu.HBM"), "ANY"),
    **{f"pltpu.{space}": space for space in ("VMEM", "SMEM")},
    **{f"plgpu.{space}": space for space in ("SMEM", "GMEM", "TMEM", "ACC", "Barrier")},
    **{f"pltpu.SemaphoreType.{kind}": kind for kind in SEMAPHORES[:3]},
    "plgpu.SemaphoreType.REGULAR": "REGULAR",
}


def _ref_to(buffer: Buffer, certain: bool = True) -> Ref:
    if buffer.launch:
        buffer.launch.buffers.append(buffer)
    return Ref(buffer, buffer.shape, buffer.dtype, certain)


def unknown_ref(launch: Launch, role: Role) -> Ref:
    return _ref_to(Buffer(role, launch), certain=False)


def scratch_ref(machine: Machine, launch: Launch | None, declared: Item) -> Value:
    value = machine.plain(declared.value)
    if type(value) is Seq and value.exact:
        parts = [Item(scratch_ref(machine, launch, item)) for item in value.items]
        return Seq(parts, value.is_list)
    space = _SPACES.get(name_of(value))
    if space is None:
        return value if is_const(value, None) else Unknown()
    role: Role = "semaphore" if space in SEMAPHORES else "scratch"
    shape = shape_of(value) if type(value) is Record else ()
    if space == "Barrier" and type(value) is Record:
        count = value.call.value("num_barriers")
        shape = (count,) if count and (int_of(count) or 0) > 1 else None
    declared = Item(value, declared.site)
    return _ref_to(Buffer(role, launch, declared, shape, shape, dtype_of(value), space))


def operand_ref(
    machine: Machine, launch: Launch, role: Role, declared: Item, spec: Value | None
) -> Value:
    """The kernel's view of one operand or output. `spec` is None where there is no spec."""
    value = machine.plain(declared.value)
    spec = spec and machine.plain(spec)
    if is_const(value, None) or is_const(spec, None):
        return Const(None) if type(value) in (Const, Unknown) else Unknown()
    if isinstance(value, Seq | Dict) or isinstance(spec, Seq | Dict):
        return _tree_of_refs(machine, launch, role, value, spec)
    buffer = Buffer(
        role, launch, Item(value, declared.site), shape_of(value), None, dtype_of(value)
    )
    if type(spec) is Record and spec.call.name in BLOCK_SPECS:
        buffer.spec = spec.call
        buffer.shape = _block_shape(machine, spec.call, buffer.array_shape)
    elif spec is None or name_of(spec) == "pl.no_block_spec":
        buffer.shape = buffer.array_shape
    buffer.space = _space(machine, launch, buffer, has_spec=spec is not None)
    escape(value, mutable=False)
    return _ref_to(buffer, certain=buffer.spec is not None or is_one_array(value))


def is_one_array(value: Value) -> bool:
    """Whether `value` is certainly a leaf, and not a pytree or None."""
    if isinstance(value, Array | Ref):
        return value.certain or is_one_array(value.unknown_parts or Unknown())
    if type(value) is Unknown:
        return bool(value.parts and "shape" in value.parts) or value.kind is not None
    return isinstance(value, Number | Record) or value.kind is not None


def _tree_of_refs(
    machine: Machine, launch: Launch, role: Role, value: Value, spec: Value | None
) -> Value:
    values, specs = items_of(value), items_of(spec)
    count = len(values if values is not None else specs or ())
    if not count or len(values or specs or ()) != len(specs or values or ()):
        escape(value, mutable=False)
        return Unknown()
    parts = [
        operand_ref(
            machine,
            launch,
            role,
            values[at] if values else Item(Unknown()),
            specs[at].value if specs else spec and Unknown(),
        )
        for at in range(count)
    ]
    return Seq([Item(part) for part in parts], getattr(value, "is_list", False))


def _block_shape(machine: Machine, spec: Call, array_shape: Shape | None) -> Shape | None:
    if spec.lacks("block_shape"):
        return array_shape
    block = as_shape(machine.plain(spec.value("block_shape") or Unknown()))
    if block is None or any(type(size) is Choice and _may_squeeze(size) for size in block):
        return None
    sizes = [machine.plain(size) for size in block]
    return tuple(as_size(block_size(size)) for size in sizes if not is_squeezed(size))


def _may_squeeze(size: Value) -> bool:
    if type(size) is Choice:
        return _may_squeeze(size.if_true) or _may_squeeze(size.if_false)
    return is_squeezed(size)


def _space(machine: Machine, launch: Launch, buffer: Buffer, *, has_spec: bool) -> str | None:
    spec, declared = buffer.spec, buffer.declared.value if buffer.declared else None
    if buffer.role == "prefetch":
        return "SMEM"
    if spec and not spec.lacks("memory_space"):
        return _SPACES.get(name_of(machine.plain(spec.value("memory_space") or Unknown())))
    if has_spec and not spec:
        return None
    if launch.is_pipeline:
        blocked = spec and not spec.lacks("block_shape") and not launch.sparse_core
        return ("VMEM" if launch.backend == "tpu" else "SMEM") if blocked else None
    if launch.launcher == "plgpu.kernel":
        return "GMEM"
    if name_of(declared) in _SPACES:
        return _SPACES[name_of(declared)]
    if not launch.on_tensor_core or (type(declared) is Record and not is_plain(declared)):
        return None
    if launch.launcher == "pl.pallas_call":
        return "VMEM" if spec or buffer.array_shape else None
    is_array = type(declared) in (Array, Record) and buffer.array_shape != ()
    return "ANY" if is_array and getattr(declared, "certain", True) else None


def is_plain(declared: Record) -> bool:
    return declared.call.name == "jax.ShapeDtypeStruct"
