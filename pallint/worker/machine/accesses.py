"""Loads and stores: their bounds, and the marks, numbers and dependencies that they move."""

import math
from collections.abc import Hashable
from typing import Literal, NamedTuple

import numpy as np

from ..compat.ops import Array, Op
from .actors import Actor, Task
from .buffers import Buffer, Content
from .cells import Box, clip, compact, contains
from .dataflow import SCALARS
from .events import Access, Lost, Overrun
from .paths import ResolvedView
from .run import Run
from .taint import Origin, Region, either, some
from .values import Value


class AccessMode(NamedTuple):
    """How an access is made."""

    task: Task | None = None
    lanes: tuple[Hashable, ...] = ()
    is_atomic: bool = False


PLAIN = AccessMode()


class _Touch(NamedTuple):
    box: Box  # inside the buffer
    mask: Array | None
    is_sure: bool  # that it touches just these elements
    beyond: Region | None


def region_of(run: Run, buffer: Buffer, box: Box) -> Region:
    """A box as the kernel sees it, without the axes that the block squeezes."""
    operand = run.operands.get(buffer.ref)
    axes = [at for at in range(len(box)) if not (operand and operand.block[at].squeezed)]
    return Region(buffer.ref, tuple(box[a] for a in axes), tuple(buffer.shape[a] for a in axes))


def beyond(run: Run, resolved: ResolvedView, box: Box) -> Region | None:
    """The box, if it leaves its buffer."""
    buffer, view = resolved.buffer, resolved.view
    if view.beyond is not None:
        return Region(buffer.ref, *view.beyond)
    for axis, (span, size) in enumerate(zip(box, buffer.shape, strict=False)):
        if span and (span.start < 0 or span[-1] >= size) and axis not in view.unplaced:
            return region_of(run, buffer, box) if all(box) else None
    return None


def _touch(
    run: Run, actor: Actor, op: Op, resolved: ResolvedView, mask: Value | None
) -> _Touch | None:
    """None if it touches nothing."""
    buffer, view = resolved.buffer, resolved.view
    if mask is None and not buffer.is_stray and (reach := view.reach_inside(buffer.whole)):
        return tuple.__new__(_Touch, (*reach, None))
    box, selected, is_exact = view.reach(None if mask is None else mask.data)
    if not all(box) or 0 in view.shape:
        return None
    is_known = mask is None or (mask.data is not None and not view.unplaced)
    outside = beyond(run, resolved, box)
    if (outside or buffer.is_stray) and not (is_known and run.is_sure(actor)):
        source = 0 if mask is None else mask.source
        run.lose(Lost(op, "whether this stays inside its ref", source=source), actor)
    elif buffer.is_stray:
        region = region_of(run, buffer, box)
        run.events.append(Overrun(*actor.stamp(op), buffer, region, "uses", "block"))
    if outside is None and not view.unplaced:
        return _Touch(box, selected, is_known and is_exact, None)
    box = clip(box, buffer.whole)
    box = box if all(box) else buffer.whole
    return _Touch(box, None, False, outside if is_known and run.is_sure(actor) else None)


def _record(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    touch: _Touch,
    kind: Literal["read", "write"],
    mode: AccessMode,
    content: tuple[int, int],
) -> None:
    access = Access(
        *actor.stamp(op),
        resolved.buffer,
        touch.box,
        touch.mask,
        "atomic" if mode.is_atomic else kind,
        touch.is_sure and run.is_sure(actor),
        not resolved.view.unplaced and touch.beyond is None,
        resolved.is_steered,
        mode.task,
        *content,
        mode.lanes,
    )
    run.events.append(access)
    if resolved.union is not None:
        run.events.append(_in_union(access, *resolved.union))


