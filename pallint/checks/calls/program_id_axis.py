"""`program_id` or `num_programs` asks for an axis that the grid does not have."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note, setting_note
from pallint.checks.report import Report
from pallint.model.graph import Call, Launch
from pallint.model.model import Model
from pallint.model.values import int_of
from pallint.phrases import counted

CALLS = ("pl.program_id", "pl.num_programs")


def check(model: Model) -> Iterator[Report]:
    for call in model.calls(*CALLS):
        run, axis = call.context.index_map, int_of(call.value("axis"))
        launch = run.launch if run else call.context.launch
        if launch is None or launch.launcher != "pl.pallas_call" or axis is None:
            continue
        notes = [setting_note(launch, "grid", "the grid"), launch_note(launch)]
        if run and call.name == "pl.program_id" and launch.on_tensor_core:
            message = "a TPU index map cannot call `program_id`"
            yield Report(
                call.site, message, notes, help="Use the map's own argument for that axis."
            )
        elif axis < 0 and launch.on_tensor_core and call.name == "pl.program_id":
            yield Report(call.site_of("axis"), "on TPU, a grid axis cannot be negative", notes)
        elif launch.grid is not None and axis >= len(launch.grid) and _is_reached(call, launch):
            has = (
                f"a grid of {counted(len(launch.grid), 'axis', 'axes')}"
                if launch.grid
                else "no grid"
            )
            yield Report(
                call.site_of("axis"), f"there is no axis {axis}: the launch has {has}", notes
            )


def _is_reached(call: Call, launch: Launch) -> bool:
    """A kernel that serves grids of several ranks tests which one it has."""
    return call.context._replace(guards=call.context.guards[len(launch.context.guards) :]).certain
