"""Keeps JAX on the CPU, and lets the CPU answer when a program calls for the chip."""

import functools
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax

from ..compat import options, runtime, tracebacks
from ..compat.frames import WORKER_FOLDER
from ..process.state import STATE
from . import backends

CUDA_VERSION = 13000
CUDA_VERSIONS = SimpleNamespace(cuda_runtime_get_version=lambda: CUDA_VERSION)
_PLATFORMS = {"tpu": ("tpu",), "gpu": ("gpu", "cuda"), "cpu": ()}
_MILLISECONDS = 1.0  # what the profiler says of any kernel


def configure() -> None:
    """Keeps the worker's frames out of JAX's tracebacks and source positions."""
    tracebacks.hide_from_tracebacks(WORKER_FOLDER)
    # JAX's frames stay in a traceback, where they tell what was being traced; pytest hides them.
    options.set_option("jax_traceback_filtering", "tracebackhide")


def starting_cpus(start: Callable[[], object]) -> Callable[[], object]:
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


def giving_the_cpu(backend_named: Callable[[object], object]) -> Callable[..., object]:
    def backend(platform: object = None) -> object:
        is_ours = platform in (None, "cpu") or platform in _PLATFORMS[backends.shown_platform()]
        return backend_named("cpu" if is_ours else platform)

    return backend


def taking_gpus_for_cuda(resolve: Callable[[str], str]) -> Callable[[str], str]:
    return lambda platform: "cuda" if platform == "gpu" else resolve(platform)


def with_a_runtime(backend_of: Callable[..., object]) -> Callable[..., object]:
    """Gives the CPU's client to pallint's own lowering."""

    def backend(*args: object, **kwargs: object) -> object:
        return runtime.cpu_client() if STATE.thread.is_checking else backend_of(*args, **kwargs)

    return backend


def measure(
    _profiler: object, function: Any, *, aggregate: bool = True, iterations: int = 1
) -> Callable[..., tuple[object, object]]:
    """Returns a function that runs `function`, and gives a made-up time with its result."""
    is_jitted = isinstance(function, jax.stages.Wrapped | jax.stages.Compiled)
    jitted = function if is_jitted else jax.jit(function)
    timing = _MILLISECONDS if aggregate else [("kernel", _MILLISECONDS)]
    timings = timing if iterations == 1 else [timing] * iterations
    return lambda *args, **kwargs: (jitted(*args, **kwargs), timings)
