"""Lets the CPU run the code around the kernels, which was written to run on a chip."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from ..compat import computations, names, primitives, products
from ..errors import operations
from ..process import patching
from ..process.frames import user_stack
from ..process.state import STATE
from ..protocol import Location, StandIn

_MOST_PRODUCTS = 8192**3 - 1  # a minute's work for a laptop
_ROUNDED_ALIKE = range(2**13, 2**30 + 1)  # the others are left to XLA, which is quicker at them
_TOO_LARGE = "so large a matrix product needs `--simulate`"


def install() -> None:
    patching.after_import("timeit", _time_once)
    primitives.wrap_cpu_lowering(jax.lax.dot_general_p, _as_in_kernels)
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


def _as_in_kernels(original: Callable[..., Any]) -> Callable[..., Any]:
    """Sums as the data run does. Tests expect a reference to round as on the chip's one unit."""

    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        from ..data.products import contraction

        factors, (result,) = context.avals_in, context.avals_out
        is_wanted = STATE.is_watching and STATE.request.computes_results and not STATE.is_abstract
        is_wanted = is_wanted and products.is_plain(context) and primitives.can_call_back(context)
        if not is_wanted or _count(factors[0].shape, result.shape, params) not in _ROUNDED_ALIKE:
            return original(context, *nodes, **params)
        shapes = [each.shape for each in factors]
        multiply = contraction(params["dimension_numbers"], shapes, result.dtype)
        return computations.lower_callback(
            context, lambda _, *arrays: [multiply(*arrays)], nodes, factors, [result], None
        )

    return rule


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


def _count(left: Sequence[Any], result: Sequence[Any], params: dict[str, Any]) -> Any:
    """Returns how many multiplications a product takes."""
    (summed, _), _ = params["dimension_numbers"]
    return math.prod(result) * math.prod(left[axis] for axis in summed)


def _is_too_large(left: Sequence[Any], result: Sequence[Any], params: dict[str, Any]) -> bool:
    count = _count(left, result, params)
    return not STATE.request.simulate and isinstance(count, int) and count > _MOST_PRODUCTS


def _skipping_large_products(original: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        shapes = context.avals_in[0].shape, context.avals_out[0].shape
        if STATE.is_abstract or not (STATE.is_watching and _is_too_large(*shapes, params)):
            return original(context, *nodes, **params)
        return primitives.lower_zeros(context)

    return rule
