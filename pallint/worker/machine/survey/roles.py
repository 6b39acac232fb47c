"""The refs in which it makes no difference to the machine where an access lies, if it is inside."""

from collections.abc import Hashable, Sequence

from ...compat import ops
from ...compat.launch import Operand
from ...compat.ops import Op, Ref
from ..casting import Assignment
from ..run import Run
from ..sameness import overhangs_of
from .windows import window_of

_PLAIN = (ops.Load, ops.Store, ops.Dma, ops.CopyIn, ops.CopyOut, ops.Wait)


def read_only(run: Run) -> set[Ref]:
    """Returns the operands that nothing writes, and whose blocks have no padding."""
    launch = run.launch
    ragged = {b.operand for grid in run.distinct_grids for b in grid.blocks if overhangs_of(b)}
    return {
        each.ref
        for each in launch.with_role("input", "prefetch")
        if each not in ragged and not any(launch.changers(one.ref) for one in _with_twin(each))
    }


def written_arrays(run: Run, members: Sequence[Assignment]) -> list[list[Operand]]:
    """Returns the whole arrays that a device's members write in place, each by all its refs."""
    launch, arrays = run.launch, dict[Hashable, list[Operand]]()
    for operand in launch.with_role("input", "output"):
        both = _with_twin(operand)
        is_shared = set(run.owner(operand.ref, members[0].position)) <= set(launch.devices)
        is_whole = all(each.is_whole and not each.is_copied and each.shape for each in both)
        if is_shared and is_whole and any(launch.changers(each.ref) for each in both):
            arrays[frozenset(both)] = both
    return [each for each in arrays.values() if _has_plain_users(run, each)]


def _with_twin(operand: Operand) -> list[Operand]:
    return [operand, operand.twin] if operand.twin else [operand]


def _has_plain_users(run: Run, operands: list[Operand]) -> bool:
    frames = set()
    for ref in (each.ref for each in operands):
        for op in run.launch.users(ref):
            own = [path for path in op.paths if ref in path.refs]
            if not own or not isinstance(op.action, _PLAIN) or _is_masked(op):
                return False
            for window in (window_of(run, path) for path in own):
                if window is None or any(extent.step != 1 for extent in window.extents):
                    return False
                if any(axis not in run.launch.devices for axes, _ in window.peers for axis in axes):
                    return False
                frames |= set() if isinstance(op.action, ops.Wait) else {window.frame}
    return len(frames) == 1 and operands[0].ref.dtype is not None


def _is_masked(op: Op) -> bool:
    return isinstance(op.action, ops.Load | ops.Store) and op.action.mask is not None


def is_notebook(run: Run, ref: Ref) -> bool:
    """Whether it is scratch that one core keeps single integers in, which no copy touches."""
    users = run.launch.users(ref)
    is_plain = all(
        isinstance(op.action, ops.Load | ops.Store) and op.paths[0].ref is ref for op in users
    )
    values = (getattr(op.action, "value", None) or op.results[0] for op in users)
    is_ordered = not any(
        isinstance(each.action, ops.Repeat) and each.action.is_parallel
        for op in users
        for each in op.enclosing
    )
    return ref.role == "scratch" and is_plain and is_ordered and not any(v.shape for v in values)
