"""A kernel has the barrier semaphore without a `collective_id`, or the reverse."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import Call
from pallint.model.model import Model
from pallint.model.values import int_of


def check(model: Model) -> Iterator[Report]:
    if model.mentions("auto_assign_collective_ids", "AUTO_ASSIGN_COLLECTIVE_IDS"):
        return
    for launch in model.launches:
        if launch.is_pipeline or not launch.on_tensor_core:
            continue
        calls = [event for event in launch.events if type(event) is Call]
        uses = [call for call in calls if call.name == "pltpu.get_barrier_semaphore"]
        given = launch.compiler_option("collective_id")
        if launch.lacks_compiler_option("collective_id"):
            for use in uses:
                if use.context.certain and not use.arguments.values:
                    message = "the barrier semaphore needs a `collective_id` in `compiler_params`"
                    yield Report(use.site, message, [launch_note(launch)])
        elif given and int_of(given.value) is not None and not uses and launch.is_transparent:
            is_allowed = not launch.lacks_compiler_option(
                "allow_collective_id_without_custom_barrier"
            )
            if not is_allowed and launch.context.certain:
                message = (
                    "`collective_id` is set, but the kernel never asks for the barrier semaphore"
                )
                yield Report(given.site or launch.site, message, [launch_note(launch)])
