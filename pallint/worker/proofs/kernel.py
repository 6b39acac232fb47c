"""One view of `pallas_call` and `mpmd_map` launches: a grid, operands and a body."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..compat.equations import inner_jaxprs, is_ref
from ..conventions import is_named_unused
from ..protocol import CapturedLaunch, Location
from . import jaxprs, places
from .places import Related

Role = Literal["prefetch", "input", "output", "scratch"]
GLOBAL_SPACES = ("any", "hbm", "gmem", "host")
_LOCKS = {"atomic_cas", "semaphore_signal", "semaphore_wait", "try_cluster_cancel"}
_SPEC_KEYWORDS = {
    "prefetch": ("num_scalar_prefetch",),
    "input": ("in_specs",),
    "output": ("out_specs",),
    "scratch": ("scratch_shapes", "scratch_types"),
}


class BlockAxis(NamedTuple):
    size: int
    stride: int  # elements for each unit of the index map's result
    squeezed: bool = False
    padding: tuple[int, int] = (0, 0)


@dataclass(eq=False)
class Operand:
    name: str
    role: Role
    position: int  # among the operands with this role
    aval: Any  # of the ref that the kernel gets
    shape: tuple[int, ...]  # of the whole array
    mapping: Any = None
    aliased: bool = False  # its contents outlive the launch, or come from before it
    table: Any = None  # a prefetched operand's values
    kept: tuple[range, ...] | None = None  # of an output: the part that the caller uses, if known

    @property
    def wanted(self) -> tuple[range, ...]:
        return tuple(map(range, self.shape)) if self.kept is None else self.kept

    @property
    def space(self) -> str:
        return jaxprs.space_name(self.aval)

    @cached_property
    def block(self) -> tuple[BlockAxis, ...]:
        if self.mapping is None:
            return tuple(BlockAxis(size, size) for size in self.shape)
        return tuple(map(_block_axis, self.mapping.block_shape))

    @property
    def is_whole(self) -> bool:
        return tuple(axis.size for axis in self.block) == self.shape

    @property
    def is_tiled(self) -> bool:
        """Whether any two of its blocks are either the same or disjoint."""
        return all(axis.size == axis.stride for axis in self.block)

    @property
    def is_restored(self) -> bool:
        """Whether a step that comes back to a block can see what was written to it."""
        return self.aliased or "ANY" in str(getattr(self.pipeline_mode, "revisit", None))

    @property
    def pipeline_mode(self) -> Any:
        return getattr(self.mapping, "pipeline_mode", None)


def _block_axis(dimension: Any) -> BlockAxis:
    kind = type(dimension).__name__
    if kind == "Squeezed":
        return BlockAxis(1, 1, squeezed=True)
    size = int(dimension.block_size)
    if kind == "Blocked":
        return BlockAxis(size, size)
    return BlockAxis(size, 1, padding=getattr(dimension, "padding", (0, 0)))


@dataclass(eq=False)
class Kernel:
    launch: CapturedLaunch
    jaxpr: Any
    operands: list[Operand]
    grid: tuple[int | None, ...]  # None: computed at run time, and not known
    axis_names: tuple[Any, ...]
    parallel: tuple[bool, ...]
    user_axes: tuple[int, ...]  # the axes that `program_id` counts: `vmap` adds others
    sized_by_data: bool = False
    threads: dict[Any, int] = field(default_factory=dict)
    clustered: bool = False
    on_sparse_core: bool = False

    @property
    def backend(self) -> str:
        return self.launch.backend

    @property
    def is_mesh(self) -> bool:
        return "meshes" in self.launch.params

    def setting(self, name: str) -> Any:
        return getattr(self.launch.params.get("compiler_params"), name, None)

    def with_role(self, *roles: Role) -> list[Operand]:
        return [operand for operand in self.operands if operand.role in roles]

    def is_copied(self, operand: Operand) -> bool:
        """Whether the kernel works on a copy of each block, not on the array itself."""
        in_place = self.backend == "triton" or self.is_mesh or operand.space in GLOBAL_SPACES
        return operand.role in ("input", "output") and not in_place

    @cached_property
    def equations(self) -> list[Any]:
        return list(equations(self.jaxpr))

    @cached_property
    def primitives(self) -> frozenset[str]:
        return frozenset(eqn.primitive.name for eqn in self.equations)

    @cached_property
    def takes_turns(self) -> bool:
        """Whether programs may order their stores with locks or semaphores."""
        exchanges = any("XCHG" in str(eqn.params.get("atomic_type")) for eqn in self.equations)
        return exchanges or bool(self.primitives & _LOCKS)

    @cached_property
    def wrapper(self) -> Any:
        return _wrapper(self.jaxpr)

    @cached_property
    def function(self) -> tuple[str, Location | None]:
        return jaxprs.function_of(self.wrapper.params["jaxpr"] if self.wrapper else self.jaxpr)

    def scratch_places(self, label: str, position: int) -> list[Related]:
        keywords = _SPEC_KEYWORDS["scratch"]
        return places.argument(label, self.launch.location, *keywords, item=position)

    def spec_places(self, operand: Operand) -> list[Related]:
        """Where an operand's index map, spec or scratch entry is written."""
        found = []
        if operand.mapping is not None:
            _, start = jaxprs.function_of(operand.mapping.index_map_jaxpr)
            found = places.function(f"the index map of `{operand.name}`", start)
        keywords = _SPEC_KEYWORDS.get(operand.role, ())
        label = f"the spec of `{operand.name}`"
        return found + places.argument(
            label, self.launch.location, *keywords, item=operand.position
        )

    def grid_places(self) -> list[Related]:
        return places.argument("the grid", self.launch.location, "grid", depth=2)

    def semantics_places(self) -> list[Related]:
        label = "the axis is declared parallel here"
        return places.argument(label, self.launch.location, "dimension_semantics")


