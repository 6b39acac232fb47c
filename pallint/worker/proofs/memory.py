"""A lower bound on the fast memory that a launch needs, and the limits that it must fit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from ..compat.equations import inner_jaxprs
from ..protocol import Problem
from ..sizes import size_text
from . import jaxprs, places
from .blocks import Blocks
from .kernel import Kernel, Operand
from .places import Related

_STATED = "vmem_limit_bytes"
_LANES, _SUBLANES = 128, 8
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
    if space == "vmem" and shape:
        padded = [*shape[:-1], -(-shape[-1] // _LANES) * _LANES]
        if len(shape) > 1:
            # Mosaic has smaller tiles for arrays of fewer than 8 rows.
            tile = min(1 << max(shape[-2] - 1, 0).bit_length(), _SUBLANES)
            padded[-2] = -(-shape[-2] // tile) * tile
        shape = tuple(padded)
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
                        nest.append(allocation._replace(eqn=eqn, position=position))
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
        allocation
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
    found = [Budget("vmem", "VMEM", within("vmem"), chip["vmem"], chip["name"])]
    if stated := kernel.setting(_STATED):
        found.insert(0, Budget("vmem", "VMEM", within("vmem"), int(stated), _STATED))
    return [*found, Budget("smem", "SMEM", within("smem"), chip["smem"], chip["name"])]


def check_memory(kernel: Kernel, operands: list[Blocks]) -> Iterator[Problem]:
    problems: dict[str, Problem] = {}
    for budget in budgets(kernel, operands):
        likely = sure = budget
        if budget.limit_name == _STATED:
            # XLA may hold a whole operand in VMEM, outside the limit, and then copies no blocks.
            # It does so for arrays that it has to lay out anew, and for results of earlier ops.
            sure = _without(budget, lambda operand: _fits_in_vmem(kernel, operand))
            likely = _without(budget, lambda o: _fits_in_vmem(kernel, o) and not _is_aligned(o))
        known = problems.get(budget.space)
        if sure.used > sure.limit and not (known and known.is_certain):
            problems[budget.space] = _exceeded(kernel, sure)
        elif likely.used > likely.limit and not known:
            problem = _exceeded(kernel, likely)
            message = f"{problem.message}; it fits only if XLA keeps the whole arrays in VMEM"
            problems[budget.space] = replace(problem, message=message, is_certain=False)
    yield from problems.values()


def _without(budget: Budget, is_exempt: Callable[[Operand], bool]) -> Budget:
    kept = [
        each
        for each in budget.allocations
        if each.operand is None or each.operand.role == "scratch" or not is_exempt(each.operand)
    ]
    return budget._replace(allocations=kept)


def _fits_in_vmem(kernel: Kernel, operand: Operand) -> bool:
    size = math.prod(operand.shape) * jaxprs.item_bits(operand.aval.dtype) // 8
    return bool(size < kernel.launch.chip["vmem"])


def _is_aligned(operand: Operand) -> bool:
    tiles = zip(reversed(operand.shape), (_LANES, _SUBLANES), strict=False)
    return all(size % tile == 0 for size, tile in tiles)


def _exceeded(kernel: Kernel, budget: Budget) -> Problem:
    largest = sorted(budget.allocations, key=lambda allocation: -allocation.total)[:4]
    parts = ", ".join(
        f"{each.name} {each.padded_shape} takes "
        + (f"{each.buffers} x " if each.buffers > 1 else "")
        + size_text(each.size)
        for each in largest
    )
    is_stated = budget.limit_name == _STATED
    limit = f"`{_STATED}` allows" if is_stated else f"{budget.limit_name} has"
    message = (
        f"the kernel needs at least {size_text(budget.used)} of {budget.label}, and {limit} "
        f"{size_text(budget.limit)}: {parts}"
    )
    blamed = [place for each in largest for place in _places(kernel, each)]
    if is_stated:
        blamed += places.argument("the limit", kernel.launch.location, _STATED)
    return places.problem(_RULES[kernel.backend, budget.space], message, blamed)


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
