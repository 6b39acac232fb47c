"""An output or a scratch buffer is read before anything is stored in it."""

from collections.abc import Iterator

from pallint.checks.helpers.accumulation import (
    accumulates,
    kernel_guards,
    may_be_aliased,
    tracked_buffers,
)
from pallint.checks.helpers.blocks import may_be_read_back, selecting_axes
from pallint.checks.helpers.steps import first_step, holds_at
from pallint.checks.helpers.wording import ref_notes
from pallint.checks.report import Report
from pallint.model.graph import Access, Array, Buffer, Launch
from pallint.model.model import Model


def check(model: Model) -> Iterator[Report]:
    for launch, buffer in tracked_buffers(model, "output", "scratch", in_pipelines=True):
        first, skipped = _first_use(launch, buffer)
        if first is None or first.writes or first.index is None or not first.context.certain:
            continue
        if _is_preloaded(launch, buffer) or not _is_too_early(launch, buffer, first):
            continue
        stored = [
            event.stored.value for event in launch.events if type(event) is Access and event.stored
        ]
        if any(type(value) is Array and first in value.reads for value in stored):
            kind = "an output" if buffer.role == "output" else "a scratch buffer"
            message = (
                f"`{first.site.brief}` is read before any store, and {kind} starts with garbage"
            )
            notes = [
                ("this leaves out the first step", kernel_guards(launch, store)[0].site)
                for store in skipped
                if store.writes
            ]
            related = [*notes, *ref_notes(first.ref, first.context)]
            is_aliased = buffer.role == "output" and may_be_aliased(launch)
            cause = "aliased-block" if is_aliased and launch.on_tensor_core else None
            yield Report(first.site, message, related, cause=cause, backend=launch.backend)


def _first_use(launch: Launch, buffer: Buffer) -> tuple[Access | None, list[Access]]:
    """The first access that the grid's first step may make, and those that it passes over."""
    for at, access in enumerate(buffer.accesses):
        if holds_at(kernel_guards(launch, access), first_step) is not False:
            return access, buffer.accesses[:at]
    return None, []


def _is_too_early(launch: Launch, buffer: Buffer, load: Access) -> bool:
    """A load under a condition may wait for a later step, unless no step ever makes a start."""
    conditions = [guard for guard in kernel_guards(launch, load) if guard.kind == "when"]
    if holds_at(conditions, first_step):
        return load is buffer.accesses[0] or _is_the_start_of_a_sum(buffer, load)
    return all(accumulates(access) for access in buffer.accesses if access.writes)


def _is_the_start_of_a_sum(buffer: Buffer, load: Access) -> bool:
    """Garbage that only the first step sees is harmless if a later store replaces its result."""
    later = buffer.accesses[buffer.accesses.index(load) :]
    stores = [access for access in later if access.writes]
    return bool(stores) and all(map(accumulates, stores))


def _is_preloaded(launch: Launch, buffer: Buffer) -> bool:
    """An alias gives an output its input's data, except in a block that a TPU pipelines."""
    if launch.is_pipeline:
        return not launch.lacks("should_accumulate_out")
    is_pipelined = launch.on_tensor_core and buffer.space == "VMEM" and bool(selecting_axes(buffer))
    is_filled = not is_pipelined or may_be_read_back(buffer)
    return buffer.role == "output" and may_be_aliased(launch) and is_filled
