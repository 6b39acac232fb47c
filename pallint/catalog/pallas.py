"""Pallas's modules, and which of their functions launch a kernel or belong inside one."""

from functools import cache

from pallint.catalog.surface import surface

KERNELS = ("pl.pallas_call", "pl.kernel", "pl.core_map", "plgpu.kernel")
PIPELINES = ("pltpu.emit_pipeline", "plgpu.emit_pipeline", "plgpu.emit_pipeline_warp_specialized")

# The other functions are for kernels. These serve host code as well, or only that.
_HOST_PREFIXES = ("as_", "create_", "enable_", "force_", "get_", "is_", "reset_", "set_", "to_")
_HOST_FUNCTIONS = frozenset(
    {
        *("align_to", "cdiv", "next_power_of_2", "strides_from_shape", "find_swizzle"),
        *("core_map", "kernel", "pallas_call", "run_state", "with_memory_space_constraint"),
        *("empty", "empty_like", "empty_ref_like", "alloc_semaphore", "einshape"),
        *("estimate_cost", "lower_as_mlir", "pallas_export_experimental"),
        *("debug_checks_enabled", "runtime_assert_enabled", "format_tcgen05_sparse_metadata"),
    }
)


@cache
def kernel_operations() -> frozenset[str]:
    """The last words of the functions that ordinarily only a kernel calls, in any release."""
    modules = ("pl", "pltpu", "plsc", "plgpu", "pltriton")
    words = {word for module in modules for word in surface().members(module) if word.islower()}
    return frozenset(one for one in words - _HOST_FUNCTIONS if not one.startswith(_HOST_PREFIXES))
