"""Has JAX compute one equation on the CPU, even while the program's own computation waits."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import core
from jaxlib import xla_client

from .jaxprs import storage_dtype
from .ops import Array


def bind(eqn: Any, *arrays: Array) -> Sequence[Array]:
    """Returns the results for these operands. A key is given and returned as its bytes."""
    params = tuple((k, None if "sharding" in k else v) for k, v in eqn.params.items())
    dtypes = tuple(atom.aval.dtype for atom in eqn.invars)
    operands = map(_as_words, arrays, dtypes)
    with jax.default_device(_own_device()):
        results = _compiled(eqn.primitive, params, dtypes)(*operands)
    return [_as_stored(each, var.aval) for each, var in zip(results, eqn.outvars, strict=True)]


@functools.cache
def _own_device() -> Any:
    """Returns a CPU of pallint's own, since all the program's may wait in a callback."""
    client: Any = xla_client.make_cpu_client(asynchronous=False)
    return client.local_devices()[0]


@functools.lru_cache(1024)
def _compiled(
    primitive: Any, params: tuple[tuple[str, Any], ...], dtypes: tuple[Any, ...]
) -> Callable[..., Sequence[Any]]:
    def function(*arrays: Any) -> list[Any]:
        operands = (
            jax.random.wrap_key_data(each, impl=dtype._impl) if _is_key(dtype) else each
            for each, dtype in zip(arrays, dtypes, strict=True)
        )
        made = primitive.bind(*operands, **dict(params))
        results = made if primitive.multiple_results else [made]
        return [jax.random.key_data(each) if _is_key(each.dtype) else each for each in results]

    return jax.jit(function)


def _is_key(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype)


def _as_words(array: Array, dtype: Any) -> Array:
    if not _is_key(dtype):
        return array
    words = core.physical_element_aval(dtype)
    return np.reshape(array.flatten().view(words.dtype), array.shape + words.shape)


def _as_stored(result: Any, aval: Any) -> Array:
    array = np.asarray(result)
    if _is_key(aval.dtype) and (stored := storage_dtype(aval)):
        return array.flatten().view(stored).reshape(aval.shape)
    return array
