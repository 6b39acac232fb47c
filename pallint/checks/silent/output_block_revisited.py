"""Grid steps that are parallel, or not consecutive, build on or write one output block."""

from collections.abc import Iterator

from pallint.catalog.chips import all_chips, chips_for
from pallint.checks.helpers.accumulation import (
    accumulates,
    first_step_axis,
    kernel_guards,
    loads_in,
    tracked_buffers,
)
from pallint.checks.helpers.blocks import (
    has_steps,
    ignored_axes,
    inner_axes,
    may_be_read_back,
    selecting_axes,
)
from pallint.checks.helpers.wording import setting_note
from pallint.checks.report import Note, Report
from pallint.findings import Severity
from pallint.model.graph import Access, Array, Buffer, Call, Launch, name_of
from pallint.model.model import Model
from pallint.model.shapes import is_whole, sizes, static_slice
from pallint.model.values import Item, int_of, items_of, str_of
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    for launch, buffer in tracked_buffers(model, "output", "scratch"):
        if launch.launcher != "pl.pallas_call" or not launch.context.certain:
            continue
        if launch.backend == "triton" and buffer.role == "output":
            yield from _race(launch, buffer)
        elif launch.on_tensor_core and buffer.space == "VMEM":
            find = _lost_block if buffer.role == "output" else _split_sum
            yield from (_for_chips(model, report) for report in find(launch, buffer))


def _shared_axes(launch: Launch, output: Buffer) -> list[int]:
    """The grid axes whose steps all get the same block."""
    has_no_map = output.spec.lacks("index_map") if output.spec else launch.lacks("out_specs")
    axes = range(len(launch.grid or ())) if has_no_map else ignored_axes(output) or ()
    return [axis for axis in sorted(axes) if has_steps(launch, axis)]


def _is_in_place(store: Access) -> bool:
    """Whether a store goes to the same elements of its block on every step."""
    if store.ref.index != () or store.index is None:
        return False
    if store.via and (not store.via.lacks("mask") or ".atomic_" in store.via.name):
        return False
    return all(
        is_whole(one) or int_of(one) is not None or static_slice(one) for one, _ in store.index
    )


def _sums(launch: Launch, buffer: Buffer, axes: list[int]) -> tuple[list[Access], list[int]]:
    """The stores that add to a buffer, and those of `axes` along which they do."""
    sums = [one for one in buffer.accesses if accumulates(one) and _is_in_place(one)]
    # A block that starts afresh within each step of an axis is only scratch along that axis.
    resets = [one for one in buffer.accesses if one.writes and not accumulates(one)]
    starts = {first_step_axis(kernel_guards(launch, reset)) for reset in resets}
    return sums, [axis for axis in axes if sums and starts <= {axis}]


def _race(launch: Launch, output: Buffer) -> Iterator[Report]:
    shared = _shared_axes(launch, output)
    if not shared or _may_lock(launch):
        return
    sums, along = _sums(launch, output, shared)
    sums = [one for one in sums if _on_every_step(launch, one)]
    if sums and along:
        store, axis, what, cause = sums[0], along[0], "the sum", "racing-sum"
    elif overwrite := _overwrite(launch, output, shared):
        (store, axis), what, cause = overwrite, "the store", None
    else:
        return
    problem = f"the steps of grid axis {axis} run in parallel on Triton, and race on this block"
    yield _report(launch, _map_site(output, store), problem, (what, store.site), cause)


def _may_lock(launch: Launch) -> bool:
    """Atomics can make the steps take turns."""
    names = (event.name for event in launch.events if type(event) is Call)
    return any(".atomic_" in name or "inline_asm" in name for name in names)


def _on_every_step(launch: Launch, store: Access) -> bool:
    return store.context.certain and all(
        guard.kind != "when" for guard in kernel_guards(launch, store)
    )


def _overwrite(launch: Launch, output: Buffer, shared: list[int]) -> tuple[Access, int] | None:
    """A store of a result that differs along an axis, so that only one step's survives."""
    stores = [one for one in output.accesses if one.writes]
    if len(stores) != 1 or len(output.accesses) != 1 or kernel_guards(launch, stores[0]):
        return None
    value = stores[0].stored and stores[0].stored.value
    if type(value) is not Array or not value.traced or not _is_in_place(stores[0]):
        return None
    sources = loads_in(stores[0])
    # A loop's carry hides the loads, but with one output they can serve nothing else.
    if not sources and launch.counts_are_known and launch.with_role("output") == [output]:
        sources = {one for one in launch.with_role("input") if one.accesses}
    moving = [axis for axis in shared if any(axis in selecting_axes(one) for one in sources)]
    return (stores[0], moving[0]) if moving else None


def _lost_block(launch: Launch, output: Buffer) -> Iterator[Report]:
    sums, along = _sums(launch, output, _shared_axes(launch, output))
    for axis in along:
        later = [] if may_be_read_back(output) else inner_axes(launch, output, axis)
        if later:
            problem = f"the sum runs along grid axis {axis}, but axis {later[0]} evicts the block"
        elif _parallel_mark(launch, axis):
            problem = f'grid axis {axis} is "parallel", but all its steps add to this one block'
        else:
            continue
        site, cause = _map_site(output, sums[0]), "evicted" if later else "parallel-axis"
        yield _report(launch, site, problem, ("the sum", sums[0].site), cause)
        return


def _for_chips(model: Model, report: Report) -> Report:
    """A parallel axis is split only where there is a second core to take half of it."""
    is_split = any(chip.cores > 1 for chip in chips_for(model.target, "tpu"))
    if is_split or report.cause != "parallel-axis":
        return report
    names = " and ".join(one.name for one in all_chips() if one.family == "tpu" and one.cores > 1)
    message = f"{report.message}; {names} split that axis between two cores"
    return report._replace(message=message, severity="warning")


def _split_sum(launch: Launch, scratch: Buffer) -> Iterator[Report]:
    """Each core has its own scratch, so a sum in it must not run along a parallel axis."""
    outputs = launch.with_role("output")
    axes = sorted({axis for output in outputs for axis in _shared_axes(launch, output)})
    sums, along = _sums(launch, scratch, axes)
    is_reset = any(one.writes and not accumulates(one) for one in scratch.accesses)
    if is_reset and along and (mark := _parallel_mark(launch, along[0])) and mark.site:
        problem = f'grid axis {along[0]} is "parallel", but `{scratch.name}` sums along it'
        yield _report(launch, mark.site, problem, ("the sum", sums[0].site), "parallel-axis")


def _parallel_mark(launch: Launch, axis: int) -> Item | None:
    semantics = launch.compiler_option("dimension_semantics")
    for mark in ((items_of(semantics.value) if semantics else None) or [])[axis : axis + 1]:
        if (str_of(mark.value) or name_of(mark.value)) in ("parallel", "pltpu.PARALLEL"):
            return mark
    return None


def _map_site(output: Buffer, store: Access) -> Site:
    return output.spec.site_of("index_map") if output.spec else store.site


def _report(launch: Launch, site: Site, problem: str, store: Note, cause: str | None) -> Report:
    semantics = launch.compiler_option("dimension_semantics")
    notes = [
        store,
        setting_note(launch, "grid", "the grid"),
        ("the axes' semantics", semantics.site if semantics else None),
    ]
    severity: Severity | None = None if sizes(launch.grid) else "warning"
    return Report(site, problem, notes, severity=severity, cause=cause, backend=launch.backend)
