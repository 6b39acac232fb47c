"""A kernel computes on a ref that lies in HBM."""

from collections.abc import Iterator

from pallint.checks.helpers.blocks import has_steps, selecting_axes
from pallint.checks.helpers.wording import launch_note, ref_notes
from pallint.checks.report import Report
from pallint.model.graph import Buffer, Launch
from pallint.model.model import Model
from pallint.model.shapes import differ


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if not launch.on_tensor_core or launch.is_pipeline:
            continue
        for buffer in launch.with_role("input", "output"):
            if buffer.space == "ANY":
                yield from _buffer(launch, buffer)


def _buffer(launch: Launch, buffer: Buffer) -> Iterator[Report]:
    spec = buffer.spec
    is_partial = differ(buffer.shape, buffer.array_shape) or any(
        has_steps(launch, axis) for axis in selecting_axes(buffer)
    )
    if spec and is_partial and launch.context.certain:
        message = "a block in `ANY` memory must be the whole array"
        yield Report(
            spec.site_of("block_shape"),
            message,
            [launch_note(launch)],
            help="Drop the block shape and the index map, or the `memory_space`.",
        )
    for access in buffer.accesses:
        if access.index is not None and access.context.certain:
            verb = "stored to" if access.writes else "loaded"
            message = f"`{access.site.brief}` lies in HBM, which cannot be {verb} directly"
            yield Report(access.site, message, ref_notes(access.ref, access.context))
