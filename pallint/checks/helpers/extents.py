"""Holds a grid against the known sizes of the arrays that it steps through."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import libcst as cst

from pallint.catalog.pallas import PALLAS
from pallint.checks.grading import unsafe
from pallint.checks.helpers.accumulation import (
    accumulates,
    covers_block,
    kernel_guards,
    may_be_aliased,
)
from pallint.checks.helpers.blocks import block_indices, grid_axis, ignored_axes
from pallint.checks.helpers.wording import spec_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Access, Buffer, IndexMap, Launch, Record
from pallint.model.shapes import block_size
from pallint.model.values import Item, Value, int_of, items_of
from pallint.names.bindings import enclosing
from pallint.names.imports import spell
from pallint.source.walk import dotted_name, walk


class _Dimension(NamedTuple):
    launch: Launch
    buffer: Buffer
    run: IndexMap
    result: Item  # what the map returns for it
    block: int
    extent: int

    @property
    def axis(self) -> int | None:
        """The grid axis whose index is returned as it is."""
        return grid_axis(self.run, self.result.value)

    @property
    def steps(self) -> int | None:
        grid = self.launch.grid
        return int_of(grid[self.axis]) if grid and self.axis is not None else None

    @property
    def blocks(self) -> int:
        return -(-self.extent // self.block)


def _dimensions(launch: Launch, buffer: Buffer) -> list[_Dimension]:
    run, items, shape = buffer.index_map, block_indices(buffer), buffer.array_shape
    if run is None or items is None or shape is None or len(shape) != len(items):
        return []
    sizes = items_of(run.block) or []
    dimensions = []
    for index, (size, _), extent in zip(items, sizes, map(int_of, shape), strict=True):
        block = None if type(size) is Record else int_of(block_size(size))
        if block and extent:
            dimensions.append(_Dimension(launch, buffer, run, index, block, extent))
    return dimensions


def extent_reports(launch: Launch) -> Iterator[Report]:
    every = [_dimensions(launch, each) for each in launch.with_role("input", "output")]
    # The grid axes that have as many steps as some array has blocks.
    fitting = {each.axis for own in every for each in own if each.steps == each.blocks}
    swaps: list[Report] = []
    for own in every:
        reports = [
            report
            for each in own
            for report in (
                _moving(each, fitting) if int_of(each.result.value) is None else _fixed(each)
            )
        ]
        pairs = (_swapped(*pair, reports) for pair in combinations(own, 2) if reports)
        swaps += (found := list(filter(None, pairs))[:1])
        yield from () if found else reports
    if len({each.site for each in swaps}) < 2 or fitting - {None}:
        yield from swaps
        return
    yield Report(
        launch.site_of("grid"),
        "the grid has its axes in another order than all its index maps",
        [("this takes them the other way round", each.site) for each in swaps],
        help="Swap the grid's two sizes, to match the index maps.",
        replaces=[old for each in swaps for old in each.replaces],
    )


def _swapped(one: _Dimension, other: _Dimension, replaced: list[Report]) -> Report | None:
    """The one report for two dimensions that each fit the grid axis of the other."""
    first, second, whole = one.result.site, other.result.site, one.run.results[0].site
    steps, blocks = (one.steps, other.steps), (one.blocks, other.blocks)
    if not (blocks != steps == blocks[::-1] and first and second and whole):
        return None
    return Report(
        whole,
        "the index map takes the grid's axes in the wrong order",
        [("the grid", one.launch.site_of("grid")), spec_note(one.run.spec)],
        unsafe("Swap the two indices", first.replace(second.text), second.replace(first.text)),
        f"Swap `{first.brief}` and `{second.brief}` in what the map returns.",
        label=f"they have {steps} steps, for {blocks} blocks",
        replaces=[("grid-coverage", each.site) for each in replaced],
    )


def _fixed(dimension: _Dimension) -> Iterator[Report]:
    launch, buffer, run, index, block, extent = dimension
    if extent > block and _needs_all(launch, buffer):
        message = f"this index never moves, so a part of `{buffer.name}` is never written"
        label = f"it is one block of {block}, in a dimension of {extent}"
        help = (
            f"Return a grid index here, from an axis of {dimension.blocks} steps; or make the "
            "block span the dimension."
        )
        yield Report(
            index.site or run.spec.site, message, [spec_note(run.spec)], help=help, label=label
        )


def _moving(dimension: _Dimension, fitting: set[int | None]) -> Iterator[Report]:
    launch, buffer, run, index, block, extent = dimension
    axis, offset = _shifted_axis(run, index.value)
    steps = int_of(launch.grid[axis]) if launch.grid and axis is not None else None
    if axis is None or not steps:
        return
    grid = (items_of(launch.value("grid")) or [launch.settings["grid"]])[axis]
    grid_site, last = grid.site or launch.site, steps - 1 + offset
    notes = [
        ("the grid", grid_site),
        ("the size comes from here", grid.value.origin),
        spec_note(run.spec),
    ]
    one_each = (
        f"Give this axis one step for each block: {dimension.blocks}, by `pl.cdiv(size, block)`."
    )
    is_fetched = buffer.space == "VMEM" or _is_always_touched(launch, buffer)
    if is_fetched and (offset < 0 or last * block >= extent):
        count, name = dimension.blocks, f"`{buffer.name}`"
        label = (
            f"step {0 if offset < 0 else steps - 1} selects block "
            f"{offset if offset < 0 else last} of {count}"
        )
        if offset:
            message = (
                "the index map selects a block "
                f"{'before the start' if offset < 0 else 'past the end'} of {name}"
            )
            help = f"Drop the offset, or clamp the index with `jnp.clip(index, 0, {count - 1})`."
            yield Report(index.site or grid_site, message, notes, help=help, label=label)
        elif axis in fitting:  # so the grid is right for another array
            message = f"{name} has fewer blocks than grid axis {axis} has steps"
            old = [("grid-coverage", grid_site)]
            yield Report(index.site or grid_site, message, notes, label=label, replaces=old)
        else:
            message = f"grid axis {axis} has more steps than {name} has blocks"
            yield Report(grid_site, message, notes, help=one_each, label=label)
    elif not offset and steps * block < extent:
        is_dropped = _is_summed(launch, buffer, axis) and _divides(grid.value, extent)
        is_dropped = is_dropped and not _is_sliced_by_the_caller(buffer)
        if is_dropped or _needs_all(launch, buffer):
            message = f"the grid never reaches the end of the {buffer.role} `{buffer.name}`"
            label = f"it leaves out elements {steps * block}:{extent}"
            # Rounding a sum's grid up would only add padding to it.
            fix = None if is_dropped else _round_up(grid.value, dimension.blocks)
            help = one_each + " Mask the last, partial block before it is added." * is_dropped
            yield Report(grid_site, message, notes, fix, help, label=label)
    elif not offset and steps * block > extent and (total := _unmasked_sum(launch, buffer, axis)):
        message = f"the last block of `{buffer.name}` is partial, and this sums its padding"
        label = f"it reaches {steps * block - extent} elements past a dimension of {extent}"
        help = "Mask the padding with `jnp.where`, or pad the array to a whole block."
        yield Report(total.site, message, notes, help=help, label=label)


def _is_always_touched(launch: Launch, buffer: Buffer) -> bool:
    """Triton's blocks are only pointers, so a wrong one matters where no mask or test guards it."""
    return launch.backend == "triton" and any(
        access.index is not None
        and (access.via is None or access.via.lacks("mask"))
        and not kernel_guards(launch, access)
        for access in buffer.accesses
    )


