"""Follows a path to its elements, which may be a peer's, and reads and writes them."""

import math
from collections.abc import Sequence

import numpy as np

from ..compat import ops
from ..compat.elements import bits_of
from ..compat.ops import Array, Op, Path, Ref, Var
from ..machine.topology import Position
from .execution import DataActor, Execution, NotComputed, Window, Write
from .views import Coordinate, DataBuffer, DataView, whole

_KEPT_VIEWS = 256  # of one window; only the time depends on it
_COLUMN_BYTES = 4  # in one lane of TMEM
_ADDRESS_WORK = 15  # for an element of a view that NumPy cannot stride over


def window_of(
    run: Execution, actor: DataActor, ref: Ref, position: Position, visit: int = 0
) -> Window:
    """Returns the memory that a ref stands for at a position, which is allocated if it is new."""
    operand = run.operands.get(ref)
    if operand and operand.role != "scratch" and not operand.is_copied:
        return Window(run.arrays[ref, run.device(position)].view)
    is_lasting = ref.scope is None and (ref.is_global or ref.space == "barrier")
    windows = run.windows if is_lasting else actor.windows
    key = ref, visit, *run.owner(ref, position).items()
    if (window := windows.get(key)) is None:
        shape = ref.shape
        if operand and operand.is_copied:
            shape = tuple(axis.size for axis in operand.block if not axis.squeezed)
        elif ref.type_name == "union" and ref.space == "tmem":
            shape = (shape[0], shape[1] * _COLUMN_BYTES)
        window = windows[key] = Window(DataBuffer(run.unwritten(ref, shape)).view, visit=visit)
    return window


def clear(run: Execution, view: DataView) -> None:
    """Makes a whole buffer as it was when it was allocated."""
    run.spend(view.array.nbytes / 4)
    view.array[...] = run.filler(view.dtype)
    view.buffer.writers = view.buffer.layouts = None


