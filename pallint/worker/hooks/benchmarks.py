"""Cuts short what a program does to time a chip, which would take a CPU hours."""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax

from ..compat import primitives
from ..protocol import StandInReturned
from . import patching
from .frames import user_stack
from .state import STATE

_MOST_PRODUCTS = 8192**3 - 1  # a minute's work for a laptop


def install() -> None:
    patching.after_import("timeit", _time_once)
    primitives.wrap_cpu_lowering(jax.lax.dot_general_p, _skipping_large_products)


def _time_once(timeit: ModuleType) -> None:
    measure = timeit.Timer.timeit

    @functools.wraps(measure)
    def once(timer: object, number: int = timeit.default_number) -> float:
        return float(number * measure(timer, min(number, 1)))

    timeit.Timer.timeit = once


def is_skipped(equation: Any) -> bool:
    is_product = equation.primitive is jax.lax.dot_general_p
    return is_product and _is_too_large(
        equation.invars[0].aval.shape, equation.outvars[0].aval.shape, equation.params
    )


def _is_too_large(left: Sequence[Any], result: Sequence[Any], params: dict[str, Any]) -> bool:
    (summed, _), _ = params["dimension_numbers"]
    products = math.prod(result) * math.prod(left[axis] for axis in summed)
    return not STATE.request.simulate and isinstance(products, int) and products > _MOST_PRODUCTS


def _skipping_large_products(original: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        shapes = context.avals_in[0].shape, context.avals_out[0].shape
        if STATE.is_abstract or not (STATE.is_watching and _is_too_large(*shapes, params)):
            return original(context, *nodes, **params)
        for site in user_stack()[:1]:
            STATE.emit(StandInReturned(site, is_launch=False))
        return primitives.lower_zeros(context)

    return rule
