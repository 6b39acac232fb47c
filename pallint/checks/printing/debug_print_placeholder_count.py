"""A print has more or fewer placeholders than values."""

from collections.abc import Iterator

from pallint.checks.grading import unsafe
from pallint.checks.helpers.prints import Print, prints
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for found in prints(model):
        fields, values = len(found.fields), len(found.values)
        if found.is_plain and fields != values and _must_match(found):
            message = (
                f"the format has {counted(fields, 'placeholder')} for {counted(values, 'value')}"
            )
            fix = _fix(found, values - fields)
            yield Report(found.call.site_of(0), message, found.notes, fix, backend=found.backend)


def _must_match(found: Print) -> bool:
    if found.arrays and len(found.values) > 1:
        return False  # wrong whatever the format says
    if found.call.name == "jax.debug.print":
        return True
    if not found.fields or found.arrays:
        return found.backends == {"mosaic-gpu"}
    return found.backends != {"triton"}


def _fix(found: Print, missing: int) -> Fix | None:
    edits = found.rewrite(lambda text: text + " {}" * missing) if missing > 0 else []
    return unsafe("Add the missing placeholders", *edits) if edits else None
