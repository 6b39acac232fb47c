"""Marks the arrays that may derive from a stand-in result."""

import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..compat import arrays, names, parameters
from ..protocol import StandInReturned
from . import escapes, patching
from .frames import is_user_file
from .state import STATE, Call

_DESCRIPTIONS = ("as_text", "compiler_ir", "cost_analysis", "memory_analysis")
_marked: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def install() -> None:
    patching.visit(names.ARRAY, functools.partial(arrays.watch_reads, _on_read))
    patching.wrap(names.TRANSFER, _passing_marks_on)
    for stage in (jax.stages.Lowered, jax.stages.Compiled):
        for name in filter(vars(stage).__contains__, _DESCRIPTIONS):
            setattr(stage, name, _distrusted(getattr(stage, name)))


def mark(value: Any) -> None:
    if (array := arrays.storage_of(value)) is not None:
        _marked[id(array)] = array


def is_marked(value: Any) -> bool:
    return id(arrays.storage_of(value)) in _marked


def zeros(shape: tuple[int, ...], dtype: Any) -> Any:
    """A made-up array. Under `jit` even a scalar is a traced value, as an argument would be."""
    result = _pallint_stand_in(shape, dtype)
    mark(result)
    return result


@functools.partial(jax.jit, static_argnums=(0, 1))
def _pallint_stand_in(shape: tuple[int, ...], dtype: Any) -> Any:
    return jnp.zeros(shape, dtype)


def arrays_for(
    params: parameters.Params, result_avals: Sequence[Any], operands: Sequence[Any]
) -> list[Any]:
    """An output that shares an input's memory keeps its contents, as a table in a ref must."""
    results = [np.zeros(aval.shape, aval.dtype) for aval in result_avals]
    for operand, result in parameters.aliases(params):
        results[result] = np.array(operands[operand], results[result].dtype)
    return results


def makes_zeros(equation: Any) -> bool:
    return bool(equation.params.get("name") == "_pallint_stand_in")


def announce(call: Call) -> None:
    if STATE.attempt is None and call.site not in STATE.stood_in:
        STATE.emit(StandInReturned(call.site))
    STATE.stood_in.add(call.site)


def _distrusted(describe: Callable[..., object]) -> Callable[..., object]:
    """What JAX says of a program with stand-ins is not what it would say on the chip."""

    @functools.wraps(describe)
    def description(*args: object, **kwargs: object) -> object:
        if STATE.stood_in and is_user_file(sys._getframe(1).f_code.co_filename):
            escapes.note_escape()
        return describe(*args, **kwargs)

    return description


def _on_read(array: Any) -> None:
    if id(array) in _marked and not STATE.thread.is_dispatching:
        escapes.note_escape()


def _passing_marks_on(device_put: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(device_put)
    def transfer(*values: Any, **options: Any) -> Any:
        results = device_put(*values, **options)
        for value, result in zip(values, results, strict=True):
            if is_marked(value) or (result is not value and escapes.exposed_statement()):
                mark(result)
        return results

    return transfer
