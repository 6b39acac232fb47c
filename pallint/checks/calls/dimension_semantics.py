"""`dimension_semantics` does not describe the grid."""

from collections.abc import Iterator

from pallint.checks.grading import graded
from pallint.checks.helpers.wording import launch_note, setting_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Launch
from pallint.model.model import Model
from pallint.model.values import items_of, str_of
from pallint.phrases import counted
from pallint.source.site import Site

_NAMES = ("parallel", "arbitrary", "core_parallel", "subcore_parallel")


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        given = launch.compiler_option("dimension_semantics")
        if given is None or not launch.on_tensor_core or launch.launcher != "pl.pallas_call":
            continue
        site, entries = given.site or launch.site, items_of(given.value)
        notes = [setting_note(launch, "grid", "the grid"), launch_note(launch)]
        if str_of(given.value) is not None:
            message = "`dimension_semantics` is a string, not a tuple with one name for each axis"
            yield Report(site, message, notes, _fix(launch, site))
        elif entries and launch.grid is not None and len(entries) != len(launch.grid):
            count, axes = (
                counted(len(entries), "entry", "entries"),
                counted(len(launch.grid), "axis", "axes"),
            )
            yield Report(site, f"`dimension_semantics` has {count} for a grid of {axes}", notes)
        for value, where in entries or ():
            if (name := str_of(value)) is not None and name not in _NAMES:
                message = f'an axis is "parallel" or "arbitrary" on TPU, not "{name}"'
                yield Report(where or site, message, [launch_note(launch)])


def _fix(launch: Launch, site: Site) -> Fix | None:
    if launch.grid is None or len(launch.grid) != 1:
        return None
    is_bracketed = site.span != site.outer_span
    edit = site.replace(f"{site.text}," if is_bracketed else f"({site.text},)")
    return graded("Make it a tuple", site, [edit], written=[site], changed=[site])
