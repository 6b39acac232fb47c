"""Draws the outlines of a module's launches from its model."""

from pallint.findings import Place
from pallint.model.build import build_model
from pallint.model.definitions import function_name
from pallint.model.graph import Launch, Record, name_of
from pallint.model.outline import ArrayHint, Caller, LaunchOutline
from pallint.model.shapes import as_shape, block_size
from pallint.model.values import Shape, Value, int_of
from pallint.source.site import Site
from pallint.source.text import Source
from pallint.target import Target


def outline_launches(source: Source, target: Target) -> list[LaunchOutline]:
    """The launches written in `source`, in order. Raises SourceError."""
    by_site: dict[Site, list[Launch]] = {}
    for launch in build_model(source, target).launches:
        if not launch.is_pipeline and launch.call.site.source is source:
            by_site.setdefault(launch.call.site, []).append(launch)
    own = (launches for launches in by_site.values() if not any(map(_is_inner, launches)))
    return sorted(map(_outline, own), key=lambda outline: outline.place.span)


def _is_inner(launch: Launch) -> bool:
    """Whether it is a part of a running kernel, as a `core_map` over warps is."""
    is_nested = any(not outer.is_unseen for outer in launch.lineage[1:])
    return is_nested or name_of(launch.value("mesh")) == "plgpu.WarpMesh"


def _outline(launches: list[Launch]) -> LaunchOutline:
    first = launches[0]
    source = first.call.site.source
    callers: dict[str, Caller] = {}
    for launch in launches:
        for function, arguments in launch.callers:
            name = function_name(function)
            if function.site.source is source and function.site.chunk.name == name:
                callers.setdefault(name, Caller(name, _hints(launch, arguments)))
    backends = {launch.backend for launch in launches}
    return LaunchOutline(
        first.call.site.place,
        first.launcher,
        first.backend if len(backends) == 1 else None,
        tuple(callers.values()),
        _arguments(launches),
    )


def _arguments(launches: list[Launch]) -> dict[str, list[Place]]:
    found: dict[str, list[Place]] = {}
    for launch in launches:
        parameters = launch.value("compiler_params")
        options = parameters.call.arguments.keywords if type(parameters) is Record else {}
        for keyword, item in {**options, **launch.settings}.items():
            if item.site and item.site.place not in found.setdefault(keyword, []):
                found[keyword].append(item.site.place)
    return found


def _hints(launch: Launch, arguments: dict[str, Value]) -> dict[str, ArrayHint]:
    hints = {}
    for buffer in launch.with_role("prefetch", "input"):
        operand = buffer.declared.value if buffer.declared else None
        block = as_shape(buffer.spec.value("block_shape")) if buffer.spec else None
        block = block and tuple(map(block_size, block))
        shape = _sizes(buffer.array_shape) or (None if block is None else (None,) * len(block))
        for name, value in arguments.items():
            if value is operand or value is getattr(operand, "unknown_parts", None):
                hints[name] = ArrayHint(
                    shape, _sizes(block), buffer.dtype, buffer.role == "prefetch"
                )
    return hints


def _sizes(shape: Shape | None) -> tuple[int | None, ...] | None:
    return None if shape is None else tuple(map(int_of, shape))
