"""Lets the CPU run the code around the kernels, which was written to run on a chip."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from ..compat import names, primitives, products
from ..protocol import Location, StandIn
from . import operations, patching
from .frames import user_stack
from .state import STATE

_MOST_PRODUCTS = 8192**3 - 1  # a minute's work for a laptop
_TOO_LARGE = "so large a matrix product needs `--simulate`"


def install() -> None:
    patching.after_import("timeit", _time_once)
    primitives.wrap_cpu_lowering(jax.lax.dot_general_p, _in_the_chips_order)
    for primitive in products.PRIMITIVES:
        primitives.wrap_cpu_lowering(primitive, _on_any_operands)
    primitives.wrap_cpu_lowering(jax.lax.dot_general_p, _skipping_large_products)
    patching.wrap(names.ATTENTION, _without_cudnn)
    patching.visit(names.RAGGED_ALL_TO_ALL, functools.partial(_lower_as, _ragged_all_to_all))
    for pin in names.PINS:
        patching.visit(pin, functools.partial(_lower_as, lambda array, **_: array))


def _time_once(timeit: ModuleType) -> None:
    measure = timeit.Timer.timeit

    @functools.wraps(measure)
    def once(timer: object, number: int = timeit.default_number) -> float:
        return float(number * measure(timer, min(number, 1)))

    timeit.Timer.timeit = once


def _on_any_operands(original: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(products.lower_widened, original)


def _in_the_chips_order(original: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(products.lower_in_passes, original)


def _without_cudnn(attend: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(attend)
    def attention(*args: Any, implementation: str | None = None, **kwargs: Any) -> Any:
        chosen = "xla" if implementation == "cudnn" else implementation
        return attend(*args, implementation=chosen, **kwargs)

    return attention


def _lower_as(function: Callable[..., Any], primitive: Any) -> None:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        return primitives.lower_on_values(functools.partial(function, **params), context, *nodes)

    primitives.wrap_cpu_lowering(primitive, lambda _: rule)


def _ragged_all_to_all(operand: Any, output: Any, *tables: Any, **axis: Any) -> Any:
    """Each device gathers all operands, and takes the rows that are sent to it."""
    lax: Any = jax.lax
    starts, sizes, targets = (
        lax.all_to_all(each, split_axis=0, concat_axis=0, tiled=True, **axis) for each in tables[:3]
    )
    senders = lax.all_gather(operand, **axis)
    offsets = jnp.arange(len(output))[:, None] - targets
    covers = (offsets >= 0) & (offsets < sizes)
    piece = covers.argmax(1)
    rows = starts[piece] + jnp.arange(len(output)) - targets[piece]
    received = senders[piece // (len(starts) // len(senders)), rows]
    return jnp.where(jnp.expand_dims(covers.any(1), range(1, output.ndim)), received, output)


def skipped(equation: Any) -> StandIn | None:
    """Why the equation gives zeros, if it is a product that would take the CPU too long."""
    if equation.primitive is not jax.lax.dot_general_p:
        return None
    left, result = equation.invars[0].aval.shape, equation.outvars[0].aval.shape
    if not _is_too_large(left, result, equation.params):
        return None
    places = [*operations.trail(equation), *user_stack(), Location(sys.argv[0], 1)]
    return StandIn(places[0], _TOO_LARGE)


def _is_too_large(left: Sequence[Any], result: Sequence[Any], params: dict[str, Any]) -> bool:
    (summed, _), _ = params["dimension_numbers"]
    count = math.prod(result) * math.prod(left[axis] for axis in summed)
    return not STATE.request.simulate and isinstance(count, int) and count > _MOST_PRODUCTS


def _skipping_large_products(original: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        shapes = context.avals_in[0].shape, context.avals_out[0].shape
        if STATE.is_abstract or not (STATE.is_watching and _is_too_large(*shapes, params)):
            return original(context, *nodes, **params)
        return primitives.lower_zeros(context)

    return rule
