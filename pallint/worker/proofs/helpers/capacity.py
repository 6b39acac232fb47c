"""A lower bound on the fast memory that a launch needs, and the limits that it must fit."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ... import vmem
from ...compat import ops
from ...compat.launch import Launch, Operand
from ...compat.ops import Body, Op, Ref, Shape
from ...machine.blocks import Blocks, Grid
from ...machine.run import Run
from ...protocol import Problem
from ...sizes import size_text
from .places import Place, at, pipeline_arguments, problem

_MOST_NAMED = 4


class Allocation(NamedTuple):
    name: str
    space: str
    padded_shape: tuple[int, ...]
    size: int  # of one buffer, in bytes
    buffers: int = 1
    operand: Operand | None = None
    places: tuple[Place, ...] = ()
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


def _allocation(launch: Launch, ref: Ref, shape: Shape) -> Allocation:
    space = ref.space
    if space == "default":
        space = {"tpu": "vmem", "mosaic-gpu": "smem"}.get(launch.backend, "gmem")
    if space == "vmem":
        shape = vmem.padded(shape)
    size = math.prod(shape) * ref.bits // 8
    return Allocation(ref.name, space, shape, size, may_be_bypassed=_may_be_bypassed(launch, ref))


def operand_allocation(launch: Launch, blocks: Blocks) -> Allocation:
    operand, buffers = blocks.operand, 1
    if launch.backend == "tpu" and operand.is_copied and blocks.steps.count > 1:
        moves = blocks.distinct > 1 or (not blocks.is_known and not operand.is_whole)
        buffers = operand.buffer_count if moves else 1
    allocation = _allocation(launch, operand.ref, operand.block_shape)
    return allocation._replace(buffers=buffers, operand=operand, places=tuple(operand.places))


def _inside_its_scope(op: Op, ref: Ref) -> list[Op]:
    return list(itertools.takewhile(lambda each: each is not ref.scope, op.enclosing))


def _is_kept(launch: Launch, ref: Ref, space: str) -> bool:
    """The TPU compiler drops VMEM scratch that nothing reads, or that only hands a value on."""
    if ref.role != "scratch" or space != "vmem":
        return True
    users = launch.users(ref)
    is_read = any(not isinstance(op.action, ops.Store) or op.action.combiner for op in users)
    return is_read and not all(_is_whole_access(op, ref) for op in users)


def _is_whole_access(op: Op, ref: Ref) -> bool:
    match op.action:
        case ops.Load():
            return op.results[0].shape == ref.shape and not _inside_its_scope(op, ref)
        case ops.Store(value=value, combiner=None):
            return value.shape == ref.shape and not _inside_its_scope(op, ref)
    return False


def _may_be_bypassed(launch: Launch, ref: Ref) -> bool:
    """Whether each load may come right after its store, once the compiler knows the conditions."""
    has_one_step = all(axis.size == 1 for axis in launch.axes)

    def is_straight(around: Op) -> bool:
        if isinstance(around.action, ops.Repeat):
            return around.action.is_unrolled
        return has_one_step and isinstance(around.action, ops.Branch)

    users = launch.users(ref)
    if users and isinstance(users[0].action, ops.Load) and not _inside_its_scope(users[0], ref):
        return False
    return all(
        isinstance(op.action, ops.Load | ops.Store)
        and all(map(is_straight, _inside_its_scope(op, ref)))
        for op in users
    )


def _scoped(launch: Launch, body: Body, space: str) -> list[Allocation]:
    """The nest of `run_scoped` allocations that takes the most at one time."""
    largest: list[Allocation] = []
    for op in body.ops:
        own = []
        for ref in op.action.refs if isinstance(op.action, ops.Scope) else ():
            allocation = _allocation(launch, ref, ref.shape)
            if (
                allocation.space == space
                and _is_kept(launch, ref, space)
                and op.name != "run_state"
            ):
                places = [(f"{ref.name} is allocated here", each) for each in ref.declared]
                if op.in_pipeline:
                    places += pipeline_arguments(op, "max_concurrent_steps")
                    allocation = allocation._replace(name="emit_pipeline buffer")
                own.append(allocation._replace(places=tuple(places)))
        for inner in op.bodies:
            nest = own + _scoped(launch, inner, space)
            largest = max(largest, nest, key=lambda found: sum(each.total for each in found))
    return largest


def _dot_operand(launch: Launch) -> list[Allocation]:
    """Triton stages the right operand of a dot in shared memory, whatever else it does."""
    found = []
    for op in launch.ops:
        if isinstance(op.action, ops.Compute) and op.action.contraction:
            right = op.action.operands[1]
            # The operand may be staged before it is widened, so only its narrowest form is sure.
            widths = [8 * right.dtype.itemsize] if right.dtype else []
            size = (
                math.prod(right.shape) * min([*widths, *(o.ref.bits for o in launch.operands)]) // 8
            )
            places = tuple(at(op, "this dot"))
            found.append(
                Allocation("right operand of a dot", "smem", right.shape, size, places=places)
            )
    return sorted(found, key=lambda allocation: allocation.size)[-1:]


def budgets(launch: Launch, grid: Grid) -> list[Budget]:
    chip = launch.chip
    if launch.on_sparse_core:
        return []
    held = [operand_allocation(launch, blocks) for blocks in grid.blocks]

    def within(space: str) -> list[Allocation]:
        found = [
            each
            for each in held
            if each.space == space and each.operand and _is_kept(launch, each.operand.ref, space)
        ]
        return [
            each for each in found + _scoped(launch, launch.programs[0].body, space) if each.size
        ]

    if launch.backend != "tpu":
        shared = _dot_operand(launch) if launch.backend == "triton" else within("smem")
        return [Budget("smem", "shared memory", shared, chip["shared_memory"], chip["name"])]
    limit = _vmem_limits(launch)[0]
    return [
        Budget("vmem", "VMEM", within("vmem"), limit.size, limit.name),
        Budget("smem", "SMEM", within("smem"), chip["smem"], chip["name"]),
    ]


def _vmem_limits(launch: Launch) -> tuple[vmem.VmemLimit, vmem.VmemLimit]:
    """The limit in force, and all that the chip has."""
    chip, stated = launch.chip, launch.vmem_limit
    capacity = vmem.capacity_of(chip["name"], chip["vmem"])
    return vmem.limit_in_force(capacity, stated and int(stated), chip["scoped_vmem"]), capacity


def overflows(run: Run, backend: str, space: str) -> Iterator[Problem]:
    """A compiler that has accepted the launch knows best what fits."""
    launch, grid = run.launch, run.distinct_grids[0]
    is_judged = launch.backend == backend and not launch.is_known_to_fit and grid.steps.count
    for budget in budgets(launch, grid) if is_judged else ():
        if budget.space == space and (found := exceeded(launch, budget)):
            yield found


def exceeded(launch: Launch, budget: Budget) -> Problem | None:
    """A budget that is over its limit may still fit, if XLA keeps its arrays in VMEM."""
    held = budget.allocations
    if budget.space == "vmem":
        limits = _vmem_limits(launch)
        excess = vmem.excess_of([*map(_holding, held)], *limits)
        if excess is None:
            return None
        largest = [held[at] for at in excess.counted[:_MOST_NAMED]]
        message, is_certain, help = excess.message(), excess.is_certain, excess.remedy(limits[1])
    elif budget.used > budget.limit:
        largest = sorted(held, key=lambda allocation: -allocation.total)[:_MOST_NAMED]
        needs = f"the kernel needs at least {size_text(budget.used)} of {budget.label}"
        has = f"{budget.limit_name} has {size_text(budget.limit)}"
        message, is_certain, help = f"{needs}, and {has}", True, None
    else:
        return None
    blamed = [place for each in largest for place in each.places[-1:] if each.operand]
    if budget.limit_name == vmem.STATED:
        blamed += launch.setting("the limit", vmem.STATED)
    blamed += [place for each in largest for place in each.places]
    note = ", ".join(map(_size_text, largest))
    return problem(message, blamed, help=help, notes=(note,), is_certain=is_certain)


def _holding(allocation: Allocation) -> vmem.Holding:
    operand = allocation.operand
    if operand is None or operand.role == "scratch":
        return vmem.Holding(allocation.total, may_be_bypassed=allocation.may_be_bypassed)
    return vmem.Holding(allocation.total, operand.shape, operand.ref.bits)


def _size_text(each: Allocation) -> str:
    copies = f"{each.buffers} x " if each.buffers > 1 else ""
    return f"{each.name} {each.padded_shape} takes {copies}{size_text(each.size)}"
