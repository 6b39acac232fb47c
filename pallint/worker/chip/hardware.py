"""Keeps JAX on the CPU, and lets the CPU answer when a program calls for the chip."""

import functools
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax

from ..compat import names, options, runtime, tracebacks
from ..compat.frames import WORKER_FOLDER
from ..process import patching
from ..process.state import STATE
from . import backends

CUDA_VERSION = 12090
_PLATFORMS = {"tpu": ("tpu",), "gpu": ("gpu", "cuda"), "cpu": ()}
_MILLISECONDS = 1.0  # what the profiler says of any kernel


def install() -> None:
    tracebacks.hide_from_tracebacks(WORKER_FOLDER)
    # JAX's frames stay in a traceback, where they tell what was being traced; pytest hides them.
    options.set_option("jax_traceback_filtering", "tracebackhide")
    patching.wrap(names.START_BACKENDS, _starting_cpus)
    patching.wrap(names.BACKEND_BY_NAME, _giving_the_cpu)
    patching.wrap(names.PLATFORM_BY_ALIAS, _taking_gpus_for_cuda)
    patching.wrap(names.BACKEND_OF_LOWERING, _with_a_runtime)
    patching.wrap(names.COMPILE_OPTIONS, runtime.without_overrides)
    patching.wrap(names.MEASURE_KERNELS, lambda _: _measure)
    # JAX's GPU kernels ask the CUDA plugin for its version as they are traced.
    versions = SimpleNamespace(cuda_runtime_get_version=lambda: CUDA_VERSION)
    patching.wrap(names.CUDA_VERSIONS, lambda installed: installed or versions)


def _starting_cpus(start: Callable[[], object]) -> Callable[[], object]:
    """Overrides a program that asks for an accelerator, but not one that asks for more CPUs."""

    @functools.wraps(start)
    def backends() -> object:
        if runtime.has_started():
            return start()
        chosen: dict[str, object] = {"jax_platforms": "cpu"}
        is_counted = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
        if not is_counted and jax.config.values["jax_num_cpu_devices"] < 0:
            chosen["jax_num_cpu_devices"] = STATE.request.devices
        with options.overridden(chosen):  # JAX's test cases fail if an option stays changed
            return start()

    return backends


def _giving_the_cpu(backend_named: Callable[[object], object]) -> Callable[..., object]:
    def backend(platform: object = None) -> object:
        is_ours = platform in (None, "cpu") or platform in _PLATFORMS[backends.shown_platform()]
        return backend_named("cpu" if is_ours else platform)

    return backend


def _taking_gpus_for_cuda(resolve: Callable[[str], str]) -> Callable[[str], str]:
    return lambda platform: "cuda" if platform == "gpu" else resolve(platform)


def _with_a_runtime(backend_of: Callable[..., object]) -> Callable[..., object]:
    """With no backend to ask, Mosaic lowers for a month-old libtpu, and cannot call Python back."""

    def backend(*args: object, **kwargs: object) -> object:
        return runtime.cpu_client() if STATE.thread.is_checking else backend_of(*args, **kwargs)

    return backend


def _measure(
    _profiler: object, function: Any, *, aggregate: bool = True, iterations: int = 1
) -> Callable[..., tuple[object, object]]:
    """In place of CUPTI, so that a benchmark or an autotuner goes on to its next launch."""
    is_jitted = isinstance(function, jax.stages.Wrapped | jax.stages.Compiled)
    jitted = function if is_jitted else jax.jit(function)
    timing = _MILLISECONDS if aggregate else [("kernel", _MILLISECONDS)]
    timings = timing if iterations == 1 else [timing] * iterations
    return lambda *args, **kwargs: (jitted(*args, **kwargs), timings)
