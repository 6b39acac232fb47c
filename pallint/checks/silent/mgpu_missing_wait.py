"""A Mosaic GPU copy is not awaited before its result or its source is needed."""

from collections.abc import Callable, Iterator

from pallint.checks.edits import PL, line_after, line_before, own_line, written_in
from pallint.checks.ordering import read_before_wait
from pallint.checks.report import Report, unsafe
from pallint.checks.wording import launch_note
from pallint.findings import Edit, Fix
from pallint.model.events import Call
from pallint.model.imports import spell
from pallint.model.model import Model
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.launcher != "plgpu.kernel" or not launch.is_transparent:
            continue
        calls = [event for event in launch.events if type(event) is Call]
        waits = [call for call in calls if "wait" in call.name or "barrier" in call.name]
        loads = [call for call in calls if call.name == "plgpu.copy_gmem_to_smem"]
        for copy in loads:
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
                message = f"`{early.site.brief}` is read before the copy into it is awaited"
                yield Report(early.site, message, [("the copy starts here", copy.site)], fix)
        stores = [call for call in calls if call.name == "plgpu.copy_smem_to_gmem"]
        may_wait = any(
            call.name == "plgpu.wait_smem_to_gmem" or "emit_pipeline" in call.name for call in calls
        )
        if stores and not may_wait and stores[-1].context.certain:
            site = stores[-1].site
            message = "the kernel may end, and free its SMEM, while this copy is in flight"
            yield Report(
                site,
                message,
                [launch_note(launch)],
                _insert(site, "wait_smem_to_gmem", "0", line_after),
            )


def _insert(
    site: Site, function: str, argument: str, place: Callable[[Site, str], Edit]
) -> Fix | None:
    statement, spelt = own_line(site), spell(site, f"{PL}.mosaic_gpu.{function}")
    if statement is None or spelt is None:
        return None
    return unsafe("Wait for the copy", place(statement, f"{spelt[0]}({argument})"), *spelt[1])
