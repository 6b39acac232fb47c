"""The axes of a Mosaic GPU mesh and their names do not match."""

from collections.abc import Iterator
from difflib import get_close_matches

from pallint.checks.report import Report
from pallint.checks.wording import counted, setting_note
from pallint.model.choices import is_none
from pallint.model.events import Call
from pallint.model.model import Model
from pallint.model.values import Const, Item, items_of, str_of


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("plgpu.kernel", "plgpu.Mesh"):
        if not call.arguments.exact or not call.context.certain:
            continue
        for axes in ("grid", "cluster"):
            count, names = _length(call, axes), _length(call, f"{axes}_names")
            if count is not None and names is not None and count != names:
                message = (
                    f"`{axes}` has {counted(count, 'axis', 'axes')}, and `{axes}_names` has {names}"
                )
                site = call.site_of(f"{axes}_names" if names else axes)
                yield Report(site, message, [("the axes", call.site_of(axes))])
        for given, missing in (("num_threads", "thread_name"), ("thread_name", "num_threads")):
            if is_none(call.value(given) or Const(None)) is False and call.lacks(missing):
                yield Report(call.site_of(given), f"`{given}` is set without `{missing}`")
    if not model.mentions("shard_map", "axis_name=", "pmap", "core_map", "warp_map"):
        yield from _unknown_axes(model)


def _length(call: Call, name: str) -> int | None:
    items = [] if call.lacks(name) else items_of(call.value(name))
    return None if items is None else len(items)


def _unknown_axes(model: Model) -> Iterator[Report]:
    for call in model.calls("lax.axis_index"):
        launch = call.context.launch.lineage[-1] if call.context.launch else None
        name = str_of(call.value("axis_name"))
        # A caller out of sight may have bound more names, in a `shard_map`.
        if (
            launch is None
            or name is None
            or launch.launcher != "plgpu.kernel"
            or not launch.settled
        ):
            continue
        given = [
            launch.value(setting) for setting in ("grid_names", "cluster_names", "thread_name")
        ]
        known = [
            str_of(item.value)
            for value in filter(None, given)
            for item in items_of(value) or [Item(value)]
        ]
        if (
            None not in known
            and name not in known
            and (close := get_close_matches(name, list(filter(None, known))))
        ):
            message = f'the mesh has no axis "{name}"; did you mean "{close[0]}"?'
            yield Report(
                call.site_of("axis_name"),
                message,
                [setting_note(launch, "grid_names", "the names")],
            )
