"""Copies and pipelines on a TPU, and what is particular to its SparseCores."""

import importlib
from typing import Any

import jax

from .. import ops
from ..decoder import Atom, Equation, Row
from ..ops import Path
from .pure import otherwise


def _ends(e: Equation) -> tuple[list[Any], Any]:
    """Source, target, the target's semaphore and the source's; and the device."""
    *refs, device = e.unflattened("tree")
    # Older releases list the transforms after each ref.
    pairs = zip(refs[::2], refs[1::2], strict=True) if len(refs) == 8 else ((r, ()) for r in refs)
    return [None if ref is None else e.decoder.path(ref, own) for ref, own in pairs], device


def _start(e: Equation) -> None:
    (source, target, arrival, departure), device = _ends(e)
    if device is not None:
        peer = e.decoder.peer(device, e.params["device_id_type"])
        target, arrival = target.then(peer), arrival and arrival.then(peer)
    e.effect(ops.Dma(source, target, arrival, departure, bool(e.params.get("add"))))


def _wait(e: Equation) -> None:
    """Only the size of the described copy counts, so any refs of that size will do."""
    (source, target, semaphore, _), _ = _ends(e)
    is_listed = any(
        type(part) is ops.Listed or (isinstance(part, ops.Var) and part.shape)
        for each in target.transforms
        if type(each) is ops.Index
        for part in each.parts
    )
    if semaphore is not None:
        e.effect(ops.Wait(semaphore, source if is_listed else target, e.decoder.number(1)))


def _pipeline(e: Equation) -> None:
    """Expands the primitive, as lowering does, into the copies and waits that it stands for."""
    module = importlib.import_module("jax._src.pallas.mosaic.pipeline")
    if not hasattr(module, "emit_pipeline_to_jaxpr"):
        return otherwise(e)
    sizes = e.decoder.axis_sizes
    jaxpr = module.emit_pipeline_to_jaxpr(
        [var.aval for var in e.eqn.invars],
        grid_names=[None if isinstance(name, int) else name for name in sizes],
        grid_sizes=list(sizes.values()),
        **e.params,
    )
    # The scope lends its line to the ops inside, which have none.
    e.emit(ops.Scope((), e.decoder.body(lambda: e.decoder.inline(jaxpr, e.operands)), False))


def _pipeline_body(e: Equation) -> list[Atom]:
    step, constants, refs = e.unflattened("in_tree")
    scalars = map(e.decoder.number, jax.tree.leaves(step))
    return e.decoder.inline(e.params["jaxpr"], [*constants, *scalars, *map(e.decoder.path, refs)])


def _indexed(e: Equation, ref: Any, transforms: Any, indices: Any) -> Path:
    return e.decoder.path(ref, transforms).then(ops.Index(tuple(map(e.decoder.number, indices))))


def _gather(e: Equation) -> None:
    *where, mask = e.unflattened("tree")
    e.emit(ops.Load(_indexed(e, *where), mask, e.decoder.number(0)))


def _scatter(e: Equation) -> None:
    *where, value, mask = e.unflattened("tree")
    e.effect(ops.Store(_indexed(e, *where), value, mask, e.params["add"]))


def _fetch_and_add(e: Equation) -> None:
    ref, value, *indices, subcore = e.operands
    peer = ops.Peer(((e.decoder.core_axes[-1:], subcore),))
    e.emit(ops.Store(_indexed(e, ref, (), indices).then(peer), value, adds=True, is_atomic=True))


ROWS: dict[str, Row] = {
    "barrier": lambda e: e.effect(ops.Rendezvous()),
    "dma_start": _start,
    "dma_wait": _wait,
    "emit_pipeline": _pipeline,
    "gather": lambda e: _gather(e) if "tree" in e.params else otherwise(e),
    "pipeline_body": _pipeline_body,
    "sc_fetch_and_add": _fetch_and_add,
    "scatter": lambda e: _scatter(e) if "tree" in e.params else otherwise(e),
}