def _shifted_axis(run: IndexMap, index: Value) -> tuple[int | None, int]:
    """The axis and `n`, for `i` and `i + n`."""
    term = index.term
    if term and term.op in ("+", "-") and (offset := int_of(term.operands[1])) is not None:
        return grid_axis(run, term.operands[0]), offset if term.op == "+" else -offset
    return grid_axis(run, index), 0


def _needs_all(launch: Launch, buffer: Buffer) -> bool:
    return buffer.role == "output" and not may_be_aliased(launch) and not _is_finished_later(launch)


def _is_finished_later(launch: Launch) -> bool:
    """Whether the function around the launch fills in its result, or returns only a part of it."""
    called = launch.call.site.parent
    user = called.parent if called and type(called.node) is cst.Call else None
    if user is None or type(user.node) is not cst.Assign:
        return user is not None and type(user.node) is cst.Subscript
    name, function = dotted_name(user.node.targets[0].target), enclosing(user, cst.FunctionDef)
    for node in walk(function.node) if function and name else ():
        if type(node) is cst.Attribute and dotted_name(node) == f"{name}.at":
            return True
        returned = node.value if type(node) is cst.Return else None
        if type(returned) is cst.Subscript and dotted_name(returned.value) == name:
            return True
    return False


def _is_sliced_by_the_caller(buffer: Buffer) -> bool:
    """Whether the function around the launch takes a part of the operand itself."""
    site = buffer.declared.site if buffer.declared else None
    name = dotted_name(site.node) if site else None
    function = enclosing(site, cst.FunctionDef) if site and name else None
    nodes = walk(function.node) if function else ()
    return any(type(node) is cst.Subscript and dotted_name(node.value) == name for node in nodes)


def _is_summed(launch: Launch, buffer: Buffer, axis: int) -> bool:
    """Whether an input moves along an axis that no output moves along."""
    outputs = launch.with_role("output")
    is_reduced = bool(outputs) and all(axis in (ignored_axes(one) or ()) for one in outputs)
    return buffer.role == "input" and is_reduced and not _is_finished_later(launch)


def _divides(size: Value, extent: int) -> bool:
    return (
        size.term is not None and size.term.op == "//" and int_of(size.term.operands[0]) == extent
    )


def _unmasked_sum(launch: Launch, buffer: Buffer, axis: int) -> Access | None:
    """A store that adds whole blocks of `buffer` on every step."""
    if buffer.escaped or any(one.writes for one in buffer.accesses) or not launch.on_tensor_core:
        return None
    for store in launch.events if _is_summed(launch, buffer, axis) else ():
        if type(store) is Access and accumulates(store) and not kernel_guards(launch, store):
            value = store.stored.value if store.stored else None
            loads = [one for one in getattr(value, "reads", ()) if one.ref.buffer is buffer]
            # An integer's garbage is no NaN, so a product with a mask does remove it.
            if "float" in (buffer.dtype or "") and any(map(covers_block, loads)):
                return store
    return None


def _round_up(size: Value, wanted: int) -> Fix | None:
    """Only if `pl.cdiv` gives the wanted number."""
    site, sides = size.origin, [*map(int_of, size.term.operands)] if size.term else []
    total, piece = sides if len(sides) == 2 else (None, None)
    if not (total and piece) or -(-total // piece) != wanted:
        return None
    if site is None or not isinstance(site.node, cst.BinaryOperation):
        return None
    spelt = spell(site, f"{PALLAS}.cdiv") if size.term and size.term.op == "//" else None
    both = ", ".join(site.at(side).text for side in (site.node.left, site.node.right))
    return unsafe("Round up", site.replace(f"{spelt[0]}({both})"), *spelt[1]) if spelt else None
