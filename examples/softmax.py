import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def kernel(x_ref, o_ref):
    rows = pl.program_id(0) * 128 + jax.lax.broadcasted_iota(jnp.int32, x_ref.shape, 0)
    columns = jax.lax.broadcasted_iota(jnp.int32, x_ref.shape, 1)
    x = jnp.where(columns <= rows, x_ref[...], -jnp.inf)
    weights = jnp.exp(x - x.max(axis=1, keepdims=True))
    o_ref[...] = weights / weights.sum(axis=1, keepdims=True)


def reference(x):
    return jax.nn.softmax(x, where=jnp.tri(len(x), dtype=bool))


# pallint: trace f32[n, n], block=b for n in range(1, 513) for b in (64, 128)
# pallint: equals reference
def causal_softmax(x, block=128):
    spec = pl.BlockSpec((block, len(x)), lambda i: (i, 0))
    grid = (pl.cdiv(len(x), block),)
    return pl.pallas_call(kernel, x, grid=grid, in_specs=[spec], out_specs=spec)(x)
