"""A value in a Triton kernel has a size that is not a power of two."""

from collections.abc import Iterator

from pallint.checks.helpers.liveness import is_dead
from pallint.checks.helpers.wording import declaration_note, launch_note
from pallint.checks.report import Report
from pallint.model.graph import Access, Event, Launch
from pallint.model.model import Model
from pallint.model.shapes import as_shape, shape_of, show
from pallint.model.values import int_of

_MAKERS = ("jnp.arange", "jnp.zeros", "jnp.ones", "jnp.full", "lax.broadcasted_iota")


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.backend != "triton":
            continue
        for event in launch.events:
            if report := _event(launch, event) if event.context.certain else None:
                yield report
                break  # the sizes that follow from this one are the same mistake


def _event(launch: Launch, event: Event) -> Report | None:
    if isinstance(event, Access):
        shape = event.shape if event.index is not None else None
    else:
        shape = shape_of(event.result) if event.name in _MAKERS else None
    odd = [size for size in shape or () if (count := int_of(size)) and count & (count - 1)]
    if not odd or shape is None:
        return None
    has_effect = isinstance(event, Access) and event.writes
    if not has_effect and is_dead(event.site):
        return None
    message = (
        f"Triton works on sizes that are powers of two, and this value has shape {show(shape)}"
    )
    notes = [("the size comes from here", odd[0].origin), ("it is used here", event.site)]
    site = event.site
    if isinstance(event, Access):
        spec = event.ref.buffer.spec
        is_block_size = spec and odd[0] in (as_shape(spec.value("block_shape")) or ())
        site = spec.site_of("block_shape") if spec and is_block_size else site
        notes.append(declaration_note(event.ref.buffer))
    return Report(site, message, [*notes, launch_note(launch)])
