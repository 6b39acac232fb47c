"""Decides whether one array lies further from the exact result than rounding explains."""

from typing import Any, NamedTuple

import numpy as np

from ..compat.ops import Array
from .evaluation import widened
from .rounding import unit_of

# By how much a result's errors may exceed the reference's: the largest, and the root mean square.
_PEAK_MULTIPLE, _SPREAD_MULTIPLE = 4.0, 2.5
_SPREAD_OF_A_ROUNDING = 0.2  # in units, of an array of normal values
_MOST_ROUNDINGS = 4  # to its own type, that a result is allowed for the operations on its way
_FEW = 8.0  # the mean of few errors is uncertain
_SENTINEL = 1e9  # a larger value, such as a mask's, says nothing about the size of the others


class BeyondTolerance(NamedTuple):
    """An error may be `atol + rtol * abs(exact)`, and their root mean square `spread` of that."""

    wrong: Array
    worst: tuple[int, ...]
    rtol: float
    atol: float
    spread: float | None = None  # if only that is exceeded


def beyond(actual: Array, exact: Array, rtol: float, atol: float) -> BeyondTolerance | None:
    """Returns the elements that a tolerance does not cover, if there are any."""
    over = np.nan_to_num(_distance(actual, exact) - atol - rtol * _size(exact), nan=np.inf)
    if not (wrong := np.asarray(over > 0)).any():
        return None
    return BeyondTolerance(
        wrong, tuple(map(int, np.unravel_index(over.argmax(), over.shape))), rtol, atol
    )


class Allowance:
    """Errors count in relation to an element's own size plus that of a typical one."""

    def __init__(self, exact: Array, dtype: Any, least_unit: float, operations: float) -> None:
        self._exact, sizes = exact, _size(exact)
        typical = _root_mean_square(sizes[sizes < _SENTINEL]) or _root_mean_square(sizes)
        self._typical = typical or 1.0
        self._scale = sizes + self._typical
        unit = max(unit_of(dtype), least_unit) if typical and unit_of(dtype) else 0.0
        roundings = min(max(operations, 1), _MOST_ROUNDINGS)
        self._peak, self._spread = unit, unit * _SPREAD_OF_A_ROUNDING * roundings**0.5

    def widen(self, rounded: Array, weight: float) -> None:
        """Takes in the errors of one way to round: the largest, and a share of their spread."""
        errors = _distance(rounded, self._exact) / self._scale
        self._peak = max(self._peak, float(errors.max(initial=0)))
        self._spread = max(self._spread, weight * _root_mean_square(errors))

    def excess(self, actual: Array) -> BeyondTolerance | None:
        rtol = _PEAK_MULTIPLE * self._peak
        errors = _distance(actual, self._exact) / self._scale
        limit = _SPREAD_MULTIPLE * self._spread * (1 + _FEW / np.sqrt(errors.size or 1))
        if not errors.max(initial=0) <= rtol:
            return beyond(actual, self._exact, rtol, rtol * self._typical)
        if _root_mean_square(errors) <= limit:
            return None
        found = beyond(actual, self._exact, limit, limit * self._typical)
        return found and found._replace(rtol=rtol, atol=rtol * self._typical, spread=limit / rtol)


def _size(values: Array) -> Array:
    return np.asarray(np.abs(_number(values)))


def _distance(one: Array, other: Array) -> Array:
    return np.asarray(np.abs(_number(one) - _number(other)))


def _number(values: Array) -> Array:
    wide: Array = widened(values)
    return wide if wide.dtype.kind in "fc" else wide.astype(np.float64)


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.square(values).sum() / max(values.size, 1)))
