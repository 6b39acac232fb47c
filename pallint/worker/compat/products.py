"""Lowers a matrix product for the CPU with the types and the algorithm of a chip."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lax import lax
from jaxlib.mlir.dialects import stablehlo

from .primitives import is_partitioned_automatically


def lower_widened(original: Callable[..., Any], context: Any, *nodes: Any, **params: Any) -> Any:
    """Rounds the factors as the algorithm does, multiplies in 32 bits, and rounds once more."""
    factors, (result,) = context.avals_in[:2], context.avals_out
    stored = _stored_types(params["precision"], [each.dtype for each in factors])
    has_algorithm = isinstance(params["precision"], lax.DotAlgorithm | lax.DotAlgorithmPreset)
    if not has_algorithm and min(each.itemsize for each in stored) >= 4:
        return original(context, *nodes, **params)
    wide = _wide_type([*stored, result.dtype])
    widened = [
        _convert(context, node, aval, dtype, wide)
        for node, aval, dtype in zip(nodes, factors, stored, strict=False)
    ]
    avals = [*(each.update(dtype=wide) for each in factors), *context.avals_in[2:]]
    (product,) = original(
        context.replace(avals_in=avals, avals_out=[result.update(dtype=wide)]),
        *widened,
        *nodes[2:],
        **{**params, "precision": None, "preferred_element_type": wide},
    )
    return [_convert(context, product, result.update(dtype=wide), result.dtype)]


def is_plain(context: Any) -> bool:
    """Whether one device multiplies float32 arrays of known shapes, in a program that is run."""
    avals = [*context.avals_in, *context.avals_out]
    is_sized = all(isinstance(size, int) for each in avals for size in each.shape)
    return (
        is_sized
        and all(each.dtype == np.float32 and not any(each.sharding.spec) for each in avals)
        and not is_partitioned_automatically(context)
        and not context.module_context.lowering_parameters.for_export
    )


def _stored_types(precision: Any, given: list[Any]) -> list[Any]:
    """Returns the types that the factors are rounded to. Several passes keep all their bits."""
    if isinstance(precision, lax.DotAlgorithm) and precision.num_primitive_operations == 1:
        return [np.dtype(precision.lhs_precision_type), np.dtype(precision.rhs_precision_type)]
    if not isinstance(precision, lax.DotAlgorithmPreset) or "_X" in precision.name:
        return given
    choices = precision.supported_lhs_types, precision.supported_rhs_types
    return [
        dtype if not types or (dtype in types and dtype.itemsize == 1) else np.dtype(types[0])
        for dtype, types in zip(given, choices, strict=True)
    ]


def _wide_type(dtypes: list[Any]) -> Any:
    kinds = (jnp.complexfloating, jnp.floating, jnp.generic)
    alike = next(filter(None, ([d for d in dtypes if jnp.issubdtype(d, k)] for k in kinds)))
    widest = max(reversed(alike), key=lambda each: each.itemsize)
    if widest.itemsize >= 4:
        return widest
    return np.dtype(np.float32 if jnp.issubdtype(widest, jnp.floating) else np.int32)


def _convert(context: Any, node: Any, aval: Any, dtype: Any, wide: Any = None) -> Any:
    converted = aval.update(dtype=dtype)
    node = mlir.convert_hlo(context, node, aval, converted)
    if wide is None:
        return node
    if dtype != aval.dtype:  # or XLA would skip the rounding
        (node,) = stablehlo.OptimizationBarrierOp([node]).results
    return _convert(context, node, converted, wide)
