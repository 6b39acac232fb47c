"""Marks the arrays that may derive from a stand-in result."""

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..compat import arrays, computations
from ..protocol import StandInReturned
from . import escapes
from .frames import is_user_file
from .state import STATE, Call

_DESCRIPTIONS = ("as_text", "compiler_ir", "cost_analysis", "memory_analysis")
_marked: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def install() -> None:
    arrays.watch_reads(_on_read)
    computations.watch_transfers(_on_transfer)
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


def _on_transfer(value: Any, result: Any) -> None:
    if is_marked(value) or (result is not value and escapes.exposed_statement()):
        mark(result)
