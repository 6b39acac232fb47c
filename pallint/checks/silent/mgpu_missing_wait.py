"""A Mosaic GPU copy is not awaited before its result or its source is needed."""

from collections.abc import Callable, Iterator

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import line_after, line_before, own_line, written_in
from pallint.checks.helpers.ordering import read_before_wait, unawaited_read
from pallint.checks.helpers.slots import are_apart
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.findings import Edit, Fix
from pallint.model.graph import Call, Launch
from pallint.model.model import Model
from pallint.model.values import int_of
from pallint.names.imports import spell
from pallint.phrases import counted
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.launcher == "plgpu.kernel" and launch.is_transparent:
            calls = [event for event in launch.events if type(event) is Call]
            yield from _early_reads(launch, calls)
            yield from _early_end(launch, calls)


def _early_reads(launch: Launch, calls: list[Call]) -> Iterator[Report]:
    every_wait = [call for call in calls if "wait" in call.name or "barrier" in call.name]
    # Another thread may wait for the copy, and pass the news on through a barrier of its own.
    is_alone = launch.lacks("num_threads") and all(
        call.context.launch is launch and not call.context.detached for call in calls
    )
    for copy in calls:
        if copy.name != "plgpu.copy_gmem_to_smem":
            continue
        is_local = is_alone and copy.lacks("collective_axes")
        waits = [wait for wait in every_wait if not (is_local and _is_for_another(wait, copy))]
        if early := read_before_wait(launch, copy, copy.value("dst"), waits):
            barrier = written_in(copy, copy.item("barrier"))
            # A wait that comes too late has to be moved: a second one would never return.
            is_awaited = any(wait.name == "plgpu.barrier_wait" for wait in waits)
            is_nearby = not is_awaited and early.site.chunk is copy.site.chunk
            fix = (
                _insert(early.site, "barrier_wait", barrier.text, line_before)
                if barrier and is_nearby
                else None
            )
            notes = [("the copy starts here", copy.site)]
            yield Report(early.site, unawaited_read(early), notes, fix, cause="read-in-flight")


def _is_for_another(wait: Call, copy: Call) -> bool:
    is_plain = wait.name == "plgpu.barrier_wait"
    return is_plain and are_apart(wait.value("barrier"), copy.value("barrier"))


def _early_end(launch: Launch, calls: list[Call]) -> Iterator[Report]:
    stores = [call for call in calls if call.name == "plgpu.copy_smem_to_gmem"]
    if not stores or not stores[-1].context.certain:
        return
    last, waits = stores[-1], [call for call in calls if call.name == "plgpu.wait_smem_to_gmem"]
    # An empty group pushes the last copy out of the newest `n`, which a wait leaves running.
    if any("emit_pipeline" in call.name or (waits and "_group" in call.name) for call in calls):
        return
    counts = {wait: int_of(wait.value(0) or wait.value("n")) for wait in waits}
    later = [wait for wait in waits if calls.index(wait) > calls.index(last)]
    # In a loop, a wait that is written before the copy also runs after it.
    if not all(counts[wait] for wait in (waits if _may_repeat(last) else later)):
        return
    if later:
        site = later[-1].site
        message = f"this wait leaves {counted(counts[later[-1]] or 0, 'copy', 'copies')} in flight"
        notes = [("the last copy", last.site), launch_note(launch)]
        fix = _insert(site, "wait_smem_to_gmem", "0", line_after)
        message += ", and then the kernel may end and free its SMEM"
        yield Report(site, message, notes, fix, cause="exit-in-flight")
    else:
        message = "the kernel may end, and free its SMEM, while this copy is in flight"
        fix = _insert(last.site, "wait_smem_to_gmem", "0", line_after)
        yield Report(last.site, message, [launch_note(launch)], fix, cause="exit-in-flight")


def _may_repeat(call: Call) -> bool:
    return bool(call.context.traced_guards("loop", "for"))


def _insert(
    site: Site, function: str, argument: str, place: Callable[[Site, str], Edit]
) -> Fix | None:
    statement, spelt = own_line(site), spell(site, f"{PALLAS}.mosaic_gpu.{function}")
    if statement is None or spelt is None:
        return None
    return unsafe("Wait for the copy", place(statement, f"{spelt[0]}({argument})"), *spelt[1])
