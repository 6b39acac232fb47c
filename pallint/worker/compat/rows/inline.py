"""`inline_mgpu`: the barriers, fences, waits, loads and stores among what its body emits."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import inline, ops
from ..decoder import Equation, Row, variables_in
from ..inline import Instruction
from ..ops import Action, DType, Path, Queue, Shape, Var

_WARPGROUP = 128  # lanes
# Each pattern is for the start of a PTX mnemonic, or of the name of an operation in MLIR.
_BARRIER = re.compile(
    r"(bar|barrier)(\.cta)?\.(sync|arrive)|nvvm\.barrier(0|\.arrive)?$|gpu\.barrier"
)
_DRAINS: dict[str, Queue] = {
    r"(nvvm\.)?wgmma\.wait": "wgmma",
    r"(nvvm\.)?cp\.async\.bulk\.wait_group": "copies out",
}
# These order nothing between threads by themselves, and touch no memory.
_INERT = re.compile(
    r"(nvvm\.)?(bar\.warp|fence|membar|memory\.barrier|wgmma\.fence|prefetch|griddepcontrol)"
    r"|llvm\.fence"
)
_ORDERING = re.compile(
    r"(nvvm\.)?(m?bar|cluster|cp\.|tcgen05|wgmma|atom|red\.|multimem|clusterlaunch|call)"
    r"|.*(atomic|cmpxchg|volatile|acquire|release|relaxed|async|\.call)|mosaic_gpu\.(wait|arrive)"
)
_LOAD = re.compile(r"ld|nvvm\.ldmatrix|(?!nvvm)\w+\.\w*(load|gather|transfer_read)")
_STORE = re.compile(r"st\.|(nvvm\.)?stmatrix|(?!nvvm)\w+\.\w*(store|scatter|transfer_write)")
# These may do anything to a ref. Whatever else takes one only computes an address.
_UNREAD = re.compile(r"memref\.copy|llvm\.intr\.(mem|masked)|(mosaic_gpu|nvgpu|linalg)\.")


class _Touch(NamedTuple):
    path: Path
    is_store: bool


def _inline(e: Equation) -> None:
    """Emits what inline code does to its refs, though not to which of their elements."""
    given = e.take(e.param("pytree_args").num_leaves)
    pairs = zip(given, e.unflattened("pytree_ref_transforms"), strict=True)
    given = [e.decoder.path(a, own) if isinstance(a, Path) else a for a, own in pairs]
    known, parameters = list(variables_in(given)), {"body": e.param("mgpu_fn")}
    if (steps := _steps(e, given)) is None:
        paths = tuple(each for each in given if isinstance(each, Path))
        e.emit(ops.Opaque(paths, tuple(known), may_order=True))
        return

    def computed(result: Var, *operands: Var) -> Var:
        e.emit(ops.Compute(e.name, operands, parameters=parameters), [result])
        return result

    for step in steps:
        if not isinstance(step, _Touch):
            e.effect(step)
            continue
        shape, dtype = _type_of(step.path)
        value, mask = e.decoder.var(shape, dtype), computed(e.decoder.var(shape, np.dtype(bool)))
        if step.is_store:
            e.effect(ops.Store(step.path, computed(value, *known), mask))
        else:
            e.emit(ops.Load(step.path, mask), [value])
            known.append(value)
    if e.results:
        e.emit(ops.Compute(e.name, tuple(known), parameters=parameters))


def _steps(e: Equation, given: Sequence[Var | Path]) -> list[Action | _Touch] | None:
    """Returns what the body does, or None if it may order threads in a way that is not known."""
    if not e.decoder.may_run_inline_code:
        return None
    try:
        arguments = list(map(_argument, given, e.param("flat_arg_types")))
        emitted = inline.instructions(e.param("mgpu_fn"), e.param("pytree_args"), arguments)
    except Exception:
        return None
    steps: list[Action | _Touch] = []
    touched: set[_Touch] = set()  # since the last step that orders
    for each in emitted:
        paths = [path for at in sorted(each.refs) if isinstance(path := given[at], Path)]
        if (actions := _ordering(e, each, given)) is not None:
            if actions and each.is_conditional:
                return None
            steps += actions
            touched = set() if actions else touched
        elif _ORDERING.match(each.name):
            return None
        elif (is_store := bool(_STORE.match(each.name))) or _LOAD.match(each.name):
            touches = [_Touch(path, is_store) for path in paths]
            steps += [touch for touch in touches if touch not in touched]
            touched.update(touches)
            if not paths and not any(type(step) is ops.Opaque for step in steps):
                steps.append(ops.Opaque((), ()))  # memory that it was not given
        elif paths and _UNREAD.match(each.name):
            steps.append(ops.Opaque(tuple(paths), ()))
    return steps


def _ordering(e: Equation, found: Instruction, given: Sequence[Var | Path]) -> list[Action] | None:
    """Returns the actions of a barrier, a fence or a wait that is known."""
    name, number = found.name, e.decoder.number
    text = f"{name} {found.attributes}"
    if _BARRIER.match(name):
        return _barrier(e, found, given)
    if re.match(r"(nvvm\.)?fence\.proxy", name) and "async" in text and "global" not in text:
        return [ops.Fence()]
    if re.match(r"(nvvm\.)?tcgen05\.fence", name):
        return [ops.Fence("before sync" if "before" in text else "after sync")]
    if re.match(r"(nvvm\.)?tcgen05\.wait", name):
        queue: Queue = "tmem loads" if re.search(r"::ld|load", text) else "tmem stores"
        return [ops.CloseGroup(queue), ops.Drain(queue, number(0))]
    if re.match(r"(nvvm\.)?cp\.async\.bulk\.commit", name):
        return [ops.CloseGroup("copies out")]
    for pattern, queue in _DRAINS.items():
        counts = [*found.operands, *map(int, re.findall(r"\b\d+\b", found.attributes))]
        if re.match(pattern, name) and counts and isinstance(counts[0], int):
            return [ops.Drain(queue, number(counts[0]), "read" in text)]
    return [] if _INERT.match(name) else None


def _barrier(e: Equation, found: Instruction, given: Sequence[Var | Path]) -> list[Action] | None:
    """Returns a named barrier. Mosaic GPU computes the name of each warpgroup's own."""
    name, lanes = (*found.operands, 0, 0)[:2]
    waits = "arrive" not in found.name
    if found.operands[2:] or not isinstance(lanes, int) or "red" in found.attributes:
        return None
    if name is None:
        return [ops.Meet(None, lanes, waits)] if waits and lanes == _WARPGROUP else None
    return [
        ops.Meet(e.decoder.number(name if isinstance(name, int) else given[name[0]]), lanes, waits)
    ]


