"""Describes the operation that a backend rejected, and the lines that its operands came from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jax.extend.core import JaxprEqn

from ..compat import equations, parameters, tracebacks
from ..compat.parameters import Params
from ..entry_syntax import type_of
from ..process.frames import user_locations
from ..process.state import Call
from ..protocol import CapturedLaunch, Failure, Location

_MOST_OPERANDS = 3


def trail(equation: JaxprEqn) -> tuple[Location, ...]:
    return user_locations(tracebacks.source_frames(equation.source_info))


def lines_of(launch: CapturedLaunch) -> tuple[Location, ...]:
    """The user's lines that made the operations of a kernel."""
    sources = (each.source_info for each in _equations(launch.params))
    # Hashing a code object is slow, and most frames are shared by all the operations.
    frames = {(id(f[0]), f[1]): f for each in sources for f in tracebacks.source_frames(each)}
    return tuple({Location(at.filename, at.row) for at in user_locations(frames.values())})


def described(
    failure: Failure, equation: JaxprEqn | None, params: Params | None, call: Call
) -> Failure:
    """Returns the failure with its operation: `equation`, or else the one at its place."""
    kernel = _equations(params) if params else []
    if equation is None and failure.trail:
        start = _start(failure.trail[0])
        there = [each for each in kernel if [*map(_start, trail(each)[:1])] == [start]]
        equation = min(reversed(there), key=equations.only_arranges, default=None)
    if equation is None or (name := equations.operation_name(equation)) is None:
        return failure
    avals = [var.aval for var in equation.invars if hasattr(var.aval, "shape")]
    operands = [aval for aval in avals if aval.shape] or avals
    makers = {id(var): each for each in kernel for var in each.outvars}
    return replace(
        failure,
        operation=f"{name}({', '.join(map(type_of, operands[:_MOST_OPERANDS]))})",
        related=(*failure.related, *_operand_origins(equation, makers, call)),
    )


def at_largest(prefix: str, failure: Failure, launch: CapturedLaunch, call: Call) -> Failure:
    """The failure, placed at the kernel's largest operation whose name starts with `prefix`."""
    kernel = _equations(launch.params)
    named = [e for e in kernel if e.primitive.name.startswith(prefix) and call.inside(trail(e))]
    if not named:
        return failure
    largest = max(named, key=lambda e: sum(getattr(var.aval, "size", 0) for var in e.invars))
    placed = replace(failure, trail=call.inside(trail(largest)))
    return described(placed, largest, launch.params, call)


def _equations(params: Params) -> list[JaxprEqn]:
    return [each for kernel in parameters.kernels(params) for each in equations.walk(kernel)]


def _start(location: Location) -> tuple[str, int, int | None]:
    return location.filename, location.row, location.column


def _operand_origins(
    equation: JaxprEqn, makers: dict[int, JaxprEqn], call: Call
) -> Iterator[tuple[str, Location]]:
    """Where each array operand was computed, and where each ref was declared."""
    for var in equation.invars[:_MOST_OPERANDS]:
        if equations.is_ref(var.aval):
            for at in _declarations(var.aval, call):
                yield f"the {type_of(var.aval)} ref is declared here", at
        elif id(var) in makers and (made := call.inside(trail(makers[id(var)]))):
            yield f"the {type_of(var.aval)} operand comes from here", made[0]


def _declarations(aval: Any, call: Call) -> list[Location]:
    """The specs or scratch entries with the ref's shape, dtype and memory, if they are few."""
    wanted = tuple(aval.shape), str(aval.dtype)
    alike = [part for part in call.parts if (part.shape, part.dtype) == wanted]
    alike = [part for part in alike if part.memory == str(aval.memory_space or "")] or alike
    places = list(dict.fromkeys(part.location for part in alike))
    return places if len(places) <= 2 else []
