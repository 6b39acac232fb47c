"""Lowers a matrix product for the CPU with the types, the algorithm and the order of a chip."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lax import lax
from jaxlib.mlir.dialects import stablehlo

from .ops import PASS_DEPTH
from .primitives import is_partitioned_automatically

PRIMITIVES = (lax.dot_general_p, lax.ragged_dot_general_p)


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


def lower_in_passes(original: Callable[..., Any], context: Any, *nodes: Any, **params: Any) -> Any:
    """Sums as the data run does, so that a kernel and its reference round alike, as on the chip."""
    (axes, _), left = params["dimension_numbers"], context.avals_in[0]
    depth = left.shape[axes[0][0]] if len(axes[0]) == 1 else 0
    avals = [*context.avals_in, *context.avals_out]
    is_plain = all(each.dtype == np.float32 and not any(each.sharding.spec) for each in avals)
    is_deep = isinstance(depth, int) and depth > PASS_DEPTH and depth % PASS_DEPTH == 0
    if not (is_plain and is_deep) or is_partitioned_automatically(context):
        return original(context, *nodes, **params)

    def in_passes(*factors: Any) -> Any:
        def one_pass(number: Any) -> Any:
            parts = (
                jax.lax.dynamic_slice_in_dim(each, number * PASS_DEPTH, PASS_DEPTH, axis)
                for each, (axis,) in zip(factors, axes, strict=True)
            )
            return lax.dot_general_p.bind(*parts, **params)

        count = depth // PASS_DEPTH
        return jax.lax.fori_loop(1, count, lambda at, total: total + one_pass(at), one_pass(0))

    return mlir.lower_fun(in_passes, multiple_results=False)(context, *nodes)


def _stored_types(precision: Any, given: list[Any]) -> list[Any]:
    """An algorithm of several passes keeps more bits than its type has."""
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