def equations(jaxpr: Any) -> Iterator[Any]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in inner_jaxprs(eqn):
            yield from equations(inner)


def read_kernel(launch: CapturedLaunch) -> Kernel:
    kernel = _mesh_kernel(launch) if "meshes" in launch.params else _grid_kernel(launch)
    batched = len(kernel.grid) - len(kernel.user_axes)
    outputs = kernel.with_role("output")
    for position, subscripts in launch.caller_slices.kept.items():
        # `vmap` adds leading axes, in a mesh kernel without a sign of how many.
        if position < len(outputs) and not kernel.is_mesh:
            outputs[position].kept = _hull(subscripts, outputs[position].shape, batched)
    for output in outputs:
        if is_named_unused(output.name):
            output.kept = (range(0),) * len(output.shape)
    return kernel


def _hull(
    subscripts: Sequence[tuple[Any, ...]], shape: tuple[int, ...], batched: int
) -> tuple[range, ...]:
    """The smallest box around what the subscripts select."""
    ends: list[list[int]] = [[] for _ in shape]
    for subscript in subscripts:
        parts: list[Any] = [
            *[slice(None)] * batched,
            *subscript,
            *([] if ... in subscript else [...]),
        ]
        at = parts.index(...)
        parts[at : at + 1] = [slice(None)] * (len(shape) - len(parts) + 1)
        for axis, (part, size) in enumerate(zip(parts, shape, strict=False)):
            chosen = range(size)[part if isinstance(part, slice) else slice(part, part + 1 or None)]
            ends[axis] += [*chosen[:1], *chosen[-1:]]
    return tuple(range(min(each, default=0), max(each, default=-1) + 1) for each in ends)


def _concrete(launch: CapturedLaunch, position: int) -> Any:
    value = launch.values[position] if position < len(launch.values) else None
    return None if value is None else np.asarray(value)


def _operands(jaxpr: Any, counts: dict[Role, int], names: list[str]) -> list[Operand]:
    roles = [(role, position) for role, count in counts.items() for position in range(count)]
    return [
        Operand(name or f"{role} {position}", role, position, var.aval, tuple(var.aval.shape))
        for (role, position), var, name in zip(roles, jaxprs.binders(jaxpr), names, strict=True)
    ]


