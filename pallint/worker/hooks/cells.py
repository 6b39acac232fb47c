"""Runs the cells of a notebook one by one, with what IPython gives to their code."""

import __future__

import ast
import asyncio
import builtins
import functools
import inspect
import operator
import os
import sys
import warnings
from typing import Any

from ..protocol import Cells
from . import asserts

_FUTURE_FLAGS = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
)


class _Shell:
    """What `get_ipython()` returns. Its magics and shell commands do nothing, like a cell's."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.user_ns = namespace

    def _skip(self, *args: object, **kwargs: object) -> None:
        pass

    run_line_magic = run_cell_magic = magic = system = _skip


def run_cells(cells: Cells, source: bytes, namespace: dict[str, Any]) -> None:
    shell = _Shell(namespace)
    vars(builtins).update(get_ipython=lambda: shell, display=_display)
    sys.argv[0], sys.path[0] = cells.notebook, os.path.dirname(cells.notebook)
    os.chdir(sys.path[0])
    os.environ.setdefault("MPLBACKEND", "agg")  # a figure opens no window, and waits for nobody
    formatted = warnings.formatwarning
    warnings.formatwarning = lambda *args, **kwargs: cells.in_cells(formatted(*args, **kwargs))
    statements = asserts.guarded(ast.parse(source, cells.script)).body
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with asyncio.Runner() as loop:
        for statement in statements:
            module = ast.Module([statement], [])
            code = compile(module, cells.script, "exec", flags, dont_inherit=True)
            flags |= code.co_flags & _FUTURE_FLAGS
            if inspect.iscoroutine(awaitable := eval(code, namespace)):
                loop.run(awaitable)


def _display(*values: object, **_options: object) -> None:
    for value in values:
        print(repr(value))
