"""Loads and stores: bounds, garbage, copies in flight and other programs' stores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import places
from ..arithmetic import Array
from ..wording import region_text, span_text, step_text, unit
from .buffers import Buffer, Write
from .cells import Box, bounding_box, clip, contains, cut, overlap, within
from .garbage import Origin, either, some
from .ops import Op, Value
from .state import State
from .views import View, resolve


class Reach(NamedTuple):
    """The elements that an access touches."""

    box: Box
    mask: Array | None  # over the box; None for all of it
    is_sure: bool  # that it touches these, as opposed to at most these


def _reach(view: View, mask: Value | None) -> Reach:
    if mask is None or (mask.data is not None and mask.data.all()):
        return Reach(view.box, None, True)
    if mask.data is None or not view.is_exact:
        return Reach(view.box, None, False)
    selected = view.to_buffer(mask.data)
    box = bounding_box(selected, view.box)
    if not selected.any():
        return Reach(box, None, False)
    selected = cut(selected, within(box, view.box))
    return Reach(box, None if selected.all() else selected, True)


def overrun(view: View, box: Box) -> str | None:
    """Describes how a box leaves its buffer, if it does."""
    buffer = view.buffer
    for axis, (span, size) in enumerate(zip(box, buffer.shape, strict=True)):
        if view.placed[axis] and all(box) and (span[0] < 0 or span[-1] >= size):
            own = [a for a, squeezed in enumerate(buffer.squeezed) if not squeezed]
            shape = [buffer.shape[a] for a in own]
            named = span_text(span[0], span[-1] + 1, own.index(axis), shape)
            units = unit(own.index(axis), len(shape))
            return f"{named} of `{buffer.ref.name}`, which has {size} {units}"
    return None


def report_overrun(state: State, op: Op, view: View, witness: str) -> None:
    ref = view.buffer.ref
    if op.in_pipeline and state.is_new(key := ("pipeline range", op.location)):
        keyword = "out_specs" if ref.role == "output" else "in_specs"
        blamed = places.pipeline_arguments(op.location, keyword, "grid")
        state.problems[key] = places.problem("grid-coverage", witness, blamed)
    elif not op.in_pipeline and state.is_new(key := ("range", op.location)):
        blamed = op.at("accessed here") + op.context() + ref.places()
        state.problems[key] = places.problem("ref-index-out-of-range", witness, blamed)
    # The elements that were meant are unknown, so what follows from missing them is no news.
    if state.certain:
        state.lose(view.buffer)


def _check_block(state: State, buffer: Buffer, reach: Reach) -> None:
    if buffer.outside and reach.is_sure and state.is_new(key := ("outside", buffer.ref)):
        state.problems[key] = buffer.outside()


def _check_flights(state: State, op: Op, view: View, box: Box, writes: bool) -> None:
    buffer = view.buffer
    for flight in state.flights:
        if flight.buffer is not buffer or flight.box is None or not overlap(flight.box, box):
            continue
        # Two copies into one place of a global array may well carry the same data.
        harmless = flight.is_destination == writes and (not writes or buffer.ref.is_global)
        if not harmless and not flight.op.in_pipeline and state.is_new(key := ("copy", flight.op)):
            message = (
                f"{state.moment.text} {'overwrites' if writes else 'reads'} "
                f"{region_text(buffer.ref.name, box, buffer.shape)} before it waits for the copy "
                f"{'into' if flight.is_destination else 'out of'} it"
            )
            counters = [b.ref for b, held in state.counters.items() if _completes(held, flight)]
            blamed = [
                *op.at("used here"),
                *flight.op.at("the copy starts here"),
                *(
                    p
                    for ref in counters
                    for p in ref.history("the copy is started or awaited here")
                ),
                *(
                    state.last_gpu_wait.at("this leaves the copy running")
                    if state.last_gpu_wait
                    else []
                ),
                *op.context(),
            ]
            rule = "dma-unpaired" if state.kernel.backend == "tpu" else "mgpu-missing-wait"
            state.problems[key] = places.problem(rule, message, blamed)


def _check_tensor_cores(state: State, op: Op, buffer: Buffer, box: Box) -> None:
    for flight in state.multiplying:
        is_read = flight.buffer is buffer and flight.box is not None and overlap(flight.box, box)
        if is_read and state.is_new(key := ("wgmma", flight.op)):
            wait = state.last_wgmma_wait
            blamed = flight.op.at("this reads it until `wgmma_wait(0)`")
            blamed += wait.at("this leaves it running") if wait else []
            if op.in_pipeline:
                what = "refills a block, which has no `delay_release`,"
                keywords = "delay_release", "in_specs", "max_concurrent_steps"
                blamed += places.pipeline_arguments(op.location, *keywords)
            else:
                what = f"overwrites {buffer.region(box)}"
                blamed += op.at("overwritten here")
            message = f"{state.moment.text} {what} while `wgmma` may still be reading it"
            state.problems[key] = places.problem("mgpu-missing-wait", message, blamed)


def _completes(counters: dict[Box, Any], flight: Any) -> bool:
    return any(flight in credit.flights for each in counters.values() for credit in each.credits)


def load(
    state: State, op: Op, view: View, mask: Value | None = None, other: Value | None = None
) -> Value:
    buffer, reach = view.buffer, _reach(view, mask)
    buffer.ref.is_read = True
    is_plain = reach.is_sure and view.is_exact and state.certain and buffer.valid == buffer.whole
    buffer.ref.loads.setdefault(op, set()).add(reach.box if is_plain else None)
    buffer.ref.is_read_back |= buffer.is_changed
    if view.foreign:
        state.lose(buffer)
    _check_block(state, buffer, reach)
    if reach.is_sure and (beyond := overrun(view, reach.box)):
        witness = f"{state.moment.text} reads {beyond}"
        is_ahead = view.shape == () or (op.is_only_carried and state.kernel.backend == "tpu")
        if not is_ahead or not state.certain:
            report_overrun(state, op, view, witness)
            return Value()
        # Kernels fetch the next item ahead of time, and ignore it after the last.
        origin = Origin("range", buffer.ref, witness).passing("load", op)
        return Value(None, state.origins.uniform(origin, len(view.shape)))
    box = clip(reach.box, buffer.whole)
    if state.flights and reach.is_sure and reach.mask is None and view.is_exact:
        _check_flights(state, op, view, box, writes=False)
    sources = state.ledger.read(buffer, box) | (other.sources if other else 0)
    if not state.certain:
        state.ledger.excuse(sources)
    marks = _loaded(state, op, view, box) if reach.is_sure else None
    if marks is not None and not view.is_exact:
        marks = marks.max(keepdims=True).reshape((1,) * len(view.shape)) if marks.all() else None
    elif marks is not None:
        marks = _spread(view, marks, box)
    if mask is not None:
        return Value(None, _masked(state, op, view, marks, mask, other), sources)
    numbers = buffer.numbers(box) if view.is_exact and box == view.box else None
    return Value(None if numbers is None else view.from_buffer(numbers), marks, sources)


def _loaded(state: State, op: Op, view: View, box: Box) -> Array | None:
    buffer, kernel = view.buffer, state.kernel
    cooperates = kernel.takes_turns or kernel.clustered or state.is_threaded
    if cooperates and buffer.in_place and buffer.ref.role == "output":
        return None  # a thread or program that is walked later may have written it by now

    def witnessed(origin: Origin) -> Origin:
        if origin.first("load") or op.in_pipeline:
            return origin
        region = region_text(buffer.ref.name, box, buffer.shape)
        what = origin.witness or f"{region} before all of it is written"
        finite = getattr(buffer.ref.aval.dtype, "kind", "") in ("b", "i", "u")
        witness = f"{state.moment.text} reads {what}"
        return origin._replace(witness=witness, finite=finite).passing("load", op)

    return state.origins.change(buffer.cells.read(box), witnessed)


def _spread(view: View, marks: Array, box: Box) -> Array:
    """Marks for part of a view's box, as marks for all of the view."""
    if box != view.box:
        pairs = zip(marks.shape, box, view.box, strict=True)
        spread = np.zeros([n if part == span else len(span) for n, part, span in pairs], np.int32)
        cut(spread, within(box, view.box))[...] = marks
        marks = spread
    return view.from_buffer(marks)


