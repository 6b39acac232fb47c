"""The tiling and the swizzle of buffers in shared memory, and the lowering semantics."""

from collections.abc import Iterator
from typing import NamedTuple

from pallint.model.dtypes import dtype_of
from pallint.model.graph import Buffer, Call, Launch, Record, name_of
from pallint.model.model import Model
from pallint.model.shapes import as_shape, shape_of, sizes
from pallint.model.values import Shape, int_of, items_of

TILING = "plgpu.TilingTransform"
SWIZZLE = "plgpu.SwizzleTransform"


class TransformedBuffer(NamedTuple):
    """An allocation or a block spec that has transforms."""

    call: Call
    shape: Shape | None
    dtype: str | None
    transforms: list[Call]


def _transforms(owner: Call) -> list[Call]:
    """Empty unless all of them are known."""
    values = [item.value for item in items_of(owner.value("transforms")) or ()]
    calls = [value.call for value in values if type(value) is Record]
    return calls if len(calls) == len(values) else []


def declaration_of(buffer: Buffer) -> Call | None:
    declared = buffer.declared.value if buffer.declared else None
    return buffer.spec or (declared.call if type(declared) is Record else None)


def transformed(model: Model) -> Iterator[TransformedBuffer]:
    for call in model.calls("plgpu.SMEM"):
        if call.context.certain and (transforms := _transforms(call)):
            yield TransformedBuffer(call, shape_of(call.result), dtype_of(call.result), transforms)
    for launch in model.launches:
        for buffer in launch.buffers:
            if buffer.spec and launch.context.certain and (transforms := _transforms(buffer.spec)):
                yield TransformedBuffer(buffer.spec, buffer.shape, buffer.dtype, transforms)


def tile_of(transform: Call) -> Shape | None:
    return as_shape(transform.value("tiling")) if transform.name == TILING else None


def tiling_of(buffer: Buffer) -> tuple[int, ...] | None:
    """The tile, if it is the first transform, and known, and fits the buffer's rank."""
    declaration = declaration_of(buffer)
    transforms = _transforms(declaration) if declaration else []
    tile = sizes(tile_of(transforms[0])) if transforms else None
    return tile if tile and all(tile) and buffer.shape and len(tile) <= len(buffer.shape) else None


def swizzle_of(buffer: Buffer) -> int | None:
    declaration = declaration_of(buffer)
    swizzles = [
        one for one in (_transforms(declaration) if declaration else []) if one.name == SWIZZLE
    ]
    return int_of(swizzles[0].value("swizzle")) if swizzles else None


def is_untransformed(buffer: Buffer) -> bool:
    declaration = declaration_of(buffer)
    return declaration is not None and declaration.lacks("transforms")


def semantics(model: Model, launch: Launch | None) -> str | None:
    """Either "Lane" or "Warpgroup", if it is known which."""
    if launch is None:
        return None
    if launch.lacks_compiler_option("lowering_semantics"):
        return "Warpgroup" if model.target.jax_version >= (0, 11, 0) else "Lane"
    given = launch.compiler_option("lowering_semantics")
    name = name_of(given.value) if given else ""
    return name.rpartition(".")[2] if name.startswith("plgpu.LoweringSemantics.") else None
