"""A pipeline's grid has an axis without steps."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.values import int_of, items_of


def check(model: Model) -> Iterator[Report]:
    if model.target.jax_version < (0, 10, 2):
        return
    for launch in model.launches:
        is_checked = launch.launcher in ("pltpu.emit_pipeline", "plgpu.emit_pipeline")
        if not is_checked or not launch.context.certain:
            continue
        for size, site in items_of(launch.value("grid")) or ():
            if (steps := int_of(size)) is not None and steps < 1:
                yield Report(
                    site or launch.site_of("grid"),
                    f"a pipeline needs at least one step along each axis, and this is {steps}",
                    [("the size comes from here", size.origin), launch_note(launch)],
                )
