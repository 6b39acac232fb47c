"""On Mosaic GPU, a semaphore is signalled by a traced amount."""

from collections.abc import Iterator

from pallint.checks.helpers.indexing import is_traced
from pallint.checks.helpers.semaphores import SIGNALS, amounts
from pallint.checks.report import Report
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    for amount in amounts(model):
        call = amount.call
        is_gpu = call.name.startswith("plgpu.") or model.backends_at(call.context) == {"mosaic-gpu"}
        if call.name in SIGNALS and is_gpu and is_traced(amount.value):
            message = f"Mosaic GPU signals by a constant, and `{amount.site.brief}` is traced"
            yield Report(amount.site, message, amount.notes)
