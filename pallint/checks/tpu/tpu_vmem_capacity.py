"""The blocks and the scratch buffers of a launch cannot fit in VMEM."""

from collections.abc import Iterator

from pallint.catalog.chips import chip
from pallint.checks.blocks import block_bytes, selecting_axes
from pallint.checks.report import Report
from pallint.checks.wording import byte_size, declaration_note, launch_note
from pallint.model.launch import Buffer, Launch
from pallint.model.model import Model
from pallint.model.values import int_of


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if (
            launch.launcher != "pl.pallas_call"
            or not launch.on_tensor_core
            or not launch.context.certain
        ):
            continue
        needs = {
            buffer: _bytes(launch, buffer) for buffer in launch.buffers if buffer.space == "VMEM"
        }
        if not any(needs.values()):
            continue
        name = min(model.target.chips_for("tpu"), key=lambda one: chip(one).vmem)
        room, what = chip(name).vmem, f"a {name} has"
        limit = launch.compiler_option("vmem_limit_bytes")
        if limit and 0 < (stated := int_of(limit.value) or 0) < room:
            room, what = stated, "`vmem_limit_bytes` allows"
        if sum(needs.values()) > room:
            sites = [
                declaration_note(buffer)[1]
                for buffer in sorted(needs, key=lambda one: -needs[one])
                if needs[buffer]
            ]
            yield Report(
                sites[0] or launch.site,
                f"the launch needs at least {byte_size(sum(needs.values()))} of VMEM, "
                f"and {what} {byte_size(room)}",
                [
                    *(("this takes VMEM too", site) for site in sites[1:]),
                    ("the limit", limit.site if limit else None),
                    launch_note(launch),
                ],
            )


def _bytes(launch: Launch, buffer: Buffer) -> int:
    if buffer.role == "scratch":
        return block_bytes(buffer) if buffer.parameter else 0  # scoped ones come and go
    moves = any(
        (int_of(launch.grid[axis]) or 0) > 1 for axis in selecting_axes(buffer) if launch.grid
    )
    if not (moves and buffer.spec):
        return 0  # the compiler may place a whole array as it likes
    return block_bytes(buffer) * (2 if buffer.spec.lacks("pipeline_mode") else 1)
