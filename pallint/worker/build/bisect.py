"""Finds the operation behind an error that names none, by building ever shorter kernels."""

import bisect
from collections.abc import Callable
from dataclasses import replace

from jax.extend.core import Jaxpr, JaxprEqn

from ..compat import equations, parameters
from ..protocol import CapturedLaunch


def culprits(launch: CapturedLaunch, fails: Callable[[CapturedLaunch], bool]) -> list[JaxprEqn]:
    """The equation that completes the error, then the one inside it that does, and so on."""
    kernel, *others = parameters.kernels(launch.params)

    def fails_with(shorter: Jaxpr) -> bool:
        return fails(replace(launch, params=parameters.with_kernel(launch.params, shorter)))

    return [] if others else _culprits(kernel, fails_with)


def _culprits(jaxpr: Jaxpr, fails: Callable[[Jaxpr], bool]) -> list[JaxprEqn]:
    if not jaxpr.eqns or fails(equations.truncated(jaxpr, 0)):
        return []
    lengths = range(1, len(jaxpr.eqns))
    index = bisect.bisect_left(lengths, True, key=lambda n: fails(equations.truncated(jaxpr, n)))
    equation = jaxpr.eqns[index]
    for body in filter(equations.can_truncate, equations.inner_jaxprs(equation)):

        def fails_inside(shorter: Jaxpr, body: Jaxpr = body) -> bool:
            changed = equations.with_body(equation, body, shorter)
            return fails(equations.truncated(jaxpr, index, changed))

        if inner := _culprits(body, fails_inside):
            return [equation, *inner]
    return [equation]
