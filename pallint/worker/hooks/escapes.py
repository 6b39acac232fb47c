"""Follows a stand-in result that has left JAX, as a NumPy array or a Python number.

Such a value can carry no mark. So the statement that took it out is remembered, and whatever the
names in the user's source connect with that statement is distrusted.
"""

import inspect
import threading
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from ..compat.frames import location_of
from .frames import is_user_file, stack
from .statements import Scope, Statement, statement_at


class _Source(NamedTuple):
    """How a statement first got such a value."""

    callee: FrameType | None  # it has the value once this call has returned
    offset: int  # in the bytecode. What the statement does before that is free of the value.


class _Sources(threading.local):
    def __init__(self) -> None:
        self.of: dict[FrameType, dict[Statement, _Source]] = {}
        self.have_returned = False


_sources = _Sources()
_lasting: set[str] = set()  # globals and attributes
_arguments: set[str] = set()  # the parameters through which a test runner hands such a value on


def note_escape() -> None:
    """The running statement gets a value that may derive from a stand-in."""
    frames, callee = _user_frames(stack()), None
    _sources.of = {f: s for f, s in _sources.of.items() if f in frames or _may_resume(f.f_code)}
    for frame in frames:
        if found := statement_at(location_of(frame.f_code, frame.f_lasti)):
            scope, statement = found
            sources = _sources.of.setdefault(frame, {})
            source = _Source(callee, frame.f_lasti + (callee is not None))
            if statement not in sources or source.offset < sources[statement].offset:
                sources[statement] = source
            reached, names = scope.reach(frozenset(sources), frozenset())
            code = frame.f_code
            _lasting.update(names - {*code.co_varnames, *code.co_cellvars, *code.co_freevars})
            is_handed_back = any(each.returns for each in reached) or names & _parameters(code)
            if not (is_handed_back or _is_expression(code)):
                return
        callee = frame
    _sources.have_returned = True


def has_returned() -> bool:
    """Whether the user's code has returned such a value to other code, since the last call."""
    answer, _sources.have_returned = _sources.have_returned, False
    return answer


def distrust_argument(name: str) -> None:
    _arguments.add(name)


def exposed_statement(raised: Sequence[tuple[FrameType, int]] = ()) -> Statement | None:
    """The user's innermost statement, if it may be at work on such a value.

    It is the one that runs now, or the one in a traceback with these frames and offsets.
    """
    if not (_sources.of or _lasting or _arguments):
        return None
    offsets = dict(raised)
    running = _user_frames(offsets or stack())
    exposed, given = None, _arguments
    for frame in reversed(running):
        code = frame.f_code
        names = _parameters(code) if exposed else _parameters(code) & given
        offset = offsets.get(frame, frame.f_lasti)
        if found := statement_at(location_of(code, offset)):
            is_reached = _is_reached(frame, offset, *found, names, running)
            exposed = found[1] if is_reached or (exposed and _is_expression(code)) else None
        given = set()
    return exposed


def _is_reached(
    frame: FrameType,
    offset: int,
    scope: Scope,
    statement: Statement,
    parameters: frozenset[str],
    running: Sequence[FrameType],
) -> bool:
    own = {*frame.f_code.co_varnames, *frame.f_code.co_cellvars}
    sources = {s: how for s, how in _sources.of.get(frame, {}).items() if how.callee not in running}
    reached, names = scope.reach(frozenset(sources), parameters | (_lasting - own))
    has_value = statement in sources and offset >= sources[statement].offset
    return has_value or bool(statement.uses & names) or statement.under in reached


def _user_frames(frames: Iterable[FrameType]) -> list[FrameType]:
    return [frame for frame in frames if is_user_file(frame.f_code.co_filename)]


def _parameters(code: CodeType) -> frozenset[str]:
    """With the variables of the functions around it."""
    arguments = inspect.getargs(code)
    starred = filter(None, (arguments.varargs, arguments.varkw))
    return frozenset({*arguments.args, *starred, *code.co_freevars})


def _is_expression(code: CodeType) -> bool:
    """A lambda or a comprehension is a part of the statement that it stands in."""
    return code.co_name.startswith("<") and code.co_name != "<module>"


def _may_resume(code: CodeType) -> bool:
    return bool(code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE))
