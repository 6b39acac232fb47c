"""Has a launch lowered and compiled. A backend's objection comes back as a located failure."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from jax.stages import Lowered

from ..build import bisect
from ..build.compiler import Compiler
from ..build.lowering import lower
from ..build.topologies import Answer
from ..errors import failures, locating, operations
from ..process.apart import apart
from ..process.state import STATE, Call
from ..protocol import CapturedLaunch, Failure, Fatal, Problem, error_text

# No one operation is to blame for these, and a compiler takes long to find them.
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|exceeds available shared memory")
_INSTRUCTION = re.compile("tcgen05|wgmma")
_COMPARED_CHARACTERS = 80


@functools.cache
def compiler() -> Compiler:
    return Compiler(STATE.request.folder, STATE.request.timeout)


def try_lowering(launch: CapturedLaunch, call: Call) -> Lowered | Exception:
    return apart(call, launch.backend, lambda: lower(launch))


def lowered(launch: CapturedLaunch, call: Call) -> Lowered | Failure:
    program = try_lowering(launch, call)
    if not isinstance(program, Exception):
        return program
    failure = locating.failure_of(program, "lower", call, launch.params)
    if _OUT_OF_MEMORY.search(failure.text):
        return failure
    return _bisected(failure, launch, call, _lowering_error)


def compiled(program: Lowered, launch: CapturedLaunch, call: Call) -> Answer | Failure | Problem:
    """Its answer if the compiler accepts it; a Problem if the compiler could not be asked."""
    answer = compiler().compile(program, launch)
    if answer.is_missing:
        STATE.emit(Fatal(answer.skipped))
    if answer.skipped:
        return Problem("partial-check", answer.skipped)
    if not answer.error:
        return answer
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
    if answer.has_aborted:
        return failure  # each further try would cost a new process
    return _bisected(failure, launch, call, _compile_error)


def _bisected(
    failure: Failure,
    launch: CapturedLaunch,
    call: Call,
    error_of: Callable[[CapturedLaunch, Call], str],
) -> Failure:
    """The failure, placed at the first operation with which the kernel fails in the same way."""
    if failure.trail or failure.subject != "pallas" or call.is_guessed:
        return failure

    def fails(shorter: CapturedLaunch) -> bool:
        with suppress(Exception):  # a kernel that is cut short need not be well formed
            return _gist(error_of(shorter, call)) == _gist(failure.text)
        return False

    for equation in reversed(bisect.culprits(launch, fails)):
        if trail := call.inside(operations.trail(equation)):
            placed = replace(failure, trail=trail)
            return operations.described(placed, equation, launch.params, call)
    return failure


def _gist(text: str) -> str:
    return re.sub(r"\d+", "", text)[:_COMPARED_CHARACTERS]


def _lowering_error(launch: CapturedLaunch, call: Call) -> str:
    program = try_lowering(launch, call)
    return error_text(program) if isinstance(program, Exception) else ""


def _compile_error(launch: CapturedLaunch, call: Call) -> str:
    program = try_lowering(launch, call)
    return "" if isinstance(program, Exception) else compiler().compile(program, launch).error
