"""What certainly happens before what, in one run of a kernel."""

from collections.abc import Sequence

from pallint.model.events import Access, Call, Context, Event
from pallint.model.launch import Launch
from pallint.model.values import Ref, Value


def follows(later: Context, earlier: Context) -> bool:
    """Whether code in `later` runs only where code in `earlier`, written before it, has run."""
    is_inside = later.guards[: len(earlier.guards)] == earlier.guards
    return is_inside and not (later.detached or earlier.detached)


def events_after(launch: Launch, event: Event) -> list[Event]:
    return launch.events[launch.events.index(event) + 1 :]


def read_before_wait(
    launch: Launch, start: Call, target: Value | None, waits: Sequence[Event]
) -> Access | None:
    """A load from all of a copy's destination, with none of `waits` since the copy's start."""
    if type(target) is not Ref or target.index != ():
        return None
    for event in events_after(launch, start):
        if event in waits:
            break
        is_load = type(event) is Access and not event.writes and event.index is not None
        if is_load and type(event) is Access and event.ref.buffer is target.buffer:
            return event if event.context.guards == start.context.guards else None
    return None
