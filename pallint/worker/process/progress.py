"""Shows how far a long simulation or proof has come, and stops one that nobody waits for."""

import os
import time
from collections.abc import Callable

from ..protocol import Context, NativeWork
from .state import STATE

_SECONDS = 1.0  # between two reports


class Overdue(BaseException):
    """The simulation has taken longer than `--timeout`."""


class Progress:
    def __init__(self, context: Context, is_abandoned: Callable[[], bool]) -> None:
        self._context, self._is_abandoned = context, is_abandoned
        self._began = self._shown = time.monotonic()
        self._is_closed = False

    def __call__(self, share: float) -> None:
        if self._is_closed or self._is_abandoned():
            raise KeyboardInterrupt
        now, context = time.monotonic(), self._context
        if STATE.request.timeout and now - self._began > STATE.request.timeout:
            raise Overdue
        if now - self._shown > _SECONDS:
            self._shown = now
            STATE.emit(NativeWork(f"simulate {context.key}", "simulate", context, share))
            name = os.path.basename(context.site.filename)
            _show(f"simulating {name}:{context.site.row} ({share:.0%})")

    def proving(self) -> None:
        """Shows how long a proof has taken, since what is left of it is not known."""
        if self._is_closed:
            raise KeyboardInterrupt
        if (now := time.monotonic()) - self._shown > _SECONDS:
            self._shown, site = now, self._context.site
            STATE.emit(NativeWork(None, "prove", self._context))
            _show(
                f"proving {os.path.basename(site.filename)}:{site.row} ({now - self._began:.0f} s)"
            )

    def close(self) -> None:
        self._is_closed = True
        if self._shown != self._began:
            _show("")


def _show(text: str) -> None:
    if STATE.show_progress:
        STATE.show_progress(text)
