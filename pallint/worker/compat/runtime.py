"""JAX's backends, devices and compilers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import (
    compiler,
    lib,
    xla_bridge,
)
from jax._src.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir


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


def module_bytes(lowered: Any) -> bytes:
    return mlir.module_to_bytecode(lowered.compiler_ir("stablehlo"))


def compile_module(bytecode: bytes, devices: Sequence[Any]) -> None:
    """Compile for devices that are only described. Raises the compiler's own error."""
    assignment = np.array([devices], dtype=object)
    options = compiler.get_compile_options(1, len(devices), device_assignment=assignment)
    with mlir.make_ir_context():
        module = ir.Module.parse(bytecode)
        devices[0].client.compile(module, xla_client.DeviceList(tuple(devices)), options)
