"""Shapes whose sizes may be unknown: reading, broadcasting and indexing them."""

import math
from collections.abc import Sequence

from pallint.model.graph import Array, Record, Ref, name_of
from pallint.model.values import (
    Const,
    Item,
    Number,
    Shape,
    Slice,
    Unknown,
    Value,
    int_of,
    is_const,
    items_of,
    same,
)


def as_shape(value: Value | None) -> Shape | None:
    """The sizes in a `shape=` or `grid=` argument."""
    if (items := items_of(value)) is not None:
        return tuple(item.value for item in items)
    if type(value) is Unknown and value.length is not None:
        return tuple(value.part(axis) for axis in range(value.length))
    if isinstance(value, Const | Number) and value.kind:
        return (value,)
    return None


def shape_of(value: Value | None) -> Shape | None:
    """The shape of an array, a ref, a number or a declaration such as `ShapeDtypeStruct`."""
    if isinstance(value, Array | Ref):
        return value.shape if value.shape is not None else shape_of(value.unknown_parts)
    if isinstance(value, Const | Number):
        return () if value.kind else None
    if type(value) is Record:
        return as_shape(value.call.value("shape"))
    if type(value) is Unknown and value.parts:
        return as_shape(value.parts.get("shape"))
    return None


def as_size(size: Value) -> Value:
    """A size as a shape holds it: a Python int, even if an array scalar or a float gave it."""
    return Number("int") if type(size) is Array or size.kind == "float" else size


def sizes(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape as integers, if all of it is known."""
    known = tuple(size for size in map(int_of, shape or ()) if size is not None)
    return known if shape is not None and len(known) == len(shape) else None


def element_count(shape: Shape | None) -> int | None:
    known = sizes(shape)
    return None if known is None else math.prod(known)


def differ(first: Shape | None, second: Shape | None) -> bool:
    """Whether two shapes are certainly not equal."""
    if first is None or second is None:
        return False
    pairs = zip(map(int_of, first), map(int_of, second), strict=False)
    return len(first) != len(second) or any(
        None not in pair and pair[0] != pair[1] for pair in pairs
    )


def show(shape: Shape) -> str:
    shown = ["?" if size is None else str(size) for size in map(int_of, shape)]
    return f"({shown[0]},)" if len(shown) == 1 else f"({', '.join(shown)})"


def broadcast(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None:
        return None
    if len(first) < len(second):
        first, second = second, first
    if not second or first is second:
        return first
    extra = len(first) - len(second)
    return first[:extra] + tuple(map(_broadcast_size, first[extra:], second))


def _broadcast_size(first: Value, second: Value) -> Value:
    for size, other in ((first, second), (second, first)):
        if int_of(other) == 1 or int_of(size) not in (None, 1):
            return size
    return first if same(first, second) else Number("int")


def is_squeezed(dimension: Value) -> bool:
    return is_const(dimension, None) or name_of(dimension) in ("pl.Squeezed", "pl.squeezed")


def block_size(dimension: Value) -> Value:
    """The extent of one entry of a `block_shape`."""
    if is_squeezed(dimension):
        return Const(1)
    if type(dimension) is Record:
        return dimension.call.value("block_size") or Unknown()
    return dimension


def is_window(index: Value) -> bool:
    """Whether an index keeps its axis: a slice or a `pl.ds`."""
    return type(index) is Slice or (type(index) is Record and index.call.name == "pl.ds")


def is_whole(index: Value) -> bool:
    if type(index) is Slice:
        return all(is_const(part, None) for part in (index.start, index.stop, index.step))
    return is_const(index, ...)


def is_position(index: Value) -> bool:
    """Whether an index drops its axis: an integer, traced or not."""
    return shape_of(index) == () and index.kind != "bool"


def align(shape: Shape | None, index: Sequence[Item]) -> list[tuple[Item | None, Value]] | None:
    """Each size of `shape` with the index that applies to it, if that is clear."""
    items = [item for item in index if not is_const(item.value, None)]
    dots = [at for at, item in enumerate(items) if is_const(item.value, ...)]
    plain = [item for item in items if not is_const(item.value, ...)]
    if shape is None or len(dots) > 1 or len(plain) > len(shape):
        return None
    if not all(is_window(item.value) or is_position(item.value) for item in plain):
        return None
    cut = dots[0] if dots else len(plain)
    padded = [*plain[:cut], *[None] * (len(shape) - len(plain)), *plain[cut:]]
    return list(zip(padded, shape, strict=True))


def indexed(shape: Shape | None, index: Sequence[Item]) -> Shape | None:
    """The shape of `array[index]`."""
    pairs = align(shape, index)
    if pairs is None:
        return None
    if any(is_const(item.value, None) for item in index):
        return _with_new_axes(pairs, index)
    kept = [(item, size) for item, size in pairs if item is None or is_window(item.value)]
    return tuple(size if item is None else _extent(item.value, size) for item, size in kept)


def _with_new_axes(pairs: list[tuple[Item | None, Value]], index: Sequence[Item]) -> Shape:
    rest = [size for item, size in pairs if item is None]
    named = iter(size for item, size in pairs if item is not None)
    result: list[Value] = []
    for value, _ in index:
        if is_const(value, None):
            result.append(Const(1))
        elif is_const(value, ...):
            result, rest = result + rest, []
        else:
            size = next(named)
            result += [_extent(value, size)] if is_window(value) else []
    return (*result, *rest)


def _extent(window: Value, size: Value) -> Value:
    if type(window) is Record:
        given = window.call.value("size") if not window.call.lacks("size") else window.call.value(0)
        return size if is_const(given, None) else given or Number("int")
    if is_whole(window):
        return size
    known, bounds = int_of(size), static_slice(window)
    if known is None or bounds is None or bounds.step == 0 or known > 2**62:
        return Number("int")
    return Const(len(range(known)[bounds]))


def static_slice(window: Value) -> slice | None:
    """A Python slice whose bounds are all known."""
    if type(window) is not Slice:
        return None
    parts = (window.start, window.stop, window.step)
    if all(is_const(part, None) or int_of(part) is not None for part in parts):
        return slice(*map(int_of, parts))
    return None
