"""Turns an exception into a record: its text, and the user's code that caused it."""

import ast
import os
import re
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from . import frames
from .entry_syntax import short_dtype
from .records import Failure, Location, Stage
from .state import STATE, Call

_MLIR_LOCATION = re.compile(r'"([^"\n]+)":(\d+):(\d+)(?: to (\d*):(\d+))?')
_FUNCTION_LOCATION = re.compile(r" at (\S[^\n:]*?\.py):(\d+)")
_RUNNING = "_pallint_from_running"
# Wrong values do not cause these, so a stand-in result is no excuse for them.
_NOT_ABOUT_VALUES = (NameError, ImportError, AttributeError, TypeError, SyntaxError, OSError)
_LONGEST_TEXT = 6000


def type_of(value: Any) -> str:
    """`f32[8,128]` for an array or an abstract value."""
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return type(value).__name__
    return f"{short_dtype(str(value.dtype))}[{','.join(map(str, value.shape))}]"


def text_of(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = "<no text>"
    return f"{type(error).__name__}: {message}"[:_LONGEST_TEXT]


def mark_as_running(error: BaseException) -> None:
    """The error comes from running an interpreted kernel, not from tracing it."""
    setattr(error, _RUNNING, True)


def is_from_running(error: BaseException) -> bool:
    return hasattr(error, _RUNNING) or type(error).__name__ == "JaxRuntimeError"


def locations_in_text(text: str) -> tuple[Location, ...]:
    """The user's places in MLIR's locations, which list the innermost frame first."""
    found = (
        Location(os.path.abspath(name), int(row), int(end_row or row), int(column), int(end or 0))
        for name, row, column, end_row, end in _MLIR_LOCATION.findall(text)
        if frames.is_user_file(name)
    )
    return tuple(dict.fromkeys(found))


def inside(trail: Sequence[Location], call: Call) -> tuple[Location, ...]:
    """A trail without the frames that led to the launch."""
    outside = {(each.filename, each.row, each.column) for each in (call.site, *call.callers)}
    return tuple(each for each in trail if (each.filename, each.row, each.column) not in outside)


def of_launch(error: Exception, stage: Stage, call: Call, backend: str | None = None) -> Failure:
    from . import equations, inline

    raised = frames.raised_through(error)
    stack = [frame for frame, _ in raised]
    text = text_of(error)
    trail = inside(frames.user_locations((frame.f_code, at) for frame, at in raised), call)
    equation = equations.being_lowered(stack, call)
    if equation is not None:
        trail += inside(equations.trail(equation), call)
    trail = trail or inside(_compiler_locations(error, stack), call)
    spec = _spec_at_fault(stack)
    named = [
        Location(os.path.abspath(name), int(row))
        for name, row in _FUNCTION_LOCATION.findall(text)
        if frames.is_user_file(name)
    ]
    subject = _subject(stack, text)
    related = equations.operand_origins(equation, stack, call) if equation is not None else ()
    if spec is not None and trail:
        related += (("it belongs to this spec", spec),)
    elif spec is not None:
        in_map = named[:1] if subject == "index map" and named[:1] != [call.kernel] else []
        related += tuple(("its index map", each) for each in in_map)
        trail = (spec,)
    failure = Failure(
        stage,
        text,
        trail,
        call.context(backend),
        subject,
        equations.signature(equation) if equation is not None else "",
        related,
        call.attempt.id if call.attempt else None,
    )
    return inline.explain(failure, stack)


def of_program(error: BaseException, after_stand_in: bool) -> Failure:
    """An exception that no launch caught."""
    raised = frames.raised_through(error)
    trail = frames.user_locations((frame.f_code, at) for frame, at in raised)
    if isinstance(error, SyntaxError) and error.filename and frames.is_user_file(error.filename):
        trail = (Location(os.path.abspath(error.filename), error.lineno or 1), *trail)
    stack = [frame for frame, _ in raised]
    text = text_of(error)
    subject = None
    if any(_is_pallas(frame) for frame in stack):
        from .gradients import differentiated_at

        subject = "gradient" if differentiated_at(trail) else "pallas"
    return Failure(
        "program",
        text,
        trail,
        subject=subject,
        attempt=STATE.attempt.id if STATE.attempt else None,
        is_excused=after_stand_in and _may_depend_on_values(error, trail),
    )


def _is_pallas(frame: FrameType) -> bool:
    name = frame.f_globals.get("__name__", "")
    return name.startswith("jax.") and ("pallas" in name or "mosaic" in name)


def _may_depend_on_values(error: BaseException, trail: Sequence[Location]) -> bool:
    if isinstance(error, _NOT_ABOUT_VALUES):
        return False
    if isinstance(error, AssertionError | SystemExit) or not trail:
        return True
    around = [node for location in trail for node in frames.enclosing_statements(location)]
    is_explicit = any(isinstance(node, ast.Raise) for node in frames.enclosing_statements(trail[0]))
    return not is_explicit or any(
        isinstance(node, ast.If | ast.While) and "__name__" not in ast.unparse(node.test)
        for node in around
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _compiler_locations(error: Exception, stack: Sequence[FrameType]) -> tuple[Location, ...]:
    """Where MLIR's verifier points, or the operation that a pass of Mosaic GPU was working on."""
    texts = [
        str(diagnostic.location)
        for cause in _causes(error)
        for diagnostic in getattr(cause, "error_diagnostics", ())
    ]
    operations = (frame.f_locals.get("op") for frame in stack if _is_pallas(frame))
    texts += [str(op.location) for op in operations if hasattr(op, "operands")][:1]
    return next(filter(None, map(locations_in_text, [*texts, str(error)])), ())


def _spec_at_fault(stack: Sequence[FrameType]) -> Location | None:
    """The BlockSpec that JAX was looking at."""
    from . import jax_private, origins

    for frame in stack:
        name = frame.f_code.co_name
        if name in jax_private.SPEC_FUNCTIONS:
            return origins.origin(frame.f_locals.get("self"))
        if name in jax_private.BLOCK_CHECKS:
            return origins.origin(frame.f_locals.get("bm"))
    return None


def _subject(stack: Sequence[FrameType], text: str) -> str:
    from . import jax_private

    for frame in stack:
        name = frame.f_code.co_name
        if name in jax_private.SPEC_FUNCTIONS:
            is_in_map = frame is not stack[0] or "index map" in text.lower()
            return "index map" if is_in_map else "block"
        if name in jax_private.BLOCK_CHECKS:
            return "block"
        if name in jax_private.KERNEL_TRACERS:
            return "kernel"
    return "pallas"
