"""A semaphore amount does not fit in int32."""

from collections.abc import Iterator

from pallint.checks.helpers.floats import whole_number
from pallint.checks.helpers.semaphores import amounts
from pallint.checks.report import Report
from pallint.model.graph import Array
from pallint.model.model import Model
from pallint.model.values import int_of


def check(model: Model) -> Iterator[Report]:
    for amount in amounts(model):
        value, term = amount.value, amount.value.term
        is_numpy = type(value) is Array and value.numpy and term and term.op.startswith("cast")
        number = int_of(term.operands[0]) if is_numpy and term else whole_number(value)
        if number is not None and not -(2**31) <= number < 2**31:
            wrapped = (number + 2**31) % 2**32 - 2**31
            fate = f"silently wraps round to {wrapped}" if is_numpy else "does not fit in int32"
            yield Report(amount.site, f"the amount {number} {fate}", amount.notes)
