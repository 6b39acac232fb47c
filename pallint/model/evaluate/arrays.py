"""Making array values, and noting where a kernel or an index map computes with one."""

from collections.abc import Iterable, Sequence

from pallint.model.dtypes import effective, kind_of, promoted_dtype, promoted_kind
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Array, Ref
from pallint.model.shapes import broadcast, shape_of
from pallint.model.values import Item, Kind, Seq, Shape, Value
from pallint.source.site import Site


def new_array(machine: Machine, shape: Shape | None, dtype: str | None) -> Array:
    return Array(shape, effective(dtype), kind_of(dtype), machine.context.home)


def traced_index(machine: Machine) -> Array:
    return Array((), "int32", "int", machine.context.home, traced=True)


def derived(
    machine: Machine,
    sources: Iterable[Value],
    shape: Shape | None,
    dtype: str | None = None,
    kind: Kind | None = None,
) -> Array:
    """An array that is computed from `sources`."""
    result = Array(shape, dtype, kind or kind_of(dtype), machine.context.home)
    for source in sources:
        if type(source) is Array:
            result.traced |= source.traced
            result.fragment |= source.fragment
            result.reads |= source.reads
    return result


def elementwise(machine: Machine, operands: Sequence[Value]) -> Array:
    """The result of broadcasting `operands` together and promoting their types."""
    first, *others = operands
    result = derived(machine, operands, shape_of(first), getattr(first, "dtype", None), first.kind)
    for other in others:
        result.shape = broadcast(result.shape, shape_of(other))
        result.dtype = promoted_dtype(first, other)
        result.kind = promoted_kind(result.kind, other.kind)
        first = result
    arrays = [operand for operand in operands if type(operand) is Array]
    result.bulk = any(array.is_vector for array in arrays)
    result.layout = next((array.layout for array in arrays if array.layout), None)
    return result


def consume(machine: Machine, site: Site, operands: Iterable[Item]) -> None:
    """Notes the refs among the operands of a computation, and arrays from outside the trace."""
    home = machine.context.home
    if home is None:
        return
    for value, where in operands:
        if type(value) is Array and value.home is None:
            machine.note("capture", where or site, Item(value, where))
        elif type(value) is Array and value.confined_to:
            body, assignment = value.confined_to
            if body not in machine.context.guards:
                machine.note("leak", assignment, Item(value, where or site))
        elif type(value) is Ref:
            value.buffer.escaped = True
            machine.note("compute", site, Item(value, where))
        elif type(value) is Seq:
            consume(machine, site, [item for item in value.items if type(item.value) is not Seq])


def concretize(machine: Machine, how: str, value: Value, site: Site) -> None:
    """Notes that Python needs the actual value of `value`, for the construct `how`."""
    if machine.context.muted:
        machine.inspect([value])  # whether that raises tells a tracer from a number
    if type(value) is Array and value.traced and value.certain and not machine.is_in_doubt(value):
        machine.note(f"concretize.{how}", site, Item(value, site))
    elif value.term and value.term.op == "opener" and how in ("if", "with", "for"):
        machine.note(f"opener.{how}", site, Item(value.term.operands[0], site))
