"""Runs pallint's own use of JAX apart from the program's."""

import queue
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ..compat import options
from .state import STATE, Call, family_of

_Result = TypeVar("_Result")
_SECONDS = 0.2  # for which a signal that has reached another thread may wait for its handler
_STACK_BYTES = 64 * 2**20  # lowering recurses deeply, and macOS gives a thread little


class _Assistant(threading.Thread):
    """JAX's trace, mesh and MLIR context belong to a thread, and the last is costly to make."""

    def __init__(self) -> None:
        super().__init__(name="pallint", daemon=True)
        self.tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        usual_stack = threading.stack_size(_STACK_BYTES)
        try:
            self.start()
        finally:
            threading.stack_size(usual_stack)

    def run(self) -> None:
        STATE.thread.is_checking = True
        while True:
            self.tasks.get()()


_idle: list[_Assistant] = []


def apart(call: Call, backend: str, work: Callable[[], _Result]) -> _Result:
    """Run `work` in a thread of pallint's. After a signal, that thread is left to itself."""
    outcome: Future[_Result] = Future()

    def task() -> None:
        STATE.thread.family, STATE.thread.call = family_of(backend), call
        options.set_local_options(call.settings)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    assistant = _idle.pop() if _idle else None
    try:
        if assistant is None or not assistant.is_alive():  # no thread survives a fork
            assistant = _Assistant()
    except RuntimeError:  # Python is shutting down, and this thread has nothing else to do
        STATE.thread.is_checking = True
        task()
        return outcome.result()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assistant.tasks.put(task)
        while not wait([outcome], _SECONDS).done:
            pass
    _idle.append(assistant)
    return outcome.result()
