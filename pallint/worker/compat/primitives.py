"""The rules by which JAX lowers and differentiates a primitive."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax._src import (
    ad_util,
    core,
)
from jax._src.interpreters import ad, mlir

Rule = Callable[..., Any]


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


def lower_zeros(context: Any, instead: Mapping[int, Any] | None = None) -> list[Any]:
    """Zeros for the results of an equation, whatever their type, but for those in `instead`."""
    given = instead or {}
    return [
        given[index]
        if index in given
        else mlir.full_like_aval(context, 0, core.physical_aval(aval))
        for index, aval in enumerate(context.avals_out)
    ]


def is_partitioned_automatically(context: Any) -> bool:
    """Whether an equation is being lowered for several devices, outside a full `shard_map`."""
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        manual = axes.manual_axes | set(axes.mesh.manual_axes)
        return bool(axes.manual_axes) and manual != set(axes.mesh.axis_names)
    return bool(getattr(axes, "num_devices", 1) != 1)


def can_call_back(context: Any) -> bool:
    """Not from a `shard_map` that `vmap` has left without an axis of its own, for one."""
    if context.module_context.lowering_parameters.for_export:
        return False
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        return bool(axes.manual_axes == set(axes.mesh.axis_names))
    return not is_partitioned_automatically(context)
