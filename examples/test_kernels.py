import jax
import numpy as np
from double_buffer import copy
from matmul import matmul
from softmax import causal_softmax, reference


def normal(*shape):
    return jax.random.normal(jax.random.key(0), shape)


def test_copy():
    x = normal(2, 8, 128)
    np.testing.assert_array_equal(copy(x), x)


def test_matmul():
    x = normal(256, 256)
    np.testing.assert_allclose(matmul(x, x, tile=128), x @ x, atol=0.5)


def test_softmax():
    x = normal(256, 256)
    np.testing.assert_allclose(causal_softmax(x), reference(x), atol=1e-6)
