"""Makes up the results that cannot be computed, and keeps them inside JAX."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..compat import arrays, computations, parameters, primitives
from ..process import endings
from ..process.frames import is_user_file, stack
from ..process.state import STATE
from ..protocol import StandIn
from . import lineage

REJECTED = "JAX rejects the launch"

# It stays in a jaxpr that `jit` has cached, and so tells each later run.
MADE_UP = primitives.new_marker("pallint_made_up")


def zeros(shape: tuple[int, ...], dtype: Any, stand_in: StandIn | None) -> Any:
    """A made-up array. Without `stand_in`, it is an entry's argument."""
    return MADE_UP.bind(jnp.zeros(shape, dtype), stand_in=stand_in)


def arrays_for(
    params: parameters.Params, result_avals: Sequence[Any], operands: Sequence[Any]
) -> list[Any]:
    """Returns zeros for the results, but an aliased one keeps its input, as a table must."""
    results = [np.zeros(each.shape, each.dtype) for each in map(arrays.physical, result_avals)]
    for operand, result in parameters.aliases(params):
        with STATE.standing_aside():
            results[result] = np.asarray(operands[operand], results[result].dtype)
    return results


def on_read(then: Callable[[Any], None], array: Any, reader: FrameType) -> None:
    """Ends a program that reads a made-up array. `then` is told of any other that it reads."""
    __tracebackhide__ = True  # pytest reads this
    if not STATE.is_watching or arrays.decides_nothing(stack(reader)):
        return
    # An array may outlive the test that made it, in a fixture or a cache.
    own = lineage.of(array)
    if stand_in := own.stand_in or STATE.trust.stand_in:
        endings.end(stand_in, "reads an array")
    then(array)
    if own.launches and not any(each is array for each in STATE.trust.fetched):
        STATE.trust.fetched.append(array)


def undescribed(describe: Callable[..., object]) -> Callable[..., object]:
    """Returns a method that ends a program which calls it on a computation with launches."""

    @functools.wraps(describe)
    def description(stage: Any, *args: object, **kwargs: object) -> object:
        if STATE.is_watching and is_user_file(sys._getframe(1).f_code.co_filename):
            for site in getattr(computations.watcher_of(stage), "sites", ()):
                stand_in = StandIn(site, "a call back to pallint takes the launch's place")
                endings.end(stand_in, "asks about a compiled program")
        return describe(stage, *args, **kwargs)

    return description
