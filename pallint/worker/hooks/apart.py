"""Runs pallint's own use of JAX apart from the program's."""

import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from ..compat import options
from .state import STATE, Call, family_of

_Result = TypeVar("_Result")
_STACK_BYTES = 64 * 2**20  # lowering recurses deeply, and macOS gives a thread little


def apart(
    call: Call, backend: str, work: Callable[[], _Result], seconds: float | None = None
) -> _Result:
    """Run `work` in a new thread: JAX's trace, mesh and MLIR context belong to a thread."""
    outcome: list[tuple[Any, BaseException | None]] = []

    def run() -> None:
        STATE.thread.is_checking, STATE.thread.family = True, family_of(backend)
        STATE.thread.call = call
        options.set_local_options(call.settings)
        try:
            outcome.append((work(), None))
        except BaseException as error:
            outcome.append((None, error))

    thread = threading.Thread(target=run, name="pallint", daemon=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        usual_stack = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:  # Python is shutting down, and this thread has nothing else to do
            run()
        else:
            thread.join(seconds)
        finally:
            threading.stack_size(usual_stack)
    if not outcome:
        raise TimeoutError
    result, error = outcome[0]
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]
