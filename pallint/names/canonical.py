"""Canonical names: one short spelling for each library object, however it was imported."""

import sys

from pallint.catalog.pallas import MODULES, PALLAS, SHORT_PALLAS

_ALIASES = {
    "numpy": "np",
    "jax.numpy": "jnp",
    "jax.lax": "lax",
    PALLAS: "pl",
    SHORT_PALLAS: "pl",
    **{module.path.replace(PALLAS, "pl"): short for short, module in MODULES.items()},
    "jax.experimental.mosaic.gpu": "mgpu",
    "jax.experimental.shard_map.shard_map": "jax.shard_map",
    "jax.tree_util.tree_map": "jax.tree.map",
    "jax.tree_util.Partial": "functools.partial",
    "jax._src.pallas.core.core_map": "pl.core_map",
    "jax._src.pallas.helpers.kernel": "pl.kernel",
    "jax._src.pallas.mosaic_gpu.core.kernel": "plgpu.kernel",
    "jax._src.pallas.pallas_call.pallas_call": "pl.pallas_call",
    "pl.gpu": "pltriton",
    "pl.dslice": "pl.ds",
    "pl.MemorySpace.ANY": "pl.ANY",
    "pltpu.TPUMemorySpace": "pltpu.MemorySpace",
    "pltpu.TPUCompilerParams": "pltpu.CompilerParams",
    "pltpu.MemorySpace.ANY": "pl.ANY",
    "pltpu.create_tensorcore_mesh": "pltpu.TensorCoreMesh",
    "pltriton.TritonCompilerParams": "pltriton.CompilerParams",
    "plgpu.WGMMAAccumulatorRef": "plgpu.ACC",
    "jnp.amax": "jnp.max",
    "jnp.amin": "jnp.min",
}
_ALIASES |= {
    f"pltpu.{name}": f"pl.{name}"
    for name in ("ANY", "run_scoped", "semaphore_read", "semaphore_signal", "semaphore_wait")
}
_ALIASES |= {f"pltpu.MemorySpace.{name}": f"pltpu.{name}" for name in ("VMEM", "SMEM", "HBM")}
_ALIASES |= {f"plgpu.MemorySpace.{name}": f"plgpu.{name}" for name in ("GMEM", "SMEM", "TMEM")}
_ALIASES |= {
    f"plgpu.GPU{name}": f"plgpu.{name}" for name in ("BlockSpec", "CompilerParams", "Mesh")
}

LIBRARIES = frozenset({"jax", "jaxlib", "numpy", "pytest", "absl"}) | sys.stdlib_module_names


def member(owner: str, attribute: str) -> str:
    name = f"{owner}.{attribute}"
    return _ALIASES.get(name, name)


def canonical(dotted: str) -> str:
    """`pltpu.VMEM` for `jax.experimental.pallas.tpu.MemorySpace.VMEM`."""
    name, *rest = dotted.split(".")
    # A package that happens to be called `pl` or `lax` is not the one that we mean.
    name = _ALIASES.get(name, name) if name in LIBRARIES else f"other:{name}"
    for attribute in rest:
        name = member(name, attribute)
    return name


def is_pallas(name: str) -> bool:
    """Whether a name lies in Pallas, or in Mosaic GPU beneath it."""
    module = name.partition(".")[0]
    return module in MODULES or module == "mgpu"
