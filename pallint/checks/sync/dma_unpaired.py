"""A copy is never started or never awaited, or a semaphore is left with a count."""

from collections.abc import Iterator

from pallint.checks.ordering import read_before_wait
from pallint.checks.report import Report
from pallint.checks.sync.operations import LOCAL_COPIES, SIGNALS, WAITS, buffer_of
from pallint.checks.wording import launch_note
from pallint.model.events import Call, Event
from pallint.model.launch import Buffer, Launch
from pallint.model.model import Model
from pallint.model.values import Const, Record, int_of


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.discard"):
        value = use.value(0)
        if type(value) is Record and ".make_" in value.call.name and value.call.site == use.site:
            yield Report(use.site, "this describes a copy, but nothing starts it")
    for launch in model.launches:
        if launch.complete and launch.on_tensor_core:
            for semaphore in launch.with_role("semaphore"):
                if not semaphore.escaped:
                    yield from (_copies if semaphore.space == "DMA" else _counts)(launch, semaphore)


def _descriptor(event: Event) -> Call | None:
    if type(event) is not Call:
        return None
    receiver = event.value(0) if event.name.startswith("copy().") else event.result
    is_use = event.name.startswith("copy().") or ".async_" in event.name
    return receiver.call if is_use and type(receiver) is Record else None


def _copies(launch: Launch, semaphore: Buffer) -> Iterator[Report]:
    starts: list[tuple[Call, Call]] = []
    waits: list[Call] = []
    for event in launch.events:
        if type(event) is Call and event.name in WAITS and buffer_of(event.value(0)) is semaphore:
            return  # the wrong kind of wait, which has its own rule
        copy = _descriptor(event)
        if (
            copy is None
            or type(event) is not Call
            or semaphore not in map(buffer_of, copy.arguments.values)
        ):
            continue
        if copy.name not in LOCAL_COPIES or event.context.detached:
            return
        if event.name.startswith("copy().wait"):
            waits.append(event)
        else:
            starts.append((event, copy))
    if waits and not starts and waits[0].context.certain and not waits[0].context.traced_guards():
        yield Report(
            waits[0].site, "this waits for a copy that is never started, so it never returns"
        )
    for start, copy in starts:
        early = read_before_wait(launch, start, copy.value(1), waits)
        if not waits:
            notes = [("its destination is read here", early.site if early else None)]
            yield Report(start.site, "this copy is never awaited", [*notes, launch_note(launch)])
        elif early:
            message = f"`{early.site.brief}` is read before the copy into it is awaited"
            yield Report(early.site, message, [("the copy starts here", start.site)])


def _counts(launch: Launch, semaphore: Buffer) -> Iterator[Report]:
    calls = [event for event in launch.events if type(event) is Call]
    uses = [call for call in calls if semaphore in map(buffer_of, call.arguments.values)]
    totals = {"signal": 0, "wait": 0}
    for use in uses:
        amount = int_of(use.value(1) or Const(1))
        is_local = set(use.arguments.keywords) <= {"inc", "value"} and use.arguments.exact
        is_once = use.context.guards == launch.context.guards and not use.context.detached
        if use.name not in (*WAITS, *SIGNALS) or amount is None or not (is_local and is_once):
            return
        if not 0 < amount < 2**31:
            return
        totals["wait" if use.name in WAITS else "signal"] += amount
    if totals["signal"] > totals["wait"]:
        message = (
            f"the semaphore is signalled by {totals['signal']} but awaited by {totals['wait']}"
        )
        yield Report(
            uses[0].site, message, [("it is also used here", use.site) for use in uses[1:]]
        )
