"""Ends a program, a cell or a test before a made-up result can decide anything. It loads no jax."""

import functools
import os
import threading
from collections.abc import Callable
from typing import NoReturn

from ..protocol import CutShort, Location, StandIn
from .frames import user_stack
from .state import STATE


class EndedEarly(BaseException):
    """No `except Exception` catches it. It has been reported when it is raised."""


def install() -> None:
    threading.excepthook = functools.partial(_in_thread, threading.excepthook)


def _in_thread(usual: Callable[..., object], error: threading.ExceptHookArgs) -> None:
    if not isinstance(error.exc_value, EndedEarly):
        usual(error)


def end(stand_in: StandIn, action: str, callers: tuple[Location, ...] = ()) -> NoReturn:
    """Reports the end and raises. `action` continues "the program ends here, where it"."""
    __tracebackhide__ = True  # pytest reads this
    at = next(iter(callers or user_stack()), stand_in.site)
    subject = "test" if STATE.test else "cell" if STATE.request.notebook else "program"
    subject = "call" if STATE.attempt else "import" if STATE.request.jobs else subject
    site = f"{os.path.basename(stand_in.site.filename)}:{stand_in.site.row}"
    message = (
        f"the {subject} ends here, where it {action}: "
        f"the result of {site} is made up, since {stand_in.reason}"
    )
    if not (STATE.attempt and STATE.attempt.derived_for):
        STATE.emit(CutShort(message, at, stand_in.site))
    STATE.trust.ending = message
    raise EndedEarly(message)
