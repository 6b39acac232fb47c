"""A semaphore amount is an array or a list."""

from collections.abc import Iterator

from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import suffix
from pallint.checks.helpers.semaphores import amounts
from pallint.checks.report import Report
from pallint.model.graph import Array
from pallint.model.model import Model
from pallint.model.shapes import is_window, show, sizes
from pallint.model.values import items_of


def check(model: Model) -> Iterator[Report]:
    for amount in amounts(model):
        _, value, site = amount
        items = items_of(value)
        if items is not None:
            only = items[0].site if len(items) == 1 and value.origin == site else None
            fix = unsafe("Pass the number itself", site.replace(only.text)) if only else None
            yield Report(site, "the amount must be a scalar, not a sequence", amount.notes, fix)
        elif type(value) is Array and (value.shape or (value.shape is None and _is_sliced(value))):
            shape = f"has shape {show(value.shape)}" if value.shape else "is an array"
            is_single = sizes(value.shape) == (1,)
            fix = unsafe("Take its element", *suffix(site, "[0]")) if is_single else None
            yield Report(
                site, f"the amount must be a scalar, and `{site.brief}` {shape}", amount.notes, fix
            )


def _is_sliced(array: Array) -> bool:
    """`ref[...]` may well be a scalar here, but `ref[:]` is not."""
    indices = [item.value for access in array.reads for item in access.index or ()]
    return array.bulk and any(map(is_window, indices))
