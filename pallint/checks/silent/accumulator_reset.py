"""An accumulator starts afresh, or is handed over, on the wrong grid steps."""

from collections.abc import Iterator
from typing import NamedTuple

from pallint.checks.helpers.accumulation import (
    accumulates,
    covers_block,
    first_step_axis,
    kernel_guards,
    loads_in,
    tracked_buffers,
)
from pallint.checks.helpers.blocks import (
    block_indices,
    has_steps,
    ignored_axes,
    inner_axes,
    selecting_axes,
)
from pallint.checks.report import Note, Report
from pallint.model.graph import Access, Buffer, Launch
from pallint.model.model import Model
from pallint.model.shapes import differ, shape_of
from pallint.model.values import Guard, int_of


class _Reduction(NamedTuple):
    """A buffer whose first use is a store, in a launch whose outputs stay put along `axes`."""

    launch: Launch
    buffer: Buffer
    outputs: list[Buffer]
    axes: set[int]
    sums: list[Access]  # the stores that add to the buffer on every step

    @property
    def along(self) -> str:
        return f"grid axis {min(self.axes)}"

    @property
    def notes(self) -> list[Note]:
        spec = self.outputs[0].spec
        return [
            ("the sum", self.sums[0].site if self.sums else None),
            (f"the output stays put along {self.along}", spec.site if spec else None),
        ]


def check(model: Model) -> Iterator[Report]:
    for launch, buffer in tracked_buffers(model, "output", "scratch"):
        if launch.launcher != "pl.pallas_call" or not launch.on_tensor_core or not buffer.accesses:
            continue
        outputs = [buffer] if buffer.role == "output" else launch.with_role("output")
        ignored = [ignored_axes(output) or set() for output in outputs] or [set()]
        axes = {axis for axis in set.intersection(*ignored) if _reduces(launch, axis)}
        first = buffer.accesses[0]
        if not (axes and first.stored and covers_block(first) and first.context.certain):
            continue
        sums = [
            one for one in buffer.accesses if accumulates(one) and not kernel_guards(launch, one)
        ]
        reduction = _Reduction(launch, buffer, outputs, axes, sums)
        if guards := kernel_guards(launch, first):
            yield from _conditional_reset(reduction, first, guards)
        elif _is_lost(reduction, first):
            help = (
                f"Do this only under `pl.when(pl.program_id({max(axes)}) == 0)`, and add with `+=`."
            )
            yield Report(first.site, _afresh(reduction), reduction.notes, help=help)


def _reduces(launch: Launch, axis: int) -> bool:
    """Whether an input moves along a grid axis, so that each step has something new to add."""
    return has_steps(launch, axis) and any(
        axis in selecting_axes(one) for one in launch.with_role("input")
    )


def _afresh(reduction: _Reduction) -> str:
    name, along = reduction.buffer.name, reduction.along
    return f"`{name}` starts afresh on every step of {along}, so only the last one counts"


def _is_lost(reduction: _Reduction, store: Access) -> bool:
    """Whether `store`, which runs on every step, leaves nothing of the earlier steps."""
    launch, buffer, outputs, axes, sums = reduction
    if not _reaches_whole_outputs(reduction) or _feeds_a_carrier(reduction, store):
        return False
    if sums:
        return True
    # Beside an output that gets every step, one that keeps the last may well be meant.
    is_alone = all(axes.isdisjoint(selecting_axes(one)) for one in launch.with_role("output"))
    only_store = sum(access.writes for access in buffer.accesses) == 1
    return (
        buffer in outputs
        and is_alone
        and only_store
        and _depends_on_step(store, axes)
        and not _is_misplaced(store)
    )


def _is_misplaced(store: Access) -> bool:
    """Whether the output's spec is the mistake: its block has another shape, or moves askew."""
    buffer = store.ref.buffer
    moving = [item for item in block_indices(buffer) or () if int_of(item.value) is None]
    stored = shape_of(store.stored.value) if store.stored else None
    return differ(stored, store.shape) or len(moving) > len(selecting_axes(buffer))


