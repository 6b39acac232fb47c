"""Decodes the equation of a launch into a `Launch`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..protocol import Argument, CapturedLaunch
from . import jaxprs, ops, parameters, rows
from .decoder import Atom, Decoder
from .equations import is_ref
from .launch import Axis, AxisKind, BlockAxis, Launch, Operand, Program
from .ops import Path, Role

_KEYWORDS: dict[Role, tuple[str, ...]] = {
    "prefetch": ("num_scalar_prefetch",),
    "input": ("in_specs",),
    "output": ("out_specs",),
    "scratch": ("scratch_shapes", "scratch_types"),
}
_PARAMETERS = """backend compiler_params cost_estimate debug external_meshes grid_mapping
    grid_mappings input_output_aliases interpret jaxpr jaxprs mesh meshes metadata name out_avals"""


def decode(captured: CapturedLaunch) -> Launch:
    params, decoder = captured.params, Decoder(rows.ROWS, rows.otherwise)
    devices = dict(captured.mesh.shape) if captured.mesh is not None else {}
    decoder.may_run_inline_code = not captured.crashes_lowering
    decoder.variable_of = captured.variable_of
    decoder.device_axes = tuple(devices)
    shards = [captured.shard_values.get(at) for at in range(math.prod(devices.values()))]
    settings = parameters.settings(params, captured.backend)
    meshes = params.get("meshes") or [mesh for mesh in [params.get("mesh")] if mesh]
    bodies = [jaxprs.opened(jaxpr) for jaxpr in params.get("jaxprs") or [params["jaxpr"]]]
    wrapped = _wrapped(bodies[0])
    name, function = jaxprs.function_of(wrapped or bodies[0])
    kinds = [*(type(mesh).__name__ for mesh in meshes), str(getattr(settings, "kernel_type", ""))]
    launch = Launch(
        captured.backend,
        captured.chip,
        captured.location,
        params.get("name") or name,
        function,
        programs=[],
        operands=[],
        variables=decoder.variables,
        devices=devices,
        values=[captured.values] if not any(shards) else [each or () for each in shards],
        withheld=captured.withheld,
        repeats_an_operand=captured.repeats_an_operand,
        unknown=decoder.unknown,
        proves_all=captured.proves_all,
        is_mesh=bool(meshes),
        on_sparse_core=any("Subcore" in kind or "SC_" in kind for kind in kinds),
        has_auto_barriers=not getattr(settings, "unsafe_no_auto_barriers", False),
        has_side_effects=bool(getattr(settings, "has_side_effects", False)),
        previous=decode(captured.previous) if captured.previous else None,
        vmem_limit=getattr(settings, "vmem_limit_bytes", None),
    )
    for name in sorted(params.keys() - {*_PARAMETERS.split()}):
        reason = f"pallint does not know a launch with this parameter: `{name}`"
        launch.unknown.append(ops.Undecoded(None, reason))
    layouts = [_mesh_axes(mesh) for mesh in meshes] or [_grid_axes(captured)]
    _add_operands(launch, decoder, captured, bodies[0], wrapped)
    for jaxpr, axes in zip(bodies, layouts, strict=True):
        batched = () if meshes else params["grid_mapping"].vmapped_dims
        decoder.program_axes = tuple(axis.key for at, axis in enumerate(axes) if at not in batched)
        decoder.core_axes = tuple(axis.key for axis in axes if axis.kind == "core")
        decoder.axis_sizes = {axis.key: axis.size for axis in axes}
        launch.programs.append(
            Program(decoder.body(partial(_kernel, launch, decoder, jaxpr)), axes)
        )
    if not meshes:
        _add_mappings(launch, decoder, params["grid_mapping"])
    _declare_scoped(launch, launch.programs[0].body.ops[-1] if wrapped else None)
    return launch


def _kernel(launch: Launch, decoder: Decoder, jaxpr: Any) -> None:
    """Adds a kernel's ops. It loads first the operands that it takes as values, and not as refs."""
    arguments: list[Atom] = []
    for operand, var in zip(launch.operands, jaxprs.binders(jaxpr), strict=True):
        arguments.append(Path(operand.ref) if is_ref(var.aval) else decoder.like(var.aval))
        if isinstance(value := arguments[-1], ops.Var):
            load = ops.Load(Path(operand.ref))
            value.maker = ops.Op("get", load, (value,), partial(ops.Provenance, (), None))
            decoder.ops.append(value.maker)
    decoder.inline(jaxpr, arguments)


def _wrapped(jaxpr: Any) -> Any:
    """The user's kernel, which `plgpu.kernel` calls in a `run_scoped` that allocates scratch."""
    only_scope = len(jaxpr.eqns) == 1 and jaxpr.eqns[0].primitive.name == "run_scoped"
    is_wrapper = only_scope and jaxprs.function_of(jaxpr)[1] is None
    return jaxpr.eqns[0].params["jaxpr"] if is_wrapper else None


