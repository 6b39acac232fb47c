"""Finds the equation that a backend rejected, and the lines that its operands came from."""

from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from . import jax_private
from .failures import inside, type_of
from .frames import user_locations
from .records import Location
from .state import Call

_MOST_OPERANDS = 3


def trail(equation: Any) -> tuple[Location, ...]:
    return user_locations(jax_private.equation_frames(equation))


def being_lowered(stack: Sequence[FrameType], call: Call) -> Any:
    """The innermost one that the user wrote. Those inside `jnp` functions have no user frame."""
    for frame in stack:
        equation = frame.f_locals.get("eqn")
        if jax_private.is_equation(equation) and inside(trail(equation), call):
            return equation
    return None


def signature(equation: Any) -> str:
    """Such as `dot_general(f32[8,128], f32[128,128])`."""
    name = equation.params["name"] if equation.primitive.name == "jit" else equation.primitive.name
    avals = [var.aval for var in equation.invars if hasattr(var.aval, "shape")]
    shaped = [aval for aval in avals if aval.shape] or avals
    return f"{name}({', '.join(map(type_of, shaped[:_MOST_OPERANDS]))})"


def walk(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax_private.inner_jaxprs(equation):
            yield from walk(inner)


def operand_origins(
    equation: Any, stack: Sequence[FrameType], call: Call
) -> tuple[tuple[str, Location], ...]:
    """Where each array operand was computed, and where each ref was declared."""
    frame = next(frame for frame in stack if frame.f_locals.get("eqn") is equation)
    siblings = getattr(frame.f_locals.get("jaxpr"), "eqns", ())
    makers = {id(var): sibling for sibling in siblings for var in sibling.outvars}
    found = []
    for var in equation.invars[:_MOST_OPERANDS]:
        if jax_private.is_ref(var.aval):
            declared = _declarations(var.aval, call)
            found += [(f"the {type_of(var.aval)} ref is declared here", at) for at in declared]
        elif id(var) in makers and (made := inside(trail(makers[id(var)]), call)):
            found.append((f"the {type_of(var.aval)} operand comes from here", made[0]))
    return tuple(found)


def _declarations(aval: Any, call: Call) -> list[Location]:
    """The one spec or scratch entry that has the ref's shape, dtype and memory, if only one has."""
    wanted = tuple(aval.shape), str(aval.dtype)
    alike = [part for part in call.parts if (part.shape, part.dtype) == wanted]
    alike = [part for part in alike if part.memory == str(aval.memory_space or "")] or alike
    places = list(dict.fromkeys(part.location for part in alike))
    return places if len(places) == 1 else []
