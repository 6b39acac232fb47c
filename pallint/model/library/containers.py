"""Tuples, lists and dicts: the builtins that make them, and their methods."""

from pallint.model.choices import truth_under
from pallint.model.escape import escape, escape_contents, is_oversized
from pallint.model.evaluate.arrays import concretize
from pallint.model.evaluate.budget import LONGEST_UNROLL
from pallint.model.evaluate.loops import known_range
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.evaluate.operators import extend
from pallint.model.evaluate.subscripts import elements
from pallint.model.graph import Array, Call, Ref
from pallint.model.shapes import as_size
from pallint.model.values import Const, Dict, Item, Number, Seq, Unknown, Value, int_of, tuple_of


def _list(machine: Machine, items: list[Item]) -> Seq:
    return Seq(items, is_list=True, made_in=machine.context)


def _elements(machine: Machine, call: Call, position: int = 0) -> list[Item] | None:
    return elements(machine, call.value(position) or Unknown())


@LIBRARY.on("builtins.len")
def _len(machine: Machine, call: Call) -> Value:
    value = call.value(0) or Unknown()
    if isinstance(value, Array | Ref) and value.shape:
        return as_size(value.shape[0])
    if (items := elements(machine, value)) is not None:
        return Const(len(items))
    if type(value) is Seq and value.is_list:  # it may yet grow
        return Number("int")
    return Number("int").computed("len", value)


@LIBRARY.on("builtins.range")
def _range(machine: Machine, call: Call) -> Value:
    for item in call.arguments.positional:
        concretize(machine, "range", item.value, call.site)
    numbers = known_range(*call.arguments.values) if call.arguments.exact else None
    if numbers is not None and not numbers[LONGEST_UNROLL:]:
        return tuple_of([Const(number) for number in numbers])
    return Unknown().computed("range", *call.arguments.values)


@LIBRARY.on("builtins.tuple", "builtins.list", "list.copy")
def _copy(machine: Machine, call: Call) -> Value:
    result = Seq([], call.name != "builtins.tuple", made_in=machine.context)
    if (given := call.value(0)) is not None:
        if type(given) is Unknown and given.is_shape and not result.is_list:
            return given
        items = elements(machine, given)
        extend(result, given if items is None else Seq(items))
    return result


@LIBRARY.on("builtins.reversed")
def _reversed(machine: Machine, call: Call) -> Value | None:
    items = _elements(machine, call)
    return None if items is None else _list(machine, items[::-1])


@LIBRARY.on("builtins.enumerate")
def _enumerate(machine: Machine, call: Call) -> Value | None:
    items = _elements(machine, call)
    if items is None or len(call.arguments.values) > 1:
        return None
    return _list(machine, [Item(Seq([Item(Const(at)), item])) for at, item in enumerate(items)])


@LIBRARY.on("builtins.zip")
def _zip(machine: Machine, call: Call) -> Value | None:
    columns = [elements(machine, item.value) for item in call.arguments.positional]
    known = [column for column in columns if column is not None]
    if len(known) < len(columns) or call.arguments.more_positional:
        return None
    return _list(machine, [Item(Seq(list(row))) for row in zip(*known, strict=False)])


@LIBRARY.on("builtins.map")
def _map(machine: Machine, call: Call) -> Value | None:
    function, items = call.value(0), _elements(machine, call, 1)
    if function is None or items is None or len(call.arguments.values) != 2:
        return None
    return _list(machine, [Item(machine.apply(function, call.site, one.value)) for one in items])


@LIBRARY.on("builtins.any", "builtins.all")
def _any_or_all(machine: Machine, call: Call) -> Value:
    items, decisive = _elements(machine, call), call.name == "builtins.any"
    truths = {truth_under(item.value, machine.context.guards) for item in items or ()}
    if decisive in truths:
        return Const(decisive)
    return Number("bool") if items is None or None in truths else Const(not decisive)


@LIBRARY.on("list.append", "list.extend")
def _grow(machine: Machine, call: Call) -> Value | None:
    receiver, given = call.value(0), call.item(1)
    if type(receiver) is not Seq or given is None:
        return None
    more = Seq([given]) if call.name == "list.append" else given.value
    doubts = machine.doubts_since(receiver.made_in)
    if not doubts and receiver.exact:
        extend(receiver, more)
        if is_oversized(receiver):
            escape(receiver)
            receiver.later = []
        return Const(None)
    added = Seq([], exact=False)
    extend(added, more)
    receiver.exact = False
    receiver.later = receiver.later + [(item, doubts + guards) for item, guards in added.later]
    return Const(None)


@LIBRARY.on("list.insert")
def _insert(machine: Machine, call: Call) -> Value | None:
    receiver, position, given = call.value(0), int_of(call.value(1)), call.item(2)
    if type(receiver) is not Seq or position is None or given is None:
        return None
    if not receiver.exact or machine.doubts_since(receiver.made_in):
        return None
    receiver.items = [*receiver.items[:position], given, *receiver.items[position:]]
    return Const(None)


@LIBRARY.on("list.pop")
def _pop(machine: Machine, call: Call) -> Value | None:
    receiver = call.value(0)
    position = int_of(call.value(1)) if call.item(1) else -1
    if type(receiver) is not Seq or not receiver.exact or machine.doubts_since(receiver.made_in):
        return None
    if position is None or not -len(receiver.items) <= position < len(receiver.items):
        return None
    receiver.items = list(receiver.items)
    return receiver.items.pop(position).value


@LIBRARY.on("builtins.dict", "dict.copy")
def _dict(machine: Machine, call: Call) -> Value | None:
    given = call.value(0) or Dict({})
    if type(given) is not Dict:
        return None
    exact = given.exact and call.arguments.exact
    return Dict({**given.entries, **call.arguments.keywords}, exact, machine.context)  # type: ignore[dict-item]


@LIBRARY.on("dict.update")
def _update(machine: Machine, call: Call) -> Value | None:
    receiver, given = call.value(0), call.value(1) or Dict({})
    if type(receiver) is not Dict or type(given) is not Dict or not call.arguments.exact:
        return None
    if not given.exact or machine.doubts_since(receiver.made_in):
        return None
    receiver.entries = {**receiver.entries, **given.entries, **call.arguments.keywords}  # type: ignore[dict-item]
    return Const(None)


@LIBRARY.on("dict.get")
def _get(machine: Machine, call: Call) -> Value:
    receiver, key = call.value(0), call.value(1)
    if type(receiver) is Dict and type(key) is Const:
        if key.value in receiver.entries:
            return receiver.entries[key.value].value
        if receiver.exact:
            return call.value(2) or Const(None)
    for value in call.arguments.values:
        escape_contents(value)
    return Unknown()


@LIBRARY.on("dict.items", "dict.keys", "dict.values")
def _view(machine: Machine, call: Call) -> Value | None:
    receiver = call.value(0)
    if type(receiver) is not Dict or not receiver.exact:
        return None
    keys, values = [Item(Const(key)) for key in receiver.entries], list(receiver.entries.values())
    if call.name == "dict.items":
        return _list(machine, [Item(Seq(list(pair))) for pair in zip(keys, values, strict=True)])
    return _list(machine, keys if call.name == "dict.keys" else values)
