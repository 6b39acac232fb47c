"""Pallas's modules, and which of their functions launch a kernel or belong inside one."""

from functools import cache
from typing import NamedTuple

from pallint.catalog.surface import surface
from pallint.target import Backend

PALLAS = "jax.experimental.pallas"
SHORT_PALLAS = "jax.pallas"


class PallasModule(NamedTuple):
    path: str
    backend: Backend | None
    second_name: str  # for a new import, where the short name is taken


# By the short names that the catalog, the model and the rules write them with.
MODULES = {
    "pltpu": PallasModule(f"{PALLAS}.tpu", "tpu", "pallas_tpu"),
    "plsc": PallasModule(f"{PALLAS}.tpu_sc", "tpu", "pallas_sc"),
    "plgpu": PallasModule(f"{PALLAS}.mosaic_gpu", "mosaic-gpu", "plmgpu"),
    "pltriton": PallasModule(f"{PALLAS}.triton", "triton", "pallas_triton"),
    "pl": PallasModule(PALLAS, None, "pallas"),  # last, since the others lie inside it
}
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


def is_within(qualified: str, module: str) -> bool:
    return f"{qualified}.".startswith(f"{module}.")


def long_path(qualified: str) -> str:
    """One spelling for the two import paths of Pallas."""
    if is_within(qualified, SHORT_PALLAS):
        return PALLAS + qualified.removeprefix(SHORT_PALLAS)
    return qualified


def short_name(qualified: str) -> str | None:
    """`pltpu.VMEM` for `jax.pallas.tpu.VMEM`, by either path. None outside Pallas."""
    qualified = long_path(qualified)
    for short, module in MODULES.items():
        if is_within(qualified, module.path):
            return short + qualified.removeprefix(module.path)
    return None


def qualified_name(name: str) -> str:
    short, dot, rest = name.partition(".")
    return MODULES[short].path + dot + rest if short in MODULES else name


def backend_of(name: str) -> Backend | None:
    """The backend whose module a short name lies in. `pl.gpu` was Triton's."""
    module = MODULES.get("pltriton" if is_within(name, "pl.gpu") else name.partition(".")[0])
    return module.backend if module else None


def module_of(backend: Backend) -> str:
    return next(short for short, module in MODULES.items() if module.backend == backend)


@cache
def kernel_operations() -> frozenset[str]:
    """The last words of the functions that ordinarily only a kernel calls, in any release."""
    words = {word for module in MODULES for word in surface().members(module) if word.islower()}
    return frozenset(one for one in words - _HOST_FUNCTIONS if not one.startswith(_HOST_PREFIXES))
