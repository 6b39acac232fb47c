"""Copies, barriers, fences and tensor cores in Mosaic GPU."""

from typing import Literal

from .. import jaxprs, ops
from ..decoder import Atom, Equation, Row, variables_in
from ..ops import Path, Queue

_ENDS = ("src_transforms_treedef", "dst_transforms_treedef")
_FACTORS = ("acc_transforms_tree", "a_transforms_tree", "b_transforms_tree")
_BEYOND: dict[str, Literal["undefined", "promised"]] = {
    "UNDEFINED": "undefined",
    "PROMISE_IN_BOUNDS": "promised",
}


def _copy_in(e: Equation) -> None:
    count = 3 if e.params.get("has_barrier", True) else 2
    refs = [*e.operands[:count], None][:3]
    source, target, barrier = e.transformed(refs, count, *_ENDS, "barrier_transforms_treedef")
    tracking = e.params.get("leader_tracked")
    split = getattr(tracking, "axis", e.params.get("partitioned_axis"))
    copy = ops.CopyIn(
        source,
        target,
        barrier,
        _BEYOND.get(getattr(e.params.get("oob_mode"), "name", ""), "zeros"),
        jaxprs.axis_names(e.params.get("collective_axes")),
        tracking is not None or split is not None,
        split,
    )
    e.when(e.predicate, copy, *([] if barrier else [ops.CloseGroup("copies in")]))


def _copy_out(e: Equation) -> None:
    source, target = e.transformed(e.operands[:2], 2, *_ENDS)
    e.when(e.predicate, ops.CopyOut(source, target, e.params.get("reduction_op") is not None))
    if e.params.get("commit_group", True):
        e.effect(ops.CloseGroup("copies out"))


def _store_to_block(e: Equation) -> None:
    trees = "ref_transforms_treedef", "barrier_transforms_treedef"
    peer = e.decoder.peer({e.params["cluster_dim"]: e.operands[3]})
    target, barrier = (path.then(peer) for path in e.transformed(e.operands[1:3], 4, *trees))
    adds = e.params["atomic"] is not None
    e.effect(ops.Store(target, e.operands[0], None, adds, adds, arrival=barrier))


def _barrier(e: Equation) -> Path:
    tree = "transforms_treedef" if "transforms_treedef" in e.params else "barrier_transforms_tree"
    barrier: Path = e.transformed(e.operands[:1], 1, tree)[0]
    return barrier


def _drain(queue: Queue) -> Row:
    return lambda e: e.effect(ops.Drain(queue, e.number("n"), bool(e.params.get("wait_read_only"))))


def _drain_all(queue: Queue) -> Row:
    return lambda e: e.effect(ops.CloseGroup(queue), ops.Drain(queue, e.decoder.number(0)))


def _wgmma(e: Equation) -> None:
    """Each one waits for those before it."""
    total, *factors = e.transformed(e.operands[:3], 3, *_FACTORS)
    one = e.decoder.number(1)
    product = ops.Product(total, tuple(factors), one, "wgmma")
    e.effect(product, ops.CloseGroup("wgmma"), ops.Drain("wgmma", one))


def _accumulator(e: Equation) -> list[Atom] | None:
    if (left := e.params.get("wait_n", 0)) is not None:
        e.effect(ops.Drain("wgmma", e.decoder.number(left)))
    if not isinstance(e.operands[0], Path):
        return e.operands[:1]
    e.emit(ops.Store(*e.operands) if e.name.endswith("store") else ops.Load(e.operands[0]))
    return None


def _pair(e: Equation) -> tuple[ops.AxisKey, ...]:
    return jaxprs.axis_names(e.params.get("collective_axis"))


def _tcgen05_mma(e: Equation) -> None:
    present = [e.params["arrive"], *[e.params.get("scaled")] * 2, e.params.get("sparse")]
    optional = iter(e.operands[4:])
    refs = [*e.operands[:3], *(next(optional) if each else None for each in present)]
    extras = ("barrier", "a_scale", "b_scale", "a_sparse_metadata")
    trees = [*_FACTORS, *(f"{name}_transforms_tree" for name in extras)]
    total, a, b, barrier, *others = e.transformed(refs, 4 + sum(map(bool, present)), *trees)
    pair, factors = _pair(e), (a, b, *filter(None, others))
    e.effect(ops.Product(total, factors, e.decoder.number(e.operands[3]), "tensor core", pair))
    if barrier:
        e.effect(ops.Arrive(barrier, "tensor core", pair))


