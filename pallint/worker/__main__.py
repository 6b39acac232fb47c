"""The worker's own process: runs a program, or imports modules and traces calls in them."""

import atexit
import contextlib
import faulthandler
import gc
import os
import signal
import sys
import threading
import time

from . import lifetime
from .compat.names import installed_release
from .process.state import STATE
from .programs.program import Terminated, run_program
from .protocol import STACK_SIGNAL, Fatal, ProgramExited


def main() -> None:
    _end_with_parent()
    gc.set_threshold(50_000)  # importing jax makes many objects and little garbage
    # pallint reads this to say where a crash or a hang happened.
    stack_file = os.open(os.path.join(STATE.request.folder, "stack"), os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack_file)
    if hasattr(faulthandler, "register"):
        faulthandler.register(STACK_SIGNAL, stack_file, chain=True)
    if not installed_release():
        remedy = "install it there, install pallint[trace], or choose an interpreter with --python"
        STATE.emit(Fatal(f"tracing needs jax, which {sys.executable} lacks: {remedy}"))
        return
    status = 0
    if not lifetime.can_trace():
        pass  # pallint falls back to reading
    elif STATE.request.argv:
        status = run_program(STATE.request)
    elif STATE.request.takes_orders:
        from .entries.orders import serve

        serve(STATE.request.jobs)
    else:
        from .entries.tracing import run_jobs

        run_jobs(STATE.request.jobs)
    _wind_up()
    STATE.emit(ProgramExited(status))


def _wind_up() -> None:
    """Do now what Python does on exit, since the checks can start no thread by then."""
    for step in (threading._shutdown, lifetime.flush, atexit._run_exitfuncs):  # type: ignore[attr-defined]
        with contextlib.suppress(KeyboardInterrupt, Terminated):
            step()


def _end_with_parent() -> None:
    """Has the worker end with pallint, which cannot stop it if it is killed outright."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.killpg(os.getpgid(0), signal.SIGKILL)

    if hasattr(os, "killpg") and os.getpgid(0) == os.getpid():
        threading.Thread(target=watch, name="pallint lifeline", daemon=True).start()


main()
