"""`out_shape` or `scratch_shapes` is not made of declarations."""

from collections.abc import Iterator

from pallint.checks.helpers.edits import put_in_list
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Note, Report
from pallint.model.graph import Array, Launch, name_of
from pallint.model.model import Model
from pallint.model.values import Unknown, items_of

_BUFFERS = ("pltpu.VMEM", "pltpu.SMEM", "pltpu.SemaphoreType.")


def check(model: Model) -> Iterator[Report]:
    for launch in model.launches:
        if launch.is_pipeline:
            continue
        notes = [launch_note(launch)]
        outputs = launch.value("out_shape")
        entries = items_of(outputs) or []
        are_sizes = entries and all(
            item.value.kind == "int" and type(item.value) is not Array for item in entries
        )
        if are_sizes or (type(outputs) is Unknown and outputs.is_shape):
            message = "the output needs a dtype too: `jax.ShapeDtypeStruct(shape, dtype)`"
            yield Report(launch.site_of("out_shape"), message, notes, backend=launch.backend)
        if launch.launcher == "pl.pallas_call":
            yield from _scratch(launch, notes)
            if launch.lacks_outputs:
                yield Report(launch.site, "`pallas_call` needs an `out_shape`", cause="missing")


def _scratch(launch: Launch, notes: list[Note]) -> Iterator[Report]:
    scratch, site = launch.value("scratch_shapes"), launch.site_of("scratch_shapes")
    if name_of(scratch).startswith(_BUFFERS):
        fix = put_in_list("Put it in a list", site)
        yield Report(
            site,
            "`scratch_shapes` must be a list, even for one buffer",
            notes,
            fix,
            backend=launch.backend,
        )
    for value, where in items_of(scratch) or ():
        if name_of(value) == "jax.ShapeDtypeStruct" or (type(value) is Array and value.certain):
            message = "a scratch buffer needs a memory space"
            yield Report(where or site, message, notes, backend=launch.backend)