def _commit_arrive(e: Equation) -> None:
    e.when(e.predicate, ops.Arrive(_barrier(e), "tensor core", _pair(e)))


def _copy_to_tmem(e: Equation) -> None:
    source, target = e.transformed(e.operands[:2], 2, "smem_tree", "tmem_tree")
    e.effect(ops.Product(target, (source,), e.decoder.number(0), "tensor core", _pair(e)))


def _load_tmem(e: Equation) -> None:
    (source,) = e.transformed(e.operands[:1], 1, "tree")
    e.emit(ops.Load(source, queue="tmem loads"), e.results[:1])


def _store_tmem(e: Equation) -> None:
    (target,) = e.transformed(e.operands[:1], 2, "tree")
    e.effect(ops.Store(target, e.operands[1], queue="tmem stores"))


def _multimem_store(e: Equation) -> None:
    (target,) = e.transformed(e.operands[1:2], 2, "transforms_tree")
    everyone = ops.Everyone(jaxprs.axis_names(e.params["collective_axes"]))
    e.effect(ops.Store(target.then(everyone), e.operands[0]))


def _signal_everyone(e: Equation) -> None:
    ref, transforms, amount = e.unflattened("args_tree")
    everyone = ops.Everyone(jaxprs.axis_names(e.params["collective_axes"]))
    e.effect(ops.Signal(e.decoder.path(ref, transforms).then(everyone), amount))


def _signal_several(e: Equation) -> None:
    for ref, transforms, amount, device in zip(*e.unflattened("args_tree"), strict=True):
        e.effect(ops.Signal(e.decoder.path(ref, transforms).then(e.decoder.peer(device)), amount))


def _steal(e: Equation) -> None:
    trees = "result_transforms_tree", "barrier_transforms_tree"
    e.effect(ops.Steal(*e.transformed(e.operands[:2], 2, *trees)))


def _stolen(e: Equation) -> None:
    (answer,) = e.transformed(e.operands[:1], 1, "transforms_tree")
    e.emit(ops.Stolen(answer, tuple(e.params["grid_names"])))


def _inline(e: Equation) -> None:
    """Without a ref it computes its results. Without results either, it can only be ordering."""
    paths = tuple(each for each in e.operands if isinstance(each, Path))
    if e.results and not paths:
        e.emit(ops.Compute(e.name, tuple(e.operands)))
    elif e.provenance().helper is None:
        e.emit(ops.Opaque(paths, variables_in(e.operands), may_order=True))


ROWS: dict[str, Row] = {
    "async_copy_scales_to_tmem": _copy_to_tmem,
    "async_copy_smem_to_tmem": _copy_to_tmem,
    "async_copy_sparse_metadata_to_tmem": _copy_to_tmem,
    "async_load": _load_tmem,
    "async_store_smem": _store_to_block,
    "async_store_tmem": _store_tmem,
    "barrier_arrive": lambda e: e.when(e.predicate, ops.Arrive(_barrier(e))),
    "barrier_arrive_and_wait": lambda e: e.effect(
        ops.Arrive(_barrier(e)), ops.AwaitPhase(_barrier(e))
    ),
    "barrier_wait": lambda e: e.effect(ops.AwaitPhase(_barrier(e))),
    "commit_group": lambda e: e.effect(ops.CloseGroup("copies out")),
    "commit_smem": lambda e: e.effect(ops.Fence()),
    "commit_tmem": _drain_all("tmem stores"),
    "copy_gmem_to_smem": _copy_in,
    "copy_smem_to_gmem": _copy_out,
    "inline_mgpu": _inline,
    "multimem_store": _multimem_store,
    "query_cluster_cancel": _stolen,
    "semaphore_signal_multicast": _signal_everyone,
    "semaphore_signal_parallel": _signal_several,
    "set_max_registers": lambda e: e.effect(ops.SetRegisters(e.number("n"))),
    "tcgen05_commit_arrive": _commit_arrive,
    "tcgen05_mma": _tcgen05_mma,
    "try_cluster_cancel": _steal,
    "wait_gmem_to_smem": _drain("copies in"),
    "wait_load_tmem": _drain_all("tmem loads"),
    "wait_smem_to_gmem": _drain("copies out"),
    "wgmma_accumulator_deref": _accumulator,
    "wgmma_accumulator_store": _accumulator,
    "wgmma_ref": _wgmma,
    "wgmma_wait": _drain("wgmma"),
}
