"""Copies, barriers, fences and tensor cores in Mosaic GPU."""

from typing import Literal

from .. import jaxprs, ops
from ..decoder import Atom, Equation, Row, variables_in
from ..ops import Factor, Path, Queue
from .memory import combiner

_ENDS = ("src_transforms_treedef", "dst_transforms_treedef")
_FACTORS = ("acc_transforms_tree", "a_transforms_tree", "b_transforms_tree")
_EXTRAS: dict[str, Factor] = {
    "a_scale": "left scales",
    "b_scale": "right scales",
    "a_sparse_metadata": "sparsity",
}
_BEYOND: dict[str, Literal["zeros", "undefined", "promised"]] = {
    "ZEROS": "zeros",
    "UNDEFINED": "undefined",
    "PROMISE_IN_BOUNDS": "promised",
}
_MATMUL = ((1,), (0,)), ((), ())


def _copy_in(e: Equation) -> None:
    has_barrier = e.param("has_barrier", e.param("barrier_transforms_treedef") is not None)
    refs = e.take(3) if has_barrier else [*e.take(2), None]
    source, target, barrier = e.transformed(refs, *_ENDS, "barrier_transforms_treedef")
    tracking = e.param("leader_tracked", None)
    split = getattr(tracking, "axis", e.param("partitioned_axis", None))
    copy = ops.CopyIn(
        source,
        target,
        barrier,
        _BEYOND[getattr(e.param("oob_mode", None), "name", "ZEROS")],
        jaxprs.axis_names(e.param("collective_axes")),
        tracking is not None or split is not None,
        split,
    )
    e.predicated(copy, *([] if barrier else [ops.CloseGroup("copies in")]))


def _copy_out(e: Equation) -> None:
    source, target = e.transformed(e.take(2), *_ENDS)
    e.predicated(ops.CopyOut(source, target, combiner(e.param("reduction_op"))))
    if e.param("commit_group"):
        e.effect(ops.CloseGroup("copies out"))


def _store_to_block(e: Equation) -> None:
    value, *refs, block = e.take(4)
    peer = e.decoder.peer({e.param("cluster_dim"): block})
    ends = e.transformed(refs, "ref_transforms_treedef", "barrier_transforms_treedef")
    target, barrier = (path.then(peer) for path in ends)
    how = combiner(e.param("atomic"))
    e.effect(ops.Store(target, value, None, how, how is not None, arrival=barrier))


def _barrier(e: Equation) -> Path:
    tree = "transforms_treedef" if e.has("transforms_treedef") else "barrier_transforms_tree"
    barrier: Path = e.transformed(e.take(1), tree)[0]
    return barrier


def _arrive_and_wait(e: Equation) -> None:
    barrier = _barrier(e)
    e.effect(ops.Arrive(barrier), ops.AwaitPhase(barrier))


def _test(e: Equation) -> None:
    e.emit(ops.Poll(_barrier(e)))


def _drain(queue: Queue) -> Row:
    def decode(e: Equation) -> None:
        e.effect(ops.Drain(queue, e.number("n"), e.param("wait_read_only", False)))

    return Row(decode)


def _drain_all(queue: Queue) -> Row:
    return Row(lambda e: e.effect(ops.CloseGroup(queue), ops.Drain(queue, e.decoder.number(0))))


def _wgmma(e: Equation) -> None:
    """Emits a product. JAX's reference has it wait for earlier ones, but JAX emits no wait."""
    total, *factors = e.transformed(e.take(3), *_FACTORS)
    one = e.decoder.number(1)
    product = ops.Product(total, tuple(factors), one, "wgmma")
    e.effect(product, ops.CloseGroup("wgmma"), ops.Drain("wgmma", one, is_promised=False))


def _mma(e: Equation) -> None:
    total, left, right = e.take(3)
    product = e.decoder.var(total.shape, total.dtype)
    e.emit(ops.Compute("dot_general", (left, right), contraction=_MATMUL), [product])
    e.emit(ops.Compute("add", (total, product)))


def _accumulator(e: Equation) -> list[Atom] | None:
    if (left := e.param("wait_n", 0)) is not None:
        e.effect(ops.Drain("wgmma", e.decoder.number(left)))
    total, *stored = e.take(2 if e.name.endswith("store") else 1)
    if not isinstance(total, Path):
        return stored or [total]
    e.emit(ops.Store(total, *stored) if stored else ops.Load(total), () if stored else None)
    return stored


def _pair(e: Equation) -> tuple[ops.AxisKey, ...]:
    return jaxprs.axis_names(e.param("collective_axis", None))


def _tcgen05_mma(e: Equation) -> None:
    *refs, accumulates = e.take(4)
    present = [e.param("arrive"), *[e.param("scaled")] * 2, e.param("sparse")]
    refs += [e.take(1)[0] if each else None for each in present]
    trees = [*_FACTORS, *(f"{name}_transforms_tree" for name in ("barrier", *_EXTRAS))]
    total, a, b, barrier, *others = e.transformed(refs, *trees)
    extras = {role: each for role, each in zip(_EXTRAS.values(), others, strict=True) if each}
    pair, factors, number = _pair(e), (a, b, *extras.values()), e.decoder.number(accumulates)
    e.effect(ops.Product(total, factors, number, "tensor core", pair, ("left", "right", *extras)))
    if barrier:
        e.effect(ops.Arrive(barrier, "tensor core", pair))


