"""Looks into equations, and builds shorter jaxprs from them."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from jax._src import core
from jax.core import Tracer
from jax.extend.core import Jaxpr, JaxprEqn


def inner_jaxprs(equation: JaxprEqn) -> list[Jaxpr]:
    return list(core.jaxprs_in_params(equation.params))


def walk(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in inner_jaxprs(equation):
            yield from walk(inner)


def operation_name(equation: JaxprEqn) -> str | None:
    """That of the primitive or the `jnp` function. None for control flow."""
    if equation.primitive.name == "jit":
        return str(equation.params["name"])
    return None if inner_jaxprs(equation) else equation.primitive.name


def only_arranges(equation: JaxprEqn) -> bool:
    arranging = ("broadcast_in_dim", "convert_element_type", "jit", "reshape", "squeeze")
    return equation.primitive.name in arranging


def non_integer_chain(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """From an index map's wrong result back to the equation that left the integers."""
    makers = {id(var): each for each in jaxpr.eqns for var in each.outvars}
    atoms = jaxpr.outvars
    while wrong := [atom for atom in atoms if id(atom) in makers and not _is_index(atom.aval)]:
        yield (equation := makers[id(wrong[0])])
        atoms = equation.invars


def _is_index(aval: Any) -> bool:
    return aval.dtype in (jnp.int32, jnp.int64)


def _carried(jaxpr: Jaxpr) -> list[object]:
    """For each result of a loop's body, a parameter of its type."""
    return [next((v for v in jaxpr.invars if v.aval == out.aval), None) for out in jaxpr.outvars]


def can_truncate(jaxpr: Jaxpr) -> bool:
    return all(var is not None for var in _carried(jaxpr))


def truncated(jaxpr: Any, length: int, *last: JaxprEqn) -> Jaxpr:
    """The first equations of a jaxpr, then `last`. A result that is gone is a parameter instead."""
    equations = [*jaxpr.eqns[:length], *last]
    made = {id(var) for equation in equations for var in equation.outvars}
    results = zip(jaxpr.outvars, _carried(jaxpr), strict=True)
    outvars = [result if id(result) in made else parameter for result, parameter in results]
    shorter: Jaxpr = jaxpr.replace(eqns=equations, outvars=outvars)
    return shorter


def with_body(equation: JaxprEqn, old: Jaxpr, new: Jaxpr) -> JaxprEqn:
    """The equation with another jaxpr in place of one of its own."""

    def swapped(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(swapped, value))
        if value is old:
            return new
        return value.replace(jaxpr=new) if getattr(value, "jaxpr", None) is old else value

    params = {name: swapped(each) for name, each in equation.params.items()}
    changed: JaxprEqn = equation.replace(params=params)
    return changed


def is_ref(aval: object) -> bool:
    return hasattr(aval, "inner_aval")


def refs_used_in_tracing(equation: Any) -> list[Any]:
    """Returns the types of the refs of an equation that is not yet part of a jaxpr."""
    return [e.aval for e in equation.in_tracers if is_ref(e.aval)] if equation.effects else []


def type_of_whole_ref(value: Any) -> Any:
    """Returns None unless the value is a traced ref, and no part of one."""
    if type(value).__name__ == "TransformedRef":
        kinds = {type(each).__name__ for each in value.transforms}
        value = None if kinds & {"NDIndexer", "ExtractAliasedRef"} else value.ref
    return value.aval if isinstance(value, Tracer) and is_ref(value.aval) else None
