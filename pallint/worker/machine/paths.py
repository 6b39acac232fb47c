"""Follows a path to its buffer, which may be a peer's, and to the elements in it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..compat import ops
from ..compat.ops import AxisKey, Op, Path, Ref, Shape, Var
from . import memory
from .actors import Actor
from .buffers import Buffer
from .events import Lost, StrayPeer, TaintUsed
from .run import Halted, Run
from .values import Given, Item, Value
from .views import Part, Pick, Stretch, View

_FEW_ROWS = 2**14  # only the time depends on it


class ResolvedView(NamedTuple):
    buffer: Buffer
    view: View
    is_steered: bool = False  # an operand's values have chosen it
    union: "tuple[Buffer, int] | None" = None  # that the buffer is a member of, and where in it


def steer(run: Run, actor: Actor, op: Op, item: Item, purpose: str) -> int | None:
    """An index, a mask or a condition steers the kernel, so it must not be tainted."""
    if not isinstance(item, Value):
        return item
    run.flow.used.add(item.source)
    if item.taint is not None and item.taint.size == 1 and run.is_sure(actor):
        run.events.append(TaintUsed(*actor.stamp(op), run.origins[item.taint.item()], purpose))
    return None if item.data is None or item.data.size != 1 else int(item.data.item())


def find(run: Run, actor: Actor, op: Op, path: Path, lists: Sequence[Value] = ()) -> ResolvedView:
    return find_all(run, actor, op, path, lists)[0]


def find_all(
    run: Run, actor: Actor, op: Op, path: Path, lists: Sequence[Value] = ()
) -> list[ResolvedView]:
    """There are several only for a multicast. `lists` holds the contents of `path.lists`."""
    frame = actor.frame
    if path.choice is not None:
        return _chosen(run, actor, op, path, lists)
    items = [frame[var.slot] for var in path.variables]
    kinds = set(map(type, items))
    key = None if lists or Value in kinds else (path, *items)
    if (view := run.views.get(key)) is None:
        view = _view(run, actor, op, path, list(lists))
        if key is not None:
            run.views[key] = view
    is_steered = Given in kinds or bool(lists)
    if Value in kinds:
        is_steered |= any(run.flow.has_input[i.source] for i in items if isinstance(i, Value))
    targets = [tuple.__new__(ResolvedView, (frame[path.ref.slot], view, is_steered, None))]
    for transform in path.detours:
        targets = [
            each for resolved in targets for each in _detour(run, actor, op, resolved, transform)
        ]
    return targets


def _chosen(
    run: Run, actor: Actor, op: Op, path: Path, lists: Sequence[Value]
) -> list[ResolvedView]:
    assert path.choice is not None
    which, choices = actor.frame[path.choice[0].slot], path.choice[1]
    number = steer(run, actor, op, which, "an index")
    chosen = choices[min(max(number or 0, 0), len(choices) - 1)].then(*path.transforms)
    targets = find_all(run, actor, op, chosen, lists)
    if number is not None:
        return targets
    run.lose(Lost(op, "which ref this selects", source=which.source), actor)
    for ref in path.refs:
        run.untrack(actor.frame[ref.slot])
    return [
        resolved._replace(view=resolved.view.anywhere(resolved.view.shape)) for resolved in targets
    ]


def whole_view(run: Run, ref: Ref) -> View:
    if (operand := run.operands.get(ref)) is None:
        return View.whole(ref.shape, [False] * len(ref.shape), ref.bits)
    return View.whole(operand.block_shape, [axis.squeezed for axis in operand.block], ref.bits)


def _view(run: Run, actor: Actor, op: Op, path: Path, lists: list[Value]) -> View:
    # What comes before the first variable index is the same every time.
    fixed = path.fixed_prefix - _is_put_off(path, path.fixed_prefix - 1)
    done, view = fixed, run.views.get(path)
    if view is None:
        done, view = 0, whole_view(run, path.ref)
    shape = None
    for at, transform in enumerate(path.transforms[done:], done):
        if at == fixed:
            run.views[path] = view
        before = view
        match transform:
            case ops.Index(parts):
                view, shape = _indexed(run, actor, op, view, shape, parts, lists), None
            case ops.Reshape() if _is_put_off(path, at):
                shape = transform.shape
            case ops.Reshape():
                view = _placed(run, actor, op, before, view.reshaped(transform.shape))
            case ops.Bitcast(bits, _):
                view = _placed(run, actor, op, before, view.bitcast(bits))
            case ops.Transpose(order):
                view = view.transposed(order)
            case ops.Member(member):
                view = whole_view(run, member)
            case ops.Unmodelled(name):
                reason = f"pallint has no model of `{name}`"
                run.lose(Lost(op, "which elements this touches", reason), actor)
                view = view.anywhere((None,))
    return view


def _is_put_off(path: Path, at: int) -> bool:
    """Whether a transform is a large reshape, which is applied only to the part that is indexed."""
    match path.transforms[at : at + 2] if at >= 0 else ():
        case ops.Reshape(shape), ops.Index():
            return math.prod(shape[:-1]) > _FEW_ROWS and not path.is_gather
    return False


def _placed(run: Run, actor: Actor, op: Op, before: View, after: View) -> View:
    """Returns `after`, with a note if the way there has lost which elements it holds."""
    if after.unplaced and not before.unplaced and not after.beyond and 0 not in after.shape:
        reason = "the ref is reshaped or bitcast in a way that pallint cannot follow"
        run.lose(Lost(op, "which elements this touches", reason), actor)
    return after


def _indexed(
    run: Run,
    actor: Actor,
    op: Op,
    view: View,
    shape: Shape | None,
    indices: Sequence[Var | ops.Span | ops.Listed],
    lists: list[Value],
) -> View:
    """Returns a part of the view, which is first given this shape, if any."""
    parts: list[Part] = []
    unknown: list[Value] = []
    chosen = None

    def number(var: Var) -> int | None:
        if type(item := actor.frame[var.slot]) is not Value:
            return int(item)
        if (found := steer(run, actor, op, item, "an index")) is None:
            unknown.append(item)
        return found

    for index in indices:
        if isinstance(index, ops.Span):
            parts.append(Stretch(number(index.start), number(index.size), index.stride))
        elif isinstance(index, Var) and not index.shape:
            parts.append(number(index))
        else:
            listed, ignored = index if isinstance(index, ops.Listed) else (index, None)
            if isinstance(listed, Var):
                value, sizes = actor.frame[listed.slot], listed.shape
            else:
                value = lists.pop(0)
                sizes = tuple(size or 0 for size in find(run, actor, op, listed).view.shape)
            steer(run, actor, op, value, "an index")
            unknown += [value] if value.data is None else []
            parts.append(Pick(value.data, sizes))
            if ignored is not None and value.data is not None:
                chosen = np.asarray(value.data != ignored)
    for value in unknown:
        if value.taint is None:
            run.lose(Lost(op, "which elements this touches", source=value.source), actor)
    part = view.indexed(parts) if shape is None else view.part_of_reshaped(shape, parts)
    view = part if shape is None or unknown else _placed(run, actor, op, view, part)
    if chosen is not None and view.points is not None:
        view = replace(view, chosen=chosen.reshape(-1, *[1] * (len(view.shape) - 1)))
    return view


def _detour(
    run: Run, actor: Actor, op: Op, resolved: ResolvedView, transform: ops.Transform
) -> list[ResolvedView]:
    if isinstance(transform, ops.Member):
        union = resolved.buffer
        member = memory.buffer_of(run, transform.ref, union.owner, union.key)
        return [resolved._replace(buffer=member, union=(union, transform.start))]
    if isinstance(transform, ops.Everyone):
        return [at_peer(run, resolved, each) for each in run.along(transform.axes)]
    assert isinstance(transform, ops.Peer)
    position: dict[AxisKey, int] = {}
    for axes, var in transform.positions:
        item = actor.frame[var.slot]
        at = steer(run, actor, op, item, "a device's id")
        sizes = [run.sizes.get(axis, 0) for axis in axes]
        if at is not None and at in range(math.prod(sizes)):
            position |= (
                zip(axes, map(int, np.unravel_index(at, sizes)), strict=True) if axes else ()
            )
        elif at is not None and axes and all(sizes) and run.is_sure(actor):
            run.events.append(StrayPeer(*actor.stamp(op), axes, at, math.prod(sizes)))
            raise Halted
        else:
            reason = None if at is None else "the launch is not inside a `shard_map` that has it"
            source = item.source if isinstance(item, Value) else 0
            run.lose(Lost(op, "what this does on another device", reason, source), actor)
            run.untrack(resolved.buffer)
            run.team.has_lost_order = True
            return [resolved._replace(view=resolved.view.anywhere(resolved.view.shape))]
    return [at_peer(run, resolved, {**actor.position, **position})]


def at_peer(run: Run, resolved: ResolvedView, position: dict[AxisKey, int]) -> ResolvedView:
    """The same elements, in the buffer of another device, core or block."""

    def twin(buffer: Buffer) -> Buffer:
        return memory.buffer_of(run, buffer.ref, {**buffer.owner, **position}, buffer.key)

    union = resolved.union and (twin(resolved.union[0]), resolved.union[1])
    return ResolvedView(twin(resolved.buffer), resolved.view, resolved.is_steered, union)
