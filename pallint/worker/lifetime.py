"""Switches the worker on in this process. Nothing heavy loads until the program imports jax."""

import atexit
import os
import sys
from types import ModuleType

from .compat.names import installed_release
from .guard import writes
from .process import endings, expected_errors, patching, reach
from .process.state import STATE
from .programs import children
from .protocol import ENVIRONMENT, OLDEST_TRACED_JAX, Fatal, WorkerStarted, decode
from .results import comparisons
from .testing import unit_tests


def install(request_path: str) -> None:
    with open(request_path, encoding="utf-8") as file:
        STATE.request = decode(file.read())
    os.environ.update(ENVIRONMENT)
    STATE.is_recording = True
    atexit.register(finish)  # the first to be registered runs last
    comparisons.install()
    endings.install()
    unit_tests.install()
    expected_errors.install()
    writes.install()
    children.install(request_path)
    patching.after_import("jax", _patch_jax)


def can_trace() -> bool:
    """Whether the installed jax is new enough. pallint is told its release."""
    STATE.emit(WorkerStarted(".".join(map(str, installed_release()))))
    return installed_release() >= OLDEST_TRACED_JAX


def _patch_jax(jax: ModuleType) -> None:
    if not can_trace():
        return
    try:
        from .chip import hardware, host_code
        from .patches import PATCHES
    except (ImportError, AttributeError) as error:
        STATE.emit(Fatal(f"jax {jax.__version__} lacks something that tracing needs: {error}"))
        return
    hardware.configure()
    patching.after_import("timeit", host_code.time_once)
    for patch in PATCHES:
        patching.apply(patch)


def flush() -> None:
    """Do the checks that still wait for a launch to be lowered or run."""
    if capture := sys.modules.get(f"{__package__}.capture.lowering"):
        capture.flush()


def finish() -> None:
    flush()
    reach.record_imports()
    if rejections := sys.modules.get(f"{__package__}.checking.rejections"):
        rejections.compiler().stop()
