"""An output or a scratch buffer is read before anything is stored in it."""

from collections.abc import Iterator

from pallint.checks.blocks import selecting_axes
from pallint.checks.report import Report
from pallint.checks.silent.accumulation import kernel_guards, may_be_aliased, tracked_buffers
from pallint.checks.wording import ref_notes
from pallint.model.events import Access
from pallint.model.launch import Buffer, Launch
from pallint.model.model import Model
from pallint.model.values import Array


def check(model: Model) -> Iterator[Report]:
    for launch, buffer in tracked_buffers(model, "output", "scratch"):
        first = buffer.accesses[0] if buffer.accesses else None
        if first is None or first.writes or first.index is None or not first.context.certain:
            continue
        if any(guard.kind == "when" for guard in kernel_guards(launch, first)) or _is_preloaded(
            launch, buffer
        ):
            continue
        stored = [
            event.stored.value for event in launch.events if type(event) is Access and event.stored
        ]
        if any(type(value) is Array and first in value.reads for value in stored):
            kind = "an output" if buffer.role == "output" else "a scratch buffer"
            message = (
                f"`{first.site.brief}` is read before any store, and {kind} starts with garbage"
            )
            yield Report(first.site, message, ref_notes(first.ref, first.context))


def _is_preloaded(launch: Launch, buffer: Buffer) -> bool:
    """An alias gives an output its input's data, except in a block that a TPU pipelines."""
    is_pipelined = launch.on_tensor_core and buffer.space == "VMEM" and bool(selecting_axes(buffer))
    return buffer.role == "output" and may_be_aliased(launch) and not is_pipelined
