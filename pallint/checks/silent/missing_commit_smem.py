"""The copy engine or the tensor cores read SMEM that a thread has stored to and not committed."""

from collections.abc import Iterator

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import unsafe
from pallint.checks.helpers.accumulation import covers_block
from pallint.checks.helpers.edits import callee_text, line_before, own_line
from pallint.checks.helpers.ordering import follows
from pallint.checks.report import Report
from pallint.model.graph import Access, Buffer, Call
from pallint.model.model import Model
from pallint.model.values import same
from pallint.names.imports import spell

_MAY_COMMIT = ("plgpu.commit_smem", "op.unknown-call")


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.backend != "mosaic-gpu" or not launch.complete:
            continue
        pending: dict[Buffer, Access] = {}
        for event in launch.events:
            if isinstance(event, Call):
                if event.name in _MAY_COMMIT or event.name.startswith("plgpu.emit_pipeline"):
                    pending.clear()
            elif (
                event.stored
                and event.ref.buffer.space == "SMEM"
                and event.ref.buffer.role == "scratch"
            ):
                pending[event.ref.buffer] = event
            elif event.via and event.index is None and not event.writes:
                store = pending.get(event.ref.buffer)
                if store and follows(event.context, store.context) and _overlap(store, event):
                    yield _report(store, event.via)


def _overlap(store: Access, read: Access) -> bool:
    """Whether they certainly touch the same memory, and not two slots of one buffer."""
    if read.ref.index == () or covers_block(store):
        return True
    written = store.index if store.ref.index == () else store.ref.index
    first, second = (index[0].value if index else None for index in (written, read.ref.index))
    return first is not None and second is not None and same(first, second)


def _report(store: Access, reader: Call) -> Report:
    statement, spelt = own_line(reader.site), spell(reader.site, f"{PALLAS}.mosaic_gpu.commit_smem")
    fix = (
        unsafe("Commit first", line_before(statement, f"{spelt[0]}()"), *spelt[1])
        if statement and spelt
        else None
    )
    message = f"`{callee_text(reader)}` may read old data: the store before it is not committed"
    return Report(reader.site, message, [("the store", store.site)], fix)
