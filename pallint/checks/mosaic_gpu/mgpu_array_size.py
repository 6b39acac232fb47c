"""An array in the default layout cannot be spread over a warpgroup."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import ref_notes
from pallint.checks.report import Report
from pallint.model.graph import Access, Array, Call, Launch
from pallint.model.model import Model
from pallint.model.shapes import element_count

# Any of these may give a value some other layout, even one that was loaded earlier.
_LAYOUT_SOURCES = (
    "layout",
    "broadcast",
    "mma",
    "getitem",
    "inline_mgpu",
    "tmem",
    "reshape",
    "warp",
)


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if (
            launch.backend != "mosaic-gpu"
            or not launch.is_transparent
            or _has_layouts(launch.lineage[-1])
        ):
            continue
        for access in launch.events:
            stored = access.stored.value if type(access) is Access and access.stored else None
            if type(access) is Access and (report := _filled(access)):
                yield report
            for load in stored.reads if type(stored) is Array and access.context.certain else ():
                count = element_count(load.shape)
                if (
                    load.shape
                    and count
                    and count % 128
                    and load.ref.buffer.space in ("GMEM", "SMEM")
                ):
                    yield Report(
                        load.site,
                        f"`{load.site.brief}` has {count} elements, not a multiple of 128",
                        [
                            ("the size comes from here", load.shape[-1].origin),
                            *ref_notes(load.ref, load.context),
                        ],
                    )


def _filled(store: Access) -> Report | None:
    """A store of an array that no load went into, such as `jnp.zeros` or `jnp.arange`."""
    value, count = store.stored and store.stored.value, element_count(store.shape) or 0
    if type(value) is not Array or value.traced or not value.shape or value.home is None:
        return None
    if count < 2 or count % 128 == 0 or store.via or not store.context.certain:
        return None
    if store.ref.buffer.space not in ("GMEM", "SMEM"):
        return None
    message = f"`{store.site.brief}` has {count} elements, not a multiple of 128"
    return Report(store.site, message, ref_notes(store.ref, store.context))


def _has_layouts(launch: Launch) -> bool:
    calls = [event for event in launch.events if type(event) is Call]
    return any(
        "layout" in call.arguments.keywords
        or any(word in call.name.lower() for word in _LAYOUT_SOURCES)
        for call in calls
    )
