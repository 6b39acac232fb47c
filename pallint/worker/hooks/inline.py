"""Explains a failed `inline_mgpu`: what its body returned, against what it declared.

JAX words this in eight ways, some with "expected" and "got" swapped, and finds a wrong dtype only
in a later pass. So the two are compared here, as the body returns.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ..compat import names, primitives
from ..protocol import Failure
from . import patching
from .origins import origin
from .state import STATE, Call, Mismatch

_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_LAYOUTS = ("WGMMA", "WGMMA_TRANSPOSED", "TCGEN05", "TCGEN05_TRANSPOSED")


def install() -> None:
    patching.replace(*names.INLINE_MGPU, _watched)


def explain(failure: Failure, call: Call) -> Failure:
    """The failure in plain words if a body returned the wrong thing, else as it was."""
    if call.mismatch is None:
        return failure
    text, declared, correction = call.mismatch
    return replace(
        failure,
        rule="inline-mgpu-return-mismatch",
        text=text,
        trail=(declared,) if declared else failure.trail,
        related=tuple(("it is called here", at) for at in failure.trail[:1]),
        correction=correction if declared else None,
    )


def _watched(inline_mgpu: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(inline_mgpu)
    def declare(**options: Any) -> Callable[..., Any]:
        decorate = inline_mgpu(**options)
        declared = jax.tree.leaves(options.get("return_type"))
        return lambda body: decorate(_comparing(body, declared))

    return declare


def _comparing(body: Callable[..., Any], declared: list[Any]) -> Callable[..., Any]:
    def compared(*args: Any) -> Any:
        result = body(*args)
        if (call := STATE.thread.call) is not None and call.mismatch is None:
            returned = jax.tree.leaves(result, lambda value: hasattr(value, "registers"))
            call.mismatch = _mismatch(declared, returned)
        return result

    return compared


def _mismatch(declared: list[Any], returned: list[Any]) -> Mismatch | None:
    if len(declared) != len(returned):
        count = f"{len(returned)} value{'s' * (len(returned) != 1)}"
        text = f"the body returns {count}, but `return_type` declares {len(declared)}"
        return Mismatch(text, origin(declared[0]) if declared else None)
    for wanted, value in zip(declared, returned, strict=True):
        if difference := _difference(wanted, value):
            argument, actual, stated, source = difference
            text = f"the body returns {argument} {actual}, but `return_type` declares {stated}"
            return Mismatch(text, origin(wanted), (argument, source) if source else None)
    return None


def _difference(wanted: Any, value: Any) -> tuple[str, str, str, str | None] | None:
    """What differs, its actual and its declared value, and the right one as Python."""
    if not hasattr(value, "registers"):
        return None
    if (shape := tuple(value.shape)) != tuple(wanted.shape):
        return "shape", str(shape), str(tuple(wanted.shape)), str(shape)
    stated = np.dtype(wanted.dtype).name
    if value.mlir_dtype != primitives.mlir_dtype(wanted.dtype):
        dtype = _dtype_name(value)
        return "dtype", dtype or str(value.mlir_dtype), stated, dtype
    if shape and value.layout != wanted.layout.to_mgpu():
        layout = _layout_name(value.layout)
        declared = _layout_name(wanted.layout.to_mgpu()) or str(wanted.layout)
        return "layout", layout or str(value.layout), declared, layout
    return None


def _dtype_name(value: Any) -> str | None:
    name = str(value.mlir_dtype)
    if name[0] == "i" and name != "i1":
        return f"{'int' if value.is_signed else 'uint'}{name[1:]}"
    return _FLOATS.get(name)


def _layout_name(layout: Any) -> str | None:
    from jax.experimental.pallas.mosaic_gpu import Layout

    known = (name for name in _LAYOUTS if hasattr(Layout, name))
    return next((name for name in known if Layout[name].to_mgpu() == layout), None)
