"""A kernel uses an operation that its backend lacks."""

from collections.abc import Iterator

from pallint.catalog.operations import Operation, unsupported_operations
from pallint.checks.indexing import is_traced
from pallint.checks.report import Report
from pallint.checks.wording import backend_names, launch_note
from pallint.model.dtypes import named_dtype
from pallint.model.events import Call, Event
from pallint.model.model import Model
from pallint.model.names import canonical
from pallint.model.shapes import element_count, is_position, is_window, shape_of
from pallint.model.values import Array, Const, Record, Slice, Value, int_of, is_const, str_of


def check(model: Model) -> Iterator[Report]:
    if not model.launches:
        return
    version, forms = model.target.jax_version, _forms(model)
    for operation in unsupported_operations():
        calls = [
            call
            for call in model.calls(*map(canonical, operation.calls))
            if _is_sure(call, operation)
        ]
        for use in forms.get(operation.form, calls):
            launch = use.context.launch
            if (
                launch is None
                or launch.sparse_core
                or use.context.index_map
                or not use.context.certain
            ):
                continue
            if all(operation.is_missing(backend, version) for backend in launch.backends):
                yield Report(
                    use.site,
                    f"{backend_names(launch.backends)} does not support {operation.name}",
                    [launch_note(launch)],
                    help=operation.workaround,
                )


def _is_sure(call: Call, operation: Operation) -> bool:
    if not all(call.lacks(keyword) for keyword in operation.unless):
        return False
    arrays = [value for value in call.arguments.values if type(value) is Array and value.traced]
    # An operation on a scalar, or along an axis of one element, often folds away.
    return any(array.shape != () and element_count(array.shape) != 1 for array in arrays)


def _forms(model: Model) -> dict[str, list[Event]]:
    forms: dict[str, list[Event]] = {
        "matmul": [],  # `@` is recorded as jnp.matmul
        "scatter-value": [call for call in model.calls("op.scatter") if _is_kept(model, call)],
        "array-index-ref": [
            one for one in model.accesses if any(_is_vector(item.value) for item in one.index or ())
        ],
        "cast-64-bit": list(_wide_casts(model)),
        **{form: [] for form in ("slice-value", "strided-slice-value", "traced-index-value")},
    }
    for use in model.calls("op.getitem"):
        if form := _index_form(use):
            forms[form].append(use)
    return forms


def _is_kept(model: Model, update: Call) -> bool:
    return all(one.site != update.site for one in model.calls("op.discard"))


def _is_vector(value: Value) -> bool:
    return type(value) is Array and value.is_vector and value.certain


def _wide_casts(model: Model) -> Iterator[Call]:
    settings = [call.arguments.values for call in model.calls("jax.config.update")]
    if any(
        len(pair) == 2 and str_of(pair[0]) == "jax_enable_x64" and is_const(pair[1], True)
        for pair in settings
    ):
        for call in model.calls("jnp.astype", "lax.convert_element_type"):
            if is_traced(call.value(0)) and (named_dtype(call.value(1)) or "").endswith("64"):
                yield call


def _index_form(use: Call) -> str | None:
    (array, _), *index = use.arguments.positional
    if type(array) is not Array or not array.traced or not array.certain:
        return None
    values = [item.value for item in index]
    starts = [one.call.value("start") if type(one) is Record else one for one in values]
    if any(is_traced(start) and shape_of(start) == () for start in starts):
        return "traced-index-value"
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
