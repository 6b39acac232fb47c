"""The rules by which JAX lowers and differentiates a primitive."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import (
    ad_util,
    config,
    core,
    dispatch,
)
from jax._src.interpreters import ad, mlir

from .arrays import physical

Rule = Callable[..., Any]
FLAG = core.ShapedArray((), np.dtype(bool))


def new_marker(name: str) -> Any:
    """A primitive that returns its operand, and whose parameters can be found in a jaxpr."""
    marker: Any = core.Primitive(name)
    marker.def_abstract_eval(lambda aval, **_: aval)
    marker.def_impl(functools.partial(dispatch.apply_primitive, marker))
    mlir.register_lowering(marker, lambda _context, node, **_: [node])
    return marker


def wrap_cpu_lowering(primitive: core.Primitive, wrap: Callable[[Rule], Rule]) -> None:
    entry = mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]
    rule = wrap(entry.rule)
    mlir.register_lowering(primitive, rule, platform="cpu", cacheable=False)


def wrap_jvp(primitive: core.Primitive, wrap: Callable[[Rule | None], Rule]) -> None:
    ad.primitive_jvps[primitive] = wrap(ad.primitive_jvps.get(primitive))


def zero_tangent(value: Any) -> Any:
    return ad_util.Zero(jax.typeof(value).to_tangent_aval())


def lower_function(function: Callable[..., Sequence[Any]], context: Any, *nodes: Any) -> Any:
    return mlir.lower_fun(function, multiple_results=True)(context, *nodes)


def lower_on_values(function: Callable[..., Any], context: Any, *nodes: Any) -> Any:
    """Lowers an equation with one result as a function that sees plain arrays."""
    avals = {"avals_in": context.avals_in, "avals_out": context.avals_out}
    plain = {name: list(map(physical, each)) for name, each in avals.items()}
    with config._check_vma(False):
        return mlir.lower_fun(function, multiple_results=False)(context.replace(**plain), *nodes)


def lower_zeros(
    context: Any, instead: Mapping[int, Any] | None = None, after: Any = None
) -> list[Any]:
    """Zeros for the results of an equation, whatever their type, but for those in `instead`.

    XLA must wait for `after`, a `FLAG` that turns out false, before it can use any of them.
    """
    given, avals = instead or {}, list(map(physical, context.avals_out))
    nodes = [
        given[index] if index in given else mlir.full_like_aval(context, 0, aval)
        for index, aval in enumerate(avals)
    ]
    if after is None or not nodes:
        return nodes

    def choose(flag: Any, *values: Any) -> list[Any]:
        return [jax.lax.select(flag, jnp.ones_like(each), each) for each in values]

    context = context.replace(avals_in=[FLAG, *avals], avals_out=avals)
    return list(lower_function(choose, context, after, *nodes))


def is_partitioned_automatically(context: Any) -> bool:
    """Whether an equation is being lowered for several devices, outside a full `shard_map`."""
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        manual = axes.manual_axes | set(axes.mesh.manual_axes)
        return bool(axes.manual_axes) and manual != set(axes.mesh.axis_names)
    return bool(getattr(axes, "num_devices", 1) != 1)


def can_call_back(context: Any) -> bool:
    """Returns whether it can: not from an export, or a `shard_map` of only some axes."""
    if is_exported(context):
        return False
    axes = context.module_context.axis_context
    return not hasattr(axes, "manual_axes") or bool(axes.manual_axes == set(axes.mesh.axis_names))


def is_exported(context: Any) -> bool:
    return bool(context.module_context.lowering_parameters.for_export)
