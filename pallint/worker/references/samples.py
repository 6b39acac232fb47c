"""Seeded data. A witness's test holds a copy of `sample`, so it needs nothing but NumPy and JAX."""

from typing import Any

import jax.numpy as jnp
import numpy as np

COTANGENT_SEED = 1000  # of the first result; the operands' seeds count from 0


def sample(kind: str, seed: int, dtype: Any, shape: tuple[int, ...]) -> Any:
    """Returns the array that pallint made for this kind of data."""
    finfo: Any = jnp.finfo
    iinfo: Any = jnp.iinfo
    random, dtype = np.random.default_rng(seed), jnp.dtype(dtype)
    if jnp.issubdtype(dtype, jnp.inexact):
        values: Any = random.standard_normal(shape, np.float32)
        if dtype.kind == "c":
            values = values + 1j * random.standard_normal(shape, np.float32)
        elif kind == "ties":
            values = np.round(2 * values).clip(-3, 3) / 2
        elif kind in ("large", "tiny"):
            has_range = float(finfo(dtype).max) > 1e30
            power = {"large": (3, 6), "tiny": (-3, -10)}[kind][has_range]
            values = values * 2.0**power
        elif kind in ("negative", "positive"):
            values = (np.abs(values) + 0.125) * (1 if kind == "positive" else -1)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (iinfo(dtype).min, iinfo(dtype).max)
        values = random.integers(int(low), int(high) + 1, shape)
    if kind == "zeros":
        values = np.where(random.random((*shape[:-1], 1) if shape[1:] else shape) < 0.3, 0, values)
    return np.asarray(values).astype(dtype)
