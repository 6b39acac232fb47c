"""The worker's own process: runs a program, or imports modules and traces calls in them."""

import faulthandler
import gc
import importlib.util
import os
import runpy
import signal
import sys
import threading
import time
import traceback
from collections.abc import Sequence

from .hooks import failures, lifetime
from .hooks.frames import is_user_file
from .hooks.state import STATE
from .protocol import Event


def main() -> None:
    _end_with_parent()
    gc.set_threshold(50_000)  # importing jax makes many objects and little garbage
    # pallint reads this to say where a crash or a hang happened.
    stack_file = os.open(os.path.join(STATE.request.folder, "stack"), os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack_file)
    if hasattr(faulthandler, "register"):
        faulthandler.register(signal.SIGTERM, stack_file, chain=True)
    if importlib.util.find_spec("jax") is None:
        remedy = "install it there, install pallint[trace], or choose an interpreter with --python"
        STATE.emit(Event("fatal", f"tracing needs jax, which {sys.executable} lacks: {remedy}"))
        return
    status = 0
    if STATE.request.argv:
        status = _run_program(STATE.request.argv)
    elif STATE.request.takes_orders:
        from .hooks.orders import serve

        serve(STATE.request.jobs)
    else:
        from .hooks.entries import run_jobs

        run_jobs(STATE.request.jobs)
    lifetime.finish()
    STATE.emit(Event("done", status))


def _run_program(argv: Sequence[str]) -> int:
    """Run as Python would. Returns the exit status that is the program's own fault."""
    try:
        if argv[0] == "-m":
            if not _module_exists(argv[1]):
                STATE.emit(Event("fatal", f"{sys.executable} has no module named {argv[1]}"))
                return 0
            sys.argv = list(argv[1:])
            runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv, sys.path[0] = list(argv), os.path.dirname(os.path.realpath(argv[0]))
            runpy.run_path(os.path.abspath(argv[0]), run_name="__main__")
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return 0
        failure = failures.of_program(error, STATE.has_stand_in)
        if isinstance(error, SystemExit) and not failure.trail:
            return error.code if isinstance(error.code, int) else 1
        STATE.emit(failure)
        if not failure.is_excused and not isinstance(error, SystemExit):
            _print_traceback(error)
    return 0


def _module_exists(name: str) -> bool:
    return importlib.util.find_spec(name.partition(".")[0]) is not None


def _print_traceback(error: BaseException) -> None:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if is_user_file(frame.filename)]
    print(*report.format(chain=False), sep="", end="", file=sys.stderr)


def _end_with_parent() -> None:
    """pallint stops the worker, unless it is killed outright itself."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.killpg(os.getpgid(0), signal.SIGKILL)

    if hasattr(os, "killpg") and os.getpgid(0) == os.getpid():
        threading.Thread(target=watch, name="pallint lifeline", daemon=True).start()


main()
