"""Actors, steps and regions as they appear in a witness."""

import linecache
import re
from collections.abc import Sequence

from ...compat.ops import AxisKey, Op, Ref
from ...machine.actors import Actor, Counter, Event, LoopPosition
from ...machine.buffers import Buffer
from ...machine.cells import Box
from ...machine.run import Run
from ...machine.taint import Region
from ...machine.topology import SECOND_CORE

_LONGEST_QUOTE = 48


def source_text(op: Op) -> str:
    """Returns the expression that made an op, as its author wrote it. Empty if that is long."""
    at = op.location
    if at is None or at.end_row != at.row or at.column is None or op.is_internal:
        return ""
    written = linecache.getline(at.filename, at.row).encode()[at.column : at.end_column]
    return written.decode(errors="replace") if len(written) <= _LONGEST_QUOTE else ""


def step_text(point: Sequence[int]) -> str:
    return f"grid step ({', '.join(map(str, point))})" if point else "the kernel"


def loop_position_text(loop_position: LoopPosition | None) -> str:
    if loop_position is None or loop_position.loop is None:
        return step_text(loop_position.point if loop_position else ())
    kind = "pipeline step" if loop_position.loop.in_pipeline else "loop iteration"
    return f"{kind} {loop_position.round}" + (
        f" of {step_text(loop_position.point)}" if loop_position.point else ""
    )


def position_text(run: Run, position: dict[AxisKey, int]) -> str:
    """Empty where there is only one core or thread."""
    kinds = {
        "warpgroup": run.axes_of_kind("thread"),
        "cluster block": run.axes_of_kind("cluster"),
        "subcore" if run.launch.on_sparse_core else "core": (
            *run.axes_of_kind("core"),
            SECOND_CORE,
        ),
        "device": tuple(run.launch.devices),
    }
    names = []
    for noun, axes in kinds.items():
        own = [position[axis] for axis in axes if axis in position and run.sizes.get(axis) != 1]
        names += [f"{noun} {own[0] if len(own) == 1 else tuple(own)}"] if own else []
    return " of ".join(names)


def actor_text(run: Run, actor: Actor) -> str:
    warp = f"warp {actor.parent.warps.index(actor)}" if actor.parent else ""
    return " of ".join(filter(None, (warp, position_text(run, actor.position))))


def who(run: Run, event: Event) -> str:
    """The subject of a sentence about an event."""
    actor, loop_position = actor_text(run, event.actor), event.loop_position
    if actor and (loop_position.point or loop_position.loop):
        return f"{actor}, in {loop_position_text(loop_position)},"
    return actor or loop_position_text(loop_position)


def unit(axis: int, rank: int) -> str:
    if rank == 1:
        return "elements"
    return {rank - 2: "rows", rank - 1: "columns"}.get(axis, f"axis-{axis} entries")


def span_text(start: int, stop: int, axis: int, shape: Sequence[int]) -> str:
    return f"{unit(axis, len(shape))} {start}:{stop}"


def ref_text(ref: Ref, box: Sequence[range] = (), shape: Sequence[int] = ()) -> str:
    """Its name, with an index unless the box is all of it."""
    parts = [
        ":" if len(span) == size else f"{span.start}:{span.stop}"
        for span, size in zip(box, shape, strict=True)
    ]
    if " " in ref.name:  # a description, for want of a name
        return ref.name
    return f"`{ref.name}`" if set(parts) <= {":"} else f"`{ref.name}[{', '.join(parts)}]`"


def part_text(buffer: Buffer, box: Box) -> str:
    """A box of a buffer, in terms of its whole array."""
    return ref_text(buffer.ref, buffer.in_array(box), buffer.array_shape)


def counter_text(counter: Counter) -> str:
    ref = counter.ref
    if counter.name is not None:
        return f"named barrier {counter.name}"
    if ref is None:
        return "the other subcores"
    return re.sub(r"(\d+):\d+", r"\1", ref_text(ref, counter.box, ref.shape))  # it is one element


def stray_axis(region: Region) -> int:
    spans = enumerate(zip(region.box, region.shape, strict=True))
    return next((axis for axis, (s, size) in spans if s and (s[0] < 0 or s[-1] >= size)), 0)


def beyond_text(region: Region) -> str:
    """How a region leaves its ref."""
    axis, (ref, box, shape) = stray_axis(region), region
    named = span_text(box[axis].start, box[axis][-1] + 1, axis, shape)
    return f"{named} of {ref_text(ref)}, which has {shape[axis]}"
