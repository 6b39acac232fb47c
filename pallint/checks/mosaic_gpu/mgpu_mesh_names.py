"""The axes of a Mosaic GPU mesh and their names do not match."""

from collections.abc import Iterator
from difflib import get_close_matches

import libcst as cst

from pallint.checks.helpers.wording import setting_note
from pallint.checks.report import Report
from pallint.model.choices import is_none
from pallint.model.graph import Array, Call, Launch
from pallint.model.model import Model
from pallint.model.shapes import sizes
from pallint.model.values import Const, Item, items_of, str_of
from pallint.phrases import counted

CALLS = ("plgpu.Mesh", "lax.axis_index")


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("plgpu.kernel", "plgpu.Mesh"):
        if not call.arguments.exact or not call.context.certain:
            continue
        for axes in ("grid", "cluster"):
            count, names = _length(call, axes), _length(call, f"{axes}_names")
            text = str_of(call.value(f"{axes}_names"))
            # JAX takes each letter of a string for a name.
            if text and count is not None and count != len(text):
                message = f'`{axes}_names` is a string; a tuple of one name is `("{text}",)`'
                yield Report(call.site_of(f"{axes}_names"), message)
            elif count is not None and names is not None and count != names:
                message = (
                    f"`{axes}` has {counted(count, 'axis', 'axes')}, and `{axes}_names` has {names}"
                )
                site = call.site_of(f"{axes}_names" if names else axes)
                yield Report(site, message, [("the axes", call.site_of(axes))])
        for given, missing in (("num_threads", "thread_name"), ("thread_name", "num_threads")):
            if is_none(call.value(given) or Const(None)) is False and call.lacks(missing):
                yield Report(call.site_of(given), f"`{given}` is set without `{missing}`")
    if not model.mentions("shard_map", "axis_name=", "pmap", "core_map", "warp_map", "WarpMesh"):
        yield from _unknown_axes(model)


def _length(call: Call, name: str) -> int | None:
    items = [] if call.lacks(name) else items_of(call.value(name))
    return None if items is None else len(items)


def _unknown_axes(model: Model) -> Iterator[Report]:
    for call in model.calls("lax.axis_index"):
        launch = call.context.launch.lineage[-1] if call.context.launch else None
        name = str_of(call.value("axis_name"))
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
        if None in known or name in known or any(map(str_of, given[:2])):
            continue
        close = get_close_matches(name, list(filter(None, known)))
        # A caller out of sight may have bound more names, in a `shard_map`.
        if close or (call.context.certain and _has_no_hidden_caller(launch)):
            listed = ", ".join(f'"{one}"' for one in known) or "none"
            hint = f'did you mean "{close[0]}"?' if close else f"it has {listed}"
            yield Report(
                call.site_of("axis_name"),
                f'the mesh has no axis "{name}"; {hint}',
                [setting_note(launch, "grid_names", "the names")],
            )


def _has_no_hidden_caller(launch: Launch) -> bool:
    """Whether the calls that lead to a launch begin in the module's own code."""
    if launch.operands is None or any(one.name != "jax.jit" for one in launch.context.transforms):
        return False
    if not launch.callers:
        return True
    function, arguments = launch.callers[-1]
    if not arguments:
        return type(function.node) is cst.FunctionDef and not function.node.decorators
    # A function that is evaluated without a caller gets no array of a known shape.
    return any(type(one) is Array and sizes(one.shape) for one in arguments.values())
