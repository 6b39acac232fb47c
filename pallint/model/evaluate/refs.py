"""Loads from refs, stores to them, and views of them."""

from collections.abc import Sequence

from pallint.model.dtypes import kind_of
from pallint.model.evaluate.arrays import consume
from pallint.model.evaluate.machine import Machine
from pallint.model.graph import Access, Array, Call, Ref
from pallint.model.shapes import indexed, is_whole, is_window
from pallint.model.values import Item, Shape, Value, is_const
from pallint.source.site import Site


def selection(shape: Shape | None, index: Sequence[Item]) -> tuple[Shape | None, bool]:
    """The shape that `index` selects, and whether that is ordinarily more than a scalar."""
    result = indexed(shape, index)
    if result is not None:
        return result, bool(result)
    values = [item.value for item in index]
    keeps_axis = any(is_window(value) or is_const(value, None) for value in values)
    return None, keeps_axis or (bool(values) and all(map(is_whole, values)))


def _access(
    machine: Machine, ref: Ref, index: Sequence[Item], site: Site, stored: Item | None
) -> Access:
    shape, bulk = selection(ref.shape, index)
    if shape is None and ref.index != () and all(is_const(item.value, ...) for item in index):
        bulk = ref.index is not None and any(is_window(item.value) for item in ref.index)
    consume(machine, site, [item for item in index if type(item.value) is Array])
    return Access(stored is not None, ref, tuple(index), shape, bulk, site, machine.context, stored)


def load(
    machine: Machine, ref: Ref, index: Sequence[Item], site: Site, via: Call | None = None
) -> Array:
    access = _access(machine, ref, index, site, None)
    access.via = via
    machine.record(access)
    result = Array(access.shape, ref.dtype, kind_of(ref.dtype), machine.context.home, traced=True)
    result.bulk, result.reads, result.origin = access.bulk, frozenset([access]), site
    return result


def store(
    machine: Machine,
    ref: Ref,
    index: Sequence[Item],
    stored: Item,
    site: Site,
    via: Call | None = None,
) -> None:
    consume(machine, site, [stored])
    access = _access(machine, ref, index, site, stored)
    access.via = via
    machine.record(access)


def touch(machine: Machine, value: Value | None, call: Call, *, writes: bool) -> None:
    """Notes that `call` reads or writes a whole ref without loading it, as a copy does."""
    if type(value) is Ref:
        access = Access(
            writes, value, None, value.shape, True, call.site, machine.context, via=call
        )
        machine.record(access)


def view(machine: Machine, ref: Ref, index: Sequence[Item], site: Site) -> Ref:
    """`ref.at[index]`."""
    machine.note("view", site, Item(ref), *index)
    whole_before = ref.index == ()
    result = Ref(ref.buffer, indexed(ref.shape, index), ref.dtype, True, None)
    result.index, result.origin = tuple(index) if whole_before else None, site
    return result
