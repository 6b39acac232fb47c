"""The compiling process. libtpu and the CUDA plugin compile for chips that are only described."""

import functools
import importlib.util
import os
import pickle
import sys
from typing import Any, NamedTuple

from ..protocol import ENVIRONMENT, ChipFacts, error_text

_LIBTPU_ENVIRONMENT = {
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",  # only keeps libtpu quiet; it serves every topology
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "TPU_LOG_DIR": "disabled",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}
_SLICES = {
    2: ("2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16"),
    3: ("2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8", "4x8x8"),
}
_GPU_DESCRIPTION = """
platform_name: "CUDA" device_description_str: "{kind}" dnn_version_info {{ major: 9 minor: 7 }}
gpu_device_info {{
  cuda_compute_capability {{ major: {major} minor: {minor} {features} }}
  core_count: {cores} fpus_per_core: 128
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: {shared_memory}
  shared_memory_per_core: {per_core}
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 84978434048
}}
"""


class Answer(NamedTuple):
    error: str = ""  # why the compiler rejects the kernel
    skipped: str = ""  # why it was not compiled
    is_missing: bool = False  # the compiler is not installed
    has_aborted: bool = False
    vmem: int | None = None  # the bytes that a TPU kernel takes of its limit
    bug: str = ""  # an error that is not the compiler's, and so is pallint's


def serve() -> None:
    """Answer each request on stdin with an `Answer`."""
    os.environ.update({**ENVIRONMENT, **_LIBTPU_ENVIRONMENT})
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pickle.dump(tuple(_answer(*request)), answers)
        answers.flush()


def _answer(module: bytes, backend: str, chip: ChipFacts, count: int) -> Answer:
    from jax.errors import JaxRuntimeError

    from ..compat import runtime

    if missing := _missing_package(backend):
        return Answer(skipped=missing, is_missing=True)
    try:
        if backend == "tpu":
            devices = _tpus(chip["topology"], chip["torus"], chip["cores"], count)
        else:
            devices = _gpus(chip, backend, count)
    except Exception as error:
        reason = f"the compiler for {chip['name']} cannot be loaded: {error_text(error)}"
        return Answer(skipped=reason, is_missing=True)
    if len(devices) < count:
        return Answer(skipped=f"not compiled: no {chip['name']} topology has {count} devices")
    try:
        return Answer(vmem=runtime.compile_module(module, devices[:count]))
    except JaxRuntimeError as error:
        return Answer(error_text(error))
    except Exception as error:
        return Answer(bug=error_text(error))


def _missing_package(backend: str) -> str | None:
    import jax

    if backend == "tpu":
        is_there = bool(importlib.util.find_spec("libtpu") or os.environ.get("TPU_LIBRARY_PATH"))
        what, extra, packages = "libtpu", "compile-tpu", f"'jax[tpu]=={jax.__version__}'"
    else:
        is_there = any(importlib.util.find_spec(f"jax_cuda{major}_plugin") for major in (12, 13))
        what, extra = "JAX's CUDA plugin and ptxas", "compile-gpu"
        packages = f"jax-cuda12-plugin=={jax.__version__} nvidia-cuda-{{nvcc,runtime}}-cu12"
    if is_there:
        return None
    return (
        f"--compile needs {what}, which {sys.executable} lacks: "
        f"install pallint[{extra}], or run `pip install {packages}`"
    )


@functools.cache
def _tpus(name: str, torus: int, cores: int, count: int) -> list[Any]:
    from jax.experimental.topologies import get_topology_desc

    config = "megacore" if cores > 1 else "default"
    for shape in _SLICES[torus]:
        devices = get_topology_desc(f"{name}:{shape}", "tpu", chip_config_name=config).devices
        if len(devices) >= count:
            break
    return list(devices)


def _gpus(chip: ChipFacts, backend: str, count: int) -> list[Any]:
    from jax.experimental.topologies import get_topology_desc

    if backend == "mosaic-gpu":
        importlib.import_module("jax.experimental.mosaic.gpu")  # registers its compiler with XLA
    major, minor = chip["compute_capability"].split(".")
    per_core = chip["shared_memory"] + 1024
    # XLA adds the `a` of sm_90a and sm_100a by itself, but not that of sm_120a.
    features = "feature_extension: ACCELERATED_FEATURES" if int(major) > 10 else ""
    text = _GPU_DESCRIPTION.format(
        **chip, major=major, minor=minor, features=features, per_core=per_core
    )
    topology = get_topology_desc("any", "cuda", target_config=text, topology=f"1x1x{count}")
    return list(topology.devices)
