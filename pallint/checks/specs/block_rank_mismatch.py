"""A block shape has another rank than its array."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.shapes import show
from pallint.model.values import items_of
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.launcher != "pl.pallas_call" or not launch.context.certain:
            continue
        for buffer in launch.with_role("input", "output"):
            spec, shape = buffer.spec, buffer.array_shape
            block = items_of(spec.value("block_shape")) if spec else None
            if spec and block is not None and shape is not None and len(block) != len(shape):
                array = buffer.declared.site if buffer.declared else None
                yield Report(
                    spec.site_of("block_shape"),
                    f"the block has {counted(len(block), 'dimension')}, "
                    f"but its {buffer.role} has {len(shape)}: {show(shape)}",
                    [("the array", array), launch_note(launch)],
                )
