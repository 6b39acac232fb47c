"""Finds the operation that made a NaN in a launch's results."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from ..compat import equations, parameters, probes
from ..protocol import CapturedLaunch, Problem
from .readings import places_of, simulated

_MOST_SUSPECTS = 4


class _Mender:
    """Notes each operation that makes a NaN of numbers, and puts 1 in that NaN's place."""

    def __init__(self, spared: JaxprEqn | None = None) -> None:
        self.makers: dict[int, tuple[JaxprEqn, list[float]]] = {}  # in the order of their NaNs
        self._spared = spared

    def mended(self, launch: CapturedLaunch) -> CapturedLaunch:
        kernel = probes.probed(parameters.kernels(launch.params)[0], self._probe)
        return replace(launch, params=parameters.with_kernel(launch.params, kernel))

    def _probe(self, equation: JaxprEqn, result: Any, operands: Sequence[Any]) -> Any:
        if equation is self._spared:
            return result
        is_elementwise = _is_elementwise(equation)
        is_new = jnp.isnan(result)
        for each in operands:
            is_new &= ~(jnp.isnan(each) if is_elementwise else jnp.isnan(each).any())

        def report() -> None:
            first = jnp.argmax(is_new.ravel())
            shown = operands if is_elementwise else ()
            numbers = [jnp.broadcast_to(each, result.shape).ravel()[first] for each in shown]
            jax.debug.callback(functools.partial(self._note, equation), *numbers)

        jax.lax.cond(is_new.any(), report, lambda: None)
        return jnp.where(is_new, jnp.ones_like(result), result)

    def _note(self, equation: JaxprEqn, *numbers: Any) -> None:
        self.makers.setdefault(id(equation), (equation, list(map(float, numbers))))


def _is_elementwise(equation: Any) -> bool:
    """Such a primitive has no parameter that names an axis, and its operands broadcast."""
    shape = equation.outvars[0].aval.shape
    inside = [each for body in equations.inner_jaxprs(equation) for each in equations.walk(body)]
    moves = any(
        word in name and each.primitive.name != "broadcast_in_dim"
        for each in [equation, *inside]
        for name in each.params
        for word in ("axis", "axes", "dimension", "permutation")
    )
    given = [atom.aval.shape for atom in equation.invars if probes.is_float(atom.aval)]
    return not moves and all(
        not each
        or (len(each) == len(shape) and all(n in (1, m) for n, m in zip(each, shape, strict=True)))
        for each in given
    )


def origin(
    launch: CapturedLaunch, count_nans: Callable[[CapturedLaunch], int | None]
) -> Problem | None:
    """`count_nans` runs a launch. A NaN that a `where` discards, or that is written out, is none.

    So an operation is to blame if the results hold more NaNs when it alone is left unmended.
    """
    mender = _Mender()
    if (anyway := count_nans(mender.mended(launch))) is None:
        return None
    for equation, numbers in list(mender.makers.values())[:_MOST_SUSPECTS]:
        if (count := count_nans(_Mender(equation).mended(launch))) and count > anyway:
            operands = " and ".join(f"{np.float32(each):g}" for each in numbers)
            message = (
                f"`{equations.operation_name(equation)}` makes a NaN{operands and ' of '}{operands}"
                f", which spoils {count - anyway:,} of the results, although all inputs are finite"
            )
            places = places_of("the NaN is made here", [equation.source_info])
            return simulated("nan-from-finite-inputs", message, places)
    return None
