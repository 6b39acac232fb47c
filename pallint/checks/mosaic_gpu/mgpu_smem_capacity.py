"""A kernel needs more shared memory than the GPU has."""

from collections.abc import Iterator

from pallint.catalog.chips import chips_for
from pallint.checks.helpers.blocks import block_bytes
from pallint.checks.helpers.wording import declaration_note, launch_note
from pallint.checks.report import Report
from pallint.model.graph import Buffer, Launch
from pallint.model.model import Model
from pallint.model.shapes import element_count
from pallint.model.values import int_of
from pallint.worker.sizes import size_text


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.backend != "mosaic-gpu" or not launch.context.certain:
            continue
        needs = {
            buffer: size
            for one in launch.lineage
            for buffer in one.buffers
            if (size := _bytes(one, buffer))
        }
        if not needs:
            continue
        chip = min(chips_for(model.target, "mosaic-gpu"), key=lambda one: one.shared_memory)
        total, room = sum(needs.values()), chip.shared_memory
        if total > room:
            sites = [
                declaration_note(buffer)[1] for buffer in sorted(needs, key=lambda one: -needs[one])
            ]
            yield Report(
                sites[0] or launch.site,
                f"the kernel needs at least {size_text(total)} of shared memory, "
                f"and the {chip.name} has {size_text(room)}",
                [
                    *(("this takes shared memory too", site) for site in sites[1:]),
                    launch_note(launch),
                ],
            )


def _bytes(launch: Launch, buffer: Buffer) -> int:
    if buffer.space != "SMEM" or buffer.parameter is None:
        return 0
    if buffer.role == "scratch" or not launch.is_pipeline:
        return block_bytes(buffer)
    stages = min(int_of(launch.value("max_concurrent_steps")) or 1, element_count(launch.grid) or 1)
    return block_bytes(buffer) * stages
