"""The primitives that launch a kernel, and their rules."""

import itertools
import sys
import traceback
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
from jax._src import (
    ad_util,
    core,
)
from jax._src.frozen_dict import FrozenDict
from jax._src.interpreters import ad, mlir

from ..hooks.patching import after_import
from .names import MPMD, PALLAS_CALL, PALLAS_CORE

Rule = Callable[..., Any]
_KERNEL_TRACERS = (PALLAS_CALL, PALLAS_CORE, MPMD)


def on_launch_primitives(patch: Callable[[Any], None]) -> None:
    """Call `patch` with each primitive that launches a kernel, once it is defined."""
    after_import(PALLAS_CALL, lambda module: patch(module.pallas_call_p))
    after_import(MPMD, lambda module: patch(module.mpmd_map_p))


def on_core_map_primitive(patch: Callable[[Any], None]) -> None:
    """Older releases stage `core_map` as a primitive of its own, and make a launch of it later."""

    def if_present(module: ModuleType) -> None:
        if hasattr(module, "core_map_p"):
            patch(module.core_map_p)

    after_import(PALLAS_CORE, if_present)


def is_inside_kernel() -> bool:
    """A `core_map` there, over warps for example, is a part of the kernel and no launch."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(
        callee.f_code.co_name.startswith("trace_to_jaxpr")
        and caller.f_globals.get("__name__") in _KERNEL_TRACERS
        for callee, caller in itertools.pairwise(frames)
    )


def frozen(mapping: dict[str, str]) -> Any:
    return FrozenDict(mapping)


def wrap_cpu_lowering(primitive: Any, wrap: Callable[[Rule], Rule]) -> None:
    rule = wrap(mlir._lowerings[primitive].rule)
    mlir.register_lowering(primitive, rule, platform="cpu", cacheable=False)


def wrap_jvp(primitive: Any, wrap: Callable[[Rule | None], Rule]) -> None:
    ad.primitive_jvps[primitive] = wrap(ad.primitive_jvps.get(primitive))


def zero_tangent(value: Any) -> Any:
    return ad_util.Zero(jax.typeof(value).to_tangent_aval())


def lower_function(function: Callable[..., Sequence[Any]], context: Any, *nodes: Any) -> Any:
    return mlir.lower_fun(function, multiple_results=True)(context, *nodes)


def lower_zeros(context: Any) -> list[Any]:
    """Zeros for the results of an equation, whatever their memory space or dtype."""
    return [mlir.full_like_aval(context, 0, core.physical_aval(a)) for a in context.avals_out]


def is_partitioned_automatically(context: Any) -> bool:
    """Whether an equation is being lowered for several devices, outside a full `shard_map`."""
    axes = context.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        manual = axes.manual_axes | set(axes.mesh.manual_axes)
        return bool(axes.manual_axes) and manual != set(axes.mesh.axis_names)
    return bool(getattr(axes, "num_devices", 1) != 1)


_retype_p: Any = core.Primitive("pallint_retype")
_retype_p.def_abstract_eval(lambda _, *, aval: aval)
mlir.register_lowering(_retype_p, lambda _, node, *, aval: [node])


def retype(value: Any, aval: Any) -> Any:
    """The same buffer with exactly this type: memory space, varying axes and all."""
    return _retype_p.bind(value, aval=aval)


def mlir_dtype(dtype: Any) -> Any:
    """As Mosaic GPU has it, where integers carry no sign."""
    from jax.experimental.mosaic.gpu.utils import dtype_to_ir_type

    return dtype_to_ir_type(dtype)
