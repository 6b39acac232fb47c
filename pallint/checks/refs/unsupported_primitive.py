"""A kernel uses an operation that its backend lacks."""

from collections.abc import Iterator

from pallint.catalog.operations import Operation, unsupported_operations
from pallint.checks.helpers.liveness import is_dead
from pallint.checks.helpers.operation_forms import uses_by_form
from pallint.checks.helpers.wording import backend_names, launch_note
from pallint.checks.report import Report
from pallint.model.graph import Access, Array, Call
from pallint.model.model import Model
from pallint.model.shapes import element_count
from pallint.names.canonical import canonical


def check(model: Model) -> Iterator[Report]:
    if not model.accesses and not model.launches:
        return
    version, forms = model.target.jax_version, uses_by_form(model)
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
            is_missing = all(operation.is_missing(backend, version) for backend in launch.backends)
            if is_missing and ((type(use) is Access and use.writes) or not is_dead(use.site)):
                yield Report(
                    use.site,
                    f"{backend_names(launch.backends)} does not support {operation.name}",
                    [launch_note(launch)],
                    help=operation.help_for(launch.backend),
                )


def _is_sure(call: Call, operation: Operation) -> bool:
    if not all(call.lacks(keyword) for keyword in operation.unless):
        return False
    arrays = [value for value in call.arguments.values if type(value) is Array and value.traced]
    # An operation on a scalar, or along an axis of one element, often folds away.
    return any(array.shape != () and element_count(array.shape) != 1 for array in arrays)
