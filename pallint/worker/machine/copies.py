"""Asynchronous copies. Each takes effect at once, and its accesses last until it is awaited."""

from collections.abc import Hashable
from dataclasses import replace

from ..compat import ops
from ..compat.ops import Op
from . import accesses, counting, paths
from .accesses import AccessMode
from .actors import Actor, Task
from .cells import clip, contains, within
from .events import Delivered, Lost, Overrun, Verb
from .paths import ResolvedView
from .run import Run
from .taint import Origin, Region
from .values import Value
from .views import Stretch

_TILE_LANES = 128


def _transfer(
    run: Run,
    actor: Actor,
    op: Op,
    ends: tuple[ResolvedView, ResolvedView],
    tasks: tuple[Task, Task],
    adds: bool,
) -> None:
    source, target = ends
    chosen = source.view.chosen if target.view.chosen is None else target.view.chosen
    mask = None if chosen is None else Value(chosen)
    value = accesses.load(run, actor, op, source, AccessMode(tasks[0]), mask, Value())
    if source.view.shape != target.view.shape:
        value = value._replace(data=None, taint=None)
    write = accesses.update if adds else accesses.store
    write(run, actor, op, target, value, AccessMode(tasks[1], is_atomic=adds), mask)
    operand = run.operands.get(target.buffer.ref)
    if operand and target.buffer.in_place and (operand.role == "output" or operand.is_aliased):
        run.events.append(Delivered(value.source, (target.buffer, target.view.box)))


def _clipped(source: ResolvedView, target: ResolvedView) -> tuple[ResolvedView, ResolvedView]:
    """Both ends of a copy, without the elements that either buffer lacks."""
    if _is_inside(source) and _is_inside(target):
        return source, target
    if not (source.view.is_box and target.view.is_box and source.view.shape == target.view.shape):
        return _somewhere(source), _somewhere(target)
    spans = [range(size or 0) for size in source.view.shape]
    for buffer, view, *_ in (source, target):
        for own, axis in enumerate(view.axes):
            if axis is not None:
                (part,) = within(clip((view.box[axis],), (buffer.whole[axis],)), (view.box[axis],))
                (spans[own],) = clip((spans[own],), (range(part.start, part.stop),))
    parts = [Stretch(span.start, len(span), 1) for span in spans]
    left, right = (
        resolved._replace(view=resolved.view.indexed(parts)) for resolved in (source, target)
    )
    return _somewhere(left), _somewhere(right)


def _is_inside(resolved: ResolvedView) -> bool:
    view, whole = resolved.view, resolved.buffer.whole
    return bool(view.reach_inside(whole)) or contains(whole, view.reach().box)


def _somewhere(resolved: ResolvedView) -> ResolvedView:
    return (
        resolved
        if _is_inside(resolved)
        else resolved._replace(view=resolved.view.anywhere(resolved.view.shape))
    )


def _misses(resolved: ResolvedView) -> bool:
    """Whether a view lies wholly outside its buffer."""
    box = resolved.view.reach().box
    return not resolved.view.unplaced and all(box) and not all(clip(box, resolved.buffer.whole))


