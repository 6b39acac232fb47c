"""Finds the parts of `np.asarray(y)` that the program reads, if it only ever indexes that array."""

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
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_ABOUT_ITS_TYPE = ("shape", "dtype", "ndim", "size")


def indices_of_read() -> list[Any]:
    """Returns the indices that the program applies to what the running line fetches, if any."""
    frame = next((f for f in frames.stack() if frames.is_user_file(f.f_code.co_filename)), None)
    if frame and (crops := _crops_at(location_of(frame.f_code, frame.f_lasti))):
        with contextlib.suppress(Exception), STATE.standing_aside():
            function, *indices = eval(crops, {**frame.f_globals, **frame.f_locals, "__s": np.s_})
            return indices if any(function is each for each in _FETCHERS) else []
    return []


@functools.cache
def _crops_at(at: Location) -> str | None:
    """Returns an expression for the function that is called there, and its result's indices."""
    around = frames.enclosing_statements(at)
    for node in (n for each in around[-1:] for n in ast.walk(each)):
        match node:
            case ast.Subscript(ast.Call() as call, index) if _is_at(call, at):
                indices = [index]
            case ast.Assign([ast.Name(name)], ast.Call() as call) if _is_at(call, at):
                scopes = [each for each in around if isinstance(each, _FUNCTIONS)]
                indices = _later_indices(name, node, [frames.syntax_of(at.filename), *scopes][-1])
            case _:
                continue
        parts = [call.func, *(ast.Subscript(ast.Name("__s"), each) for each in indices)]
        is_active = any(isinstance(n, _ACTIVE) for each in parts for n in ast.walk(each))
        if indices and call.args and isinstance(call.args[0], _ARRAYS) and not is_active:
            return ", ".join(map(ast.unparse, parts))
    return None


def _is_at(call: ast.Call, at: Location) -> bool:
    span = call.lineno, call.col_offset, call.end_lineno, call.end_col_offset
    return span == (at.row, at.column, at.end_row, at.end_column)


def _later_indices(name: str, fetch: ast.Assign, scope: ast.AST) -> list[ast.expr]:
    """Returns the index of each use of a variable, or none unless all are known by the fetch."""
    own, indices, rebound = set(ast.walk(fetch)), list[ast.expr](), {name}
    for parent in (each for each in ast.walk(scope) if each not in own):
        match parent:
            case ast.Global(names) | ast.Nonlocal(names) if name in names:
                return []
            case ast.Name(other, ast.Store()) | ast.arg(other) if parent.lineno >= fetch.lineno:
                rebound.add(other)
            case ast.Subscript(ast.Name(used), index, ast.Load()) if used == name:
                indices.append(index)
            case ast.Attribute(ast.Name(), attribute) if attribute in _ABOUT_ITS_TYPE:
                pass
            case _ if any(_reads(each, {name}) for each in ast.iter_child_nodes(parent)):
                return []
    return [] if any(_reads(n, rebound) for each in indices for n in ast.walk(each)) else indices


def _reads(node: ast.AST, names: set[str]) -> bool:
    return isinstance(node, ast.Name) and node.id in names and isinstance(node.ctx, ast.Load)
