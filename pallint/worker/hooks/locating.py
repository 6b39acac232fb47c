"""Finds the user's code behind an error of a launch, which JAX mostly raises deep inside itself."""

import re
from collections.abc import Sequence
from dataclasses import replace
from types import FrameType
from typing import Any

from ..build import operations
from ..compat import names
from ..protocol import Failure, Location, Stage
from . import failures, frames, inline, origins
from .state import Call

_ABOUT_RESULTS = re.compile(r"index[ _]map|has no attribute 'shape'", re.IGNORECASE)
_NEAR = 5  # frames between a check of a block and its error


def failure_of(
    error: Exception, stage: Stage, call: Call, params: dict[str, Any] | None = None
) -> Failure:
    """`params` are those of the launch's equation, if the kernel has been traced."""
    raised = frames.raised_through(error)
    stack = [frame for frame, _ in raised]
    text, tail = failures.text_of(error), failures.traceback_tail(error)
    subject, spec = _subject(stack, text)
    trail = call.inside(frames.user_locations((frame.f_code, at) for frame, at in raised))
    equation = operations.being_lowered(stack, call)
    if equation is not None:
        trail += call.inside(operations.trail(equation))
    if not trail or trail[0].column is None:  # JAX makes up frames from a verifier's location
        trail = call.inside(_compiler_locations(error, stack)) or trail
    failure = Failure(
        stage,
        text,
        trail,
        call.context(),
        subject,
        tail,
        attempt=call.attempt.id if call.attempt else None,
        rule=failures.own_fault(error),
        is_deliberate=failures.is_deliberate(error),
    )
    if spec is not None:
        return _in_spec(failure, spec, stack, call)
    return inline.explain(operations.described(failure, equation, params or {}, call), call)


def _in_spec(failure: Failure, spec: Any, stack: Sequence[FrameType], call: Call) -> Failure:
    written = origins.origin(spec)
    related = [("the spec", written)] if written else []
    if failure.subject != "index map":
        return replace(failure, trail=(written,) if written else failure.trail)
    traced = (frame.f_locals.get(name) for frame in stack for name in ("closed_jaxpr", "jaxpr"))
    if not failure.trail and "integer scalars" in failure.text:
        made = operations.first_non_integer(next(filter(None, traced), None))
        related += [("it stops being an int32 here", at) for at in call.inside(made)[:1]]
    function = frames.definition_of(getattr(spec, "index_map", None))
    return replace(failure, related=tuple(related), index_map=function)


def _compiler_locations(error: Exception, stack: Sequence[FrameType]) -> tuple[Location, ...]:
    """Where MLIR's verifier points, or the operation that a pass of Mosaic GPU was working on."""
    texts = [
        str(diagnostic.location)
        for cause in failures.causes(error)
        for diagnostic in getattr(cause, "error_diagnostics", ())
    ]
    operations = (frame.f_locals.get("op", ()) for frame in stack if failures.is_pallas(frame))
    texts += [str(op.location) for op in operations if hasattr(op, "operands")][:1]
    return next(filter(None, map(failures.locations_in_text, [*texts, str(error)])), ())


def _subject(stack: Sequence[FrameType], text: str) -> tuple[str, Any]:
    """What JAX was working on, and the spec or block mapping if it was one."""
    for depth, frame in enumerate(stack):
        name, local = frame.f_code.co_name, frame.f_locals
        if type(local.get("self")).__name__ == names.INDEX_MAP_CLASS:
            specs = (each.f_locals.get("self") for each in stack[depth:])
            return "index map", next((s for s in specs if origins.origin(s)), local["self"])
        if name in names.SPEC_FUNCTIONS:
            is_in_map = _ABOUT_RESULTS.search(text) is not None
            return "index map" if is_in_map else "block", local.get("self")
        if depth < _NEAR and "block" in text.lower() and failures.is_pallas(frame):
            mappings = (local.get(each) for each in names.BLOCK_VARIABLES)
            if (mapping := next(filter(origins.origin, mappings), None)) is not None:
                return "block", mapping
    return "pallas", None
