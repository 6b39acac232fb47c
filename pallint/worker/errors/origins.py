"""Remembers where each spec, scratch buffer and transform was written, for the findings."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import FrameType
from typing import Any

import numpy as np

from ..compat import parameters
from ..compat.frames import WORKER_FOLDER, location_of
from ..process.frames import definition_of, is_user_file, stack
from ..process.state import STATE
from ..protocol import Location, Part

_STAMP = "_pallint_origin"
_NEAR = 4  # frames; a user's frame further out did not write the object, JAX made it


def stamping(kind: str, original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def init(self: object, *args: object, **kwargs: object) -> None:
        original(self, *args, **kwargs)
        if location := _written_at(itertools.islice(stack(), 1, _NEAR + 1)):
            object.__setattr__(self, _STAMP, (kind, location))
            if STATE.thread.call is not None:
                STATE.thread.call.parts += parts_of(self)

    return init


def past_wrappers(warn: Callable[..., None]) -> Callable[..., None]:
    """Returns a `warn` whose `stacklevel` does not count pallint's frames."""

    @functools.wraps(warn)
    def warning(deprecation_id: str, message: str, stacklevel: int, **options: object) -> None:
        levels = (
            level
            for level, frame in enumerate(stack(), 1)
            if not frame.f_code.co_filename.startswith(WORKER_FOLDER)
        )
        level = next(itertools.islice(levels, stacklevel - 1, None), stacklevel)
        warn(deprecation_id, message, level, **options)

    return warning


def _written_at(frames: Iterable[FrameType]) -> Location | None:
    for frame in frames:
        if frame.f_globals.get("__name__") == "dataclasses":  # JAX copies specs to fill them in
            return next(filter(None, map(origin, frame.f_locals.values())), None)
        if is_user_file(frame.f_code.co_filename):
            return location_of(frame.f_code, frame.f_lasti)
    return None


def noting_blocks(original: Callable[..., Any]) -> Callable[..., object]:
    @functools.wraps(original)
    def to_block_mapping(self: object, *args: object, **kwargs: object) -> object:
        mapping = original(self, *args, **kwargs)
        if (location := origin(self)) is not None:
            object.__setattr__(mapping, _STAMP, ("block", location))
            if STATE.thread.call is not None:
                STATE.thread.call.parts.append(_part("block", location, mapping.block_aval))
        return mapping

    return to_block_mapping


def noting_floats(original: Callable[..., Sequence[object]]) -> Callable[..., object]:
    def evaluate(self: object, *args: object, **kwargs: object) -> object:
        indices = original(self, *args, **kwargs)
        starts = (getattr(index, "start", index) for index in indices)
        has_float = any("float" in str(getattr(each, "dtype", type(each))) for each in starts)
        if has_float and STATE.thread.call and (location := definition_of(self)):
            STATE.thread.call.parts.append(Part("float map", location))
        return indices

    return evaluate


def origin(value: object) -> Location | None:
    stamp = _stamp(value)
    return stamp[1] if stamp else None


def _stamp(value: object) -> tuple[str, Location] | None:
    try:
        return object.__getattribute__(value, _STAMP)  # type: ignore[no-any-return]
    except AttributeError:
        return None


def parts_of(value: object) -> list[Part]:
    parts = []
    for held in parameters.held_by(value):
        if (stamp := _stamp(held)) is not None:
            parts.append(owner := _part(*stamp, held))
            inside = parts_of(getattr(held, "transforms", ()))
            long = [p for p in inside if p.kind == "tiling" and len(p.shape) > len(owner.shape) > 0]
            parts += [replace(part, kind="long tiling") for part in long]
    return parts


def items_of(arguments: Mapping[str, Any]) -> list[Part]:
    """Where each item of a launcher's lists was written, however the lists were put together."""
    lists = {name: getattr(arguments.get("grid_spec"), name, None) for name in parameters.HOLDERS}
    return [
        Part("item", location, keyword=keyword, item=item)
        for keyword, listed in [*lists.items(), *arguments.items()]
        if isinstance(listed, list | tuple)
        for item, each in enumerate(listed)
        if (location := origin(each))
    ]


def _part(kind: str, location: Location, value: Any) -> Part:
    sizes = next(filter(None, (_sizes(value, n) for n in ("shape", "block_shape", "tiling"))), ())
    try:
        dtype = np.dtype(value.dtype)
        name, size = dtype.name, math.prod(sizes) * dtype.itemsize
    except (AttributeError, TypeError, ValueError):
        name, size = "", 0
    return Part(kind, location, sizes, name, size, str(getattr(value, "memory_space", "") or ""))


def _sizes(value: object, attribute: str) -> tuple[int, ...]:
    found = getattr(value, attribute, None)
    if not isinstance(found, tuple | list):
        return ()
    sizes = (getattr(size, "block_size", size) for size in found)
    return tuple(int(size) for size in sizes if isinstance(size, int | np.integer))
