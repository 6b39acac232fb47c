"""Explains a failed `inline_mgpu`: what its body returned, against what it declared.

JAX words this in eight ways, and some of them swap "expected" and "got". The two values are still
in the frame that compared them.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import FrameType
from typing import Any

import jax
import numpy as np

from . import jax_private
from .entry_syntax import short_dtype
from .origins import origin
from .records import Failure

_RULE = "inline-mgpu-return-mismatch"
_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_LAYOUTS = ("WGMMA", "WGMMA_TRANSPOSED", "TCGEN05", "TCGEN05_TRANSPOSED")


def explain(failure: Failure, stack: Sequence[FrameType]) -> Failure:
    """The failure in plain words if it is such a mismatch, else as it was."""
    rules = [frame.f_locals for frame in stack if frame.f_code.co_name in jax_private.INLINE_RULES]
    if not rules or not (names := {"ret", "inner_ret"} & set(rules[0])):
        return failure
    equations = (frame.f_locals.get("eqn") for frame in stack)
    equation: Any = next(each for each in equations if jax_private.is_equation(each))
    declared = equation.params["flat_ret_ty"]
    returned = jax.tree.leaves(rules[0][names.pop()], lambda value: hasattr(value, "registers"))
    called = tuple(("it is called here", at) for at in failure.trail[:1])
    failure = replace(failure, rule=_RULE, operation="", related=called)
    if len(declared) != len(returned):
        text = (
            f"the body returns {len(returned)} values, but `return_type` declares {len(declared)}"
        )
        return _at(failure, declared[:1], text)
    for wanted, value in zip(declared, returned, strict=True):
        if difference := _difference(wanted, value):
            argument, actual, stated, source = difference
            text = f"the body returns {argument} {actual}, but `return_type` declares {stated}"
            correction = (argument, source) if source else None
            return replace(_at(failure, [wanted], text), correction=correction)
    return _at(failure, declared[:1], failure.text)


def _at(failure: Failure, declared: Sequence[Any], text: str) -> Failure:
    places = tuple(filter(None, map(origin, declared)))
    return replace(failure, text=text, trail=places or failure.trail)


def _difference(wanted: Any, value: Any) -> tuple[str, str, str, str | None] | None:
    """What differs, its actual and its declared value, and the right one as Python."""
    if not hasattr(value, "registers"):
        return None
    if (shape := tuple(value.shape)) != tuple(wanted.shape):
        return "shape", str(shape), str(tuple(wanted.shape)), str(shape)
    stated = np.dtype(wanted.dtype).name
    if str(value.mlir_dtype) != short_dtype(stated).replace("u", "i").replace("bool", "i1"):
        dtype = _dtype_name(value)
        return "dtype", dtype or str(value.mlir_dtype), stated, dtype
    if value.layout != wanted.layout.to_mgpu():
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
