"""Rewrites a kernel so that the result of each floating-point operation passes through a probe."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax._src import core
from jax._src.interpreters import mlir
from jax.extend.core import Jaxpr, JaxprEqn

from .equations import inner_jaxprs, is_ref, with_body
from .frames import is_jax_file

# It gets the equation, its result and its floating-point operands, and returns a new result.
Probe = Callable[[JaxprEqn, Any, Sequence[Any]], Any]

_probe_p: Any = core.Primitive("pallint_probe")
_probe_p.def_abstract_eval(lambda result, *_, function: result)
mlir.register_lowering(
    _probe_p,
    lambda context, *nodes, function: mlir.lower_fun(function, False)(context, *nodes),
    cacheable=False,
)


def probed(jaxpr: Jaxpr, probe: Probe) -> Jaxpr:
    equations = [new for equation in jaxpr.eqns for new in _with_probe(equation, probe)]
    changed: Jaxpr = jaxpr.replace(eqns=equations)  # type: ignore[no-untyped-call]
    return changed


def _with_probe(equation: JaxprEqn, probe: Probe) -> list[JaxprEqn]:
    if (inner := inner_jaxprs(equation)) and not _is_library_function(equation):
        for body in inner:
            equation = with_body(equation, body, probed(body, probe))
        return [equation]
    operands = [atom for atom in equation.invars if is_float(atom.aval)]
    if not operands or equation.effects or [is_float(v.aval) for v in equation.outvars] != [True]:
        return [equation]
    raw = core.Var(equation.outvars[0].aval)
    params = {"function": lambda result, *values: probe(equation, result, values)}
    probing = equation.replace(primitive=_probe_p, invars=[raw, *operands], params=params)
    return [equation.replace(outvars=[raw]), probing]


def _is_library_function(equation: JaxprEqn) -> bool:
    """JAX traces one of its own functions once, so the lines inside are its first caller's."""
    if equation.primitive.name != "jit":
        return False
    return is_jax_file(inner_jaxprs(equation)[0].debug_info.func_filename or "")


def is_float(aval: Any) -> bool:
    has_values = not is_ref(aval) and hasattr(aval, "dtype")
    return has_values and bool(jnp.issubdtype(aval.dtype, jnp.floating))
