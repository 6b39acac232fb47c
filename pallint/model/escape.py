"""What follows when a value reaches code that the model cannot see."""

from pallint.model.values import Choice, Dict, Instance, Partial, Record, Ref, Seq, Value

_MOST_PARTS = 2000
_FLAT = frozenset({"Unknown", "Const", "Number", "Array", "Symbol"})


def escape(value: Value, *, mutable: bool = True) -> None:
    """Its refs may be read or written from now on and, if `mutable`, its containers changed."""
    todo, seen = [value], set()
    while todo:
        value = todo.pop()
        if type(value).__name__ in _FLAT or value in seen:
            continue
        seen.add(value)
        if type(value) is Ref:
            value.buffer.escaped = True
        todo += contents(value)
        if mutable:
            forget_contents(value)


def contents(value: Value) -> list[Value]:
    if type(value) is Seq:
        return value.values + [item.value for item, _ in value.later]
    if type(value) is Dict:
        return [item.value for item in value.entries.values()]
    if type(value) is Choice:
        return [value.if_true, value.if_false]
    if type(value) is Record:
        return value.call.arguments.values
    if type(value) is Partial:
        return [value.function, *value.bound.values]
    return list(value.attributes.values()) if type(value) is Instance else []


def forget_contents(value: Value) -> None:
    if type(value) is Seq and value.is_list:
        value.later += [(item, ()) for item in value.items]
        value.items, value.exact = [], False
    elif type(value) is Dict:
        value.entries, value.exact = {}, False


def is_oversized(container: Value) -> bool:
    """Whether walking it would take long: it is huge, shares parts many times, or holds itself."""
    todo = [container]
    for value in todo:
        if len(todo) > _MOST_PARTS:
            return True
        todo += contents(value) if isinstance(value, Seq | Dict | Choice) else ()
    return False
