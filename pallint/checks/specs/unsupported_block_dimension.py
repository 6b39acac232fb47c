"""A block uses a kind of dimension that its launcher does not implement, or has a size of 0."""

from collections.abc import Iterator

from pallint.checks.helpers.blocks import is_floored_to_zero
from pallint.checks.helpers.wording import launch_note, spec_note
from pallint.checks.report import Report
from pallint.model.graph import IndexMap, Launch, name_of
from pallint.model.model import Model
from pallint.model.values import Const, Number, items_of


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        launch, block = run.launch, items_of(run.block) or []
        if launch and launch.context.certain:
            yield from _empty(launch, run)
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


def _empty(launch: Launch, run: IndexMap) -> Iterator[Report]:
    buffers = [each for each in launch.buffers if each.spec is run.spec]
    stores = [a.stored.site or a.site for each in buffers for a in each.accesses if a.stored]
    for axis, (size, site) in enumerate(items_of(run.block) or []):
        if is_floored_to_zero(size) and site and size.origin:
            yield Report(
                size.origin,
                f"`{size.origin.brief}` rounds down to 0, so the block's "
                f"{'size' if axis else 'height'} is 0",
                [
                    (f"dimension {axis} of the block", site),
                    spec_note(run.spec),
                    launch_note(launch),
                ],
                cause="empty",
                replaces=[("store-mismatch", each) for each in stores],
            )