def _in_union(access: Access, union: Buffer, start: int) -> Access:
    """The bytes of SMEM or the columns of TMEM that an access to a member may touch."""
    member, is_tmem = access.buffer, union.ref.space == "tmem"
    axis = len(member.shape) - 1 if is_tmem else 0
    bits = member.ref.bits * (1 if is_tmem else math.prod(member.shape[1:]))
    span, unit = access.box[axis], 32 if is_tmem else 8
    reached = range(start + span.start * bits // unit, start - (-span.stop * bits // unit))
    others = [each for at, each in enumerate(access.box) if at != axis]
    is_whole = others == [each for at, each in enumerate(member.whole) if at != axis]
    fields = access.actor, access.time, access.after, access.op, access.loop_position
    return Access(
        *fields,
        union,
        (*union.whole[:-1], reached),
        None,
        access.kind,
        access.is_sure and is_whole,
        access.is_placed,
        access.is_steered,
        access.task,
        access.source,
        access.content,
        (*access.lanes, member),
    )


def load(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    mode: AccessMode = PLAIN,
    mask: Value | None = None,
    other: Value | None = None,
) -> Value:
    buffer, view, flow = resolved.buffer, resolved.view, run.flow
    if (touch := _touch(run, actor, op, resolved, mask)) is None:
        return _masked(run, actor, op, resolved, Value(), mask, other)
    if touch.beyond is not None:
        return _load_beyond(run, actor, op, resolved, touch.beyond)
    box, ref = touch.box, buffer.ref
    source, digest = buffer.parts.read(flow, box)
    if ref.role in ("input", "prefetch") or (ref.role == "output" and run.operands[ref].is_aliased):
        part = buffer.offset, box, *[buffer.owner[axis] for axis in run.launch.devices]
        source = flow.join(source, flow.load(ref, part))
        digest = hash((digest, ref, part, *map(np.ndarray.tobytes, view.points or ())))
    if view.unplaced:
        digest = len(run.events)  # like no other
    _record(run, actor, op, resolved, touch, "read", mode, (source, digest))
    if not run.is_sure(actor):
        flow.used.add(source)
    marks = None if buffer.cells.is_clean else _marks(run, actor, op, resolved, touch)
    numbers = _numbers(resolved, touch, marks) if touch.is_sure and view.bits == ref.bits else None
    if numbers is not None and numbers.shape:  # equal entries of a table lead to equal values
        digest = hash((numbers.shape, numbers.tobytes()))
    if numbers is not None and buffer.numbers.are_given and not flow.has_input[source]:
        source = flow.join(source, SCALARS)
    value = tuple.__new__(Value, (numbers, marks, source, digest))
    return value if mask is None else _masked(run, actor, op, resolved, value, mask, other)


def _load_beyond(run: Run, actor: Actor, op: Op, resolved: ResolvedView, region: Region) -> Value:
    # Kernels fetch the next item ahead of time, and ignore it or mask it after the last.
    may_be_dropped = run.launch.backend == "tpu" and run.consumed.isdisjoint(op.results)
    if op.results and (not resolved.view.shape or may_be_dropped):
        origin = Origin("range", resolved.buffer.ref, region, actor.loop_position).passing(
            "load", op
        )
        return Value(None, run.origins.uniform(origin, len(resolved.view.shape)))
    run.events.append(Overrun(*actor.stamp(op), resolved.buffer, region, "reads"))
    return Value()


def _numbers(resolved: ResolvedView, touch: _Touch, marks: Array | None) -> Array | None:
    """They are known if each one is, that is neither masked nor tainted."""
    if not resolved.view.shape and resolved.view.points is None:
        return resolved.buffer.numbers.scalar(touch.box)
    if (found := resolved.buffer.numbers.read(touch.box)) is None:
        return None
    values, known = found
    known = known if touch.mask is None else known | ~touch.mask
    if not known.all():
        excused = marks is not None and known.any()
        if not excused or not (resolved.view.from_buffer(known, touch.box) | (marks != 0)).all():
            return None
    return resolved.view.from_buffer(values, touch.box)


def _marks(run: Run, actor: Actor, op: Op, resolved: ResolvedView, touch: _Touch) -> Array | None:
    buffer, view = resolved.buffer, resolved.view

    def witnessed(origin: Origin) -> Origin:
        if origin.first("load") or op.in_pipeline:
            return origin
        region = origin.region or region_of(run, buffer, touch.box)
        is_finite = buffer.ref.is_integer and view.bits == buffer.ref.bits
        return origin._replace(
            region=region, loop_position=actor.loop_position, is_finite=is_finite
        ).passing("load", op)

    marks = run.origins.change(buffer.cells.read(touch.box), witnessed)
    if marks is None or (not touch.is_sure and not marks.all()):
        return None
    if not touch.is_sure:
        return marks.max(keepdims=True).reshape((1,) * len(view.shape))
    return some(compact(view.from_buffer(marks, touch.box)))


def _masked(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    value: Value,
    mask: Value | None,
    other: Value | None,
) -> Value:
    if mask is None or (mask.data is not None and mask.data.all()):
        return value
    source = run.flow.join(value.source, other.source if other else 0)
    digest = hash((value.digest, mask.digest))
    if mask.data is None:
        return Value(None, None, source, digest)
    filler: Array | int = 0 if other is None or other.taint is None else other.taint
    if other is None:
        ref = resolved.buffer.ref
        origin = Origin("masked", ref, None, actor.loop_position, is_finite=ref.is_integer)
        filler = run.origins.mark(origin.passing("load", op))
    marks = np.where(mask.data, 0 if value.taint is None else value.taint, filler)
    data = None
    if (
        other is not None
        and other.data is not None
        and (value.data is not None or not mask.data.any())
    ):
        data = np.where(mask.data, 0 if value.data is None else value.data, other.data)
    return Value(data, some(marks.astype(np.int32)), source, digest)


def store(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    value: Value,
    mode: AccessMode = PLAIN,
    mask: Value | None = None,
) -> None:
    buffer, view, flow = resolved.buffer, resolved.view, run.flow
    run.taints += value.taint is not None
    if resolved.is_steered or (mask is not None and flow.has_input[mask.source]):
        run.steered.add(op)
    if (touch := _touch(run, actor, op, resolved, mask)) is None:
        return
    box, selected = touch.box, None if mask is None else mask.data
    if touch.beyond is not None:
        run.events.append(Overrun(*actor.stamp(op), buffer, touch.beyond, "writes"))
        run.untrack(buffer)  # what follows from missing the right elements is no news
    elif buffer.valid != buffer.whole and buffer.in_place and not buffer.is_stray:
        _check_padding(run, actor, op, buffer, touch)
    is_sure = touch.is_sure and run.is_sure(actor)
    source, digest = flow.node(value.source), value.digest
    if value.data is not None:
        digest = hash((compact(value.data) if value.data.ndim else value.data).tobytes())
    _record(run, actor, op, resolved, touch, "write", mode, (source, digest))
    if not is_sure or touch.mask is not None or mode.is_atomic or not buffer.is_tracked:
        flow.used.add(source)
        old = buffer.parts.read(flow, box)
        source, digest = flow.join(source, old.source), hash((digest, old.digest))
    buffer.parts.write(flow, box, Content(source, digest))
    if not buffer.is_tracked:
        return
    if value.taint is not None or not buffer.cells.is_clean:
        _mark(run, actor, op, resolved, touch, value.taint, mask)
    is_known = is_sure and value.data is not None and view.bits == buffer.ref.bits
    if is_known and value.data is not None and buffer.ref.is_integer:
        buffer.numbers.write(box, view.to_buffer(value.data, box, selected), touch.mask)
        buffer.numbers.are_given |= flow.has_input[value.source]
    else:
        buffer.numbers.write(box, None, touch.mask)


def _mark(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    touch: _Touch,
    taint: Array | None,
    mask: Value | None,
) -> None:
    cells, name = resolved.buffer.cells, resolved.buffer.ref.name
    marks = run.origins.passing(taint, "store", op)
    is_sure = touch.is_sure and run.is_sure(actor)
    if marks is not None and touch.is_sure:
        marks = resolved.view.to_buffer(marks, touch.box, None if mask is None else mask.data)
    elif marks is not None:
        marks = marks.max().reshape((1,) * len(touch.box)) if marks.all() else None
    unchecked = f"whether `{name}` is written before it is used"
    if (
        not is_sure
        and marks is None
        and not resolved.view.unplaced
        and cells.read(touch.box) is not None
    ):
        run.lose(Lost(op, unchecked, source=0 if mask is None else mask.source), actor)
    if not cells.write(touch.box, marks, touch.mask, is_sure):
        run.lose(
            Lost(op, unchecked, "it is written in too many small pieces", is_limit=True), actor
        )


def _check_padding(run: Run, actor: Actor, op: Op, buffer: Buffer, touch: _Touch) -> None:
    """Triton does not clip a ragged block: its padding is the next row, or another array."""
    if contains(buffer.valid, touch.box):
        return
    if touch.is_sure and run.is_sure(actor):
        region = Region(buffer.ref, buffer.in_array(touch.box), buffer.array_shape)
        run.events.append(Overrun(*actor.stamp(op), buffer, region, "writes", "padding"))
    else:
        run.lose(Lost(op, "whether this stays inside its array"), actor)


def update(
    run: Run,
    actor: Actor,
    op: Op,
    resolved: ResolvedView,
    value: Value,
    mode: AccessMode = PLAIN,
    mask: Value | None = None,
) -> Value:
    """Combines a value with what the ref holds, which it returns."""
    old = load(run, actor, op, resolved, mode, mask, Value())
    source, digest = run.flow.join(old.source, value.source), hash((old.digest, value.digest))
    data = None
    if old.data is not None and value.data is not None and not mode.is_atomic:
        data = np.asarray(old.data + value.data) if resolved.view.points is None else None
    store(
        run,
        actor,
        op,
        resolved,
        Value(data, either(old.taint, value.taint), source, digest),
        mode,
        mask,
    )
    return old._replace(data=None)


def fill(run: Run, actor: Actor, resolved: ResolvedView, origin: Origin | None) -> None:
    """Taints a view, or makes it good, with no access."""
    buffer, view = resolved.buffer, resolved.view
    if buffer.is_tracked and (view.is_box or origin is None):
        box = clip(view.reach().box, buffer.whole)
        marks = origin and run.origins.uniform(origin, len(box))
        buffer.cells.write(box, marks, None, run.is_sure(actor))
        buffer.numbers.write(box, None)
