"""Finds the equation that a backend rejected, and the lines that its operands came from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import FrameType
from typing import Any

import jax.numpy as jnp

from ..compat import equations, tracebacks
from ..entry_syntax import type_of
from ..hooks.backends import kernel_jaxprs
from ..hooks.frames import user_locations
from ..hooks.state import Call
from ..protocol import CapturedLaunch, Failure, Location

_MOST_OPERANDS = 3
_ARRANGING = frozenset({"broadcast_in_dim", "convert_element_type", "jit", "reshape", "squeeze"})


def trail(equation: Any) -> tuple[Location, ...]:
    return user_locations(tracebacks.source_frames(equation.source_info))


def being_lowered(stack: Sequence[FrameType], call: Call) -> Any:
    """The innermost one that the user wrote. Those inside `jnp` functions have no user frame."""
    for frame in stack:
        equation = frame.f_locals.get("eqn")
        if equations.is_equation(equation) and call.inside(trail(equation)):
            return equation
    return None


def described(failure: Failure, equation: Any, params: dict[str, Any], call: Call) -> Failure:
    """With the rejected operation and its operands. If it is None, that at the failure's place."""
    kernel = [each for jaxpr in kernel_jaxprs(params) for each in _walk(jaxpr)] if params else []
    if equation is None and failure.trail:
        start = _start(failure.trail[0])
        there = [each for each in kernel if [*map(_start, trail(each)[:1])] == [start]]
        equation = max(
            reversed(there), key=lambda e: e.primitive.name not in _ARRANGING, default=None
        )
    if equation is None or (equations.inner_jaxprs(equation) and equation.primitive.name != "jit"):
        return failure
    makers = {id(var): each for each in kernel for var in each.outvars}
    origins = tuple(_operand_origins(equation, makers, call))
    return replace(failure, operation=_signature(equation), related=failure.related + origins)


def at_largest(prefix: str, failure: Failure, launch: CapturedLaunch, call: Call) -> Failure:
    """The failure, placed at the kernel's largest operation whose name starts with `prefix`."""
    kernel = (each for jaxpr in kernel_jaxprs(launch.params) for each in _walk(jaxpr))
    named = [e for e in kernel if e.primitive.name.startswith(prefix) and call.inside(trail(e))]
    if not named:
        return failure
    largest = max(named, key=lambda e: sum(getattr(var.aval, "size", 0) for var in e.invars))
    placed = replace(failure, trail=call.inside(trail(largest)))
    return described(placed, largest, launch.params, call)


def first_non_integer(jaxpr: Any) -> tuple[Location, ...]:
    """Where a wrong result of an index map left the integers."""
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    makers = {id(var): each for each in getattr(jaxpr, "eqns", ()) for var in each.outvars}
    found: tuple[Location, ...] = ()
    candidates = getattr(jaxpr, "outvars", ())
    while wrong := [var for var in candidates if id(var) in makers and _is_wrong_index(var.aval)]:
        equation = makers[id(wrong[0])]
        found, candidates = trail(equation) or found, equation.invars
    return found


def _is_wrong_index(aval: Any) -> bool:
    return aval.dtype not in (jnp.int32, jnp.int64)


def _start(location: Location) -> tuple[str, int, int | None]:
    return location.filename, location.row, location.column


def _signature(equation: Any) -> str:
    """Such as `dot_general(f32[8,128], f32[128,128])`."""
    name = equation.params["name"] if equation.primitive.name == "jit" else equation.primitive.name
    avals = [var.aval for var in equation.invars if hasattr(var.aval, "shape")]
    shaped = [aval for aval in avals if aval.shape] or avals
    return f"{name}({', '.join(map(type_of, shaped[:_MOST_OPERANDS]))})"


def _walk(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in equations.inner_jaxprs(equation):
            yield from _walk(inner)


def _operand_origins(
    equation: Any, makers: dict[int, Any], call: Call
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
