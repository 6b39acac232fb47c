"""The gradients that a function defines itself, as one more function to compare."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .evaluation import Function, is_inexact
from .samples import COTANGENT_SEED, sample


def cotangents_for(results: Sequence[Any]) -> list[Any]:
    """Returns ordinary data in the shape of each result that is a float."""
    floats = enumerate((each for each in results if is_inexact(each.dtype)), COTANGENT_SEED)
    return [jax.device_put(sample("normal", seed, each.dtype, each.shape)) for seed, each in floats]


def pulled_back(function: Function, count: int, wanted: Sequence[int]) -> Function:
    """Returns a function of `count` arrays and then the cotangents of the results' floats.

    It gives the wanted gradients and then those floats, which a forward rule computes anew.
    """

    def gradients(inputs: Sequence[Any]) -> Any:
        def floats(*varied: Any) -> list[Any]:
            placed = dict(zip(wanted, varied, strict=True))
            results = function([placed.get(at, each) for at, each in enumerate(inputs[:count])])
            return [each for each in jax.tree.leaves(results) if is_inexact(each.dtype)]

        results, pull = jax.vjp(floats, *(inputs[at] for at in wanted))
        # A sum takes on the result's sharding, which a cotangent must have.
        alike = zip(inputs[count:], results, strict=True)
        return [*pull([jnp.zeros_like(r) + c.astype(r.dtype) for c, r in alike]), *results]

    return gradients
