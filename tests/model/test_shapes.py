"""The shapes that the model gives to arrays are those that JAX and NumPy give."""

import pytest

from pallint.model.build import build_model
from pallint.model.shapes import sizes
from pallint.source.text import Source
from pallint.target import Target
from tests.reading import FILENAME, program

SET_UP = "a, key = jnp.ones((2, 3, 4)), jax.random.key(0)\n"
LAUNCH = "def launch(x):\n    return pl.pallas_call(lambda x, y: None, x, interpret=True)(x)\n"


def operand_shape(text):
    (launch,) = build_model(Source(FILENAME, program(text)), Target()).launches
    return sizes(launch.with_role("input")[0].array_shape)


@pytest.mark.parametrize(
    "expression",
    [
        "np.random.randn(2, 3).astype(np.float32)",
        "np.random.default_rng(0).normal(size=(2, 3)).T",
        "np.random.RandomState(0).randint(0, 5, (2, 3)) * 2.0",
        "jnp.asarray(np.arange(24).reshape(-1, 6), jnp.float32)",
        "np.tril(np.ones((4, 4)))",
        "jnp.arange(2 * 6.0).reshape(-1, 4)",
        "jnp.arange(1, 10, 2)",
        "jnp.eye(3, 5)",
        "jax.random.truncated_normal(key, -1, 1, (2, 3))",
        "jax.random.bernoulli(key, 0.5, (2, 3))",
        "[jax.random.normal(one, (2, 3)) for one in jax.random.split(key)][1]",
        "jnp.transpose(a)",
        "jnp.transpose(a, (1, 0, -1))",
        "a.transpose(2, 0, 1)",
        "a.swapaxes(0, -1)",
        "jnp.squeeze(a[:1])",
        "a[:, :1, :1].squeeze(axis=1)",
        "jnp.expand_dims(a, -1)",
        "jnp.concatenate([a, a[:, :1]], axis=1)",
        "jnp.stack([a, a], -1)",
        "jnp.tile(a, (2, 3))",
        "jnp.tile(a[0], (5, 1, 2))",
        "jnp.pad(a, ((0, 1), (2, 2), (0, 0)))",
        "jax.nn.softmax(a)",
        "a @ jnp.ones((4, 5))",
        "jnp.einsum('bij,bkj->kbi', a, a[:, :2])",
        "lax.dot_general(a, a[:, :2], (((2,), (2,)), ((0,), (0,))))",
    ],
)
def test_the_shape_of_an_expression(expression):
    variables = {}
    exec(program(f"{SET_UP}x = {expression}\n"), variables)
    assert operand_shape(f"{SET_UP}{LAUNCH}launch({expression})\n") == variables["x"].shape


@pytest.mark.parametrize(
    "call",
    [
        "jax.jit(launch).lower(jax.ShapeDtypeStruct((3, 4), jnp.float32))",
        "jax.eval_shape(launch, jax.ShapeDtypeStruct((3, 4), jnp.float32))",
        "jax.make_jaxpr(launch)(a[0])",
        "jax.vmap(launch)(a)",
    ],
)
def test_a_shape_passes_through_a_transformation(call):
    assert operand_shape(f"{SET_UP}{LAUNCH}{call}\n") == (3, 4)


@pytest.mark.parametrize(
    "call",
    [
        "jax.vmap(launch, in_axes=1)(a)",
        "launch(jnp.transpose(a, (0, 1, 7)))",
        "launch(jnp.concatenate([a, other]))",
        "launch(jnp.einsum('...j,...k->...', a, a))",
        "launch(jnp.tile(a, other))",
    ],
)
def test_a_shape_that_is_not_followed_is_unknown(call):
    assert operand_shape(f"{SET_UP}{LAUNCH}{call}\n") is None
