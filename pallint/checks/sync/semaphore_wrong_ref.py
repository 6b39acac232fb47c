"""A semaphore operation is given the wrong kind of semaphore, or several."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import insert_at
from pallint.checks.helpers.semaphores import LOCAL_COPIES, REMOTE_COPIES, loaded_by
from pallint.checks.helpers.wording import declaration_note
from pallint.checks.report import Report
from pallint.model.graph import Call, Ref
from pallint.model.model import Model
from pallint.model.values import Item

CALLS = ("pl.semaphore_wait", "pl.semaphore_signal")


def check(model: Model) -> Iterator[Report]:
    for call in model.calls(*CALLS):
        yield from _semaphore(call, call.item(0), ("REGULAR", "BARRIER"))
    for call in model.calls("pl.semaphore_read"):
        yield from _semaphore(
            call, call.arguments.positional[0] if call.arguments.positional else None, ()
        )
    awaited = {wait.value(0) for wait in model.calls("copy().wait")}
    for call in model.calls(*LOCAL_COPIES, *REMOTE_COPIES):
        # A copy may signal a regular semaphore; it is the wait that needs a DMA one.
        kinds = ("DMA",) if call.result in awaited else ()
        for position in (2, 3) if call.name in REMOTE_COPIES else (2,):
            yield from _semaphore(call, call.item(position), kinds)


def _semaphore(call: Call, item: Item | None, kinds: tuple[str, ...]) -> Iterator[Report]:
    if item is None:
        return
    value, site = item.value, item.site or call.site
    if (load := loaded_by(item)) and load.ref.buffer.role == "semaphore":
        yield Report(
            site,
            f"`{site.brief}` loads a value where a semaphore is needed",
            fix=insert_at(site, call.context),
        )
    if type(value) is not Ref or value.buffer.role != "semaphore" or not call.context.certain:
        return
    notes, space = [declaration_note(value.buffer)], value.buffer.space
    if kinds and space not in kinds:
        yield Report(
            site, f"`{site.brief}` is a {space} semaphore, and this needs a {kinds[0]} one", notes
        )
    elif value.shape:
        message = f"`{site.brief}` is an array of semaphores; pick one with `.at[i]`"
        yield Report(site, message, notes)