def _within_tile(resolved: ResolvedView) -> bool:
    """Arrays are padded to whole tiles, and a copy may run on to the end of the last one."""
    box = resolved.view.reach().box
    tiles = [1] * len(box) + [32 * 8 // max(resolved.view.bits, 8), _TILE_LANES]
    spans = zip(box, resolved.buffer.shape, tiles[len(tiles) - len(box) :], strict=True)
    return all(not s or (0 <= s[0] < n and s[-1] < -(-n // tile) * tile) for s, n, tile in spans)


def _pad_slot(run: Run, actor: Actor, source: ResolvedView, target: ResolvedView) -> None:
    """A pipeline fetches only part of a ragged block. The rest of the slot is padding."""
    slots, array = target.buffer, source.buffer
    are_boxes = source.view.is_box and target.view.is_box
    # The slots of 1-D blocks lie end to end, so their buffer does not show how long each is.
    if not are_boxes or len(source.view.axes) != len(target.view.axes) or len(slots.shape) == 1:
        return
    for axis, slot_axis in zip(source.view.axes, target.view.axes, strict=True):
        if axis is None or slot_axis is None:
            continue
        box, stop = source.view.box, source.view.box[axis].start + slots.shape[slot_axis]
        if stop > array.shape[axis]:
            padding = (*box[:axis], range(array.shape[axis], stop), *box[axis + 1 :])
            origin = Origin("padding", slots.ref, Region(array.ref, padding, array.shape))
            pairs = enumerate(zip(slots.whole, target.view.box, strict=True))
            slot = tuple(whole if at in target.view.axes else own for at, (whole, own) in pairs)
            accesses.fill(run, actor, target._replace(view=replace(target.view, box=slot)), origin)


def _ragged_in_reshaped(
    run: Run, actor: Actor, source: ResolvedView, target: ResolvedView
) -> tuple[ResolvedView, ResolvedView]:
    """Returns both ends of a pipeline's copy without the padding of a reshaped array."""
    if source.view.beyond:
        region = Region(source.buffer.ref, *source.view.beyond)
        accesses.fill(run, actor, target, Origin("padding", target.buffer.ref, region))
    inside = source.view.inside or target.view.inside
    parts = [Stretch(0, size, 1) for size in inside.shape] if inside else []
    left, right = (
        s._replace(view=s.view.inside or s.view.indexed(parts)) for s in (source, target)
    )
    return left, right


def dma(run: Run, actor: Actor, op: Op, action: ops.Dma) -> None:
    reading = Task(op)
    writing = Task(op, reading)

    def find(path: ops.Path) -> ResolvedView:
        lists = [paths.find(run, actor, op, each) for each in path.lists]
        indices = [accesses.load(run, actor, op, each, AccessMode(reading)) for each in lists]
        return paths.find(run, actor, op, path, indices)

    source, target = ends = find(action.source), find(action.target)
    if not (_is_inside(source) and _is_inside(target)):
        is_ragged = op.in_pipeline and not _misses(source) and not _misses(target)
        if is_ragged or (_within_tile(source) and _within_tile(target)):
            ends = _clipped(source, target)
    if op.in_pipeline and source.buffer.ref.is_global and not _misses(source):
        _pad_slot(run, actor, source, target)
    if op.in_pipeline and (source.view.inside or target.view.inside):
        ends = _ragged_in_reshaped(run, actor, source, target)
    _transfer(run, actor, op, ends, (reading, writing), bool(action.combiner))
    if op.in_pipeline and source.buffer.ref.is_internal and target.buffer.ref.role == "output":
        _retire(run, actor, op, action, ends[0])
    if run.launch.on_sparse_core and not action.target.detours:
        writing.stream = reading.stream = actor  # its engine is taken to report copies in order
    elif action.target.detours:
        _join_stream(
            actor, (*target.buffer.owner.values(), action.arrival and action.arrival.ref), writing
        )
    # Without a semaphore at the target, that of the source tells the end of the whole copy.
    for path, task in (
        (action.departure, reading if action.arrival else writing),
        (action.arrival, writing),
    ):
        if path is not None:
            resolved = paths.find(run, actor, op, path)
            amount = counting.copied_amount(run, actor, op, resolved, target)
            counting.signal(
                run, actor, op, counting.counter_at(run, actor, op, resolved), amount, task
            )


def _retire(run: Run, actor: Actor, op: Op, action: ops.Dma, slot: ResolvedView) -> None:
    """A slot that a pipeline has copied out is stale, unless it is copied out on every step."""

    def is_for_one_step(ref: ops.Ref) -> bool:
        return ref.scope is not None and op.loop in ref.scope.enclosing

    is_synchronous = action.arrival and is_for_one_step(action.arrival.ref)
    if is_synchronous and not is_for_one_step(slot.buffer.ref):
        reason = "`no_pipelining` keeps each output block for the next step"
        run.lose(Lost(op, "whether the body fills each new block", reason))
    else:
        accesses.fill(run, actor, slot, Origin("unwritten", slot.buffer.ref))


def _join_stream(actor: Actor, peer: Hashable, task: Task) -> None:
    """A remote copy is taken not to overtake one to the same peer that has wholly left."""
    earlier = actor.latest.get(peer)
    sent = earlier.implies.signal if earlier and earlier.implies else None
    has_left = sent is not None and sent.counter.consumed >= sent.total
    task.stream = earlier.stream if earlier and has_left else task
    actor.latest[peer] = task


def copy_in(run: Run, actor: Actor, op: Op, action: ops.CopyIn) -> None:
    source, target = (paths.find(run, actor, op, each) for each in (action.source, action.target))
    blocks, axes = run.along(action.cluster_axes), action.cluster_axes
    if action.split_axis is not None and (size := source.view.shape[action.split_axis]):
        parts = [Stretch(0, length, 1) for length in source.view.shape]
        share = size // len(blocks)
        parts[action.split_axis] = Stretch(run.number(actor.position, axes) * share, share, 1)
        source = source._replace(view=source.view.indexed(parts))
    # Each block of a multicast fetches a share for all. A leader is told of everyone's copy.
    is_multicast = len(blocks) > 1 and not action.is_leader_tracked
    barrier = action.barrier and paths.find(run, actor, op, action.barrier)
    for block in blocks if is_multicast else blocks[:1]:
        task = Task(op) if barrier else counting.enqueue(actor, op, "copies in")
        own = paths.at_peer(run, target, block) if is_multicast else target
        _fetch(run, actor, op, action, (source, own), task)
        if barrier:
            told = paths.at_peer(run, barrier, block) if block else barrier
            counter = counting.counter_at(run, actor, op, told)
            counting.signal(run, actor, op, counter, run.arrival // len(blocks), task)


def _fetch(
    run: Run,
    actor: Actor,
    op: Op,
    action: ops.CopyIn,
    ends: tuple[ResolvedView, ResolvedView],
    task: Task,
) -> None:
    source, target = ends
    _must_fit(run, actor, op, target, "writes")
    outside = accesses.beyond(run, source, source.view.reach().box)
    if outside is None:
        return _transfer(run, actor, op, _clipped(source, target), (task, task), False)
    # The TMA reads zeros beyond the array, which serves for a ragged block but not a missed one.
    is_missed = _misses(source) and run.arrival == 1 and min(s.start for s in outside.box) >= 0
    if action.beyond == "promised" or (is_missed and op.in_pipeline):
        _must_fit(run, actor, op, source, "reads")
    origin = None
    if is_missed and not op.in_pipeline:
        origin = Origin("range", source.buffer.ref, outside, actor.loop_position, is_finite=True)
    elif action.beyond == "undefined":
        origin = Origin("padding", source.buffer.ref, outside, actor.loop_position)
    marks = origin and run.origins.uniform(origin.passing("load", op), 0)
    accesses.store(run, actor, op, target, Value(None, marks), AccessMode(task))
    if not is_missed:
        _transfer(run, actor, op, _clipped(source, target), (task, task), False)


def _must_fit(run: Run, actor: Actor, op: Op, resolved: ResolvedView, verb: Verb) -> None:
    if (region := accesses.beyond(run, resolved, resolved.view.reach().box)) and run.is_sure(actor):
        run.events.append(Overrun(*actor.stamp(op), resolved.buffer, region, verb))


def copy_out(run: Run, actor: Actor, op: Op, action: ops.CopyOut) -> None:
    source, reading = paths.find(run, actor, op, action.source), Task(op, queue="copies out")
    writing = counting.enqueue(actor, op, "copies out", reading)
    _must_fit(run, actor, op, source, "reads")
    for target in paths.find_all(run, actor, op, action.target):
        if op.in_pipeline and _misses(target):
            _must_fit(run, actor, op, target, "writes")
        _transfer(
            run, actor, op, _clipped(source, target), (reading, writing), bool(action.combiner)
        )
