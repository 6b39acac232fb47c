"""Runs a script, a module or a notebook as Python or Jupyter would."""

import importlib.util
import os
import runpy
import signal
import sys
import traceback
from types import FrameType, ModuleType
from typing import NoReturn

from ..errors import failures
from ..process.frames import is_user_file
from ..process.state import STATE
from ..protocol import Fatal, Request
from ..results import uncaught
from . import cells


class Terminated(BaseException):
    """As an exception, SIGTERM lets a program without a handler of its own clean up."""


def run_program(request: Request) -> int:
    """Returns the exit status that is the program's own fault."""
    signal.signal(signal.SIGTERM, _terminate)
    os.register_at_fork(after_in_child=_end_silently)
    try:
        _run(request)
    except Terminated:
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except SystemExit as error:
        if error.code and not uncaught.failure_of(error).trail:
            return error.code if isinstance(error.code, int) else 1
        if error.code:
            _report(error)
    except BaseException as error:
        _report(error)
    return 0


def _terminate(_number: int, _frame: FrameType | None) -> NoReturn:
    raise Terminated


def _end_silently() -> None:
    """Lets SIGTERM end a forked child, as it would without pallint."""
    if signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _run(request: Request) -> None:
    argv = request.argv
    if argv[0] == "-m":
        if importlib.util.find_spec(argv[1].partition(".")[0]) is None:
            STATE.emit(Fatal(f"{sys.executable} has no module named {argv[1]}"))
            return
        sys.argv = list(argv[1:])
        runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
        return
    script = os.path.abspath(argv[0])
    sys.argv, sys.path[0] = list(argv), os.path.dirname(os.path.realpath(script))
    main = sys.modules["__main__"] = ModuleType("__main__")
    with open(script, "rb") as file:
        source = file.read()
    if request.notebook:
        cells.run_cells(request.notebook, source, vars(main), _report)
    else:
        main.__file__ = script
        exec(compile(source, script, "exec", dont_inherit=True), vars(main))


def _report(error: BaseException) -> None:
    STATE.emit(uncaught.failure_of(error))
    if failures.is_ending(error) or isinstance(error, SystemExit):
        return
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if is_user_file(frame.filename)]
    text = "".join(report.format(chain=False))
    notebook = STATE.request.notebook
    sys.stderr.write(notebook.in_cells(text) if notebook else text)