def _mesh_axes(mesh: Any) -> tuple[Axis, ...]:
    def kind(name: object) -> AxisKind:
        if not hasattr(mesh, "thread_name"):
            return "core"
        if name == mesh.thread_name:
            return "thread"
        return "cluster" if name in mesh.cluster_names else "parallel"

    return tuple(Axis(name, int(size), kind(name)) for name, size in mesh.shape.items())


def _grid_axes(captured: CapturedLaunch) -> tuple[Axis, ...]:
    mapping = captured.params["grid_mapping"]
    own = [at for at in range(len(mapping.grid)) if at not in mapping.vmapped_dims]
    names = dict(zip(own, mapping.grid_names or (), strict=False))
    settings = parameters.settings(captured.params, captured.backend)
    semantics = getattr(settings, "dimension_semantics", None) or ()
    declared = {at: str(kind).lower() for at, kind in zip(own, semantics, strict=False)}

    def kind(at: int) -> AxisKind:
        word = declared.get(at, "arbitrary" if captured.backend == "tpu" else "parallel")
        return "core" if "core_" in word else "parallel" if "parallel" in word else "sequential"

    sizes = (int(size) if isinstance(size, int | np.integer) else None for size in mapping.grid)
    return tuple(Axis(names.get(at) or at, size, kind(at)) for at, size in enumerate(sizes))


def _add_operands(
    launch: Launch, decoder: Decoder, captured: CapturedLaunch, jaxpr: Any, wrapped: Any
) -> None:
    mapping, binders = captured.params.get("grid_mapping"), jaxprs.binders(jaxpr)
    first = mapping.num_dynamic_grid_bounds if mapping else 0
    tables = mapping.num_index_operands if mapping else 0
    inputs, outputs = len(captured.in_avals) - first, len(captured.params["out_avals"])
    counts = (tables, inputs - tables, outputs, len(binders) - inputs - outputs)
    roles = [(role, at) for role, n in zip(_KEYWORDS, counts, strict=True) for at in range(n)]
    names: Sequence[str] = jaxprs.argument_names(jaxpr, len(binders))
    if wrapped:
        written = jaxprs.written_parameters(wrapped)
        scratch = len(jaxprs.binders(wrapped)) - len(jaxpr.eqns[0].invars)
        names = written if len(written) == len(binders) + scratch else [""] * len(binders)
    for source, ((role, at), var, name) in enumerate(zip(roles, binders, names, strict=False)):
        is_named = name and not name.startswith("args[")
        ref = decoder.ref(name if is_named else f"{role} {at}", role, var.aval)
        ref.declared = (Argument(launch.site, _KEYWORDS[role], at),)
        block = tuple(BlockAxis(size, size) for size in ref.shape)
        launch.operands.append(operand := Operand(ref, ref.shape, block))
        if source < inputs:
            operand.source = first + source
            operand.is_aliased = is_ref(captured.in_avals[operand.source])
    for source, target in dict(captured.params["input_output_aliases"]).items():
        given, result = launch.operands[source], launch.operands[inputs + target]
        given.is_aliased = result.is_aliased = True
        given.twin, result.twin, result.source = result, given, given.source


def _add_mappings(launch: Launch, decoder: Decoder, mapping: Any) -> None:
    tables = [Path(operand.ref) for operand in launch.with_role("prefetch")]
    for operand, block in zip(launch.operands[len(tables) :], mapping.block_mappings, strict=False):
        array = getattr(block, "array_aval", None) or block.array_shape_dtype
        operand.shape, operand.block = (
            tuple(array.shape),
            tuple(map(_block_axis, block.block_shape)),
        )
        ids = [decoder.var() for _ in mapping.grid]
        fill = partial(decoder.inline, block.index_map_jaxpr, [*ids, *tables])
        operand.index_map = decoder.body(fill, ids)
        operand.map_start = jaxprs.function_of(block.index_map_jaxpr)[1]
        operand.is_copied = launch.backend != "triton" and not operand.ref.is_global
        operand.is_copied &= operand.ref.counts is None
        transforms = getattr(block, "transforms", ())  # gone in 0.12
        operand.is_transposed = any(hasattr(each, "permutation") for each in transforms)
        mode = block.pipeline_mode
        operand.is_read_back = "ANY" in str(getattr(mode, "revisit", None))
        operand.buffer_count = int(np.min(getattr(mode, "buffer_count", 2)))


def _block_axis(dimension: Any) -> BlockAxis:
    kind = type(dimension).__name__
    if kind == "Squeezed":
        return BlockAxis(1, 1, squeezed=True)
    size = int(dimension.block_size)
    if kind == "Blocked":
        return BlockAxis(size, size)
    return BlockAxis(size, 1, padding=getattr(dimension, "padding", (0, 0)))


def _declare_scoped(launch: Launch, wrapper: ops.Op | None) -> None:
    for op in launch.ops:
        for at, ref in enumerate(op.action.refs) if isinstance(op.action, ops.Scope) else ():
            if op is wrapper:
                ref.declared = (Argument(launch.site, _KEYWORDS["scratch"], at),)
            elif op.location and op.in_pipeline:
                ref.declared = tuple(Argument(op.location, (k,)) for k in ("in_specs", "out_specs"))
            elif op.location:
                ref.declared = (op.location,)
