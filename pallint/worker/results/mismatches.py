"""Leads the elements at which a comparison has failed back to the launch that made them."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..checking import history
from ..checking.checker import CHECKER
from ..process.state import STATE
from ..protocol import Context, FoundProblem, Location, Problem
from . import lineage

Array = Any
_RULE = "wrong-result"
_MOST_PERMUTED_AXES = 4
_ROUNDING = 1e-2  # by which two ways to compute one result may differ


def report(
    sides: tuple[Any, ...], options: Mapping[str, Any] | None, callers: tuple[Location, ...]
) -> bool:
    """Whether one of the sides comes from a launch, and differs from the other."""
    if STATE.trust.stand_in or lineage.of(*sides).stand_in:
        return False
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        launches = [_launches_behind(side, is_first=not i) for i, side in enumerate(sides)]
        if not any(launches) or (wrong := _differences(sides, options)) is None:
            return False
        for side, other, behind in zip(sides, reversed(sides), launches, strict=True):
            if not behind:
                continue
            found = _in_a_kernel(np.asarray(side), wrong)
            if found is None and (behind := _sure(side, behind)):
                found = _outside(side, other, wrong, behind), behind
            if found is not None:
                _emit(*found, callers)
                return True
    return False


def report_elements(result: Any, wrong: Array, text: str, otherwise: Context) -> None:
    """Reports what pallint's own comparison found, at `otherwise` if no launch leads to it."""
    launches = list(lineage.of(result).launches)
    if launches and (found := _in_a_kernel(np.asarray(result), wrong)):
        problem, launches = replace(found[0], notes=(text,)), found[1]
    else:
        message = f"{wrong.sum():,} of {wrong.size:,} compared elements are wrong"
        problem = _after(launches, message, text)
    _emit(problem, launches or [otherwise], ())


def _emit(problem: Problem, launches: list[Context], callers: tuple[Location, ...]) -> None:
    places = problem.places or (("the launch", launches[0].site),)
    places += tuple(("this comparison fails", at) for at in callers[:1])
    cause = "explained" if any(map(CHECKER.has_mistake, launches)) else problem.cause
    STATE.emit(FoundProblem(replace(problem, places=places, cause=cause), launches[0]))


def _launches_behind(side: Any, is_first: bool) -> list[Context]:
    """Returns the launches that it comes from, or for a NumPy array that it may come from."""
    if isinstance(side, jax.Array):
        return list(lineage.of(side).launches)
    if not isinstance(side, np.ndarray | np.generic):
        return []
    fetched = [a for a in _fetched() if is_first or np.may_share_memory(side, np.asarray(a))]
    return list(lineage.of(*fetched).launches)


def _fetched() -> list[Any]:
    return [each for each in reversed(STATE.trust.fetched) if not each.is_deleted()]


def _sure(side: Any, launches: list[Context]) -> list[Context]:
    if isinstance(side, jax.Array):
        return launches
    same = (a for a in _fetched() if _equal(_wide(side).ravel(), _wide(a).ravel()))
    return list(lineage.of(*same).launches)


def _wide(values: Any) -> Array:
    """Returns the values in a type that NumPy can compare and sort."""
    values = np.asarray(values)
    return values if values.dtype.kind in "iuc" else values.astype(np.float64)


def _equal(one: Array, other: Array) -> bool:
    return one.shape == other.shape and bool(_is_close(one, other, 0, 0).all())


def _is_close(one: Array, other: Array, rtol: Any, atol: Any, equal_nan: bool = True) -> Array:
    if not np.any(rtol) and not np.any(atol):  # large integers would be rounded
        return (one == other) | (equal_nan & (one != one) & (other != other))
    return np.isclose(one, other, rtol, atol, equal_nan)