def _member(union: Window, member: ops.Member) -> Window:
    ref = member.ref
    if ref not in union.members:
        count, bits = math.prod(ref.shape), bits_of(ref.storage)
        lanes = [(0, length, 1) for length in union.view.shape[:-1]]
        start = member.start * (_COLUMN_BYTES if lanes else 1)
        length = count // math.prod(union.view.shape[:-1]) * ref.spacing
        view = union.view.select([*lanes, (start, -(-length * bits // 8), 1)])
        view = view.bitcast(ref.storage, -1).select(
            [*lanes, (0, length // ref.spacing, ref.spacing)]
        )
        union.members[ref] = Window(view.reshaped(ref.shape))
    return union.members[ref]


def find(run: Execution, actor: DataActor, path: Path, peer: Position | None = None) -> DataView:
    """Returns the elements that a path selects, in the memory of `peer` if one is given."""
    frame = actor.frame
    if path.choice is not None:
        which, choices = path.choice
        chosen = choices[min(max(frame[which.slot], 0), len(choices) - 1)]
        return find(run, actor, chosen.then(*path.transforms), peer)
    window: Window = frame[path.ref.slot]
    member = None
    for detour in path.detours:
        if type(detour) is ops.Peer:
            peer = {**(peer or {}), **_position(run, frame, detour)}
        elif type(detour) is ops.Member:
            member = detour
    if peer:
        there = window_of(run, actor, path.ref, actor.position | peer, window.visit)
        window = there if window.index is None else Window(there.view, window.index)
    if member:
        window = _member(window, member)
    key = None if path.is_gather else (path, *[frame[var.slot] for var in path.variables])
    if (view := window.known.get(key)) is None:
        view = _transformed(run, actor, window, path.transforms)
        if member:
            view.layout = run.layouts.setdefault(member.ref.layout, len(run.layouts) + 1)
        if key is not None and len(window.known) < _KEPT_VIEWS and view.is_direct:
            window.known[key] = view
    return view


def find_all(run: Execution, actor: DataActor, path: Path) -> list[DataView]:
    """Returns one view, or for a multicast one for each device."""
    axes = [axis for each in path.detours if type(each) is ops.Everyone for axis in each.axes]
    return [find(run, actor, path, peer) for peer in (run.along(axes) if axes else [None])]


def _position(run: Execution, frame: Sequence[int], peer: ops.Peer) -> Position:
    position: Position = {}
    for axes, var in peer.positions:
        at, sizes = frame[var.slot], [run.sizes.get(axis, 1) for axis in axes]
        if not 0 <= at < math.prod(sizes):
            raise NotComputed(f"there is no peer {at}", is_for_good=False)
        position |= zip(axes, map(int, np.unravel_index(at, sizes)), strict=True) if axes else ()
    return position


def _transformed(
    run: Execution, actor: DataActor, window: Window, transforms: Sequence[ops.Transform]
) -> DataView:
    """Successive slices are joined first, since one may reach beyond the one before it."""
    view, index = window.view, window.index
    for transform in transforms:
        if type(transform) is ops.Index:
            view, index = _indexed(run, actor, view, index, transform)
        elif type(transform) not in (ops.Peer, ops.Everyone, ops.Member):
            view, index = view if index is None else view.select(index), None
            match transform:
                case ops.Reshape(shape):
                    view = view.reshaped(shape)
                case ops.Bitcast(_, dtype):
                    view = view.bitcast(dtype, -2 if len(view.shape) > 1 else -1)
                case ops.Transpose(order):
                    view = view.transposed(order)
                case ops.Unmodelled(name):
                    raise NotComputed(f"pallint has no model of `{name}`")
    view = view if index is None else view.select(index)
    if not view.is_direct:
        run.spend(view.array.size * _ADDRESS_WORK)
    return view


def _indexed(
    run: Execution,
    actor: DataActor,
    view: DataView,
    outer: list[Coordinate] | None,
    index: ops.Index,
) -> tuple[DataView, list[Coordinate] | None]:
    """Returns a view, and the slices that are yet to be applied to it."""
    frame, is_gather, skipped = actor.frame, False, None
    parts: list[Coordinate] = []
    for part in index.parts:
        if type(part) is ops.Span:
            parts.append((frame[part.start.slot], frame[part.size.slot], part.stride))
        elif type(part) is Var and not part.shape:
            parts.append(frame[part.slot])
        else:
            listed, ignored = part if isinstance(part, ops.Listed) else (part, None)
            if isinstance(listed, Path):
                values = read(run, find(run, actor, listed))
            else:
                assert isinstance(listed, Var)
                values = whole(frame[listed.slot], listed.shape)
            parts.append(values.astype(np.int64))
            is_gather, skipped = True, skipped if ignored is None else values == ignored
    joined = parts if outer is None else _joined(outer, parts)
    if not is_gather:
        return view, joined
    # As in NumPy: adjacent integer indices keep their place, and others go first.
    integers = [at for at, part in enumerate(parts) if type(part) is not tuple]
    view = view.select(joined, integers[0] if integers[-1] - integers[0] < len(integers) else 0)
    return view if skipped is None else view.skipping(skipped), None


def _joined(outer: list[Coordinate], inner: list[Coordinate]) -> list[Coordinate]:
    joined = list(outer)
    axes = [(at, each) for at, each in enumerate(outer) if isinstance(each, tuple)]
    for (at, (start, _, stride)), part in zip(axes, inner, strict=True):
        if isinstance(part, tuple):
            joined[at] = start + part[0] * stride, part[1], part[2] * stride
        else:
            joined[at] = start + part * stride
    return joined


def read(run: Execution, view: DataView, beyond: Array | None = None) -> Array:
    """Returns a view's elements, perhaps not as a copy."""
    if view.layout and (layouts := view.buffer.layouts) is not None:
        places = view.bytes()
        if not np.isin(layouts[places[places >= 0]], (0, view.layout)).all():
            raise NotComputed("it reads what another member of a union wrote in another layout")
    return view.read(beyond if beyond is not None or view.is_direct else run.filler(view.dtype))


def write(
    run: Execution,
    actor: DataActor,
    op: Op | None,
    view: DataView,
    values: Array,
    mask: Array | None = None,
    source: DataView | None = None,
) -> None:
    """Stores values. If they are a copy of `source`, they keep the writers that they have there."""
    view.write(values, mask)
    if not view.layout and run.writes is None:
        return
    buffer, places = view.buffer, view.bytes()
    chosen = (places >= 0) if mask is None else (places >= 0) & mask[..., None]
    if view.layout:
        if buffer.layouts is None:
            buffer.layouts = np.zeros(buffer.flat.nbytes, np.uint8)
        buffer.layouts[places[chosen]] = view.layout
    if run.writes is not None:
        run.writes += [Write(op, dict(actor.position), actor.loop)] if op else []
        writers = np.asarray(len(run.writes) if op else 0)
        if source is not None and source.buffer.writers is not None:
            writers = source.buffer.writers[source.bytes().clip(0)].max(-1).reshape(view.shape)
        if buffer.writers is None:
            buffer.writers = np.zeros(buffer.flat.nbytes, np.int32)
        buffer.writers[places[chosen]] = np.broadcast_to(writers[..., None], places.shape)[chosen]
