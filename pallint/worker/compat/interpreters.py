"""JAX's TPU and Mosaic GPU interpreters."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

from jax._src import (
    callback,
    dispatch,
    source_info_util,
)

# Per backend: its package, its settings' class, and the function that resets it.
_INTERPRETERS = {
    "tpu": ("mosaic", "InterpretParams", "reset_tpu_interpret_mode_state"),
    "mosaic-gpu": ("mosaic_gpu", "InterpretGPUParams", "reset_gpu_interpret_mode_state"),
}


def _interpreter_module(backend: str, name: str) -> Any:
    return importlib.import_module(f"jax._src.pallas.{_INTERPRETERS[backend][0]}.interpret.{name}")


def interpreter_settings(backend: str, **settings: Any) -> Any:
    return getattr(_interpreter_module(backend, "params"), _INTERPRETERS[backend][1])(**settings)


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def watched_interpreter(
    backend: str,
    wrap: Callable[[Callable[..., Any], Any], Callable[..., Any]],
    condition: type[threading.Condition],
) -> Iterator[None]:
    """Has an interpreter wait on `condition`, and pass each of its callbacks through `wrap`.

    `wrap` also gets the source info of the equation that the callback carries out.
    """
    stage = callback.io_callback

    def io_callback(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        given = getattr(function, "keywords", {}).get("source_info")
        source_info = given or source_info_util._source_info_context.context
        return stage(wrap(function, source_info), *arguments, **options)

    shim = SimpleNamespace(**{**vars(threading), "Condition": condition})
    with ExitStack() as stack:
        stack.enter_context(_replaced(callback, "io_callback", io_callback))
        for each in {"tpu", backend}:
            memory = _interpreter_module(each, "shared_memory")
            stack.enter_context(_replaced(memory, "threading", shim))
        # The token of a callback that raised would fail every later computation.
        stack.callback(dispatch.runtime_tokens.clear)
        interpreter = _interpreter_module(backend, "interpret_pallas_call")
        stack.callback(getattr(interpreter, _INTERPRETERS[backend][2]))
        yield
