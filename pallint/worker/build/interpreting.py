"""One watched run of a launch in JAX's interpreter."""

import io
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any, NamedTuple

import jax
import numpy as np

from ..compat import interpreters
from ..protocol import CapturedLaunch

_STALL_SECONDS = 1.0
_POLL_SECONDS = 0.05
# What the interpreters of some JAX versions print instead of raising.
_PRINTED = re.compile(r"RACE DETECTED(?:\n .*){4}|Semaphore \d+ has non-zero count.*")


class Complaint(NamedTuple):
    error: Exception
    source_info: Any = None  # of the equation that was being carried out, if known


class Interpretation:
    """Sees each callback of the interpreter: what fails, on which line, and for how long."""

    def __init__(
        self,
        launch: CapturedLaunch,
        operands: Sequence[Sequence[Any]],
        filler: str,
        deadline: float,
    ) -> None:
        self.results: list[Any] | None = None  # each with a first axis for the devices
        self.stopped_by: Complaint | None = None
        self.suspect_loads: dict[int, Any] = {}  # the source info of loads that saw no real value
        self.signals: dict[int, Any] = {}
        self._deadline, self._threads = deadline, interpreters.concurrent_threads(launch)
        self._progress = time.monotonic()
        self._waiting: set[int] = set()
        # The plain interpreter prints nothing, and may run on after its time is up.
        is_talkative = interpreters.has_checking_interpreter(launch.backend)
        with _quiet() if is_talkative else nullcontext(io.StringIO()) as printed:
            try:
                with interpreters.watched_interpreter(
                    launch.backend, self._wrap, self._condition()
                ):
                    self.results = interpreters.interpret(launch, operands, filler)
            except Exception as error:
                self.stopped_by = self.stopped_by or Complaint(error)
        if self.stopped_by:
            self.results = None
        self.complaints = [Complaint(RuntimeError(t)) for t in _PRINTED.findall(printed.getvalue())]
        self.complaints += filter(None, [self.stopped_by])

    def _wrap(self, function: Callable[..., Any], source_info: Any) -> Callable[..., Any]:
        name = getattr(getattr(function, "func", function), "__name__", "")

        def watched(*arguments: Any, **options: Any) -> Any:
            try:
                self._progress = time.monotonic()
                self._stop_if_due()
                result = function(*arguments, **options)
            except Exception as error:
                self.stopped_by = self.stopped_by or Complaint(error, source_info)
                raise
            self._progress = time.monotonic()
            if name.lstrip("_") == "get" and any(map(has_filler, jax.tree.leaves(result)[-1:])):
                self.suspect_loads.setdefault(id(source_info), source_info)
            elif name in ("dma_start", "semaphore_signal"):
                self.signals.setdefault(id(source_info), source_info)
            return result

        return watched

    def _stop_if_due(self) -> None:
        if self.stopped_by is not None or time.monotonic() > self._deadline:
            raise TimeoutError

    def _condition(self) -> type[threading.Condition]:
        """A condition variable whose waits end at the deadline, or when all threads are waiting."""
        run = self

        class Interruptible(threading.Condition):
            def wait(self, timeout: float | None = None) -> bool:
                run._waiting.add(threading.get_ident())
                try:
                    run._stop_if_due()
                    stalled = time.monotonic() - run._progress > _STALL_SECONDS
                    if stalled and len(run._waiting) >= run._threads:
                        raise RuntimeError("Deadlock")
                    return super().wait(_POLL_SECONDS)
                finally:
                    run._waiting.discard(threading.get_ident())

        return Interruptible


def has_filler(array: Any) -> bool:
    """Whether an array holds what the interpreters put in unwritten memory."""
    array = np.asarray(array)
    if array.dtype.kind in "iu":
        return bool((array == np.iinfo(array.dtype).max).any())
    return bool((array != array).any())


@contextmanager
def _quiet() -> Iterator[io.StringIO]:
    before = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()) as printed:
            yield printed
    finally:
        logging.disable(before)
