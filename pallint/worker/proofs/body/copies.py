"""What the copies of both backends share: moving the contents, and counting completions."""

from .. import places
from ..wording import region_text
from . import access
from .buffers import Buffer
from .cells import clip, contains, within
from .garbage import Origin
from .ops import Op, Value
from .state import Counter, Flight, State
from .views import View


def transfer(state: State, op: Op, source: View, target: View, adds: bool = False) -> None:
    """Takes effect at once: whoever looks before the wait is caught by the flight instead."""
    value = access.load(state, op, source)
    if source.shape != target.shape:
        value = Value(None, None, value.sources)
    if adds:
        access.update(state, op, target, value, None, atomic=True)
    else:
        access.store(state, op, target, value)
    if target.buffer.ref.role == "output" and target.buffer.ref.is_global:
        state.ledger.deliver(value.sources, (target.buffer, target.box))
        if source.buffer.ref.in_pipeline and state.certain and target.is_exact and not adds:
            _check_revisit(state, op, source.buffer, target)


def _check_revisit(state: State, op: Op, slots: Buffer, target: View) -> None:
    ref, earlier = target.buffer.ref, list(slots.sent)[:-1] if target.box in slots.sent else []
    slots.sent[target.box] = None
    if target.box in earlier and not ref.is_read and state.is_new(key := ("revisit", op.location)):
        message = (
            f"the pipeline writes {target.buffer.region(target.box)} out, moves on, and comes "
            "back to that block without reading it back"
        )
        blamed = places.pipeline_arguments(op.location, "out_specs", "grid")
        state.problems[key] = places.problem("output-block-revisited", message, blamed)
        state.lose(target.buffer)


def clipped(source: View, target: View) -> tuple[View, View]:
    """Both ends of a copy, without the elements that either buffer lacks."""
    if not (source.is_exact and target.is_exact and source.shape == target.shape):
        return _inside(source), _inside(target)
    boxes = [list(source.box), list(target.box)]
    shape = list(source.shape)
    for own, (left, right) in enumerate(zip(source.axes, target.axes, strict=True)):
        if left is None or right is None:
            continue
        for box, axis, view in ((boxes[0], left, source), (boxes[1], right, target)):
            kept = clip((box[axis],), (view.buffer.whole[axis],))
            (part,) = within(kept, (box[axis],))
            boxes[0][left], boxes[1][right] = boxes[0][left][part], boxes[1][right][part]
            shape[own] = len(kept[0])
    return (
        _inside(source._replace(box=tuple(boxes[0]), shape=tuple(shape))),
        _inside(target._replace(box=tuple(boxes[1]), shape=tuple(shape))),
    )


def _inside(view: View) -> View:
    return view if contains(view.buffer.whole, view.box) else view.unplaced()


def misses(view: View) -> bool:
    """Whether a view lies wholly outside its buffer."""
    kept = clip(view.box, view.buffer.whole)
    return all(view.box) and any(
        on and not span for on, span in zip(view.placed, kept, strict=True)
    )


def fill(state: State, view: View, origin: Origin | None) -> None:
    """Makes a view garbage, or good."""
    if view.buffer.tracked and (view.is_exact or origin is None):
        box = clip(view.box, view.buffer.whole)
        view.buffer.cells.write(
            box, origin and state.origins.uniform(origin, len(box)), None, state.certain
        )
        view.buffer.set_numbers(box, None)


def take_off(state: State, op: Op, view: View, is_destination: bool) -> Flight:
    flight = Flight(op, view.buffer, view.box if view.is_exact else None, is_destination)
    state.flights.append(flight)
    return flight


def counter(state: State, op: Op, view: View, known: bool = True) -> Counter | None:
    """The semaphore or barrier that a view selects, as long as its count can be known."""
    buffer = view.buffer
    buffer.ref.changes[op] = None
    if beyond := access.overrun(view, view.box):
        access.report_overrun(state, op, view, f"{state.moment.text} uses {beyond}")
    if not (known and state.certain and view.is_exact and buffer.ref.role == "scratch"):
        state.lose(buffer)
    if not buffer.tracked:
        return None
    name = region_text(buffer.ref.name, view.box, buffer.shape)
    return state.counters.setdefault(buffer, {}).setdefault(view.box, Counter(name))


def report(state: State, rule: str, message: str, op: Op, buffer: Buffer) -> None:
    """Reports a semaphore or barrier once, and stops counting it."""
    is_known_to_stray = ("range", op.location) in state.problems
    if not op.in_pipeline and not state.hangs and not is_known_to_stray:
        earlier = state.problems.pop(("copy", op), None)
        blamed = [
            *op.at("here"),
            *([(earlier.message, earlier.location)] if earlier else []),
            *buffer.ref.history(f"`{buffer.ref.name}` is also used here"),
            *buffer.ref.places(),
        ]
        state.problems.setdefault(("count", buffer.ref), places.problem(rule, message, blamed))
    state.lose(buffer)
