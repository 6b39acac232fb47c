"""Tells the user's code from JAX's and from installed packages, and finds places in it."""

import ast
import functools
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType

from ..compat.frames import WORKER_FOLDER, is_jax_file, location_of
from ..protocol import Location
from .state import STATE

_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]")
_UNDER_JAX = ("jaxlib", "ml_dtypes", "numpy", "opt_einsum")
_adopted: set[str] = set()
# Found now: sysconfig imports modules, which a hook that asks about a file must not set off.
_FOREIGN_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (WORKER_FOLDER, sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"))
)


@functools.cache
def is_user_file(filename: str) -> bool:
    path = os.path.abspath(filename)
    if path in STATE.request.user_files or path in _adopted:
        return True
    if _INSTALLED.search(path) or path.startswith(_FOREIGN_FOLDERS) or is_jax_file(path):
        return False
    return os.path.isfile(path)


def is_authored(filename: str) -> bool:
    """Returns whether it is the user's or a library's: not Python's, JAX's or NumPy's."""
    if is_user_file(filename):
        return True
    package = _INSTALLED.split(filename)[-1].partition(os.sep)[0]
    is_machinery = is_jax_file(filename) or filename.startswith(WORKER_FOLDER)
    return bool(_INSTALLED.search(filename)) and not is_machinery and package not in _UNDER_JAX


def adopt(filename: str) -> None:
    """Treat an installed file as the user's: no code of theirs stands above it."""
    if os.path.isfile(filename):
        _adopted.add(os.path.abspath(filename))
        is_user_file.cache_clear()


def user_locations(frames: Iterable[tuple[CodeType, int]]) -> tuple[Location, ...]:
    return tuple(location_of(*frame) for frame in frames if is_user_file(frame[0].co_filename))


def stack(frame: FrameType | None = None) -> Iterator[FrameType]:
    """The running frames from `frame` outwards, by default from the caller's."""
    return _outwards(frame or sys._getframe(1))


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def user_stack(frame: FrameType | None = None) -> tuple[Location, ...]:
    return user_locations((each.f_code, each.f_lasti) for each in stack(frame))


def raised_through(error: BaseException) -> list[tuple[FrameType, int]]:
    """The frames of a traceback with their bytecode offsets, innermost first."""
    frames, entry = [], error.__traceback__
    while entry is not None:
        frames.append((entry.tb_frame, entry.tb_lasti))
        entry = entry.tb_next
    return frames[::-1]


def definition_of(function: object) -> Location | None:
    """The first line of a user's function, seen through partials and decorators."""
    code = _users_code(function)
    return code and Location(os.path.abspath(code.co_filename), code.co_firstlineno)


def extent_of(function: object) -> Location | None:
    """Returns all the lines of a user's function."""
    if (code := _users_code(function)) is None:
        return None
    last = max(end or 0 for _, end, _, _ in code.co_positions())
    return Location(os.path.abspath(code.co_filename), code.co_firstlineno, last)


def _users_code(function: object) -> CodeType | None:
    for _ in range(16):
        inner = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
        if inner is None:
            break
        function = inner
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) and is_user_file(code.co_filename) else None


@functools.cache
def syntax_of(filename: str) -> ast.Module:
    try:
        with open(filename, "rb") as file, warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


@functools.cache
def statements(filename: str) -> list[ast.stmt]:
    return [node for node in ast.walk(syntax_of(filename)) if isinstance(node, ast.stmt)]


@functools.cache
def enclosing_statements(location: Location) -> list[ast.stmt]:
    """The statements around a place, outermost first."""
    found = statements(location.filename)
    return [node for node in found if node.lineno <= location.row <= (node.end_lineno or 0)]