def _reaches_whole_outputs(reduction: _Reduction) -> bool:
    """A kernel that indexes an output itself can give each step a place of its own."""
    return all(
        not output.escaped and all(covers_block(one) for one in output.accesses if one.writes)
        for output in reduction.outputs
    )


def _feeds_a_carrier(reduction: _Reduction, store: Access) -> bool:
    """Whether another buffer may keep the running result, so that this one only stages a step."""
    launch, buffer = reduction.launch, reduction.buffer
    carriers = [
        other
        for other in launch.with_role("output", "scratch", "unknown")
        if other is not buffer and _may_carry(launch, other)
    ]
    if not carriers:
        return False
    fills = store.stored is not None and not getattr(store.stored.value, "traced", True)
    is_summed = any(buffer in loads_in(one) for other in carriers for one in other.accesses)
    is_result = buffer in reduction.outputs or any(
        buffer in loads_in(one) for output in reduction.outputs for one in output.accesses
    )
    is_derived = any(not loads_in(one).isdisjoint(carriers) for one in buffer.accesses)
    return not (fills and is_result) or is_summed or is_derived


def _may_carry(launch: Launch, buffer: Buffer) -> bool:
    if buffer.escaped:
        return True
    first = buffer.accesses[0] if buffer.accesses else None
    if first is None or all(access.writes for access in buffer.accesses):
        return False
    return not (first.writes and covers_block(first) and not kernel_guards(launch, first))


def _depends_on_step(store: Access, axes: set[int]) -> bool:
    """Whether the stored value comes from blocks that move along one of `axes`."""
    return any(selecting_axes(source) & axes for source in loads_in(store))


def _conditional_reset(
    reduction: _Reduction, reset: Access, guards: list[Guard]
) -> Iterator[Report]:
    _, buffer, outputs, axes, sums = reduction
    axis, site, later = first_step_axis(guards), guards[0].site, buffer.accesses[1:]
    if axis in axes and later and _overwrites(reduction, later[0], reset):
        notes = [("this start is never read", reset.site), *reduction.notes]
        yield Report(later[0].site, _afresh(reduction), notes, help="Add with `+=`.")
    if not (sums and site and all(accumulates(one) for one in later if one.writes)):
        return
    if axis in selecting_axes(outputs[0]):
        message = f"`{buffer.name}` is reset by grid axis {axis}, but sums along {reduction.along}"
        yield Report(
            site, message, reduction.notes, help=f"Test `pl.program_id({max(axes)}) == 0` instead."
        )
    elif axis in axes and buffer.role == "scratch":
        yield from _hand_over(reduction, axis)


def _overwrites(reduction: _Reduction, store: Access, reset: Access) -> bool:
    return (
        covers_block(store)
        and not kernel_guards(reduction.launch, store)
        and _depends_on_step(store, reduction.axes)
        and _reaches_whole_outputs(reduction)
        and not _feeds_a_carrier(reduction, reset)
    )


def _hand_over(reduction: _Reduction, axis: int) -> Iterator[Report]:
    """A scratch sum that is reset rightly may still reach its output wrongly."""
    launch, buffer, outputs, _, sums = reduction
    for output in outputs:
        stores = [access for access in output.accesses if access.writes]
        if output.escaped or len(stores) != 1 or buffer not in loads_in(stores[0]):
            continue
        guards = kernel_guards(launch, stores[0])
        inner = inner_axes(launch, output, axis)
        if first_step_axis(guards) == axis and guards[0].site:
            message = (
                f"`{output.name}` gets the sum on the first step of {reduction.along}, not the last"
            )
            help = f"Test `pl.program_id({axis}) == pl.num_programs({axis}) - 1` instead."
            notes = [("the store", stores[0].site), *reduction.notes]
            yield Report(guards[0].site, message, notes, help=help)
        elif inner and covers_block(sums[0]) and output.spec:
            message = (
                f"`{buffer.name}` sums along grid axis {axis}, but the blocks of the inner "
                f"axis {inner[0]} all share it"
            )
            notes = [*reduction.notes, ("the grid", launch.site_of("grid"))]
            help = "Make the reduction the last axis of the grid."
            yield Report(output.spec.site_of("index_map"), message, notes, help=help)
