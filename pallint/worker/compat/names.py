"""JAX's private names for everything that is hooked. It loads no jax."""

import functools
import importlib.util
import os
import runpy
import sys
from typing import NamedTuple

Release = tuple[int, ...]


@functools.cache
def installed_release() -> Release:
    """Found without importing jax, since a program may yet set the variables that it reads."""
    spec = importlib.util.find_spec("jax")
    folders = spec.submodule_search_locations if spec else None
    for folder in folders or ():
        if os.path.isfile(path := os.path.join(folder, "version.py")):
            return tuple(runpy.run_path(path)["__version_info__"])
    return ()


class Private(NamedTuple):
    """A name in one of JAX's modules. It is hooked in every release that has it."""

    module: str
    name: str  # or `Class.member`
    since: Release = ()  # earlier releases may lack it
    last: Release | None = None  # and so may later ones
    is_needed: bool = True  # False if it only improves the place or the words of a finding

    @property
    def is_expected(self) -> bool:
        release = installed_release()
        return self.since <= release <= (self.last or release)

    @property
    def has_module(self) -> bool:
        path = os.path.join(sys.modules["jax"].__path__[0], *self.module.split(".")[1:])
        return os.path.isfile(f"{path}.py") or os.path.isdir(path)

    def member(self, name: str) -> "Private":
        return self._replace(name=f"{self.name}.{name}")


PALLAS_CORE = "jax._src.pallas.core"
PALLAS_CALL = "jax._src.pallas.pallas_call"
MPMD = "jax._src.pallas.mpmd"
_PRIMITIVES = "jax._src.pallas.primitives"
_GPU_CORE = "jax._src.pallas.mosaic_gpu.core"
_GPU_PRIMITIVES = "jax._src.pallas.mosaic_gpu.primitives"
_BRIDGE = "jax._src.xla_bridge"

LAUNCH_PRIMITIVES = (
    Private(PALLAS_CALL, "pallas_call_p"),
    Private(MPMD, "mpmd_map_p", since=(0, 9, 2)),
)
# It stages a `core_map`, and JAX makes a launch of it later.
CORE_MAP_PRIMITIVE = Private(PALLAS_CORE, "core_map_p", last=(0, 11, 0))
LAUNCHERS = (
    Private(PALLAS_CALL, "pallas_call"),
    Private(PALLAS_CORE, "core_map"),
    Private("jax._src.pallas.helpers", "kernel", since=(0, 8, 3)),
    Private("jax._src.pallas.mosaic.sc_core", "kernel", last=(0, 8, 0)),
    Private(_GPU_CORE, "kernel"),
)
_SET_UP_CLASSES = {
    Private(PALLAS_CORE, "BlockSpec"): "block",
    Private(PALLAS_CORE, "MemoryRef"): "scratch",
    Private("jax._src.pallas.mosaic.core", "CompilerParams"): "params",
    Private(_GPU_CORE, "BlockSpec"): "block",
    Private(_GPU_CORE, "GPUMemoryRef"): "scratch",
    Private(_GPU_CORE, "WGMMAAccumulatorRef"): "scratch",
    Private(_GPU_CORE, "TilingTransform"): "tiling",
    Private(_GPU_CORE, "SwizzleTransform"): "swizzle",
    Private(_GPU_CORE, "CompilerParams"): "params",
    Private(_GPU_PRIMITIVES, "ShapeDtypeStruct"): "return type",
    Private("jax._src.pallas.triton.core", "CompilerParams", last=(0, 12, 1)): "params",
}
SET_UP_CLASSES = {name._replace(is_needed=False): kind for name, kind in _SET_UP_CLASSES.items()}
TO_BLOCK_MAPPING = Private(PALLAS_CORE, "BlockSpec.to_block_mapping", is_needed=False)
INDEX_MAP = Private(PALLAS_CORE, "_IndexMapFunc", is_needed=False)
# The amount is the second argument of each.
SEMAPHORE_FUNCTIONS = (
    Private(_PRIMITIVES, "semaphore_wait"),
    Private(_PRIMITIVES, "semaphore_signal"),
    Private(_GPU_PRIMITIVES, "semaphore_wait", since=(0, 10, 2)),
    Private(_GPU_PRIMITIVES, "semaphore_signal", since=(0, 10, 2)),
    Private(_GPU_PRIMITIVES, "semaphore_signal_multicast", since=(0, 8, 0)),
)
INLINE_MGPU = Private(_GPU_PRIMITIVES, "inline_mgpu", is_needed=False)

LOWER_COMPUTATION = Private("jax._src.interpreters.pxla", "lower_sharding_computation")
PRUNE = Private("jax._src.interpreters.pxla", "_dce_jaxpr")
DISCHARGE_REFS = Private("jax._src.interpreters.pxla", "_discharge_refs_jaxpr")
COMPILE_COMPUTATION = Private("jax._src.interpreters.pxla", "MeshComputation.compile")
RUN_JITTED = Private("jax._src.pjit", "_pjit_call_impl_python")
TRANSFER = Private("jax._src.dispatch", "_batched_device_put_impl")
ARRAY = Private("jax._src.array", "ArrayImpl")

ATTENTION = Private("jax._src.nn.functions", "dot_product_attention")
RAGGED_ALL_TO_ALL = Private("jax._src.lax.parallel", "ragged_all_to_all_p")
PINS = tuple(
    Private("jax._src.state.primitives", p, since=(0, 10, 2)) for p in ("pin_p", "unpin_p")
)

START_BACKENDS = Private(_BRIDGE, "backends")
BACKEND_BY_NAME = Private(_BRIDGE, "_get_backend_uncached")
PLATFORM_BY_ALIAS = Private(_BRIDGE, "canonicalize_platform")
BACKEND_OF_LOWERING = Private("jax._src.interpreters.mlir", "ModuleContext.get_backend")
COMPILE_OPTIONS = Private("jax._src.compiler", "get_compile_options")
SET_MESH = Private("jax._src.sharding_impls", "set_mesh.__init__")
DESCRIBE_DEVICE = Private("jax._src.mesh", "AbstractDevice.__init__")
CUDA_VERSIONS = Private("jax._src.lib", "cuda_versions")
MEASURE_KERNELS = Private("jax.experimental.mosaic.gpu.profiler", "Cupti.measure")
