"""A path as a box whose corner is a sum of variables, so that many accesses are one array op."""

from typing import NamedTuple

import numpy as np

from ...compat import ops
from ...compat.ops import AxisKey, Path, Shape, Var
from ..topology import Topology

_ONE = Var(-1, (), np.dtype(np.int64), 1)


class Extent(NamedTuple):
    """What a path selects along one axis."""

    length: int  # of the axis
    start: tuple[tuple[Var, int], ...] = ()  # the sum of these variables times their factors
    size: Var | None = None  # None for the whole axis
    step: int = 1
    listed: ops.Listed | None = None  # the indices, if it is a gather or a scatter


class Footprint(NamedTuple):
    extents: tuple[Extent, ...]
    # The reshapes and bitcasts of the whole ref, after which the extents count.
    frame: tuple[ops.Reshape | ops.Bitcast, ...]
    peers: tuple[tuple[tuple[AxisKey, ...], Var], ...]
    is_in_order: bool  # its elements come as they lie in the ref


def window_of(topology: Topology, path: Path) -> Footprint | None:
    """Returns None if the path is of no such form."""
    operand, bits = topology.operands.get(path.ref), path.ref.bits
    extents = list(map(Extent, operand.block_shape if operand else path.ref.shape))
    axes = [at for at in range(len(extents)) if not (operand and operand.block[at].squeezed)]
    frame: list[ops.Reshape | ops.Bitcast] = []
    peers: list[tuple[tuple[AxisKey, ...], Var]] = []
    is_in_order, is_open = True, path.choice is None  # to further indices
    for each in path.transforms:
        is_whole = is_in_order and len(axes) == len(extents) and not any(e.size for e in extents)
        match each:
            case ops.Peer(positions):
                peers += positions
            case ops.Index(parts) if is_open and len(parts) == len(axes):
                for axis, part in zip(axes, parts, strict=True):
                    if (narrowed := _narrowed(extents[axis], part)) is None:
                        return None
                    extents[axis] = narrowed
                axes = [
                    a for a, p in zip(axes, parts, strict=True) if type(p) is not Var or p.shape
                ]
                is_open = not any(extent.listed for extent in extents)
            case ops.Transpose(order) if len(order) == len(axes):
                axes, is_in_order = [axes[at] for at in order], False
            case ops.Bitcast(wanted, _) if wanted == bits:
                pass
            case ops.Reshape() | ops.Bitcast() if is_whole and extents:
                shape = _reframed(tuple(extent.length for extent in extents), bits, each)
                bits = each.bits if isinstance(each, ops.Bitcast) else bits
                extents, axes = list(map(Extent, shape)), list(range(len(shape)))
                frame.append(each)
            case ops.Reshape() | ops.Bitcast():
                is_in_order = is_open = False
            case _:
                return None
    if path.choice is not None or sum(extent.listed is not None for extent in extents) > 1:
        return None
    return Footprint(tuple(extents), tuple(frame), tuple(peers), is_in_order)


def _narrowed(extent: Extent, part: Var | ops.Span | ops.Listed) -> Extent | None:
    if isinstance(part, ops.Span):
        start = (*extent.start, (part.start, extent.step))
        return Extent(extent.length, start, part.size, extent.step * part.stride)
    if isinstance(part, Var) and not part.shape:
        return Extent(extent.length, (*extent.start, (part, extent.step)), _ONE)
    listed = ops.Listed(part, None) if isinstance(part, Var) else part
    return extent._replace(size=_ONE, listed=listed) if extent.step == 1 else None


def _reframed(shape: Shape, bits: int, transform: ops.Reshape | ops.Bitcast) -> Shape:
    if isinstance(transform, ops.Reshape):
        return transform.shape
    axis = max(len(shape) - 2, 0)
    return (*shape[:axis], shape[axis] * bits // transform.bits, *shape[axis + 1 :])


def variables_of(window: Footprint) -> list[Var]:
    """Returns those that its corner, its sizes and its peer depend on."""
    starts = (var for extent in window.extents for var, _ in extent.start)
    sizes = (extent.size for extent in window.extents if extent.size)
    found = (*starts, *sizes, *(var for _, var in window.peers))
    return [var for var in found if var.constant is None]
