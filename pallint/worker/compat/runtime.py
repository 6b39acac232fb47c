"""JAX's backends, devices and compilers."""

import re
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import jax
import numpy as np
from jax._src import compiler, xla_bridge
from jax._src.interpreters import mlir
from jaxlib import xla_client
from jaxlib.mlir import ir

from .frames import WORKER_FOLDER, is_jax_file, module_of

Device = Any  # jaxlib's class has no types, and each plugin adds attributes of its own

_USED_VMEM = re.compile(
    r'"tpu_custom_call".*"used_scoped_memory_configs":[^]]*?"memory_space":"1"[^}]*"size":"(\d+)"'
)


def has_started() -> bool:
    return bool(xla_bridge._backends)


def cpu_client() -> object:
    return xla_bridge.get_backend("cpu")


def needs_the_cpu(frame: FrameType) -> bool:
    """Whether the code that asks for the platform would lower the whole program for the answer.

    That is JAX itself, but for the helpers that guard a test.
    """
    if frame.f_code is xla_bridge.default_backend.__code__ and frame.f_back:
        frame = frame.f_back
    filename, module = frame.f_code.co_filename, module_of(frame)
    if is_jax_file(filename):
        return "test_" not in module
    return filename.startswith(WORKER_FOLDER) or module.startswith("jaxlib")


def without_overrides(options_for: Callable[..., object]) -> Callable[..., object]:
    return lambda *args, **kwargs: options_for(*args, **{**kwargs, "env_options_overrides": None})


def module_bytes(lowered: jax.stages.Lowered) -> bytes:
    module: Any = lowered.compiler_ir("stablehlo")
    return mlir.module_to_bytecode(module)


def compile_module(bytecode: bytes, devices: Sequence[Device]) -> int | None:
    """Compile for devices that are only described. Raises the compiler's own error.

    Gives the bytes of VMEM that the kernel takes within its limit, if the compiler says so.
    """
    assignment = np.array([devices], dtype=object)
    options = compiler.get_compile_options(1, len(devices), device_assignment=assignment)
    compile_ = devices[0].client.compile
    with mlir.make_ir_context():
        is_for_bytes = "computation: bytes" in compile_.__doc__  # as it is up to 0.8.0
        module = bytecode if is_for_bytes else ir.Module.parse(bytecode)
        program = compile_(module, xla_client.DeviceList(tuple(devices)), options)
    text = program.hlo_modules()[0].to_string() if devices[0].platform == "tpu" else ""
    return max(map(int, _USED_VMEM.findall(text)), default=None)
