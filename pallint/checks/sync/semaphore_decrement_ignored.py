"""On TPU, a wait asks in vain to leave the count alone."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.values import is_const

_REJECTED_SINCE = (0, 12, 2)


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("pl.semaphore_wait"):
        if is_const(call.value("decrement"), False) and model.backends_at(call.context) == {"tpu"}:
            message = "a TPU ignores `decrement=False` and consumes the count"
            if model.target.jax_version >= _REJECTED_SINCE:
                message = "a TPU cannot wait without consuming the count"
            yield Report(call.site_of("decrement"), message, [launch_note(call.context.launch)])
