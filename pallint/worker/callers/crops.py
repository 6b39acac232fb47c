"""Finds the index in `np.asarray(y)[index]`, where the program reads only that part of `y`."""

import ast
import contextlib
import functools
from typing import Any

import jax
import numpy as np

from ..compat.frames import location_of
from ..process import frames
from ..process.state import STATE
from ..protocol import Location

_FETCHERS = (np.asarray, np.array, jax.device_get)
_ARRAYS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp)
_ACTIVE = (ast.Call, ast.NamedExpr, ast.Await)  # to evaluate these once more might do harm


def index_of_read() -> Any:
    """Returns the index that the running line applies to what it is fetching, or `...`."""
    frame = next((f for f in frames.stack() if frames.is_user_file(f.f_code.co_filename)), None)
    if frame and (crop := _crop_at(location_of(frame.f_code, frame.f_lasti))):
        with contextlib.suppress(Exception), STATE.standing_aside():
            function, index = eval(crop, {**frame.f_globals, **frame.f_locals, "__s": np.s_})
            return index if any(function is each for each in _FETCHERS) else ...
    return ...


@functools.cache
def _crop_at(at: Location) -> str | None:
    """Returns an expression for the function that is called there, and the index of its result."""
    for node in (n for each in frames.enclosing_statements(at)[-1:] for n in ast.walk(each)):
        match node:
            case ast.Subscript(ast.Call(function, [array, *_]) as call, index):
                span = call.lineno, call.col_offset, call.end_lineno, call.end_col_offset
                parts = (*ast.walk(function), *ast.walk(index))
                is_plain = isinstance(array, _ARRAYS) and not any(
                    isinstance(each, _ACTIVE) for each in parts
                )
                if is_plain and span == (at.row, at.column, at.end_row, at.end_column):
                    indexed = ast.Subscript(ast.Name("__s"), index)
                    return f"{ast.unparse(function)}, {ast.unparse(indexed)}"
    return None
