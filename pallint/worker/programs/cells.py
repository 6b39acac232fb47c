"""Runs the cells of a notebook one by one, with what IPython gives to their code."""

import __future__

import ast
import asyncio
import bisect
import builtins
import dis
import functools
import inspect
import operator
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from ..process.endings import EndedEarly
from ..protocol import NotebookScript

_FUTURE_FLAGS = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
)


class _Shell:
    """What `get_ipython()` returns. It runs no command, and no magic but `%env` and `%cd`."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.user_ns = namespace

    def run_line_magic(self, name: str, line: str) -> None:
        if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+) *[= ] *(.*)", line)):
            os.environ[setting[1]] = setting[2]
        elif name == "cd" and os.path.isdir(folder := os.path.expanduser(line.strip("'\""))):
            os.chdir(folder)

    def _skip(self, *args: object, **kwargs: object) -> None:
        pass

    run_cell_magic = magic = system = _skip


def run_cells(
    cells: NotebookScript,
    source: bytes,
    namespace: dict[str, Any],
    report: Callable[[BaseException], None],
) -> None:
    """Runs the cells. After an error, later ones run unless they need what is undefined."""
    _set_up(cells, namespace)
    missing: set[str] = set()
    failed_cell = None
    with asyncio.Runner() as loop:
        for row, code in _statements(source, cells.script):
            cell = bisect.bisect(cells.headers, (row + 1,))
            defined = _names(code, "STORE_NAME", "DELETE_NAME")
            needed = _names(code, "LOAD_NAME", "LOAD_GLOBAL")
            if cell == failed_cell or needed & missing:
                missing |= defined
                continue
            missing -= defined
            try:
                if inspect.iscoroutine(awaitable := eval(code, namespace)):
                    loop.run(awaitable)
            except (Exception, EndedEarly) as error:
                report(error)
                failed_cell = cell
                missing |= defined


def _set_up(cells: NotebookScript, namespace: dict[str, Any]) -> None:
    shell = _Shell(namespace)
    vars(builtins).update(get_ipython=lambda: shell, display=_display)
    sys.argv[0], sys.path[0] = cells.notebook, os.path.dirname(cells.notebook)
    os.chdir(sys.path[0])
    sys.path.insert(1, "")  # so that imports follow `%cd`
    os.environ.setdefault("MPLBACKEND", "agg")  # a figure opens no window, and waits for nobody
    formatted = warnings.formatwarning
    warnings.formatwarning = lambda *args, **kwargs: cells.in_cells(formatted(*args, **kwargs))


def _statements(source: bytes, filename: str) -> Iterator[tuple[int, CodeType]]:
    """Yields each one's row and code, which may await, or import from `__future__`."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    for statement in ast.parse(source, filename).body:
        code = compile(ast.Module([statement], []), filename, "exec", flags, dont_inherit=True)
        flags |= code.co_flags & _FUTURE_FLAGS
        yield statement.lineno, code


def _names(code: CodeType, *instructions: str) -> set[str]:
    """Those that these instructions take, also in the functions that the code defines."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname in instructions}
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return own.union(*(_names(each, *instructions) for each in inner))


def _display(*values: object, **_options: object) -> None:
    for value in values:
        print(repr(value))
