"""The semaphore operations and the copies of a module."""

from collections.abc import Iterator
from typing import NamedTuple

from pallint.checks.helpers.edits import lies_in
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Note
from pallint.model.graph import Access, Array, Buffer, Call, Ref
from pallint.model.model import Model
from pallint.model.shapes import differ, show
from pallint.model.values import Item, Value
from pallint.source.site import Site

WAITS = ("pl.semaphore_wait", "plgpu.semaphore_wait")
SIGNALS = ("pl.semaphore_signal", "plgpu.semaphore_signal")
LOCAL_COPIES = ("pltpu.make_async_copy", "pltpu.async_copy")
REMOTE_COPIES = ("pltpu.make_async_remote_copy", "pltpu.async_remote_copy")


class Amount(NamedTuple):
    call: Call
    value: Value
    site: Site

    @property
    def notes(self) -> list[Note]:
        made = None if lies_in(self.value.origin, self.site) else self.value.origin
        return [("the amount comes from here", made), launch_note(self.call.context.launch)]


def amounts(model: Model) -> Iterator[Amount]:
    for call in model.calls(*WAITS, *SIGNALS):
        if item := call.item(1):
            yield Amount(call, item.value, item.site or call.site)


def buffer_of(value: Value | None) -> Buffer | None:
    return value.buffer if type(value) is Ref else None


def loaded_by(item: Item | None) -> Access | None:
    """The load, if an argument is written as `ref[i]` where a ref was meant."""
    if item is None or type(item.value) is not Array:
        return None
    return next((access for access in item.value.reads if access.site == item.site), None)


def unequal_ends(call: Call) -> str | None:
    """How the source and the destination of a copy differ, if they certainly do."""
    source, target = call.value(0), call.value(1)
    if type(source) is not Ref or type(target) is not Ref or not call.context.certain:
        return None
    if source.shape is not None and target.shape is not None and differ(source.shape, target.shape):
        return f"the source has shape {show(source.shape)} and the destination {show(target.shape)}"
    if source.dtype and target.dtype and source.dtype != target.dtype:
        return f"the source holds {source.dtype} and the destination {target.dtype}"
    return None
