"""The evaluation of a reference in float64, against JAX's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from pallint.worker.compat import options
from pallint.worker.references import evaluation
from pallint.worker.references.samples import sample

TABLE = np.array([3, 0, 3, -1], np.int32)
REFERENCES = {
    "softmax": lambda x, y: jax.nn.softmax(x @ y.T, where=jnp.tri(4, dtype=bool)),
    "batched product": lambda x, y: jnp.einsum(
        "abc,adb->dca", x.reshape(4, 2, 3), y.reshape(4, 3, 2)
    ),
    "activations": lambda x, y: jax.nn.gelu(x, False) + jax.nn.silu(y) + jax.nn.softplus(x),
    "powers": lambda x, y: x**3 + y**-2 + abs(x) ** y + lax.rsqrt(x * x) + jnp.exp2(y),
    "remainders": lambda x, y: x % y + lax.rem(x, y) + x // y + jnp.sign(x) * jnp.round(2 * y),
    "halves": lambda x, y: jnp.round(jnp.round(2 * x) / 2) + lax.round(jnp.round(2 * y) / 2),
    "integers": lambda x, y: (9 * x).astype(jnp.int32) // -2 % 3 + ((9 * y).astype(jnp.int8) >> 1),
    "wrapping": lambda x, y: (99 * x).astype(jnp.int8) * 7 + (x > y).sum(dtype=jnp.int8),
    "slices": lambda x, y: jnp.concatenate([x[1::2, ::-2], lax.dynamic_slice(y, (9, 1), (2, 3))]),
    "tables": lambda x, y: x[TABLE] + jnp.zeros_like(y).at[TABLE].add(y),
    "order": lambda x, y: (*lax.top_k(x, 2), jnp.argsort(y), x.argmax(0), jnp.cumsum(x, 1)),
    "reductions": lambda x, y: (x.var(), x.min(0), y.prod(1), (x > 0).all(1), (x > 0).any(0)),
    "padding": lambda x, y: jnp.pad(x, 1).T + jnp.roll(jnp.pad(y, 1, mode="edge"), 1, 0).T,
    "scan": lambda x, y: lax.scan(lambda h, r: (h * r[0] + r[1], h), x[0], (x, y), reverse=True),
    "while": lambda x, y: lax.while_loop(lambda v: abs(v).sum() < 99, lambda v: 2 * v, x),
    "cond": lambda x, y: lax.cond(x.sum() > 0, jnp.sin, jnp.cos, y),
    "gradient": lambda x, y: jax.grad(lambda x: jax.nn.logsumexp(jax.nn.relu(x) * y))(x),
    "convolution": lambda x, y: jnp.convolve(x[0], y[0]),
    "complex": lambda x, y: jnp.fft.fft(x) * (1j * y),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_it_computes_what_jax_does(name):
    inputs = [sample("normal", seed, np.float32, (4, 6)) for seed in range(2)]
    jaxpr = jax.make_jaxpr(REFERENCES[name])(*inputs)
    expected = jax.tree.leaves(jax.jit(REFERENCES[name])(*inputs))
    for actual, wanted in zip(evaluation.evaluate(jaxpr, inputs), expected, strict=True):
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)


def test_a_narrow_reference_loses_no_bit():
    def reference(x):
        return jnp.cumsum(jax.nn.softmax(x @ x.T), 1)

    x = sample("normal", 0, jnp.bfloat16, (8, 4))
    [actual] = evaluation.evaluate(jax.make_jaxpr(reference)(x), [x])
    with options.with_64_bits():
        np.testing.assert_allclose(actual, reference(x.astype(np.float64)), rtol=1e-12)
