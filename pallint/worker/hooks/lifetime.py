"""Switches the worker on in this process. Nothing heavy loads until the program imports jax."""

import atexit
import importlib
import os
import sys
from types import ModuleType

from ..protocol import ENVIRONMENT, Event, decode
from .patching import after_import
from .state import STATE

_PARTS = (
    "hardware",
    "devices",
    "launchers",
    "origins",
    "capture",
    "gradients",
    "amounts",
    "inline",
)


def install(request_path: str) -> None:
    with open(request_path, encoding="utf-8") as file:
        STATE.request = decode(file.read())
    os.environ.update(ENVIRONMENT)
    STATE.is_recording = True
    after_import("jax", _hook_jax)


def _hook_jax(jax: ModuleType) -> None:
    STATE.emit(Event("jax", jax.__version__))
    for name in _PARTS:
        try:
            importlib.import_module(f".{name}", __package__).install()
        except (ImportError, AttributeError) as error:
            message = f"jax {jax.__version__} lacks something that tracing needs: {error}"
            STATE.emit(Event("fatal", message))
            return
    atexit.register(finish)


def finish() -> None:
    """Do the checks that wait for the program's end."""
    if STATE.is_recording and f"{__package__}.capture" in sys.modules:
        from . import capture

        capture.finish()
