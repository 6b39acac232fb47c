"""Every use that tracing makes of JAX's private API. It covers jax 0.10.2 to 0.12.1."""

import functools
import importlib
import itertools
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import (
    ad_util,
    callback,
    compiler,
    config,
    core,
    dispatch,
    lib,
    source_info_util,
    traceback_util,
    xla_bridge,
)
from jax._src.frozen_dict import FrozenDict
from jax._src.interpreters import ad, mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

from .patching import after_import

Rule = Callable[..., Any]

PALLAS_CORE = "jax._src.pallas.core"
PALLAS_CALL = "jax._src.pallas.pallas_call"
_MPMD = "jax._src.pallas.mpmd"
_PRIMITIVES = "jax._src.pallas.primitives"
_TPU_CORE = "jax._src.pallas.mosaic.core"
_GPU_CORE = "jax._src.pallas.mosaic_gpu.core"
_GPU_PRIMITIVES = "jax._src.pallas.mosaic_gpu.primitives"

LAUNCHERS = (
    (PALLAS_CALL, "pallas_call"),
    ("jax._src.pallas.helpers", "kernel"),
    (PALLAS_CORE, "core_map"),
    (_GPU_CORE, "kernel"),
)
SET_UP_CLASSES = (
    (PALLAS_CORE, "BlockSpec", "block"),
    (PALLAS_CORE, "MemoryRef", "scratch"),
    (_TPU_CORE, "CompilerParams", "params"),
    (_GPU_CORE, "BlockSpec", "block"),
    (_GPU_CORE, "GPUMemoryRef", "scratch"),
    (_GPU_CORE, "WGMMAAccumulatorRef", "scratch"),
    (_GPU_CORE, "TilingTransform", "tiling"),
    (_GPU_CORE, "SwizzleTransform", "swizzle"),
    (_GPU_CORE, "CompilerParams", "params"),
    (_GPU_PRIMITIVES, "ShapeDtypeStruct", "return type"),
    ("jax._src.pallas.triton.core", "CompilerParams", "params"),
)
# The amount is the second argument of each.
SEMAPHORE_FUNCTIONS = (
    (_PRIMITIVES, "semaphore_wait"),
    (_PRIMITIVES, "semaphore_signal"),
    (_GPU_PRIMITIVES, "semaphore_wait"),
    (_GPU_PRIMITIVES, "semaphore_signal"),
    (_GPU_PRIMITIVES, "semaphore_signal_multicast"),
)
INLINE_MGPU = (_GPU_PRIMITIVES, "inline_mgpu")
BACKEND_PACKAGES = {
    "jax._src.pallas.mosaic.": "tpu",
    "jax._src.pallas.mosaic_gpu.": "mosaic-gpu",
    "jax._src.pallas.triton.": "triton",
}
# Names of JAX's own functions and variables, as they appear in a traceback.
SPEC_FUNCTIONS = frozenset({"to_block_mapping"})
BLOCK_VARIABLES = ("bm", "block_mapping", "spec", "block_spec")
INDEX_MAP_CLASS = "_IndexMapFunc"
LINEARIZERS = frozenset({"linearize_from_jvp", "fallback_linearize_rule"})

# Per backend: its package, its settings' class, and the function that resets it.
_INTERPRETERS = {
    "tpu": ("mosaic", "InterpretParams", "reset_tpu_interpret_mode_state"),
    "mosaic-gpu": ("mosaic_gpu", "InterpretGPUParams", "reset_gpu_interpret_mode_state"),
}
_KERNEL_TRACERS = (PALLAS_CALL, PALLAS_CORE, _MPMD)
_LOWERING_OPTIONS = re.compile(r"x64|matmul|pallas|mosaic|prng|numpy")


def on_launch_primitives(patch: Callable[[Any], None]) -> None:
    """Call `patch` with each primitive that launches a kernel, once it is defined."""
    after_import(PALLAS_CALL, lambda module: patch(module.pallas_call_p))
    after_import(_MPMD, lambda module: patch(module.mpmd_map_p))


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


def local_options() -> dict[Any, Any]:
    """The options that bear on lowering, as this thread sees them."""
    return {option: option.value for option in _lowering_options(len(config.config._value_holders))}


@functools.cache
def _lowering_options(_defined_so_far: int) -> list[Any]:
    holders = config.config._value_holders.items()
    named = (option for name, option in holders if _LOWERING_OPTIONS.search(name))
    return [option for option in named if hasattr(option, "set_local")]


def set_local_options(options: dict[Any, Any]) -> None:
    for option, value in options.items():
        option.set_local(value)


def set_option(name: str, value: object) -> None:
    config.config.update(name, value)  # type: ignore[no-untyped-call]


def before_backends_start(prepare: Callable[[], None]) -> None:
    original = xla_bridge.backends

    @functools.wraps(original)
    def backends() -> Any:
        if not xla_bridge._backends:
            prepare()
        return original()

    xla_bridge.backends = backends


