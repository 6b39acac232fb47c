"""A block uses a kind of dimension that its launcher does not implement."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.graph import name_of
from pallint.model.model import Model
from pallint.model.values import Const, Number, items_of


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        launch, block = run.launch, items_of(run.block) or []
        if launch is None or launch.launcher == "pltpu.emit_pipeline" or launch.sparse_core:
            continue
        elements = [item for item in block if name_of(item.value) == "pl.Element"]
        is_mixed = any(isinstance(size, Const | Number) and size.kind for size, _ in block)
        for size, site in block:
            if name_of(size) == "pl.BoundedSlice":
                message = f"`{launch.site.brief}` does not take a `BoundedSlice` dimension"
                yield Report(site or run.spec.site, message, [launch_note(launch)])
        if elements and is_mixed and launch.backend == "tpu":
            message = "on TPU, a block with one `Element` dimension needs them all to be `Element`"
            yield Report(elements[0].site or run.spec.site, message, [launch_note(launch)])
