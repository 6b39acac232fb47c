"""A copy is never started or never awaited, or a semaphore's signals and waits do not balance."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.helpers.liveness import variable_uses
from pallint.checks.helpers.ordering import (
    read_before_wait,
    run_together,
    store_before_wait,
    unawaited_read,
)
from pallint.checks.helpers.semaphores import LOCAL_COPIES, SIGNALS, WAITS, buffer_of
from pallint.checks.helpers.slots import by_slot
from pallint.checks.helpers.transfers import CopyStep, SemaphoreUses, semaphore_uses
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import Buffer, Call, Launch, Record, Ref
from pallint.model.model import Model
from pallint.model.values import Const, int_of, same
from pallint.names.bindings import enclosing
from pallint.source.walk import walk

_NOT_STARTED = "this describes a copy, but nothing starts it"
_NEVER_AWAITED = {
    "sem": "this copy is never awaited",
    "send_sem": "nothing waits until this copy is sent; `wait_send` or `wait` does",
    "recv_sem": "nothing waits until this copy has arrived; `wait_recv` or `wait` does",
}


def check(model: Model) -> Iterator[Report]:
    for use in model.calls("op.discard"):
        value = use.value(0)
        if type(value) is Record and ".make_" in value.call.name and value.call.site == use.site:
            yield Report(use.site, _NOT_STARTED, cause="never-started")
    for copy in model.calls("pltpu.make_async_copy"):
        if _fills_nothing(copy) and variable_uses(copy.site) == []:
            yield Report(copy.site, _NOT_STARTED, cause="never-started")
    for launch in model.launches:
        if not (launch.complete and launch.on_tensor_core):
            continue
        for semaphore in launch.with_role("semaphore"):
            if semaphore.escaped or semaphore.accesses:  # a load lacks `.at`, and hides a use
                continue
            if semaphore.space != "DMA":
                yield from _counts(launch, semaphore)
                continue
            for uses in semaphore_uses(launch, semaphore):
                yield from _copies(launch, uses)


def _fills_nothing(copy: Call) -> bool:
    target, launch = buffer_of(copy.value("dst_ref")), copy.context.launch
    if target is None or target.escaped or launch is None or not launch.complete:
        return False
    is_needed = target.role == "output" or (target.role == "scratch" and bool(target.accesses))
    return is_needed and not any(access.writes for access in target.accesses)


def _copies(launch: Launch, uses: SemaphoreUses) -> Iterator[Report]:
    starts = [step for step in uses.steps if not step.waits]
    waits = [step.call for step in uses.steps if step.waits]
    if not starts:
        is_local = all(step.side == "sem" for step in uses.steps)
        if is_local and waits[0].context.certain and not waits[0].context.traced_guards():
            message = "this waits for a copy that is never started, so it never returns"
            report = _uncalled(waits[0], "start") or Report(waits[0].site, message)
            yield report._replace(cause="never-started")
        return
    for start in starts:
        is_local = start.side == "sem"  # else the destination is another device's
        source, target = start.copy.value(0), start.copy.value(1) if is_local else None
        early = read_before_wait(launch, start.call, target, waits)
        started = [("the copy starts here", start.call.site)]
        if not waits:
            notes = [("its destination is read here", early.site if early else None)]
            report = _uncalled(start.call, "wait") or Report(
                start.call.site, _NEVER_AWAITED[start.side], [*notes, launch_note(launch)]
            )
            yield report._replace(cause="never-awaited")
        elif early:
            yield Report(early.site, unawaited_read(early), started, cause="used-in-flight")
        elif is_local and (store := store_before_wait(launch, start.call, source, waits)):
            message = f"`{store.site.brief}` is overwritten before the copy from it is awaited"
            yield Report(store.site, message, started, cause="used-in-flight")
    if waits and uses.is_one_semaphore and _count_alike(uses.steps):
        yield from _balance(uses.steps)


def _uncalled(partner: Call, method: str) -> Report | None:
    """The statement `copy.start`, without its brackets, beside `copy.wait()`; or the reverse."""
    call, function = partner.site.node, enclosing(partner.site, cst.FunctionDef)
    if function is None or type(call) is not cst.Call or type(call.func) is not cst.Attribute:
        return None
    wanted = call.func.with_changes(attr=cst.Name(method))
    for node in walk(function.node):
        if type(node) is cst.Expr and (bare := node.value).deep_equals(wanted):
            site = partner.site.at(bare)
            message = f"`{site.brief}` is not called, so it does nothing"
            return Report(site, message, [("its counterpart", partner.site)], help="Add `()`.")
    return None


def _count_alike(steps: list[CopyStep]) -> bool:
    """A semaphore counts bytes, so one wait may stand for several smaller copies."""
    first = steps[0].copy
    return run_together([step.call for step in steps]) and all(
        step.copy.name in LOCAL_COPIES and (step.copy is first or _same_size(step.copy, first))
        for step in steps
    )


def _same_size(first: Call, second: Call) -> bool:
    ours, theirs = first.value("dst_ref"), second.value("dst_ref")
    if type(ours) is not Ref or type(theirs) is not Ref or ours.buffer is not theirs.buffer:
        return False
    if ours.index is None or theirs.index is None or ours.shape is None or theirs.shape is None:
        return ours.index == theirs.index == ()
    return len(ours.shape) == len(theirs.shape) and all(map(same, ours.shape, theirs.shape))


def _balance(steps: list[CopyStep]) -> Iterator[Report]:
    running: list[Call] = []
    for at, step in enumerate(steps):
        if not step.waits:
            running.append(step.call)
        elif running:
            running.pop(0)
        else:
            message = "no copy is under way on this semaphore, so this wait never returns"
            notes = [("the semaphore is also used here", one.call.site) for one in steps[:at]]
            yield Report(step.call.site, message, notes, cause="extra-wait")
            return
    if running:
        notes = [("a wait", step.call.site) for step in steps if step.waits]
        message = "more copies start than are awaited on this semaphore"
        yield Report(running[-1].site, message, notes, cause="never-awaited")


def _counts(launch: Launch, semaphore: Buffer) -> Iterator[Report]:
    uses: list[tuple[Ref, tuple[Call, int]]] = []
    for use in launch.events:
        if type(use) is not Call or use.name == "op.view":
            continue
        if semaphore not in map(buffer_of, use.arguments.values):
            continue
        ref, amount = use.value(0), int_of(use.value(1) or Const(1))
        keyword = "value" if use.name in WAITS else "inc"
        is_local = set(use.arguments.keywords) <= {keyword} and use.arguments.exact
        if use.name not in (*WAITS, *SIGNALS) or type(ref) is not Ref or not is_local:
            return
        if amount is None or not 0 < amount < 2**31 or len(use.arguments.positional) > 2:
            return
        uses.append((ref, (use, -amount if use.name in WAITS else amount)))
    for changes in by_slot(uses) or ():
        if run_together([call for call, _ in changes]):
            yield from _sum(changes)


def _sum(changes: list[tuple[Call, int]]) -> Iterator[Report]:
    notes = [("it is also used here", call.site) for call, _ in changes]
    count = 0
    for call, change in changes:
        if count + change < 0:
            message = f"this waits for {-change}, but the semaphore only reaches {count}"
            yield Report(call.site, f"{message}, so it never returns", notes, cause="extra-wait")
            return
        count += change
    if count:
        signalled = sum(change for _, change in changes if change > 0)
        message = f"the semaphore is signalled by {signalled} but awaited by {signalled - count}"
        yield Report(changes[0][0].site, message, notes, cause="leftover-signal")
