"""Abstract values: what is known of a Python value without running the code.

Values compare by identity, so two uses of one unknown size are known to be equal.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, Self

from pallint.source.site import Site

Kind = Literal["int", "float", "bool"]
_KINDS: dict[type, Kind] = {int: "int", float: "float", bool: "bool"}
_DEEPEST_TERM = 10


class Term(NamedTuple):
    """How a value was computed: an operator such as `*`, or a function's name."""

    op: str
    operands: tuple[Value, ...]


class Value:
    origin: Site | None = None  # the expression that made it
    kind: Kind | None = None  # of the number, or of the elements
    term: Term | None = None
    term_depth = 0
    last: int | None = None  # of a loop's index, on the last pass
    inspected_under: tuple[Guard, ...] | None = None  # where its type may have been tested
    is_compared = False  # with a constant, so that it may not be an ordinary size

    def mark_compared(self) -> None:
        self.is_compared = True

    def computed(self, op: str, *operands: Value) -> Self:
        depth = 0
        for operand in operands:
            if operand.term_depth > depth:
                depth = operand.term_depth
        if depth < _DEEPEST_TERM:
            self.term, self.term_depth = Term(op, operands), depth + 1
        return self


Shape = tuple[Value, ...]


class Item(NamedTuple):
    """A value and the expression that supplied it as an argument or an element."""

    value: Value
    site: Site | None = None


GuardKind = Literal[
    "if",  # a Python condition that is not known
    "exit",  # the other branch of one returned, or left the loop
    "checked",  # the other branch of one raised
    "for",  # a Python loop that was not unrolled
    "when",  # a traced condition
    "loop",  # a traced loop
]


class Guard(NamedTuple):
    kind: GuardKind
    key: Hashable  # the same for each test of one condition
    truth: bool = True
    site: Site | None = None
    condition: Value | None = None
    call_depth: int = 0


class Conditions(Protocol):
    """What a container remembers of the place where it was made."""

    @property
    def guards(self) -> tuple[Guard, ...]: ...
    @property
    def call_depth(self) -> int: ...
    @property
    def detached(self) -> bool: ...


class Unknown(Value):
    """Anything at all. Its attributes and items are remembered, so `x.shape[0]` is one value."""

    length: int | None = None
    is_shape = False
    sliced_from: Unknown | None = None
    parts: dict[Hashable, Value] | None = None

    def __init__(self, kind: Kind | None = None) -> None:
        self.kind = kind

    def mark_compared(self) -> None:
        """Marks a shape as compared, with its sizes and the shape that it is a slice of."""
        self.is_compared = True
        for related in (*(self.parts or {}).values(), self.sliced_from) if self.is_shape else ():
            if related:
                related.mark_compared()

    def fix_length(self, length: int) -> None:
        """Fixes its length, so that indices from the end and from the start give the same part."""
        self.length, parts = length, self.parts or {}
        for at in range(length):
            if at - length in parts:
                parts.setdefault(at, parts[at - length])

    def part(self, key: str | int) -> Value:
        if self.parts is None:
            self.parts = {}
        if key not in self.parts:
            if key in ("ndim", "itemsize") or (self.is_shape and isinstance(key, int)):
                self.parts[key] = Number("int")
            else:
                self.parts[key] = part = Unknown()
                part.is_shape = key == "shape"
            self.parts[key].is_compared = self.is_compared and self.is_shape
        return self.parts[key]


class Const(Value):
    """A known number, string, None or Ellipsis."""

    def __init__(self, value: object) -> None:
        self.value = value
        self.kind = _KINDS.get(type(value))


class Number(Value):
    """A Python int, float or bool of unknown size."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind


@dataclass(eq=False)
class Seq(Value):
    """A tuple or a list. If it is not exact, `items` are the leading ones only."""

    items: list[Item]
    is_list: bool = False
    exact: bool = True
    later: list[tuple[Item, tuple[Guard, ...]]] = field(default_factory=list)  # position unknown
    made_in: Conditions | None = None

    @property
    def values(self) -> list[Value]:
        return [item.value for item in self.items]


@dataclass(eq=False)
class Dict(Value):
    entries: dict[Hashable, Item]
    exact: bool = True
    made_in: Conditions | None = None


@dataclass(eq=False)
class Slice(Value):
    start: Value
    stop: Value
    step: Value


@dataclass(eq=False)
class Text(Value):
    """A string that is not known, with the values formatted into it."""

    parts: list[Item]


@dataclass(eq=False)
class Symbol(Value):
    """Something outside the project, by its canonical name: `pl.BlockSpec`, `jnp.float32`."""

    name: str


@dataclass(eq=False)
class Arguments:
    positional: list[Item] = field(default_factory=list)
    keywords: dict[str, Item] = field(default_factory=dict)
    more_positional: bool = False  # an unknown `*args` follows
    more_keywords: bool = False

    @property
    def exact(self) -> bool:
        return not (self.more_positional or self.more_keywords)

    @property
    def values(self) -> list[Value]:
        items = [*self.positional, *self.keywords.values()] if self.keywords else self.positional
        return [item.value for item in items]


@dataclass(eq=False)
class Partial(Value):
    """A callable with leading arguments and keywords bound. Bound methods are these too."""

    function: Value
    bound: Arguments


@dataclass(eq=False)
class Choice(Value):
    """One of two values, by a Python condition that is not known."""

    key: Hashable
    if_true: Value
    if_false: Value
    nesting: int = 1
    joined: Value | None = None


def int_of(value: Value | None) -> int | None:
    return value.value if type(value) is Const and type(value.value) is int else None


def number_of(value: Value | None) -> int | float | None:
    return value.value if type(value) is Const and isinstance(value.value, int | float) else None


def str_of(value: Value | None) -> str | None:
    return value.value if type(value) is Const and isinstance(value.value, str) else None


def is_const(value: Value | None, constant: object) -> bool:
    """Whether `value` is None, Ellipsis, True or False, as given."""
    return type(value) is Const and value.value is constant


def items_of(value: Value | None) -> list[Item] | None:
    """The elements of a tuple or list whose length is known."""
    return value.items if type(value) is Seq and value.exact else None


def tuple_of(values: Shape | list[Value]) -> Seq:
    return Seq([Item(value) for value in values])


def identity(value: Value) -> Hashable:
    """Equal for two values only if they are equal whenever the program runs."""
    if type(value) is Const:
        return (type(value.value), value.value)
    if type(value) is Symbol:
        return value.name
    if value.term:
        return (value.term.op, *map(identity, value.term.operands))
    return value


def same(first: Value, second: Value) -> bool:
    return first is second or identity(first) == identity(second)
