"""Turns an exception into a record: its text, and the user's code that caused it."""

import ast
import dis
import itertools
import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

from ..compat.frames import WORKER_FOLDER, is_pallas, location_of, module_of
from ..process import endings, frames
from ..protocol import Location

_MLIR_LOCATION = re.compile(r'"([^"\n]+)":(\d+):(\d+)(?: to (\d*):(\d+))?')
_INTERPRETED = "_pallint_interpreted_at"
_MOST_FRAMES = 12
# `raise`, and `function(*args, **kwargs)`
_PASSING_ON = {dis.opmap[name] for name in ("RAISE_VARARGS", "RERAISE", "CALL_FUNCTION_EX")}


def traceback_tail(error: BaseException) -> str:
    """The functions below the user's code, and the line that raised: some errors have no text."""
    raised = frames.raised_through(error)
    foreign = itertools.takewhile(lambda pair: not _is_users(pair[0]), raised[:_MOST_FRAMES])
    if not (names := [f"in {frame.f_code.co_name}" for frame, _ in foreign]):
        return ""
    at = location_of(raised[0][0].f_code, raised[0][1])
    return "\n".join([*reversed(names), linecache.getline(at.filename, at.row).strip()])


def _is_users(frame: FrameType) -> bool:
    return frames.is_user_file(frame.f_code.co_filename)


def is_in_pallas(frame: FrameType) -> bool:
    """Returns whether it is Pallas's, or that of the patch before a spec's class."""
    return is_pallas(frame) or module_of(frame) == f"{__package__}.origins"


def mark_as_interpreted(error: BaseException, trail: tuple[Location, ...]) -> None:
    """Marks an error of the interpreter that the user asked for, which the program must see."""
    setattr(error, _INTERPRETED, trail)


def interpreted_at(error: BaseException) -> tuple[Location, ...] | None:
    """Returns the trail with which `mark_as_interpreted` has marked the error."""
    return getattr(error, _INTERPRETED, None)


def is_from_running(error: BaseException) -> bool:
    return hasattr(error, _INTERPRETED) or isinstance(
        error, sys.modules["jax"].errors.JaxRuntimeError
    )


def locations_in_text(text: str) -> tuple[Location, ...]:
    """The user's places in MLIR's locations, which list the innermost frame first."""
    found = (
        Location(os.path.abspath(name), int(row), int(end_row or row), int(column), int(end or 0))
        for name, row, column, end_row, end in _MLIR_LOCATION.findall(text)
        if frames.is_user_file(name)
    )
    return tuple(dict.fromkeys(found))


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def own_fault(error: BaseException) -> str | None:
    """The rule for an error that a hook ran into, as opposed to one that it raised or passed on."""
    for frame, at in frames.raised_through(error)[:1]:
        code = frame.f_code
        if code.co_filename.startswith(WORKER_FOLDER) and code.co_code[at] not in _PASSING_ON:
            return "internal-error"
    return None


def is_deliberate(error: BaseException) -> bool:
    """Whether it comes from a `raise` or an `assert` of the user's code, or of a library's."""
    lines = list(traceback.walk_tb(error.__traceback__))
    if not lines or not frames.is_authored(filename := lines[-1][0].f_code.co_filename):
        return False
    around = frames.enclosing_statements(Location(filename, lines[-1][1]))
    kinds = (ast.Raise, ast.Assert) if isinstance(error, AssertionError) else ast.Raise
    return any(isinstance(node, kinds) and ast.unparse(node) != "raise" for node in around[-1:])


def is_ending(error: BaseException) -> bool:
    """Returns whether pallint has ended the code, even if a runner has wrapped that error."""
    return any(isinstance(each, endings.EndedEarly) for each in causes(error))
