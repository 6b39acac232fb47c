"""Looks into equations, and builds shorter jaxprs from them."""

from typing import Any

from jax._src import (
    core,
)


def is_equation(value: object) -> bool:
    return isinstance(value, core.JaxprEqn)


def inner_jaxprs(equation: Any) -> list[Any]:
    return list(core.jaxprs_in_params(equation.params))


def _carried(jaxpr: Any) -> list[Any]:
    """For each result of a loop's body, a parameter of its type."""
    return [next((v for v in jaxpr.invars if v.aval == out.aval), None) for out in jaxpr.outvars]


def can_truncate(jaxpr: Any) -> bool:
    return all(var is not None for var in _carried(jaxpr))


def truncated(jaxpr: Any, length: int, *last: Any) -> Any:
    """The first equations of a jaxpr, then `last`. A result that is gone is a parameter instead."""
    equations = [*jaxpr.eqns[:length], *last]
    made = {id(var) for equation in equations for var in equation.outvars}
    results = zip(jaxpr.outvars, _carried(jaxpr), strict=True)
    return jaxpr.replace(eqns=equations, outvars=[a if id(a) in made else b for a, b in results])


def with_body(equation: Any, old: Any, new: Any) -> Any:
    """The equation with another jaxpr in place of one of its own."""

    def swapped(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(swapped, value))
        if value is old:
            return new
        return value.replace(jaxpr=new) if getattr(value, "jaxpr", None) is old else value

    return equation.replace(params={name: swapped(each) for name, each in equation.params.items()})


def is_ref(aval: object) -> bool:
    return hasattr(aval, "inner_aval")