def assume_current_runtime(when: Callable[[], bool]) -> None:
    """With no backend to ask, Mosaic lowers for a month-old libtpu and refuses newer features."""
    original = mlir.ModuleContext.get_backend

    def get_backend(self: Any, optional: bool = False) -> Any:
        if optional and when():
            return xla_bridge.get_backend("cpu")
        return original(self, optional)

    mlir.ModuleContext.get_backend = get_backend  # type: ignore[method-assign]


def supply_cuda_versions(stand_in: object) -> None:
    """JAX's GPU kernels ask the CUDA plugin for its version as they are traced."""
    if lib.cuda_versions is None:
        lib.cuda_versions = stand_in  # type: ignore[assignment]


def device_classes() -> tuple[type, type]:
    """The classes of a device and of its client."""
    return jax.Device, xla_client.Client


def hide_from_tracebacks(folder: str) -> None:
    source_info_util.register_exclusion(folder)
    traceback_util.register_exclusion(folder)


@contextmanager
def own_source_positions() -> Iterator[None]:
    """In a backward pass, JAX gives each new equation the position of the forward one."""
    holder = source_info_util._source_info_context
    outer = holder.context
    holder.context = source_info_util.SourceInfo(None, outer.name_stack)
    try:
        yield
    finally:
        holder.context = outer


def source_frames(source_info: Any) -> list[tuple[CodeType, int]]:
    """The Python frames that made an equation, innermost first."""
    made_in = source_info.traceback
    return list(zip(*made_in.raw_frames(), strict=True)) if made_in else []


def is_equation(value: object) -> bool:
    return isinstance(value, core.JaxprEqn)


def inner_jaxprs(equation: Any) -> list[Any]:
    return list(core.jaxprs_in_params(equation.params))


def _carried(jaxpr: Any) -> list[Any]:
    """For each result of a loop's body, a parameter of its type."""
    return [next((v for v in jaxpr.invars if v.aval == out.aval), None) for out in jaxpr.outvars]


def can_truncate(jaxpr: Any) -> bool:
    return all(var is not None for var in _carried(jaxpr))


def truncated(jaxpr: Any, length: int, *last: Any) -> Any:
    """The first equations of a jaxpr, then `last`. A result that is gone is a parameter instead."""
    equations = [*jaxpr.eqns[:length], *last]
    made = {id(var) for equation in equations for var in equation.outvars}
    results = zip(jaxpr.outvars, _carried(jaxpr), strict=True)
    return jaxpr.replace(eqns=equations, outvars=[a if id(a) in made else b for a, b in results])


def with_body(equation: Any, old: Any, new: Any) -> Any:
    """The equation with another jaxpr in place of one of its own."""

    def swapped(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(swapped, value))
        if value is old:
            return new
        return value.replace(jaxpr=new) if getattr(value, "jaxpr", None) is old else value

    return equation.replace(params={name: swapped(each) for name, each in equation.params.items()})


def is_ref(aval: object) -> bool:
    return hasattr(aval, "inner_aval")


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


def module_bytes(lowered: Any) -> bytes:
    return mlir.module_to_bytecode(lowered.compiler_ir("stablehlo"))


def compile_module(bytecode: bytes, devices: Sequence[Any]) -> None:
    """Compile for devices that are only described. Raises the compiler's own error."""
    assignment = np.array([devices], dtype=object)
    options = compiler.get_compile_options(1, len(devices), device_assignment=assignment)
    with mlir.make_ir_context():
        module = ir.Module.parse(bytecode)
        devices[0].client.compile(module, xla_client.DeviceList(tuple(devices)), options)


def _interpreter_module(backend: str, name: str) -> Any:
    return importlib.import_module(f"jax._src.pallas.{_INTERPRETERS[backend][0]}.interpret.{name}")


def interpreter_settings(backend: str, **settings: Any) -> Any:
    return getattr(_interpreter_module(backend, "params"), _INTERPRETERS[backend][1])(**settings)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def watched_interpreter(
    backend: str,
    wrap: Callable[[Callable[..., Any], Any], Callable[..., Any]],
    condition: type[threading.Condition],
) -> Iterator[None]:
    """Has an interpreter wait on `condition`, and pass each of its callbacks through `wrap`.

    `wrap` also gets the source info of the equation that the callback carries out.
    """
    stage = callback.io_callback

    def io_callback(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        given = getattr(function, "keywords", {}).get("source_info")
        source_info = given or source_info_util._source_info_context.context
        return stage(wrap(function, source_info), *arguments, **options)

    shim = SimpleNamespace(**{**vars(threading), "Condition": condition})
    with ExitStack() as stack:
        stack.enter_context(_replaced(callback, "io_callback", io_callback))
        for each in {"tpu", backend}:
            memory = _interpreter_module(each, "shared_memory")
            stack.enter_context(_replaced(memory, "threading", shim))
        # The token of a callback that raised would fail every later computation.
        stack.callback(dispatch.runtime_tokens.clear)
        interpreter = _interpreter_module(backend, "interpret_pallas_call")
        stack.callback(getattr(interpreter, _INTERPRETERS[backend][2]))
        yield