def _argument(given: Var | Path, declared: Any) -> inline.InlineArgument:
    if isinstance(given, Var):
        return inline.InlineArgument(given.shape, given.dtype, declared)
    if given.ref.counts is not None or given.ref.space == "tmem":
        raise ValueError("its loads and stores would not be what they seem")
    return inline.InlineArgument(
        *_type_of(given), declared, "gmem" if given.ref.is_global else "smem"
    )


def _type_of(path: Path) -> tuple[Shape, DType | None]:
    """Returns the shape and the dtype of what a path leads to."""
    shape, dtype = path.ref.shape, path.ref.dtype
    for transform in path.transforms:
        match transform:
            case ops.Index(parts) if not path.is_gather:
                shape = tuple(int(p.size.constant) for p in parts if isinstance(p, ops.Span))  # type: ignore[arg-type]
            case ops.Reshape():
                shape = transform.shape
            case ops.Transpose(order):
                shape = tuple(shape[axis] for axis in order)
            case ops.Member(ref):
                shape, dtype = ref.shape, ref.dtype
            case ops.Peer() | ops.Everyone():
                pass
            case _:
                raise ValueError("its shape is not known")
    return shape, dtype


ROWS = {"inline_mgpu": Row(_inline, "flat_arg_types flat_ret_ty pytree_ret_ty")}
