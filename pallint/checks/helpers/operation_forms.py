"""The operations that a backend lacks only in some forms, or that are syntax and not calls."""

from collections.abc import Callable, Iterator

import libcst as cst

from pallint.checks.helpers.indexing import is_traced
from pallint.checks.helpers.liveness import is_used
from pallint.model.dtypes import kind_of, named_dtype
from pallint.model.graph import Array, Call, Event, Record, name_of
from pallint.model.model import Model
from pallint.model.parameters import signature_of
from pallint.model.shapes import element_count, is_position, is_whole, is_window, shape_of
from pallint.model.values import Const, Slice, Unknown, Value, int_of, is_const, items_of, str_of

_CASTS = ("jnp.astype", "lax.convert_element_type")
_IOTAS = ("lax.iota", "lax.broadcasted_iota", "jnp.arange", "jnp.linspace")
_JOINS = ("jnp.concatenate", "jnp.concat", "jnp.hstack", "jnp.vstack", "lax.concatenate")
_INDEX_FORMS = ("slice-value", "strided-slice-value", "traced-index-value", "array-index-value")


def uses_by_form(model: Model) -> dict[str, list[Event]]:
    """Keyed by the `form` of rules/unsupported-operations.toml."""

    def calls(test: Callable[[Call], bool], *names: str) -> list[Event]:
        return [call for call in model.calls(*names) if test(call)]

    forms: dict[str, list[Event]] = {
        "matmul": [],  # `@` is recorded as jnp.matmul
        "scatter-value": list(model.calls("op.scatter")),
        "array-index-ref": [
            one for one in model.accesses if any(_is_vector(item.value) for item in one.index or ())
        ],
        "cast-64-bit": list(_wide_casts(model)),
        "cast-complex": calls(_casts_to_complex, *_CASTS),
        "float-iota": calls(_counts_in_floats, *_IOTAS),
        "exact-gelu": calls(_is_exact_gelu, "jax.nn.gelu"),
        "round-float": calls(_takes_floats, "jnp.round", "jnp.around", "jnp.rint"),
        "take-matrix": calls(_takes_from_matrix, "jnp.take"),
        "concatenate": calls(_is_wide_join, *_JOINS),
        "scan-over-array": calls(_scans_over_array, "lax.scan"),
        "scan-results": calls(_stacks_results, "lax.scan"),
        "stack": calls(_is_wide_stack, "jnp.stack"),
        **{form: [] for form in _INDEX_FORMS},
    }
    for use in model.calls("op.getitem"):
        if form := _index_form(use):
            forms[form].append(use)
    return forms


def _is_vector(value: Value | None) -> bool:
    return type(value) is Array and value.is_vector and value.certain


def _wide_casts(model: Model) -> Iterator[Call]:
    settings = [call.arguments.values for call in model.calls("jax.config.update")]
    if any(
        len(pair) == 2 and str_of(pair[0]) == "jax_enable_x64" and is_const(pair[1], True)
        for pair in settings
    ):
        for call in model.calls(*_CASTS):
            if is_traced(call.value(0)) and (named_dtype(call.value(1)) or "").endswith("64"):
                yield call


def _casts_to_complex(call: Call) -> bool:
    return name_of(call.value(1)).startswith("jnp.complex") and _takes_floats(call)


def _takes_floats(call: Call) -> bool:
    value = call.value(0)
    return value is not None and is_traced(value) and value.kind == "float"


def _counts_in_floats(call: Call) -> bool:
    if call.name == "jnp.linspace":
        return (int_of(call.value("num")) or 0) > 1
    if call.name == "jnp.arange":
        return call.result is not None and call.result.kind == "float"
    return kind_of(named_dtype(call.value("dtype") or call.value(0))) == "float"


def _scans_over_array(call: Call) -> bool:
    """JAX drops an array whose elements the body does not use."""
    xs, body = call.value("xs") or Unknown(), signature_of(call.value("f"))
    arrays = [item.value for item in items_of(xs) or ()] or [xs]
    if body is None or not all(type(one) is Array and one.certain for one in arrays):
        return False
    return any(is_used(body.function.site.at(one.name)) for one in body.open_parameters[1:2])


def _stacks_results(call: Call) -> bool:
    """JAX drops results that nothing uses."""
    parts = items_of(call.result)
    statement = call.site.parent if parts and type(parts[1].value) is Array else None
    if statement is None or type(statement.node) is not cst.Assign:
        return False
    pair = statement.node.targets[0].target
    targets = pair.elements if type(pair) is cst.Tuple else []
    return len(targets) == 2 and is_used(statement.at(targets[1].value))


def _is_exact_gelu(call: Call) -> bool:
    return is_traced(call.value(0)) and is_const(call.value("approximate") or call.value(1), False)


def _is_matrix(value: Value | None) -> bool:
    """A gather from a vector may be a shuffle of lanes, which a TPU has."""
    sizes = [int_of(size) for size in shape_of(value) or ()]
    return is_traced(value) and len(sizes) > 1 and 1 not in sizes


def _takes_from_matrix(call: Call) -> bool:
    return _is_matrix(call.value(0)) and _is_vector(call.value(1)) and not call.lacks("axis")


def _parts(call: Call) -> list[Value]:
    """The arrays that a call joins, if all of them are traced."""
    parts = [item.value for item in items_of(call.value(0)) or ()]
    return parts if all(map(is_traced, parts)) else []


def _is_wide_join(call: Call) -> bool:
    """Triton only joins two arrays along a last axis of size 1."""
    parts = _parts(call)
    shapes = [shape for shape in map(shape_of, parts) if shape]
    if any(element_count(shape) == 0 for shape in shapes):
        return False  # JAX leaves such a part out
    is_wide = any((int_of(shape[-1]) or 0) > 1 for shape in shapes)
    return len(parts) > 2 or (len(parts) == 2 and is_wide)


def _is_wide_stack(call: Call) -> bool:
    parts = _parts(call)
    if len(parts) != 2:
        return len(parts) > 2
    shape = shape_of(parts[0])
    axis = int_of(call.value("axis") or call.value(1) or Const(0)) if call.arguments.exact else None
    return bool(shape) and axis is not None and axis not in (-1, len(shape or ()))


def _index_form(use: Call) -> str | None:
    (array, _), *index = use.arguments.positional
    if type(array) is not Array or not array.traced or not array.certain:
        return None
    values = [item.value for item in index]
    starts = [one.call.value("start") if type(one) is Record else one for one in values]
    if any(is_traced(start) and shape_of(start) == () for start in starts):
        return "traced-index-value"
    picks = [one for one in values if not is_whole(one)]
    if len(picks) == 1 and _is_vector(picks[0]) and picks[0].kind == "int":
        is_jax = type(picks[0]) is Array and not picks[0].numpy
        return "array-index-value" if is_jax and _is_matrix(array) else None
    if any(type(one) is Slice and int_of(one.step) not in (None, 1) for one in values):
        return "strided-slice-value"
    if not all(is_window(one) or is_position(one) or type(one) is Const for one in values):
        return None
    before, after = element_count(array.shape), element_count(shape_of(use.result))
    if before is not None and after is not None:
        return "slice-value" if after < before else None
    # With unknown sizes, a slice that starts late certainly leaves something out.
    is_late = any(
        type(one) is Slice and not is_const(one.start, None) and int_of(one.start) != 0
        for one in values
    )
    return "slice-value" if is_late or any((int_of(one) or 0) > 0 for one in values) else None
