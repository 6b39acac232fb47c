"""Runs a script, a module or a notebook as Python or Jupyter would."""

import importlib.util
import os
import runpy
import signal
import sys
import traceback
from types import FrameType, ModuleType
from typing import NoReturn

from ..protocol import Fatal, Request
from . import asserts, cells, failures
from .frames import is_user_file
from .state import STATE


class Terminated(BaseException):
    """As an exception, SIGTERM lets a program without a handler of its own clean up."""


def run_program(request: Request) -> int:
    """Returns the exit status that is the program's own fault."""
    signal.signal(signal.SIGTERM, _terminate)
    try:
        _run(request)
    except Terminated:
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return 0
        failure = failures.of_program(error)
        if isinstance(error, SystemExit) and not failure.trail:
            return error.code if isinstance(error.code, int) else 1
        STATE.emit(failure)
        if not failure.is_excused and not isinstance(error, SystemExit):
            _print_traceback(error, request)
    return 0


def _terminate(_number: int, _frame: FrameType | None) -> NoReturn:
    raise Terminated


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
        cells.run_cells(request.notebook, source, vars(main))
    else:
        main.__file__ = script
        exec(asserts.compile_file(source, script), vars(main))


def _print_traceback(error: BaseException, request: Request) -> None:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if is_user_file(frame.filename)]
    text = "".join(report.format(chain=False))
    sys.stderr.write(request.notebook.in_cells(text) if request.notebook else text)
