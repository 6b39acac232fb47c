"""The positional parameters of library functions, so that an argument can be asked for by name."""

from functools import cache

from pallint.catalog.surface import surface

_ALLOCATIONS = "pltpu.VMEM pltpu.SMEM pltpu.HBM pltpu.VMEM_SHARED pl.ANY plgpu.SMEM plgpu.GMEM"
_REDUCTIONS = "jnp.sum jnp.max jnp.min jnp.mean jnp.prod jnp.any jnp.all jnp.argmax jnp.argmin"

# Pallas's own are in the catalog, apart from those that only take a position, or that have moved.
_TABLE = {
    "pl.pallas_call": "kernel out_shape",
    "pl.kernel plgpu.kernel": "body out_type",
    "pl.when": "condition",
    "plgpu.load": "src idx",
    "plgpu.mma": "acc a b",
    "plsc.pack": "a b",
    "plsc.unpack": "ab",
    "pl.core_map": "mesh",
    "pltpu.emit_pipeline plgpu.emit_pipeline plgpu.emit_pipeline_warp_specialized": "body",
    f"jax.ShapeDtypeStruct plgpu.ACC plgpu.TMEM {_ALLOCATIONS}": "shape dtype",
    "pltpu.SemaphoreType.DMA pltpu.SemaphoreType.REGULAR pltpu.SemaphoreType.BARRIER": "shape",
    "plgpu.SemaphoreType.REGULAR": "shape",
    "mgpu.dialect_lowering.tile_offset": "offsets tiling",
    "mgpu.FragmentedArray.splat": "value shape layout",
    "jax.jit": "fun",
    "lax.fori_loop": "lower upper body_fun init_val",
    "lax.while_loop": "cond_fun body_fun init_val",
    "lax.scan": "f init xs length",
    "lax.axis_index": "axis_name",
    "lax.convert_element_type": "operand new_dtype",
    "lax.broadcasted_iota": "dtype shape dimension",
    "lax.dot_general": "lhs rhs dimension_numbers precision preferred_element_type",
    "lax.dot": "lhs rhs precision preferred_element_type",
    "jnp.astype": "x dtype",
    "jnp.array jnp.asarray np.array np.asarray": "object dtype",
    "jnp.zeros jnp.ones jnp.empty np.zeros np.ones": "shape dtype",
    "jnp.full np.full": "shape fill_value dtype",
    "jnp.zeros_like jnp.ones_like jnp.empty_like": "a dtype",
    "jnp.full_like": "a fill_value dtype",
    "jnp.arange np.arange": "start stop step dtype",
    "jnp.linspace np.linspace": "start stop num",
    "jnp.broadcast_to": "array shape",
    "jnp.reshape np.reshape": "a shape",
    "jax.random.normal jax.random.uniform": "key shape dtype",
    "jax.random.randint": "key shape minval maxval dtype",
    "jax.random.truncated_normal": "key lower upper shape dtype",
    "jax.random.bernoulli": "key p shape",
    "jax.random.split": "key num",
    "np.random.random np.random.standard_normal": "size dtype",
    "np.random.normal np.random.uniform": "low high size",
    "np.random.randint np.random.integers": "low high size dtype",
    "jnp.eye np.eye": "N M k dtype",
    "jnp.concatenate np.concatenate jnp.stack np.stack": "arrays axis",
    "jnp.squeeze np.squeeze jnp.expand_dims np.expand_dims jnp.cumsum": "a axis",
    "jax.vmap": "fun in_axes out_axes",
    _REDUCTIONS: "a axis",
}
_LISTED = {name: words.split() for names, words in _TABLE.items() for name in names.split()}


@cache
def parameters_of(name: str) -> tuple[str, ...]:
    return tuple(_LISTED.get(name) or surface().signature(name))