def _differences(sides: tuple[Any, ...], options: Mapping[str, Any] | None) -> Array | None:
    """Returns which elements differ: None for none, or if the sides are not comparable."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        actual, desired = map(_wide, sides)
        if actual.shape != desired.shape and actual.ndim and desired.ndim:
            return None
        if options is None:  # the tolerance is not known: what is far off counts
            errors = np.nan_to_num(np.abs(actual - desired), nan=0, posinf=0)
            options = {"atol": errors.max(initial=0) * _ROUNDING}
        atol = 1.5 * 10.0 ** -options["decimal"] if "decimal" in options else options.get("atol", 0)
        tolerances = _wide(options.get("rtol", 0)), _wide(atol)
        wrong = ~_is_close(actual, desired, *tolerances, options.get("equal_nan", True))
        return np.asarray(wrong) if wrong.any() else None
    return None


def _in_a_kernel(compared: Array, wrong: Array) -> tuple[Problem, list[Context]] | None:
    if compared.shape != wrong.shape:
        return None
    for locate in (_by_position, _by_value):
        for visit, results in history.latest():
            is_exact = not visit.prepared.launch.params["interpret"]
            for index, result in enumerate(results):
                for cast in _casts(result, compared.dtype):
                    marked = locate(cast, _wide(compared), wrong, is_exact)
                    if marked is not None and (problem := CHECKER.blame(visit, index, marked)):
                        return problem, [visit.context]
    return None


def _casts(result: Array, dtype: Any) -> Iterator[Array]:
    """The result as it is, and as it would be after a narrowing on its way to the comparison."""
    narrow = (jnp.bfloat16, np.float16) if result.dtype == np.float32 else ()
    for each in dict.fromkeys(map(np.dtype, (result.dtype, dtype, *narrow))):
        with contextlib.suppress(TypeError):
            yield _wide(result.astype(each))


def _by_position(result: Array, compared: Array, wrong: Array, is_exact: bool) -> Array | None:
    """The result's elements that are `wrong`, if `compared` is a plain arrangement of them."""
    tolerance = 0 if is_exact else _ROUNDING
    for arrange in _arrangements(result.shape, compared.shape):
        if _is_close(arrange(result), compared, tolerance, tolerance * _ROUNDING).all():
            marked = np.zeros(result.size, bool)
            marked[arrange(np.arange(result.size).reshape(result.shape))[wrong]] = True
            return marked.reshape(result.shape)
    return None


def _arrangements(
    shape: tuple[int, ...], wanted: tuple[int, ...]
) -> Iterator[Callable[[Array], Array]]:
    """One device's shard or all side by side, then reshaped, transposed or cropped."""
    devices, *own = shape
    wholes: list[tuple[Callable[[Array], Array], list[int]]] = [(lambda x: x[0], own)]
    for axis in range(len(own) if devices > 1 else 0):
        joined = [size * devices if i == axis else size for i, size in enumerate(own)]
        wholes.append((functools.partial(np.concatenate, axis=axis), joined))
    for whole, sizes in wholes:
        steps: list[Callable[[Array], Array]] = []
        if np.prod(sizes) == np.prod(wanted):
            steps.append(lambda x: np.reshape(x, wanted))
        elif len(sizes) == len(wanted) and np.less_equal(wanted, sizes).all():
            steps.append(lambda x: x[tuple(map(slice, wanted))])
        if sorted(sizes) == sorted(wanted) and len(sizes) <= _MOST_PERMUTED_AXES:
            orders = itertools.permutations(range(len(sizes)))
            fitting = (axes for axes in orders if tuple(sizes[i] for i in axes) == wanted)
            steps += [functools.partial(np.transpose, axes=axes) for axes in fitting]
        yield from (functools.partial(_both, whole, step) for step in steps)


def _both(first: Callable[[Array], Array], then: Callable[[Array], Array], array: Array) -> Array:
    return np.asarray(then(first(array)))


def _by_value(result: Array, compared: Array, wrong: Array, is_exact: bool) -> Array | None:
    """The same after any other rearrangement, if the wrong values are nowhere else."""
    if not is_exact or compared.size > result.size:
        return None
    result, compared = (np.nan_to_num(each, nan=np.pi) for each in (result, compared))
    marked = np.isin(result, compared[wrong])
    return marked if marked.sum() == wrong.sum() and np.isin(compared, result).all() else None


def _outside(side: Any, other: Any, wrong: Array, launches: list[Context]) -> Problem:
    first = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    got, wanted = (np.broadcast_to(_wide(each), wrong.shape)[first] for each in (side, other))
    count = (
        f"{wrong.sum():,} of {wrong.size:,} compared elements are" if wrong.ndim else "a value is"
    )
    message = f"{count} wrong after code that follows this launch"
    note = f"{list(first) if wrong.ndim else 'it'} is {got:.6g}, not {wanted:.6g}"
    return _after(launches, message, note)


def _after(launches: list[Context], message: str, note: str) -> Problem:
    places = [("the launch", each.site) for each in launches[:1]]
    places += [("an earlier launch that leads there", each.site) for each in launches[1:]]
    return Problem(_RULE, message, tuple(places), "simulated", cause="outside", notes=(note,))