def _masked(
    state: State, op: Op, view: View, marks: Array | None, mask: Value, other: Value | None
) -> Array | None:
    if mask.data is None:
        return None
    filler: Array | int = 0 if other is None or other.garbage is None else other.garbage
    if other is None and not mask.data.all():
        ref = view.buffer.ref
        witness = f"{state.moment.text} loads `{ref.name}` with no `other` for what its mask skips"
        finite = getattr(ref.aval.dtype, "kind", "") in ("b", "i", "u")
        filler = state.origins.mark(
            Origin("masked", ref, witness, finite=finite).passing("load", op)
        )
    return some(np.where(mask.data, 0 if marks is None else marks, filler).astype(np.int32))


def store(
    state: State, op: Op, view: View, value: Value, mask: Value | None = None, atomic: bool = False
) -> None:
    buffer, reach = view.buffer, _reach(view, mask)
    ref = buffer.ref
    ref.changes[op], buffer.is_changed = None, True
    if view.foreign:
        state.lose(buffer)
    _check_block(state, buffer, reach)
    if reach.is_sure and (beyond := overrun(view, reach.box)):
        report_overrun(state, op, view, f"{state.moment.text} writes {beyond}")
        reach = reach._replace(mask=None, is_sure=False)
    elif reach.is_sure and buffer.in_place and not buffer.outside:
        _check_padding(state, op, view, reach.box)
    box = clip(reach.box, buffer.whole)
    exact = reach.is_sure and view.is_exact
    replaces = exact and state.certain and reach.mask is None
    if replaces:
        _check_flights(state, op, view, box, writes=True)
        _check_tensor_cores(state, op, buffer, box)
        _check_race(state, op, buffer, box, value, atomic)
    if replaces and buffer.tracked and not atomic:
        state.ledger.write(buffer, box, value.sources, op, state.moment)
    else:
        state.ledger.excuse(value.sources)
    if not buffer.tracked:
        return
    if ref.role == "input" and value.sources and not atomic:
        ref.unread_stores[op] = None
    marks = state.origins.passing(value.garbage, "store", op)
    if marks is not None and exact:
        marks = cut(view.to_buffer(marks), within(box, view.box))
    elif marks is not None:
        marks = marks.max().reshape((1,) * len(box)) if marks.all() else None
    buffer.cells.write(box, marks, reach.mask, exact and state.certain)
    known = value.data is not None and replaces and not buffer.in_place
    buffer.set_numbers(
        box, view.to_buffer(value.data) if known and value.data is not None else None
    )


