"""Compares an array that an `inline_mgpu` body returned with the type that it declared."""

from typing import Any, NamedTuple

import numpy as np

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_LAYOUTS = ("WGMMA", "WGMMA_TRANSPOSED", "TCGEN05", "TCGEN05_TRANSPOSED")


class FragmentDifference(NamedTuple):
    argument: str
    actual: str
    declared: str
    correction: str | None  # the actual value as Python, if it has a name


def is_fragmented_array(value: object) -> bool:
    return hasattr(value, "registers")


def difference(declared: Any, value: Any) -> FragmentDifference | None:
    from jax.experimental.mosaic.gpu.utils import dtype_to_ir_type

    if not is_fragmented_array(value):
        return None
    if (shape := tuple(value.shape)) != tuple(declared.shape):
        return FragmentDifference("shape", str(shape), str(tuple(declared.shape)), str(shape))
    if value.mlir_dtype != dtype_to_ir_type(declared.dtype):  # MLIR's integers carry no sign
        dtype, stated = _dtype_name(value), np.dtype(declared.dtype).name
        return FragmentDifference("dtype", dtype or str(value.mlir_dtype), stated, dtype)
    if shape and value.layout != declared.layout.to_mgpu():
        layout = _layout_name(value.layout)
        stated = _layout_name(declared.layout.to_mgpu()) or str(declared.layout)
        return FragmentDifference("layout", layout or str(value.layout), stated, layout)
    return None


def _dtype_name(value: Any) -> str | None:
    name = str(value.mlir_dtype)
    if name[0] == "i" and name != "i1":
        return f"{'int' if value.is_signed else 'uint'}{name[1:]}"
    return _FLOATS.get(name)


def _layout_name(layout: object) -> str | None:
    from jax.experimental.pallas.mosaic_gpu import Layout

    known = (name for name in _LAYOUTS if hasattr(Layout, name))
    return next((name for name in known if Layout[name].to_mgpu() == layout), None)
