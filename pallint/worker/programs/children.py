"""Has the worker load in child processes that get their own environment, or says that it cannot."""

import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ..compat.frames import WORKER_FOLDER
from ..process.frames import user_stack
from ..process.state import STATE
from ..protocol import Failure

_STARTUP = os.path.join(WORKER_FOLDER, "startup")
_REQUEST = "PALLINT_REQUEST"
_STARTS = {"subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"}  # audit events
_PYTHON = r"\b(?:python[\d.]*|pytest)['\"]?(?= |$)"
_ISOLATED = re.compile(
    rf"{_PYTHON}(?: +-[bBdOPqsuv]+| +-[WX] *\S+)* +-[bBdOPqsuv]*[EIS]"
    rf"|(?:\bPYTHONPATH=(?!\S*\$\{{?PYTHONPATH)|\benv +-i\b).*{_PYTHON}"
)


def install(request_path: str) -> None:
    start = subprocess.Popen.__init__
    subprocess.Popen.__init__ = _passing_on(start, request_path)  # type: ignore[method-assign]
    os.putenv = functools.partial(_put, os.putenv)
    sys.addaudithook(_audit)


def _with_startup(path: str) -> str:
    return (
        path
        if _STARTUP in path.split(os.pathsep)
        else os.pathsep.join(filter(None, [_STARTUP, path]))
    )


def _put(put: Callable[[Any, Any], None], name: Any, value: Any) -> None:
    put(name, _with_startup(os.fsdecode(value)) if os.fsdecode(name) == "PYTHONPATH" else value)


def _passing_on(start: Callable[..., None], request_path: str) -> Callable[..., None]:
    @functools.wraps(start)
    def init(*args: Any, env: Mapping[Any, Any] | None = None, **kwargs: Any) -> None:
        given = {
            os.fsdecode(name): value for name, value in (os.environ if env is None else env).items()
        }
        path = os.fsdecode(given.get("PYTHONPATH", ""))
        is_lost = _REQUEST not in given or (
            given[_REQUEST] == request_path and _with_startup(path) != path
        )
        if is_lost and os.path.exists(request_path):
            test = {name: os.environ[name] for name in os.environ.keys() & {"PYTEST_CURRENT_TEST"}}
            env = {**test, **given, _REQUEST: request_path, "PYTHONPATH": _with_startup(path)}
        start(*args, **kwargs, **({} if env is None else {"env": env}))

    return init


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _STARTS or not STATE.is_watching:
        return
    words = arguments[0 if event == "os.system" else 1]
    command = " ".join(map(os.fsdecode, words if isinstance(words, list | tuple) else [words]))
    environment = arguments[2] if event in ("os.exec", "os.posix_spawn") else None
    is_bare = environment is not None and not {_REQUEST, _REQUEST.encode()} & set(environment)
    is_unseen = _ISOLATED.search(command) or (is_bare and re.search(_PYTHON, command))
    if is_unseen and (trail := user_stack()) and os.path.isdir(STATE.request.folder):
        text = "this starts a Python that pallint cannot enter, so its launches were not checked"
        attempt = STATE.attempt.id if STATE.attempt else None
        STATE.emit(
            Failure("program", text, trail, attempt=attempt, rule="partial-check", cause="child")
        )