def _check_padding(state: State, op: Op, view: View, box: Box) -> None:
    """Triton does not clip a ragged block: its padding is the next row, or another array."""
    buffer = view.buffer
    for axis, (span, valid) in enumerate(zip(box, buffer.valid, strict=True)):
        beyond = view.placed[axis] and all(box) and not contains((valid,), (span,))
        if beyond and state.is_new(key := ("padding store", op.location)):
            start, size = buffer.offset[axis], buffer.offset[axis] + valid.stop
            message = (
                f"{state.moment.text} writes "
                f"{span_text(start + span[0], start + span[-1] + 1, axis, buffer.shape)} of "
                f"`{buffer.ref.name}`, an array of {size} {unit(axis, len(box))}, and no mask "
                "stops the store at its end"
            )
            blamed = op.at("stored here") + op.definitions() + buffer.ref.places()
            loads = [o for o in op.body.ops if o.name in ("get", "masked_load")][:3]
            blamed += [("loaded here", load.location) for load in loads]
            state.problems[key] = places.problem("grid-coverage", message, blamed)


def _check_race(state: State, op: Op, buffer: Buffer, box: Box, value: Value, atomic: bool) -> None:
    kernel = state.kernel
    if not buffer.in_place or buffer.ref.role == "scratch" or kernel.takes_turns:
        return
    program = tuple(
        at for at, parallel in zip(state.point, kernel.parallel, strict=True) if parallel
    )
    # Programs that store the same thing do no harm.
    earlier = buffer.writes.get(box)
    builds_on_it = box in buffer.entries and value.sources & buffer.entries[box].token
    numbers = None if value.data is None else value.data.tobytes()
    write = Write(program, op, (value.sources & state.ledger.loads, numbers), atomic)
    if earlier is None or not atomic:  # a plain store goes on racing with later atomics
        buffer.writes[box] = write
    if earlier is None or earlier.program == program or (atomic and earlier.atomic):
        return
    differs = builds_on_it or atomic != earlier.atomic or earlier.content != write.content
    if differs and state.is_new(key := ("race", buffer.ref)):
        message = (
            f"{step_text(earlier.program)} and {step_text(program)} run in parallel and both write "
            f"{buffer.region(box)}"
            + (", only one of them atomically" if atomic != earlier.atomic else "")
        )
        stores = [place for each in (earlier.op, op) for place in each.at("stored here")]
        spec = buffer.ref.places()
        blamed = (
            (stores + spec if kernel.is_mesh else spec + stores)
            + earlier.op.context()
            + op.context()
        )
        if op.in_pipeline:
            blamed = places.pipeline_arguments(op.location, "out_specs", "grid")
        state.problems[key] = places.problem(
            "output-block-revisited", message, blamed + kernel.grid_places()
        )


def view_of(
    state: State, op: Op, buffer: Buffer, transforms: Sequence[Any], masked: bool = False
) -> View:
    for index in (index for each in transforms for index in getattr(each, "indices", ())):
        for part in (index.start, index.size) if hasattr(index, "stride") else (index,):
            state.use(part, op, "an index")
    return resolve(buffer, transforms, masked)


def update(
    state: State, op: Op, view: View, value: Value, mask: Value | None, atomic: bool
) -> Value:
    """Combines a value with what the ref holds, which it returns."""
    old = load(state, op, view, mask, Value())
    combined = Value(None, either(old.garbage, value.garbage), old.sources | value.sources)
    store(state, op, view, combined, mask, atomic)
    return old._replace(data=None)
