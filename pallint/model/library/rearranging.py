"""The shapes of arrays that are transposed, joined, repeated or contracted."""

from pallint.model.dtypes import dtype_of, effective, kind_of, named_dtype
from pallint.model.evaluate.arrays import consume, derived
from pallint.model.evaluate.machine import LIBRARY, Machine
from pallint.model.graph import Array, Call
from pallint.model.shapes import shape_of
from pallint.model.values import Const, Item, Number, Shape, Value, int_of, items_of, str_of


def _integers(value: Value | None) -> list[int] | None:
    """One known integer or a sequence of them, as a list."""
    items = [Item(value)] if value and int_of(value) is not None else items_of(value)
    known = [number for item in items or () if (number := int_of(item.value)) is not None]
    return known if items is not None and len(known) == len(items) else None


def _axes(value: Value | None, rank: int) -> list[int] | None:
    given = _integers(value)
    if given is None or not all(-rank <= axis < rank for axis in given):
        return None
    return [axis % rank for axis in given]


def _like(machine: Machine, call: Call, sources: list[Value], shape: Shape | None) -> Value | None:
    """An array of the sources' type. Without a shape, the call gets the general treatment."""
    if shape is None or not call.arguments.exact:
        return None
    is_numpy, dtypes = call.name.startswith("np."), set(map(dtype_of, sources))
    consume(machine, call.site, [] if is_numpy else call.arguments.positional[:1])
    result = derived(machine, sources, shape, dtypes.pop() if len(dtypes) == 1 else None)
    result.reads = frozenset()  # garbage may end up in a part that is dropped
    if is_numpy:
        result.numpy, result.home = True, None
    return result


def _source(call: Call) -> tuple[list[Value], Shape]:
    value = call.value(0)
    return ([value], shape_of(value) or ()) if type(value) is Array else ([], ())


def _both(*names: str) -> list[str]:
    return [f"{module}.{name}" for module in ("jnp", "np") for name in names]


@LIBRARY.on(*_both("transpose"))
def _transpose(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    given = call.arguments.values[1:]
    order = _axes(given[0] if len(given) == 1 else None, len(shape))
    if len(given) != 1:  # the method takes the axes one by one
        each = [_axes(axis, len(shape)) or [] for axis in given]
        order = [axis for one in each for axis in one] if given else [*range(len(shape))][::-1]
    if not shape or order is None or len(order) != len(shape):
        return None
    return _like(machine, call, sources, tuple(shape[axis] for axis in order))


@LIBRARY.on(*_both("swapaxes"))
def _swapaxes(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    first, second = _axes(call.value(1), len(shape)), _axes(call.value(2), len(shape))
    if not (first and second):
        return None
    swapped = list(shape)
    swapped[first[0]], swapped[second[0]] = shape[second[0]], shape[first[0]]
    return _like(machine, call, sources, tuple(swapped))


@LIBRARY.on(*_both("squeeze"))
def _squeeze(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    dropped = _axes(call.value("axis"), len(shape))
    if call.lacks("axis") and None not in map(int_of, shape):
        dropped = [axis for axis, size in enumerate(shape) if int_of(size) == 1]
    if not shape or dropped is None:
        return None
    kept = tuple(size for axis, size in enumerate(shape) if axis not in dropped)
    return _like(machine, call, sources, kept)


@LIBRARY.on(*_both("expand_dims"))
def _expand_dims(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    match _axes(call.value("axis"), len(shape) + 1):
        case [axis] if shape:
            return _like(machine, call, sources, (*shape[:axis], Const(1), *shape[axis:]))
    return None


@LIBRARY.on(*_both("tril", "triu", "roll"))
def _same_shape(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    return _like(machine, call, sources, shape if len(shape) > 1 else None)


@LIBRARY.on(*_both("concatenate", "stack"))
def _join(machine: Machine, call: Call) -> Value | None:
    parts = [item.value for item in items_of(call.value(0)) or ()]
    shapes = [shape_of(part) or () if type(part) is Array else () for part in parts]
    if not shapes or not all(shapes) or len({*map(len, shapes)}) > 1 or not call.lacks("dtype"):
        return None
    first, stacks = shapes[0], call.name.endswith("stack")
    match _axes(call.value("axis") or Const(0), len(first) + stacks):
        case [axis] if stacks:
            return _like(machine, call, parts, (*first[:axis], Const(len(parts)), *first[axis:]))
        case [axis]:
            known = [size for shape in shapes if (size := int_of(shape[axis])) is not None]
            total = Const(sum(known)) if len(known) == len(shapes) else Number("int")
            return _like(machine, call, parts, (*first[:axis], total, *first[axis + 1 :]))
    return None


@LIBRARY.on(*_both("tile"))
def _tile(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    times = _integers(call.value(1))
    if not shape or times is None:
        return None
    sizes = [1] * (len(times) - len(shape)) + [*map(int_of, shape)]
    pairs = zip(sizes, [1] * (len(shape) - len(times)) + times, strict=True)
    tiled = (
        Const(size * count) if size and size < 2**62 else Number("int") for size, count in pairs
    )
    return _like(machine, call, sources, tuple(tiled))


@LIBRARY.on(*_both("pad"))
def _pad(machine: Machine, call: Call) -> Value | None:
    sources, shape = _source(call)
    widths = [item.value for item in items_of(call.value(1)) or ()]
    if not shape or len(widths) != len(shape) or not all(map(items_of, widths)):
        return None
    padded: list[Value] = []
    for size, width in zip(map(int_of, shape), map(_integers, widths), strict=True):
        is_known = size is not None and width is not None and len(width) == 2
        padded.append(Const((size or 0) + sum(width or ())) if is_known else Number("int"))
    return _like(machine, call, sources, tuple(padded))


@LIBRARY.on("jnp.einsum")
def _einsum(machine: Machine, call: Call) -> Value | None:
    inputs, arrow, output = (str_of(call.value(0)) or "").replace(" ", "").partition("->")
    operands = call.arguments.positional[1:]
    if not arrow or "." in inputs or len(operands) != inputs.count(",") + 1:
        return None
    sizes: dict[str, Value] = {}
    for letters, (value, _) in zip(inputs.split(","), operands, strict=True):
        shape = shape_of(value) if type(value) is Array else None
        if shape is None or len(shape) != len(letters):
            return None
        for letter, size in zip(letters, shape, strict=True):
            if letter not in sizes or int_of(sizes[letter]) == 1:
                sizes[letter] = size
    if not sizes.keys() >= set(output):
        return None
    consume(machine, call.site, operands[:1])
    dtype = effective(named_dtype(call.value("preferred_element_type")))
    shape = tuple(sizes[letter] for letter in output)
    return derived(machine, [item.value for item in operands], shape, dtype, kind_of(dtype))


def contracted_shape(call: Call, first: Shape, second: Shape) -> Shape | None:
    """The shape of a `lax.dot_general`: the batch, then what is left of each operand."""
    pairs = [items_of(pair.value) or [] for pair in items_of(call.value("dimension_numbers")) or ()]
    if [len(pair) for pair in pairs] != [2, 2]:
        return None
    shapes = (first, second, first, second)
    items = (*pairs[0], *pairs[1])
    axes = [_axes(item.value, len(shape)) for item, shape in zip(items, shapes, strict=True)]
    left, right, batch, right_batch = axes
    if left is None or right is None or batch is None or right_batch is None:
        return None
    return (
        *(first[axis] for axis in batch),
        *(size for axis, size in enumerate(first) if axis not in (*left, *batch)),
        *(size for axis, size in enumerate(second) if axis not in (*right, *right_batch)),
    )
