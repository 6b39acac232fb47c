"""A swizzle is not the width of the dimension that it applies to."""

from collections.abc import Iterator

from pallint.checks.helpers.layouts import SWIZZLE, TILING, tile_of, transformed
from pallint.checks.report import Report
from pallint.model.dtypes import bits
from pallint.model.model import Model
from pallint.model.values import int_of

CALLS = (SWIZZLE, "plgpu.SMEM")


def check(model: Model) -> Iterator[Report]:
    for call in model.calls(SWIZZLE):
        swizzle = int_of(call.value("swizzle"))
        if swizzle not in (None, 32, 64, 128) and call.context.certain:
            yield Report(
                call.site_of("swizzle"), f"a swizzle is 32, 64 or 128 bytes, not {swizzle}"
            )
    for owner, shape, dtype, transforms in transformed(model):
        for transform in transforms:
            if transform.name != SWIZZLE:
                shape = tile_of(transform)
                continue
            swizzle, width = (
                int_of(transform.value("swizzle")),
                int_of(shape[-1]) if shape else None,
            )
            if (
                swizzle in (32, 64, 128)
                and width
                and dtype
                and width * bits(dtype) != 8 * (swizzle or 0)
            ):
                row = width * bits(dtype) // 8
                message = f"a swizzle of {swizzle} bytes meets a last dimension of {row} bytes"
                notes = [
                    ("the ref", owner.site),
                    *(("the tiling", one.site) for one in transforms if one.name == TILING),
                ]
                yield Report(transform.site, f"{message} ({width} x {dtype})", notes)
