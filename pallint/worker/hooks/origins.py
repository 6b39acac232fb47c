"""Remembers where each spec, scratch buffer and transform was written, for the findings."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from ..compat import names
from ..compat.frames import location_of
from ..protocol import Location, Part
from .frames import definition_of, is_user_file, stack
from .patching import after_import
from .state import STATE

_STAMP = "_pallint_origin"
_NEAR = 4  # frames; a user's frame further out did not write the object, JAX made it
_HOLDERS = ("in_specs", "out_specs", "scratch_shapes", "transforms")


def install() -> None:
    for module_name, name, kind in names.SET_UP_CLASSES:
        after_import(module_name, functools.partial(_stamp_instances, name=name, kind=kind))
    after_import(names.PALLAS_CORE, _note_blocks)
    after_import(names.PALLAS_CORE, _note_float_indices)


def _stamp_instances(module: ModuleType, name: str, kind: str) -> None:
    if (owner := getattr(module, name, None)) is None:
        return
    original = owner.__init__

    @functools.wraps(original)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if location := _written_at(itertools.islice(stack(), 1, _NEAR + 1)):
            object.__setattr__(self, _STAMP, (kind, location))
            if STATE.thread.call is not None:
                STATE.thread.call.parts += parts_of(self)

    owner.__init__ = init


def _written_at(frames: Iterable[FrameType]) -> Location | None:
    for frame in frames:
        if frame.f_globals.get("__name__") == "dataclasses":  # JAX copies specs to fill them in
            return next(filter(None, map(origin, frame.f_locals.values())), None)
        if is_user_file(frame.f_code.co_filename):
            return location_of(frame.f_code, frame.f_lasti)
    return None


def _note_blocks(module: ModuleType) -> None:
    """A block's dtype is known only when its spec meets an array."""
    original = module.BlockSpec.to_block_mapping

    @functools.wraps(original)
    def to_block_mapping(self: Any, *args: Any, **kwargs: Any) -> Any:
        mapping = original(self, *args, **kwargs)
        if (location := origin(self)) is not None:
            object.__setattr__(mapping, _STAMP, ("block", location))
            if STATE.thread.call is not None:
                STATE.thread.call.parts.append(_part("block", location, mapping.block_aval))
        return mapping

    module.BlockSpec.to_block_mapping = to_block_mapping


def _note_float_indices(module: ModuleType) -> None:
    """A pipeline takes a float from an index map, and fails much later, with no word of the map."""
    owner = getattr(module, names.INDEX_MAP_CLASS)
    original = owner.__call__

    def evaluate(self: Any, *args: Any, **kwargs: Any) -> Any:
        indices = original(self, *args, **kwargs)
        starts = (getattr(index, "start", index) for index in indices)
        has_float = any("float" in str(getattr(each, "dtype", type(each))) for each in starts)
        if has_float and STATE.thread.call and (location := definition_of(self)):
            STATE.thread.call.parts.append(Part("float map", location))
        return indices

    owner.__call__ = evaluate


def origin(value: object) -> Location | None:
    stamp = _stamp(value)
    return stamp[1] if stamp else None


def _stamp(value: object) -> tuple[str, Location] | None:
    try:
        return object.__getattribute__(value, _STAMP)  # type: ignore[no-any-return]
    except AttributeError:
        return None


def held_by(value: Any) -> Iterator[Any]:
    """A launcher's argument, and what it holds: the specs of a grid spec, the items of a list."""
    yield value
    if isinstance(value, Mapping):
        inside = list(value.values())
    elif isinstance(value, list | tuple):
        inside = list(value)
    elif type(value).__module__.startswith("jax._src.pallas"):
        inside = [getattr(value, name) for name in _HOLDERS if hasattr(value, name)]
    else:
        return
    for item in inside:
        yield from held_by(item)


def parts_of(value: object) -> list[Part]:
    parts = []
    for held in held_by(value):
        if (stamp := _stamp(held)) is not None:
            parts.append(owner := _part(*stamp, held))
            inside = parts_of(getattr(held, "transforms", ()))
            long = [p for p in inside if p.kind == "tiling" and len(p.shape) > len(owner.shape) > 0]
            parts += [replace(part, kind="long tiling") for part in long]
    return parts


def items_of(arguments: Mapping[str, Any]) -> list[Part]:
    """Where each item of a launcher's lists was written, however the lists were put together."""
    lists = {name: getattr(arguments.get("grid_spec"), name, None) for name in _HOLDERS}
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
