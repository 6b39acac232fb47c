"""Reading and assigning `value[index]`, and iterating."""

from pallint.model.choices import choose
from pallint.model.definitions import Instance
from pallint.model.escape import escape, escape_contents, forget_contents
from pallint.model.evaluate.arrays import concretize, consume, derived
from pallint.model.evaluate.attributes import Indexer
from pallint.model.evaluate.classes import tuple_fields
from pallint.model.evaluate.machine import Machine
from pallint.model.evaluate.refs import load, selection, store, view
from pallint.model.graph import Array, Record, Ref, name_of
from pallint.model.shapes import is_whole, is_window, static_slice
from pallint.model.values import (
    Const,
    Dict,
    Item,
    Seq,
    Slice,
    Symbol,
    Unknown,
    Value,
    int_of,
    is_const,
)
from pallint.source.site import Site


def _index_items(machine: Machine, index: Item) -> list[Item]:
    value = index.value
    if type(value) is not Seq or value.is_list:
        return [index]
    items = [Item(machine.plain(part), site or index.site) for part, site in value.items]
    return items if value.exact else [*items, Item(Unknown(), index.site)]


def _ref_index(machine: Machine, index: Item) -> list[Item]:
    """Returns the parts of an index. A ref takes a lone None for the whole of it."""
    is_none = is_const(index.value, None)
    return [Item(Const(...), index.site)] if is_none else _index_items(machine, index)


def _is_array_index(index: Value) -> bool:
    """Whether only an array or a ref, and no Python container, takes this index."""
    if type(index) is Array:
        return index.traced
    return type(index) is Seq or is_whole(index) or name_of(index) == "pl.ds"


def get_item(machine: Machine, owner: Item, index: Item, site: Site) -> Value:
    value, key = owner.value, index.value
    if isinstance(value, Ref | Array) and not value.certain and not _is_array_index(key):
        escape(value)
        return Unknown()
    if type(value) is Ref:
        return load(machine, value, _ref_index(machine, index), site)
    if type(value) is Array:
        return _index_array(machine, value, owner, index, site)
    if type(value) is Indexer:
        if type(value.target) is Ref:
            return view(machine, value.target, _ref_index(machine, index), site)
        return Indexer(value.target, is_indexed=True)
    if type(value) is Instance:
        value = tuple_fields(value) or value
    if type(value) is Seq:
        return _index_sequence(machine, value, index, site)
    if type(value) is Dict and type(key) is Const and key.value in value.entries:
        return value.entries[key.value].value
    if type(value) is Dict and value.entries:
        concretize(machine, "index", key, index.site or site)
    if type(value) is Unknown:
        return _index_unknown(machine, value, index)
    if type(value) is Symbol and value.name in ("np.s_", "jnp.s_"):
        return key
    (escape_contents if type(value) is Dict else escape)(value)
    return Unknown()


def _index_array(machine: Machine, array: Array, owner: Item, index: Item, site: Site) -> Value:
    if array.numpy or array.fragment:
        concretize(machine, "index", index.value, index.site or site)
        return Unknown(array.kind)
    items = _index_items(machine, index)
    consume(machine, site, [owner])
    for mask in items:
        if mask.value.kind == "bool" and getattr(mask.value, "is_vector", False):
            concretize(machine, "mask", mask.value, mask.site or site)
    shape, bulk = selection(array.shape, items)
    result = derived(machine, [array], shape, array.dtype, array.kind)
    result.bulk, result.reads = bulk, frozenset()
    result.traced |= any(getattr(item.value, "traced", False) for item in items)
    if machine.context.home:
        machine.note("getitem", site, owner, *items).result = result
    return result


def _index_sequence(machine: Machine, sequence: Seq, index: Item, site: Site) -> Value:
    position, bounds = int_of(index.value), static_slice(index.value)
    count = len(sequence.items)
    if position is not None and (
        0 <= position < count or (sequence.exact and -count <= position < 0)
    ):
        return sequence.items[position].value
    if bounds is not None and bounds.step != 0:
        in_prefix = (
            bounds.step is None and (bounds.start or 0) >= 0 and 0 < (bounds.stop or 0) <= count
        )
        if sequence.exact or in_prefix:
            return Seq(sequence.items[bounds], sequence.is_list, made_in=machine.context)
    if sequence.exact:
        concretize(machine, "index", index.value, index.site or site)
    escape_contents(sequence)
    return Unknown()


def _index_unknown(machine: Machine, value: Unknown, index: Item) -> Value:
    key = index.value
    if (position := int_of(key)) is not None:
        return value.part(position + (value.length or 0) if position < 0 else position)
    if is_const(key, ...):
        in_kernel = machine.context.launch is not None
        return Array(kind=value.kind, home=value, traced=in_kernel, bulk=True)
    windows = key.values if type(key) is Seq else [key] if type(key) is Record else []
    if machine.context.launch and any(map(is_window, windows)):
        escape(key, mutable=False)
        return Array(kind=value.kind, home=value, bulk=True)
    bounds = static_slice(key)
    if value.length is not None and bounds is not None and bounds.step != 0:
        return Seq([Item(value.part(at)) for at in range(value.length)[bounds]])
    escape(key, mutable=False)
    result = Unknown()
    result.sliced_from = value
    result.is_shape = value.is_shape and type(key) is Slice
    return result


def set_item(machine: Machine, owner: Item, index: Item, stored: Item, site: Site) -> None:
    value, key = owner.value, index.value
    if type(value) is Ref and (value.certain or _is_array_index(key)):
        stored = Item(machine.plain(stored.value), stored.site)
        store(machine, value, _ref_index(machine, index), stored, site)
        return
    if type(value) is Dict and type(key) is Const:
        if machine.doubts_since(value.made_in):
            before = value.entries.get(key.value)
            value.exact &= before is not None
            stored = Item(choose(object(), stored.value, before.value if before else Unknown()))
        value.entries[key.value] = stored
        return
    if isinstance(value, Array | Indexer) and machine.context.home:
        target = value.target if type(value) is Indexer else value
        name = "set-at" if type(value) is Indexer else "setitem"
        machine.note(name, site, Item(target, owner.site), index, stored)
        escape(target)
        machine.lose_track()
    elif type(value) is Unknown:
        value.parts = None
        if machine.context.launch:
            machine.note("unknown-store", site)
    elif not isinstance(value, Record):
        escape(value, mutable=False)
        forget_contents(value)
    escape(stored.value)


def elements(machine: Machine, value: Value) -> list[Item] | None:
    """What iterating over `value` gives, if that is known."""
    value = machine.plain(value)
    if type(value) is Instance:
        value = tuple_fields(value) or value
    if type(value) is Seq and value.exact:
        return list(value.items)
    if type(value) is Dict and value.exact:
        return [Item(Const(key)) for key in value.entries]
    if type(value) is Unknown and value.length is not None:
        return [Item(value.part(at)) for at in range(value.length)]
    return None
