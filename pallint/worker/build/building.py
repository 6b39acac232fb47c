"""Lowers and compiles a launch. What goes wrong comes back as a located failure."""

import re
from typing import Any

from ..compat import runtime
from ..hooks import failures, locating
from ..hooks.state import Call
from ..protocol import CapturedLaunch, Failure, Problem
from . import operations
from .bisect import narrowed
from .compiler import COMPILER
from .lowering import apart, lower

# No one operation is to blame for these, and a compiler takes long to find them.
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|exceeds available shared memory")
_INSTRUCTION = re.compile("tcgen05|wgmma")


def lowered(launch: CapturedLaunch, call: Call) -> Any:
    """JAX's lowered program, or a Failure."""
    try:
        return _lower(launch, call)
    except Exception as error:
        failure = locating.failure_of(error, "lower", call, launch.params)
    if _OUT_OF_MEMORY.search(failure.text):
        return failure
    return narrowed(failure, launch, call, lambda shorter: lowering_error(shorter, call))


def lowering_error(launch: CapturedLaunch, call: Call) -> str:
    try:
        _lower(launch, call)
    except Exception as error:
        return failures.text_of(error)
    return ""


def compiled(program: Any, launch: CapturedLaunch, call: Call) -> Failure | Problem | None:
    """None if the compiler accepts it; a Problem if the compiler could not be asked."""
    if any("sem" in str(aval.dtype) for aval in (*launch.in_avals, *launch.params["out_avals"])):
        message = "not compiled, because it shares a semaphore with another launch"
        return Problem("partial-check", message)
    answer = COMPILER.compile(runtime.module_bytes(program), launch)
    if answer.skipped:
        return Problem("partial-check", answer.skipped)
    if not answer.error:
        return None
    trail = call.inside(failures.locations_in_text(answer.error))
    attempt = call.attempt.id if call.attempt else None
    failure = Failure("compile", answer.error, trail, subject="pallas", attempt=attempt)
    failure = operations.described(failure, None, launch.params, call)
    if _OUT_OF_MEMORY.search(answer.error):
        is_for_dots = launch.backend == "triton"
        return (
            operations.at_largest("dot_general", failure, launch, call) if is_for_dots else failure
        )
    if not trail and (instruction := _INSTRUCTION.search(answer.error)):
        return operations.at_largest(instruction[0], failure, launch, call)
    if answer.error.startswith("CompilerAbort"):
        return failure  # each further try would cost a new process
    return narrowed(failure, launch, call, lambda shorter: _compile_error(shorter, call))


def _lower(launch: CapturedLaunch, call: Call) -> Any:
    return apart(call, launch.backend, lambda: lower(launch))


def _compile_error(launch: CapturedLaunch, call: Call) -> str:
    try:
        program = _lower(launch, call)
    except Exception:
        return ""
    return COMPILER.compile(runtime.module_bytes(program), launch).error
