"""A lower bound on the fast memory that a launch needs, and the limits that it must fit."""

import linecache
import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from .. import vmem
from ..compat.equations import inner_jaxprs
from ..protocol import Problem
from ..sizes import size_text
from . import jaxprs, places
from .blocks import Blocks
from .kernel import Kernel, Operand
from .places import Related

_MOST_NAMED = 4
_RULES = {
    ("tpu", "vmem"): "tpu-vmem-capacity",
    ("tpu", "smem"): "tpu-smem-capacity",
    ("mosaic-gpu", "smem"): "mgpu-smem-capacity",
    ("triton", "smem"): "triton-shared-memory",
}


class Allocation(NamedTuple):
    name: str
    space: str
    padded_shape: tuple[int, ...]
    size: int  # of one buffer, in bytes
    buffers: int = 1
    operand: Operand | None = None
    eqn: Any = None  # what allocates it inside the body
    position: int = 0  # among what that allocates
    may_be_bypassed: bool = False

    @property
    def total(self) -> int:
        return self.size * self.buffers


class Budget(NamedTuple):
    space: str
    label: str
    allocations: list[Allocation]
    limit: int
    limit_name: str

    @property
    def used(self) -> int:
        return sum(allocation.total for allocation in self.allocations)


def _allocation(kernel: Kernel, name: str, aval: Any, shape: tuple[int, ...]) -> Allocation:
    space = jaxprs.space_name(aval)
    if space == "default":
        space = {"tpu": "vmem", "mosaic-gpu": "smem"}.get(kernel.backend, "gmem")
    if space == "vmem":
        shape = vmem.padded(shape)
    return Allocation(name, space, shape, math.prod(shape) * jaxprs.item_bits(aval.dtype) // 8)


def operand_allocation(kernel: Kernel, blocks: Blocks) -> Allocation:
    operand = blocks.operand
    shape = tuple(axis.size for axis in operand.block)
    buffers = 1
    if kernel.backend == "tpu" and kernel.is_copied(operand) and blocks.steps.count > 1:
        stated = getattr(operand.pipeline_mode, "buffer_count", 2)
        moves = blocks.distinct > 1 or (not blocks.is_known and not operand.is_whole)
        buffers = (min(stated) if isinstance(stated, tuple) else stated) if moves else 1
    allocation = _allocation(kernel, operand.name, operand.aval, shape)
    return allocation._replace(buffers=buffers, operand=operand)


def _is_kept(allocation: Allocation, jaxpr: Any, var: Any) -> bool:
    """The TPU compiler drops VMEM scratch that nothing reads, or that only hands a value on."""
    is_scratch = allocation.operand is None or allocation.operand.role == "scratch"
    if not is_scratch or allocation.space != "vmem":
        return True
    uses = (eqn for eqn in jaxpr.eqns if any(atom is var for atom in eqn.invars))
    return jaxprs.is_read(jaxpr, var) and not all(_is_whole_access(eqn, var) for eqn in uses)


def _may_be_bypassed(kernel: Kernel, jaxpr: Any, var: Any) -> bool:
    """Whether each load may come right after its store, once the compiler knows the conditions."""
    uses = [eqn for eqn in jaxpr.eqns if any(atom is var for atom in eqn.invars)]
    has_one_step = all(size == 1 for size in kernel.grid)
    plain = ("get", "swap", "addupdate", "jit", *["cond"] * has_one_step)
    starts_with_load = bool(uses) and uses[0].primitive.name == "get"
    return not starts_with_load and all(
        eqn.primitive.name in plain or _is_unrolled(eqn) for eqn in uses
    )


def _is_unrolled(eqn: Any) -> bool:
    return eqn.primitive.name == "scan" and eqn.params["unroll"] in (0, eqn.params["length"])


def _is_whole_access(eqn: Any, var: Any) -> bool:
    return eqn.primitive.name in ("get", "swap") and eqn.outvars[0].aval.shape == var.aval.shape


def _scoped(kernel: Kernel, jaxpr: Any, space: str) -> list[Allocation]:
    """The nest of `run_scoped` allocations that takes the most at one time."""
    largest: list[Allocation] = []
    for eqn in jaxpr.eqns:
        for inner in inner_jaxprs(eqn):
            nest = []
            if eqn.primitive.name == "run_scoped":
                refs = jaxprs.binders(inner)[len(eqn.invars) :]
                names = jaxprs.argument_names(inner, len(refs))
                for position, (name, ref) in enumerate(zip(names, refs, strict=True)):
                    name = (
                        "emit_pipeline buffer" if jaxprs.made_by_pipeline(eqn.source_info) else name
                    )
                    allocation = _allocation(kernel, name or "scratch", ref.aval, ref.aval.shape)
                    if allocation.space == space and _is_kept(allocation, inner, ref):
                        is_plain = _may_be_bypassed(kernel, inner, ref)
                        where = {"eqn": eqn, "position": position}
                        nest.append(allocation._replace(may_be_bypassed=is_plain, **where))
            nest += _scoped(kernel, inner, space)
            largest = max(largest, nest, key=lambda found: sum(each.total for each in found))
    return largest


def _dot_operand(kernel: Kernel) -> list[Allocation]:
    """Triton stages the right operand of a dot in shared memory, whatever else it does."""
    found = []
    for eqn in kernel.equations:
        if eqn.primitive.name == "dot_general":
            right = eqn.invars[1].aval
            # The operand may be staged before it is widened, so only its narrowest form is sure.
            bits = min(jaxprs.item_bits(o.aval.dtype) for o in kernel.operands)
            size = math.prod(right.shape) * min(bits, jaxprs.item_bits(right.dtype)) // 8
            found.append(Allocation("right operand of a dot", "smem", right.shape, size, eqn=eqn))
    return sorted(found, key=lambda allocation: allocation.size)[-1:]


def budgets(kernel: Kernel, operands: list[Blocks]) -> list[Budget]:
    chip = kernel.launch.chip
    if kernel.on_sparse_core:
        return []
    held = [
        allocation._replace(may_be_bypassed=_may_be_bypassed(kernel, kernel.jaxpr, var))
        for blocks, var in zip(operands, jaxprs.binders(kernel.jaxpr), strict=False)
        if _is_kept(allocation := operand_allocation(kernel, blocks), kernel.jaxpr, var)
    ]

    def within(space: str) -> list[Allocation]:
        found = [each for each in held if each.space == space] + _scoped(
            kernel, kernel.jaxpr, space
        )
        return [allocation for allocation in found if allocation.size]

    if kernel.backend != "tpu":
        shared = _dot_operand(kernel) if kernel.backend == "triton" else within("smem")
        return [Budget("smem", "shared memory", shared, chip["shared_memory"], chip["name"])]
    limit = _vmem_limits(kernel)[0]
    return [
        Budget("vmem", "VMEM", within("vmem"), limit.size, limit.name),
        Budget("smem", "SMEM", within("smem"), chip["smem"], chip["name"]),
    ]


def _vmem_limits(kernel: Kernel) -> tuple[vmem.VmemLimit, vmem.VmemLimit]:
    """The limit in force, and all that the chip has."""
    chip, stated = kernel.launch.chip, kernel.setting(vmem.STATED)
    capacity, default = vmem.capacity_of(chip["name"], chip["vmem"]), chip["scoped_vmem"]
    if flags := re.findall(rf"{vmem.XLA_FLAG}=(\d+)", os.environ.get("LIBTPU_INIT_ARGS", "")):
        default = int(flags[-1]) * 2**10
    elif any(vmem.XLA_FLAG in line for line in linecache.getlines(kernel.launch.location.filename)):
        default = None  # as an option of `jax.jit`, which a launch does not show
    return vmem.limit_in_force(capacity, stated and int(stated), default), capacity


def check_memory(kernel: Kernel, operands: list[Blocks]) -> Iterator[Problem]:
    for budget in budgets(kernel, operands):
        if problem := exceeded(kernel, budget):
            yield problem


def exceeded(kernel: Kernel, budget: Budget) -> Problem | None:
    """A budget that is over its limit may still fit, if XLA keeps its arrays in VMEM."""
    rule, held = _RULES[kernel.backend, budget.space], budget.allocations
    if budget.space == "vmem":
        excess = vmem.excess_of([*map(_holding, held)], *_vmem_limits(kernel))
        if excess is None:
            return None
        largest = [held[at] for at in excess.counted[:_MOST_NAMED]]
        message, is_certain = excess.message(_parts(largest)), excess.is_certain
    elif budget.used > budget.limit:
        largest = sorted(held, key=lambda allocation: -allocation.total)[:_MOST_NAMED]
        needs = f"the kernel needs at least {size_text(budget.used)} of {budget.label}"
        has = f"{budget.limit_name} has {size_text(budget.limit)}"
        message, is_certain = f"{needs}, and {has}: {_parts(largest)}", True
    else:
        return None
    blamed = [place for each in largest for place in _places(kernel, each)]
    if budget.limit_name == vmem.STATED:
        blamed += places.argument("the limit", kernel.launch.location, vmem.STATED)
    return replace(places.problem(rule, message, blamed), is_certain=is_certain)


def _holding(allocation: Allocation) -> vmem.Holding:
    operand = allocation.operand
    if operand is None or operand.role == "scratch":
        return vmem.Holding(allocation.total, may_be_bypassed=allocation.may_be_bypassed)
    return vmem.Holding(allocation.total, operand.shape, jaxprs.item_bits(operand.aval.dtype))


def _parts(allocations: list[Allocation]) -> str:
    return ", ".join(
        f"{each.name} {each.padded_shape} takes "
        + (f"{each.buffers} x " if each.buffers > 1 else "")
        + size_text(each.size)
        for each in allocations
    )


def _places(kernel: Kernel, allocation: Allocation) -> list[Related]:
    if allocation.operand is not None:
        return kernel.spec_places(allocation.operand)
    label = f"{allocation.name} is allocated here"
    if allocation.eqn is kernel.wrapper:
        return kernel.scratch_places(label, allocation.position)
    call = next(iter(jaxprs.user_locations(allocation.eqn.source_info)), None)
    if jaxprs.made_by_pipeline(allocation.eqn.source_info):
        return places.pipeline_arguments(call, "in_specs", "out_specs", "max_concurrent_steps")
    return [(label, call)]