def _grid_kernel(launch: CapturedLaunch) -> Kernel:
    jaxpr, mapping = jaxprs.opened(launch.params["jaxpr"]), launch.params["grid_mapping"]
    counts: dict[Role, int] = {
        "prefetch": mapping.num_index_operands,
        "input": mapping.num_inputs,
        "output": mapping.num_outputs,
        "scratch": mapping.num_scratch_operands,
    }
    operands = _operands(jaxpr, counts, jaxprs.argument_names(jaxpr, sum(counts.values())))
    tables, bounds = mapping.num_index_operands, mapping.num_dynamic_grid_bounds
    for operand in operands[:tables]:
        operand.table = _concrete(launch, bounds + operand.position)
    for operand, block in zip(operands[tables:], mapping.block_mappings, strict=False):
        operand.mapping, operand.shape = block, tuple(block.array_aval.shape)
    for source, target in launch.params["input_output_aliases"]:
        operands[source].aliased = operands[tables + mapping.num_inputs + target].aliased = True
    dynamic = (_concrete(launch, position) for position in range(bounds))
    sizes = [size if isinstance(size, int | np.integer) else next(dynamic) for size in mapping.grid]
    user_axes = tuple(axis for axis in range(len(sizes)) if axis not in mapping.vmapped_dims)
    names = dict(zip(user_axes, mapping.grid_names or (), strict=False))
    semantics = getattr(launch.params.get("compiler_params"), "dimension_semantics", None) or ()
    declared = {axis: str(kind).lower() for axis, kind in zip(user_axes, semantics, strict=False)}
    default = "arbitrary" if launch.backend == "tpu" else "parallel"
    return Kernel(
        launch,
        jaxpr,
        operands,
        grid=tuple(None if size is None else int(size) for size in sizes),
        axis_names=tuple(names.get(axis) for axis in range(len(sizes))),
        parallel=tuple("parallel" in declared.get(axis, default) for axis in range(len(sizes))),
        user_axes=user_axes,
        sized_by_data=bounds > 0,
        on_sparse_core="SC_"
        in str(getattr(launch.params.get("compiler_params"), "kernel_type", "")),
    )


def _wrapper(jaxpr: Any) -> Any:
    """The `run_scoped` in which `plgpu.kernel` allocates scratch and calls the user's kernel."""
    only_scope = len(jaxpr.eqns) == 1 and jaxpr.eqns[0].primitive.name == "run_scoped"
    return jaxpr.eqns[0] if only_scope and jaxprs.function_of(jaxpr)[1] is None else None


def _mesh_kernel(launch: CapturedLaunch) -> Kernel:
    params = launch.params
    jaxpr, mesh = jaxprs.opened(params["jaxprs"][0]), params["meshes"][0]
    inputs, outputs = len(launch.in_avals), len(params["out_avals"])
    total = len(jaxprs.binders(jaxpr))
    counts: dict[Role, int] = {
        "input": inputs,
        "output": outputs,
        "scratch": total - inputs - outputs,
    }
    names = jaxprs.argument_names(jaxpr, total)
    if wrapper := _wrapper(jaxpr):
        body = wrapper.params["jaxpr"]
        written = places.parameter_names(jaxprs.function_of(body)[1])
        scratch = len(jaxprs.binders(body)) - len(wrapper.invars)
        names = written[:total] if len(written) == total + scratch else [""] * total
    operands = _operands(jaxpr, counts, names)
    for operand, aval in zip(operands, launch.in_avals, strict=False):
        operand.aliased = is_ref(aval)
    for source, target in params["input_output_aliases"].items():
        operands[source].aliased = operands[inputs + target].aliased = True
    axes = {name: int(size) for name, size in mesh.shape.items()}
    thread = getattr(mesh, "thread_name", None)
    threads = {thread: axes.pop(thread)} if thread in axes else {}
    return Kernel(
        launch,
        jaxpr,
        operands,
        grid=tuple(axes.values()),
        axis_names=tuple(axes),
        parallel=(True,) * len(axes),
        user_axes=tuple(range(len(axes))),
        threads=threads,
        clustered=math.prod(getattr(mesh, "cluster", ())) > 1,
        on_sparse_core=len(params["meshes"]) > 1 or "Subcore" in type(mesh).__name__,
    )
