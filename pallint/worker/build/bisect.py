"""Finds the line of an error that names none, by building ever shorter kernels."""

import bisect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..compat import equations
from ..hooks.backends import kernel_jaxprs
from ..hooks.state import Call
from ..protocol import CapturedLaunch, Failure
from . import operations

_Test = Callable[[Any], bool]
_COMPARED_CHARACTERS = 80


def narrowed(
    failure: Failure,
    launch: CapturedLaunch,
    call: Call,
    error_of: Callable[[CapturedLaunch], str],
) -> Failure:
    """The failure, placed at the first operation with which the kernel fails in the same way."""
    kernel, *others = kernel_jaxprs(launch.params)
    if failure.trail or failure.subject != "pallas" or others or call.is_guessed:
        return failure

    def fails(shorter: Any) -> bool:
        key, value = ("jaxprs", (shorter,)) if "jaxprs" in launch.params else ("jaxpr", shorter)
        text = error_of(replace(launch, params={**launch.params, key: value}))
        return _gist(text) == _gist(failure.text)

    for equation in reversed(_culprits(kernel, fails)):
        if trail := call.inside(operations.trail(equation)):
            return operations.described(
                replace(failure, trail=trail), equation, launch.params, call
            )
    return failure


def _gist(text: str) -> str:
    return re.sub(r"\d+", "", text)[:_COMPARED_CHARACTERS]


def _culprits(jaxpr: Any, fails: _Test) -> list[Any]:
    """The equation that completes the error, then the one inside it that does, and so on."""
    if fails(equations.truncated(jaxpr, 0)):
        return []
    lengths = range(1, len(jaxpr.eqns))
    index = bisect.bisect_left(lengths, True, key=lambda n: fails(equations.truncated(jaxpr, n)))
    equation = jaxpr.eqns[index]
    for body in equations.inner_jaxprs(equation):
        if not body.eqns or not equations.can_truncate(body):
            continue

        def fails_inside(shorter: Any, body: Any = body) -> bool:
            changed = equations.with_body(equation, body, shorter)
            return fails(equations.truncated(jaxpr, index, changed))

        if inner := _culprits(body, fails_inside):
            return [equation, *inner]
    return [equation]
