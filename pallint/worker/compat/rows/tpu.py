"""Copies and pipelines on a TPU, and what is particular to its SparseCores."""

import importlib
from collections.abc import Sequence
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import jax

from .. import ops
from ..decoder import Atom, Equation, Row
from ..ops import Path
from .pure import arithmetic

_OF_LAX = "dimension_numbers indices_are_sorted mode unique_indices"


def _ends(e: Equation) -> tuple[list[Any], Any]:
    """Source, target, the target's semaphore and the source's; and the device."""
    *refs, device = e.unflattened("tree")
    # Older releases list the transforms after each ref.
    pairs = zip(refs[::2], refs[1::2], strict=True) if len(refs) == 8 else ((r, ()) for r in refs)
    return [None if ref is None else e.decoder.path(ref, own) for ref, own in pairs], device


def _start(e: Equation) -> None:
    (source, target, arrival, departure), device = _ends(e)
    kind = e.param("device_id_type")
    if device is not None:
        peer = e.decoder.peer(device, kind)
        target, arrival = target.then(peer), arrival and arrival.then(peer)
    e.effect(ops.Dma(source, target, arrival, departure, "add" if e.param("add", False) else None))


def _wait(e: Equation) -> None:
    """Emits a wait. Only the size of the described copy counts, whatever its refs."""
    (source, target, semaphore, _), _ = _ends(e)
    if semaphore is not None:
        e.effect(ops.Wait(semaphore, source if target.is_gather else target, e.decoder.number(1)))


def _pipeline(e: Equation) -> None:
    """Expands the primitive, as lowering does, into the copies and waits that it stands for."""
    module = importlib.import_module("jax._src.pallas.mosaic.pipeline")
    expand = getattr(module, "emit_pipeline_to_jaxpr", partial(_expanded_by_rule, module))
    sizes, operands = e.decoder.axis_sizes, e.take()
    jaxpr = expand(
        [var.aval for var in e.eqn.invars],
        grid_names=tuple(None if isinstance(name, int) else name for name in sizes),
        grid_sizes=tuple(sizes.values()),
        **{name: e.param(name) for name in e.eqn.params},
    )
    outer, e.decoder.pipeline_grid = e.decoder.pipeline_grid, _grid(e, operands)
    # The scope lends its line to the ops inside, which have none.
    e.emit(ops.Scope((), e.decoder.body(lambda: e.decoder.inline(jaxpr, operands))))
    e.decoder.pipeline_grid = outer


def _grid(e: Equation, operands: Sequence[Atom]) -> list[ops.Var]:
    """Returns the sizes of a pipeline's grid, without the axes that `vmap` has added."""
    mapping, given = e.param("grid_mapping"), e.param("args_tree").unflatten(operands)
    computed = iter(getattr(given, "dynamic_grid_spec", ()))
    sizes = [size if isinstance(size, int) else next(computed) for size in mapping.grid]
    return [e.decoder.number(n) for at, n in enumerate(sizes) if at not in mapping.vmapped_dims]


def _expanded_by_rule(
    module: Any, avals: Any, grid_names: Any, grid_sizes: Any, **params: Any
) -> Any:
    """Returns the jaxpr from a copy of the lowering rule, which alone makes it before 0.11.2."""
    stubs = {"jaxpr_subcomp": lambda _, jaxpr, *__: jaxpr, "ir_constant": lambda size: size}
    rule = FunctionType(module._emit_pipeline_lowering_rule.__code__, vars(module) | stubs)
    grid = SimpleNamespace(grid_names=grid_names, grid_sizes=grid_sizes, user_grid_indices=())
    grid.replace = SimpleNamespace
    context = SimpleNamespace(lowering_context=grid, avals_in=avals, block_shapes=avals)
    return rule(context, *avals, **params)


def _pipeline_body(e: Equation) -> list[Atom]:
    """Inlines a pipeline's body. One that is not passed its step asks by `program_id`."""
    (step, constants, refs), decoder = e.unflattened("in_tree"), e.decoder
    scalars, paths = list(map(decoder.number, jax.tree.leaves(step))), map(decoder.path, refs)
    if e.param("_explicit_indices", True) or isinstance(step, tuple):
        return decoder.inline(e.param("jaxpr"), [*constants, *scalars, *paths])
    outer, decoder.pipeline_step = decoder.pipeline_step, list(map(decoder.number, step.index))
    results = decoder.inline(e.param("jaxpr"), [*constants, *paths])
    decoder.pipeline_step = outer
    return results


def _indexed(e: Equation, ref: Any, transforms: Any, indices: Any) -> Path:
    return e.decoder.path(ref, transforms).then(ops.Index(tuple(map(e.decoder.number, indices))))


def _gather(e: Equation) -> None:
    """Emits a SparseCore's load from a ref, or `lax`'s function of the same name."""
    if not e.has("tree"):
        return arithmetic(e, 2, f"{_OF_LAX} fill_value slice_sizes")
    *where, mask = e.unflattened("tree")
    e.emit(ops.Load(_indexed(e, *where), mask, e.decoder.number(0)))


def _scatter(e: Equation) -> None:
    if not e.has("tree"):
        return arithmetic(e, 3, f"{_OF_LAX} update_consts update_jaxpr")
    *where, value, mask = e.unflattened("tree")
    e.effect(ops.Store(_indexed(e, *where), value, mask, "add" if e.param("add") else None))


def _fetch_and_add(e: Equation) -> None:
    ref, value, *indices, subcore = e.take()
    peer = ops.Peer(((e.decoder.core_axes[-1:], subcore),))
    e.emit(ops.Store(_indexed(e, ref, (), indices).then(peer), value, None, "add", is_atomic=True))


ROWS: dict[str, Row] = {
    "barrier": Row(lambda e: e.effect(ops.Rendezvous())),
    "dma_start": Row(_start, "priority"),
    "dma_wait": Row(_wait, "device_id_type insert_dummy_device is_wait_send"),
    "emit_pipeline": Row(_pipeline),
    "gather": Row(_gather),
    "pipeline_body": Row(_pipeline_body, "num_inputs"),
    "sc_fetch_and_add": Row(_fetch_and_add),
    "scatter": Row(_scatter),
}
