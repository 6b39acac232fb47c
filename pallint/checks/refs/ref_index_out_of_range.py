"""An index does not fit its ref: a constant, or one that a grid or a loop drives."""

from collections.abc import Iterator, Sequence

from pallint.checks.helpers.blocks import has_steps, program_axis
from pallint.checks.helpers.indexing import indexings, window_bounds
from pallint.checks.helpers.steps import first_step, holds_at, last_step, value_at
from pallint.checks.helpers.wording import ref_notes
from pallint.checks.report import Report
from pallint.model.graph import Access, Array, Launch, Record, Ref, Surroundings
from pallint.model.model import Model
from pallint.model.shapes import align, is_position, is_window, show
from pallint.model.values import Const, Guard, Item, Number, Slice, Value, int_of, same
from pallint.phrases import counted
from pallint.source.site import Site

_BLOCK = "Give one index for each dimension of the block; a `None` in its shape drops that one."


def check(model: Model) -> Iterator[Report]:
    for ref, index, site, context in indexings(model):
        if not context.certain:
            continue
        for where, problem, help in _problems(ref, index, context):
            yield Report(where or site, problem, ref_notes(ref, context), help=help)
    driven: dict[tuple[Launch, str], list[Report]] = {}  # one index may overrun several refs
    for access in model.accesses:
        context = access.context
        is_plain = access.index and access.via is None and access.ref.buffer.space != "GMEM"
        if is_plain and context.launch and context.certain and not context.traced_guards("when"):
            for report in _driven(context.launch, access):
                driven.setdefault((context.launch, report.site.text), []).append(report)
    for first, *others in driven.values():
        yield first._replace(
            related=[*(("and so does this", each.site) for each in others), *first.related],
            replaces=[("ref-index-out-of-range", each.site) for each in others],
        )


def _problems(
    ref: Ref, index: Sequence[Item], context: Surroundings
) -> Iterator[tuple[Site | None, str, str]]:
    for value, site in index:
        if type(value) is Slice and (int_of(value.step) or 1) < 0:
            yield (
                site,
                "a ref cannot be sliced with a negative step",
                "Load it, and reverse the value.",
            )
    if ref.shape is None:
        return
    count = sum(is_window(item.value) or is_position(item.value) for item in index)
    if count > len(ref.shape):
        indices = counted(count, "index", "indices")
        yield None, f"{indices} are too many for a ref of shape {show(ref.shape)}", _BLOCK
    for item, dimension in align(ref.shape, index) or ():
        size = int_of(dimension)
        if item is None or size is None:
            continue
        position = int_of(item.value)
        if position is not None and not -size <= position < size and _is_reached(item, context):
            yield (
                item.site,
                f"index {position} is out of range for a dimension of {size}",
                f"Use an index from 0 to {size - 1}.",
            )
        elif (span := window_bounds(item.value)) and span[1] > size and ref.buffer.space != "GMEM":
            yield (
                item.site,
                f"elements {span[0]}:{span[1]} run past a dimension of {size}",
                f"End the slice at {size}.",
            )


def _is_reached(index: Item, context: Surroundings) -> bool:
    """A traced condition may be false for exactly the constants that do not fit.

    It cannot know about a number that is written out, if all it does is to pick a core or a step.
    """
    conditions, launch = context.traced_guards("when"), context.launch
    if not conditions:
        return True
    if launch is None or index.site is None or index.value.origin != index.site:
        return False
    steps = [guard for guard in conditions if not _picks_a_core(guard)]
    return any(holds_at(steps, step) for step in (first_step, last_step(launch)))


def _picks_a_core(guard: Guard) -> bool:
    term = guard.condition.term if guard.condition else None
    if term is None or term.op != "==" or all(int_of(side) is None for side in term.operands):
        return False
    return any(side.term and side.term.op == "lax.axis_index" for side in term.operands)


def _driven(launch: Launch, access: Access) -> Iterator[Report]:
    if not any(type(item.value) in (Array, Number, Record) for item in access.index or ()):
        return
    for item, dimension in align(access.ref.shape, access.index or ()) or ():
        if item is None or (window := _start_and_size(item.value)) is None:
            continue
        (start, size), site = window, item.site or access.site
        first, count, extent = value_at(start, last_step(launch)), int_of(size), int_of(dimension)
        notes = ref_notes(access.ref, access.context)
        if first is not None and count and extent:
            if first + count > extent:
                message = f"on the last step, `{site.brief}` reaches past the end of its ref"
                label = f"it takes elements {first}:{first + count} of {extent}"
                yield Report(site, message, notes, label=label)
        elif same(size, dimension) and _steps_by(launch, start, size):
            message = "the ref is already this step's block, so every later step runs past it"
            help = "The BlockSpec selects the block; index it with `[...]`."
            yield Report(site, message, notes, help=help, severity="warning")


def _start_and_size(index: Value) -> tuple[Value, Value] | None:
    """Of an index that is not a constant."""
    if type(index) is not Record:
        return (index, Const(1)) if type(index) in (Array, Number) else None
    start, size = index.call.value("start"), index.call.value("size")
    is_driven = start and size and type(start) is not Const and index.call.lacks("stride")
    return (start, size) if is_driven and start and size else None


def _steps_by(launch: Launch, start: Value, size: Value) -> bool:
    """Whether `start` is a grid index times `size`."""
    if start.term and start.term.op == "pl.multiple_of":
        start = start.term.operands[0]
    factors = start.term.operands if start.term and start.term.op == "*" else ()
    axes = [axis for axis in map(program_axis, factors) if axis is not None]
    return bool(axes) and has_steps(launch, axes[0]) and any(same(one, size) for one in factors)
