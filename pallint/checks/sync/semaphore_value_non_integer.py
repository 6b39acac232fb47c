"""A semaphore is waited on or signalled by an amount that JAX silently truncates."""

import math
from collections.abc import Iterator

from pallint.checks.grading import graded, unsafe
from pallint.checks.helpers.edits import JNP, lies_in, wrap_in_call, written_in
from pallint.checks.helpers.floats import as_integer, integer_arithmetic, trail_of, whole_number
from pallint.checks.helpers.semaphores import Amount, amounts
from pallint.checks.report import Report
from pallint.model.graph import Array
from pallint.model.model import Model
from pallint.model.values import is_const, number_of


def check(model: Model) -> Iterator[Report]:
    for amount in amounts(model):
        if is_const(amount.value, None):
            yield Report(amount.site, "the amount cannot be None; leave it out for 1", amount.notes)
        elif amount.value.kind == "float":
            yield _float(amount)


def _float(amount: Amount) -> Report:
    _, value, site = amount
    number, trail = number_of(value), trail_of(value)
    is_own = written_in(amount.call, amount.call.item(1)) is not None
    if (whole := whole_number(value)) is not None:
        edits = as_integer(site, value)
        fix = graded("Use an integer", site, edits, written=[site]) if is_own else None
        message = f"the amount is the float {number}, which JAX casts to {whole}"
        return Report(site, message, amount.notes, fix, severity="note")
    if number is not None:
        becomes = int(number) if math.isfinite(number) else "an arbitrary int32"
        return Report(site, f"the amount {number} silently becomes {becomes}", amount.notes)
    message = f"`{site.brief}` is a float, and JAX silently drops any fraction of it"
    if trail.literal and whole_number(trail.literal) is None:
        return Report(site, message, amount.notes)
    fix = None
    if type(value) is Array and is_own and (edits := wrap_in_call(site, f"{JNP}.int32")):
        fix = unsafe("Cast explicitly", *edits)
    elif value is trail.operation and (edits := integer_arithmetic(value)):
        fix = unsafe("Use integer division", *edits) if lies_in(value.origin, site) else None
    return Report(site, message, amount.notes, fix, severity="warning")
