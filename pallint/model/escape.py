"""What follows when a value reaches code that the model cannot see."""

from pallint.model.definitions import Class, Instance
from pallint.model.graph import Function, Module, Record, Ref
from pallint.model.values import Arguments, Choice, Dict, Partial, Seq, Unknown, Value
from pallint.names.changes import changes_in
from pallint.names.variables import name_uses

_MOST_PARTS = 2000
_FLAT = frozenset({"Unknown", "Const", "Number", "Array", "Symbol"})


def escape(value: Value, *, mutable: bool = True) -> None:
    """Notes that its refs may now be read or written and, if `mutable`, its contents change."""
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
            todo += _release_closure(value) if type(value) is Function else ()
            forget_contents(value)


def escape_contents(container: Value) -> None:
    """Lets each part of it escape, since it is not known which was taken out."""
    escape(container, mutable=False)
    for part in contents(container):
        escape(part)


def expose(value: Value) -> None:
    """Notes that code has got inside an object, so that even what is fixed may change."""
    escape(value)
    if type(value) is Instance:
        value.attributes, value.exact = {}, False
    elif type(value) is Function:
        value.is_exposed = True
    elif type(value) is Partial:
        value.bound = Arguments(value.bound.positional, {}, value.bound.more_positional, True)
    elif type(value) is Record:
        value.call.arguments = Arguments(more_positional=True, more_keywords=True)


def _release_closure(function: Function) -> list[Value]:
    """Forget the variables that a nested function may rebind, and give those that it may change."""
    if function.closure.parent is None:
        return []
    changes, changed = changes_in(function.site.chunk.text), []
    for name in {use.value for use in name_uses(function.node.body)}:
        owner = function.closure.owner_of(name)
        if owner is None or owner.parent is None:
            continue
        if name in changes.rebound:
            changed.append(owner.variables[name])
            owner.variables[name] = Unknown()
        elif is_mutable(owner.variables[name]) and changes.shares(name):
            changed.append(owner.variables[name])
    return changed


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


def is_mutable(value: Value) -> bool:
    if type(value) is Instance:
        return not value.cls.is_frozen
    return type(value) is Dict or (type(value) is Seq and value.is_list)


def forget_contents(value: Value) -> None:
    if type(value) is Seq and value.is_list:
        value.later += [(item, ()) for item in value.items]
        value.items, value.exact = [], False
    elif type(value) is Dict:
        value.entries, value.exact = {}, False
    elif type(value) is Instance and not value.cls.is_frozen:
        value.attributes, value.exact = {}, False
    elif type(value) is Class or type(value) is Module:
        value.is_exposed = True


def is_oversized(container: Value) -> bool:
    """Whether walking it would take long: it is huge, shares parts many times, or holds itself."""
    todo = [container]
    for value in todo:
        if len(todo) > _MOST_PARTS:
            return True
        todo += contents(value) if isinstance(value, Seq | Dict | Choice) else ()
    return False
