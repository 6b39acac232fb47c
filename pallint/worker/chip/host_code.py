"""Lets the CPU run the code around the kernels, which was written to run on a chip."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp

from ..compat import computations, primitives, products
from ..compat.primitives import Rule
from ..errors import operations
from ..process.frames import user_stack
from ..process.state import STATE
from ..protocol import Location, StandIn

_MOST_PRODUCTS = 8192**3 - 1  # a minute's work for a laptop
_ROUNDED_ALIKE = range(2**13, 2**30 + 1)  # the others are left to XLA, which is quicker at them
_TOO_LARGE = "so large a matrix product needs `--simulate`"


def time_once(timeit: ModuleType) -> None:
    """Has `timeit` run its statement once, however often it is asked to."""
    measure = timeit.Timer.timeit

    @functools.wraps(measure)
    def once(timer: object, number: int = timeit.default_number) -> float:
        return float(number * measure(timer, min(number, 1)))

    timeit.Timer.timeit = once


def on_any_operands(_primitive: Any, original: Rule) -> Rule:
    return functools.partial(products.lower_widened, original)


def summing_as_kernels(_primitive: Any, original: Rule) -> Rule:
    """Returns a rule that has a product of middling size computed as the data run would."""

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


def without_cudnn(attend: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(attend)
    def attention(*args: Any, implementation: str | None = None, **kwargs: Any) -> Any:
        chosen = "xla" if implementation == "cudnn" else implementation
        return attend(*args, implementation=chosen, **kwargs)

    return attention


def lowering_as(function: Callable[..., Any], _primitive: Any, _original: Rule) -> Rule:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        return primitives.lower_on_values(functools.partial(function, **params), context, *nodes)

    return rule


def ragged_all_to_all(operand: Any, output: Any, *tables: Any, **axis: Any) -> Any:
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


def skipping_large_products(_primitive: Any, original: Rule) -> Rule:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        shapes = context.avals_in[0].shape, context.avals_out[0].shape
        if STATE.is_abstract or not (STATE.is_watching and _is_too_large(*shapes, params)):
            return original(context, *nodes, **params)
        return primitives.lower_zeros(context)

    return rule
