"""The ways in which a correct kernel's rounding may differ from that of its reference."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ..compat.ops import Array
from .evaluation import is_inexact, widened

# What another order of summing, or another `exp`, may do to a float32: 32 of its roundings.
_SLACK = 32
_NOISE = 65_521  # a prime, so that no row repeats the one above
_HAIR = 2.0**-36


def unit_of(dtype: Any) -> float:
    """Returns the largest relative error of one operation in this type."""
    if not is_inexact(dtype):
        return 0.0
    info: Any = jnp.finfo(dtype)  # type: ignore[no-untyped-call]
    return float(info.eps) / 2 * (_SLACK if info.bits >= 32 else 1)


class Factors(NamedTuple):
    """The narrow type, if any, to which a kernel may round the factors of its products."""

    by_operands: Any  # because its operands have that type
    by_kernel: Any  # because it does, as a chip does at the default precision

    @classmethod
    def of(cls, operand_types: Iterable[Any], factor_types: Iterable[Any]) -> "Factors":
        return cls(_coarsest(operand_types), _coarsest(factor_types))


def _coarsest(dtypes: Iterable[Any]) -> Any:
    narrow = {np.dtype(each) for each in dtypes if is_inexact(each) and each.itemsize < 4}
    return None if not narrow else np.float16 if narrow == {np.dtype("f2")} else jnp.bfloat16


@functools.cache
def _noise() -> Array:
    return np.random.default_rng(0).uniform(-1, 1, _NOISE)


class OwnTypes:
    """Rounds as the reference's types ask. After the first trial, errors of that size are drawn.

    So no value counts as exact just because the reference was lucky with it.
    """

    def __init__(self, trial: int, factors: Factors) -> None:
        self._trial, self._factors = trial, factors
        self._random = np.random.default_rng(trial)

    def of_factor(self, value: Array, is_precise: bool) -> Array:
        dtype = self._factors.by_operands or (None if is_precise else self._factors.by_kernel)
        return self.of_term(self._rounded(value, dtype) if dtype else value)

    def of_term(self, value: Array) -> Array:
        """Terms that cancel leave an error that is large beside their sum."""
        return self._jittered(value, unit_of(np.float32))

    def of_cotangent(self, value: Array) -> Array:
        """Returns a gradient's part as narrow residuals give it. The parts often cancel."""
        dtype = self._factors.by_operands or self._factors.by_kernel
        return self._jittered(value, unit_of(dtype)) if dtype else value

    def of_result(self, value: Array, dtype: Any, is_exact: bool) -> Array:
        if dtype.itemsize >= 4 and not is_exact:
            value = self._jittered(value, unit_of(dtype))
        return self._rounded(value, dtype)

    def _rounded(self, value: Array, dtype: Any) -> Array:
        rounded: Array = widened(value.astype(dtype))
        if not self._trial or np.dtype(dtype).itemsize >= 4:
            return rounded
        is_kept = (rounded == value) | ~np.isfinite(rounded)
        return np.where(is_kept, rounded, self._jittered(value, 0.75 * unit_of(dtype)))

    def _jittered(self, value: Array, unit: float) -> Array:
        start = self._random.integers(_NOISE)
        noise = np.resize(np.roll(_noise(), start), value.shape)
        return np.asarray(value * (1 + unit * noise))


def nudged(value: Array, trial: int, share: float, factor_type: Any = None) -> Array:
    """Returns the array with a share of its values moved to a neighbour. Ties stay ties."""
    if not jnp.issubdtype(value.dtype, jnp.floating) or value.dtype.itemsize == 1:
        return value
    bits = value.astype(np.float32).view(np.uint32).astype(np.int64)
    draw = _noise()[(bits + 7919 * trial) % _NOISE]
    step = 2 * unit_of(factor_type or value.dtype) * np.sign(draw) * (np.abs(draw) <= share)
    return np.asarray(widened(value) * (1 + step)).astype(value.dtype)


def off_the_kinks(value: Array, side: int) -> Array:
    """Returns the floats moved by a hair, so that none is 0 or ties with another."""
    if not is_inexact(value.dtype):
        return value
    return np.asarray(widened(value) + side * _HAIR * np.resize(_noise(), value.shape))