def _commit_arrive(e: Equation) -> None:
    is_for_left = e.param("commit_a_read_only", False)
    e.predicated(ops.Arrive(_barrier(e), "tensor core", _pair(e), is_for_left))


def _copy_to_tmem(role: Factor) -> Row:
    def decode(e: Equation) -> None:
        source, target = e.transformed(e.take(2), "smem_tree", "tmem_tree")
        anew = e.decoder.number(0)
        e.effect(ops.Product(target, (source,), anew, "tensor core", _pair(e), (role,)))

    return Row(decode)


def _load_tmem(e: Equation) -> None:
    (source,), (loaded, *reduced) = e.transformed(e.take(1), "tree"), variables_in(e.results)
    e.emit(ops.Load(source, queue="tmem loads"), [loaded])
    if reduction := e.param("reduce", None):
        name = {"max": "reduce_max", "min": "reduce_min"}[reduction.removeprefix("abs")]
        values = e.computed("abs", loaded, loaded) if reduction.startswith("abs") else loaded
        e.emit(ops.Compute(name, (values,), (len(loaded.shape) - 1,)), reduced)


def _store_tmem(e: Equation) -> None:
    ref, value = e.take(2)
    e.effect(ops.Store(e.transformed([ref], "tree")[0], value, queue="tmem stores"))


def _everyone(e: Equation) -> ops.Everyone:
    return ops.Everyone(jaxprs.axis_names(e.param("collective_axes")))


def _multimem_store(e: Equation) -> None:
    value, ref = e.take(2)
    e.effect(ops.Store(e.transformed([ref], "transforms_tree")[0].then(_everyone(e)), value))


def _multimem_load(e: Equation) -> None:
    (source,) = e.transformed(e.take(1), "tree")
    e.emit(ops.Load(source.then(_everyone(e)), combiner=combiner(e.param("reduction_op"))))


def _signal_everyone(e: Equation) -> None:
    ref, transforms, amount = e.unflattened("args_tree")
    e.effect(ops.Signal(e.decoder.path(ref, transforms).then(_everyone(e)), amount))


def _signal_several(e: Equation) -> None:
    for ref, transforms, amount, device in zip(*e.unflattened("args_tree"), strict=True):
        e.effect(ops.Signal(e.decoder.path(ref, transforms).then(e.decoder.peer(device)), amount))


def _steal(e: Equation) -> None:
    trees = "result_transforms_tree", "barrier_transforms_tree"
    answer, barrier = e.transformed(e.take(2), *trees)
    e.effect(ops.Steal(answer, barrier, e.param("collective_axes", None)))


def _stolen(e: Equation) -> None:
    (answer,) = e.transformed(e.take(1), "transforms_tree")
    e.emit(ops.Stolen(answer, tuple(e.param("grid_names"))))


ROWS: dict[str, Row] = {
    "async_copy_scales_to_tmem": _copy_to_tmem("scales"),
    "async_copy_smem_to_tmem": _copy_to_tmem("tile"),
    "async_copy_sparse_metadata_to_tmem": _copy_to_tmem("sparsity"),
    "async_load": Row(_load_tmem),
    "async_store_smem": Row(_store_to_block),
    "async_store_tmem": Row(_store_tmem),
    "barrier_arrive": Row(lambda e: e.predicated(ops.Arrive(_barrier(e)))),
    "barrier_arrive_and_wait": Row(_arrive_and_wait),
    "barrier_test": Row(_test),
    "barrier_wait": Row(lambda e: e.effect(ops.AwaitPhase(_barrier(e)))),
    "commit_group": Row(lambda e: e.effect(ops.CloseGroup("copies out"))),
    "commit_smem": Row(lambda e: e.effect(ops.Fence())),
    "commit_tmem": _drain_all("tmem stores"),
    "copy_gmem_to_smem": Row(_copy_in, "impl"),
    "copy_smem_to_gmem": Row(_copy_out),
    "mma": Row(_mma),
    "multimem_load_reduce": Row(_multimem_load),
    "multimem_store": Row(_multimem_store),
    "query_cluster_cancel": Row(_stolen),
    "semaphore_signal_multicast": Row(_signal_everyone),
    "semaphore_signal_parallel": Row(_signal_several),
    "set_max_registers": Row(lambda e: e.effect(ops.SetRegisters(e.number("n"))), "action"),
    "tcgen05_commit_arrive": Row(_commit_arrive),
    "tcgen05_mma": Row(_tcgen05_mma),
    "try_cluster_cancel": Row(_steal),
    "wait_gmem_to_smem": _drain("copies in"),
    "wait_load_tmem": _drain_all("tmem loads"),
    "wait_smem_to_gmem": _drain("copies out"),
    "wgmma_accumulator_deref": Row(_accumulator),
    "wgmma_accumulator_store": Row(_accumulator),
    "wgmma_ref": Row(_wgmma),
    "wgmma_wait": _drain("wgmma"),
}
