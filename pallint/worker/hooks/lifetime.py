"""Switches the worker on in this process. Nothing heavy loads until the program imports jax."""

import atexit
import importlib
import os
import sys
from types import ModuleType

from ..protocol import ENVIRONMENT, Event, decode
from . import asserts, comparisons
from .patching import after_import
from .state import STATE

_PARTS = (
    "hardware",
    "devices",
    "launchers",
    "origins",
    "stand_ins",
    "runs",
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
    atexit.register(finish)  # the first to be registered runs last
    comparisons.install()
    asserts.install()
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


def flush() -> None:
    """Do the checks that still wait for a launch to be lowered or run."""
    if capture := sys.modules.get(f"{__package__}.capture"):
        capture.flush()


def finish() -> None:
    flush()
    if rejections := sys.modules.get(f"{__package__}.rejections"):
        rejections.compiler().stop()
