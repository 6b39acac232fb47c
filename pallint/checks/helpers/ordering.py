"""What certainly happens before what, in one run of a kernel."""

from collections.abc import Callable, Sequence

from pallint.model.graph import Access, Call, Event, Launch, Ref, Surroundings
from pallint.model.values import Guard, Value

# These read a ref as soon as they are issued.
_READERS = (
    *("plgpu.wgmma", "plgpu.copy_smem_to_gmem"),
    *("pltpu.sync_copy", "pltpu.async_copy", "copy().start"),
)


def follows(later: Surroundings, earlier: Surroundings) -> bool:
    """Whether code in `later` runs only where code in `earlier`, written before it, has run."""
    is_inside = later.guards[: len(earlier.guards)] == earlier.guards
    return is_inside and not (later.detached or earlier.detached)


def run_together(events: Sequence[Event]) -> bool:
    """Whether each of `events` runs once, in this order, whenever the first does."""
    first = events[0].context
    return all(
        event.context.launch is first.launch
        and not event.context.detached
        and _deciding(event.context) == _deciding(first)
        for event in events
    )


def _deciding(context: Surroundings) -> list[Guard]:
    return [guard for guard in context.guards if guard.kind != "checked"]


def events_after(launch: Launch, event: Event) -> list[Event]:
    return launch.events[launch.events.index(event) + 1 :]


def read_before_wait(
    launch: Launch, start: Call, target: Value | None, waits: Sequence[Event]
) -> Access | None:
    """A read of a buffer that a copy fills, with none of `waits` since the copy's start."""
    return _before_wait(launch, start, target, waits, _reads)


def store_before_wait(
    launch: Launch, start: Call, source: Value | None, waits: Sequence[Event]
) -> Access | None:
    """A store to a buffer that a copy reads, with none of `waits` since the copy's start."""
    return _before_wait(launch, start, source, waits, lambda access: access.stored is not None)


def unawaited_read(read: Access) -> str:
    what = read.site.brief
    if read.via and read.index is None:
        given = read.via.arguments
        items = [*given.positional, *given.keywords.values()]
        sites = [item.site for item in items if item.value is read.ref and item.site]
        what = sites[0].brief if sites else read.ref.buffer.name
    return f"`{what}` is read before the copy into it is awaited"


def _reads(access: Access) -> bool:
    is_operand = access.via is not None and access.via.name in _READERS
    return not access.writes and (access.index is not None or is_operand)


def _before_wait(
    launch: Launch,
    start: Call,
    end: Value | None,
    waits: Sequence[Event],
    clashes: Callable[[Access], bool],
) -> Access | None:
    if type(end) is not Ref or end.index != ():
        return None
    for event in events_after(launch, start):
        if event in waits:
            break
        is_use = type(event) is Access and event.ref.buffer is end.buffer and event.via is not start
        if is_use and type(event) is Access and clashes(event):
            return event if run_together([start, event]) else None
    return None
