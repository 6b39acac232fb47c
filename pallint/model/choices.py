"""Values that differ between branches: keeping them apart, and merging them when needed."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from pallint.model.escape import escape
from pallint.model.graph import Array, Function, Record, Ref
from pallint.model.values import (
    Choice,
    Const,
    Dict,
    Guard,
    Item,
    Number,
    Partial,
    Seq,
    Unknown,
    Value,
    identity,
    is_const,
    same,
)

_DEEPEST_CHOICE = 4
_OPPOSITES = {"is not": "is", "!=": "==", "not in": "in"}


def condition_of(value: Value) -> tuple[Hashable, bool]:
    """A key for the test that `value` stands for, and False if `value` is its negation."""
    if type(value) is Choice:
        first, second = known_truth(value.if_true), known_truth(value.if_false)
        if first is not None and second is not None and first != second:
            return value.key, first
    if value.term and value.term.op == "not":
        key, truth = condition_of(value.term.operands[0])
        return key, not truth
    if value.term and value.term.op in _OPPOSITES:
        return (_OPPOSITES[value.term.op], *map(identity, value.term.operands)), False
    return identity(value), True


def known_truth(value: Value) -> bool | None:
    if type(value) is Const:
        return bool(value.value)
    if type(value) is Seq:
        return True if value.items else False if value.exact else None
    if type(value) is Dict:
        return bool(value.entries) if value.exact else None
    if type(value) is Choice:
        first = known_truth(value.if_true)
        return first if first == known_truth(value.if_false) else None
    return True if isinstance(value, Function | Partial | Record) else None


def assumed(key: Hashable, guards: Sequence[Guard]) -> bool | None:
    for guard in guards:
        if guard.key == key:
            return guard.truth
    return None


def truth_under(value: Value, guards: Sequence[Guard]) -> bool | None:
    truth = known_truth(value)
    if truth is not None or not guards:
        return truth
    key, sense = condition_of(value)
    truth = assumed(key, guards)
    return None if truth is None else truth == sense


def choose(key: Hashable, if_true: Value, if_false: Value) -> Value:
    if if_true is if_false or (type(if_true) is Const and same(if_true, if_false)):
        return if_true
    nesting = 1 + max(getattr(if_true, "nesting", 0), getattr(if_false, "nesting", 0))
    if nesting > _DEEPEST_CHOICE:
        return join(if_true, if_false)
    return Choice(key, if_true, if_false, nesting)


def resolve(value: Value, guards: Sequence[Guard]) -> Value:
    """`value` without the alternatives that `guards` rule out."""
    while type(value) is Choice and (truth := assumed(value.key, guards)) is not None:
        value = value.if_true if truth else value.if_false
    return value


def alternatives(
    value: Value, guards: tuple[Guard, ...] = ()
) -> Iterator[tuple[Value, tuple[Guard, ...]]]:
    """Each thing that `value` may be, with `guards` grown by the conditions for it."""
    value = resolve(value, guards)
    if type(value) is Choice:
        yield from alternatives(value.if_true, (*guards, Guard("if", value.key, True)))
        yield from alternatives(value.if_false, (*guards, Guard("if", value.key, False)))
    else:
        yield value, guards


def collapse(value: Value) -> Value:
    """One value that holds whatever is true of every alternative."""
    if type(value) is not Choice:
        return value
    if value.joined is None:
        value.joined = join(value.if_true, value.if_false)
    return value.joined


def join(first: Value, second: Value) -> Value:
    first, second = collapse(first), collapse(second)
    if same(first, second):
        return first
    kind = first.kind if first.kind == second.kind else None
    if kind and isinstance(first, Const | Number) and isinstance(second, Const | Number):
        return Number(kind)
    if type(first) is Array and type(second) is Array and first.numpy == second.numpy:
        return _join_arrays(first, second)
    if type(first) is Ref and type(second) is Ref and first.buffer is second.buffer:
        return Ref(first.buffer, None, None, first.certain and second.certain, None)
    ours, theirs = _tuple_items(first), _tuple_items(second)
    if ours is not None and theirs is not None and len(ours) == len(theirs):
        return Seq(list(map(_join_items, ours, theirs)))
    escape(first)
    escape(second)
    return Unknown(kind)


def _tuple_items(value: Value) -> list[Item] | None:
    return value.items if type(value) is Seq and value.exact and not value.is_list else None


def _join_items(first: Item, second: Item) -> Item:
    return first if first.value is second.value else Item(join(first.value, second.value))


def _join_arrays(first: Array, second: Array) -> Value:
    if first.home is not second.home:
        return Unknown()
    shape = None
    if (
        first.shape is not None
        and second.shape is not None
        and len(first.shape) == len(second.shape)
    ):
        shape = tuple(map(join, first.shape, second.shape))
    return replace(
        first,
        shape=shape,
        dtype=first.dtype if first.dtype == second.dtype else None,
        kind=first.kind if first.kind == second.kind else None,
        traced=first.traced and second.traced,
        bulk=first.is_vector and second.is_vector,
        certain=first.certain and second.certain,
        reads=first.reads & second.reads,
        layout=None,
        unknown_parts=None,
    )


def is_none(value: Value) -> bool | None:
    """Whether `value` is None, if that is known."""
    if isinstance(value, Array | Ref):
        return False if value.certain else None
    if type(value) is Unknown:
        return False if value.kind or value.is_shape else None
    return None if type(value) is Choice else is_const(value, None)
