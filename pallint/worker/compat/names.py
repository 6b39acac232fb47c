"""JAX's private names for the parts of Pallas that are hooked."""

PALLAS_CORE = "jax._src.pallas.core"
PALLAS_CALL = "jax._src.pallas.pallas_call"
MPMD = "jax._src.pallas.mpmd"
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
