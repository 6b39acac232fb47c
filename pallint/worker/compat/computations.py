"""Watches compiled computations run, and lets them call back."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import callback, core
from jax._src.interpreters import mlir
from jax._src.named_sharding import UnspecifiedValue

from .jaxprs import opened

Execute = Callable[..., Sequence[Any]]


class _Watched:
    """JAX's dispatch in C++ goes round its own class of runner, but not round this one."""

    def __init__(self, runner: Any, execute: Execute) -> None:
        self._runner, self._execute = runner, execute

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        return self._execute(*arguments)


def keeping_jaxprs(lower: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `names.LOWER_COMPUTATION`, for `watching_runs`."""

    @functools.wraps(lower)
    def lowering(jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        computation = lower(jaxpr, *args, **kwargs)
        computation.pallint_jaxpr = jaxpr
        return computation

    return lowering


def watching_runs(
    wrap: Callable[[Any, Execute], Execute], compile_: Callable[..., Any]
) -> Callable[..., Any]:
    """Wraps `names.COMPILE_COMPUTATION`. `wrap` gets its jaxpr, and the function that runs it.

    That function's last arguments are the jaxpr's inputs. What `wrap` returns takes its place.
    """

    @functools.wraps(compile_)
    def compiling(computation: Any, *args: Any, **kwargs: Any) -> Any:
        executable = compile_(computation, *args, **kwargs)
        runner = executable.unsafe_call
        if not isinstance(runner, _Watched) and hasattr(computation, "pallint_jaxpr"):
            executable._unsafe_call = _Watched(runner, wrap(computation.pallint_jaxpr, runner))
        return executable

    return compiling


def offering_first(
    substitute: Callable[[Any], Execute | None], run: Callable[..., Any]
) -> Callable[..., Any]:
    """Wraps `names.RUN_JITTED`. `substitute` may run a jaxpr that needs only one device."""

    @functools.wraps(run)
    def running(*arguments: Any, **params: Any) -> Any:
        shardings = (*params["in_shardings"], *params["out_shardings"])
        is_placed = any(getattr(each, "_committed", False) for each in arguments)
        is_simple = all(isinstance(each, UnspecifiedValue) for each in shardings) and not is_placed
        is_simple &= not params["ctx_mesh"].axis_names and not any(params["donated_invars"])
        if is_simple and (execute := substitute(params["jaxpr"])):
            return execute(*arguments), None, None, []
        return run(*arguments, **params)

    return running


def sole_equation(body: Any) -> tuple[Any, list[int]] | None:
    """The one equation of a jaxpr on plain arrays, and the positions of its operands."""
    jaxpr = opened(body)
    if len(jaxpr.eqns) != 1 or list(jaxpr.outvars) != list((equation := jaxpr.eqns[0]).outvars):
        return None
    positions = {id(var): position for position, var in enumerate(jaxpr.invars)}
    avals = [atom.aval for atom in (*equation.invars, *equation.outvars)]
    are_plain = all(
        type(aval) is core.ShapedArray
        and isinstance(aval.dtype, np.dtype)
        and aval == core.ShapedArray(aval.shape, aval.dtype, weak_type=aval.weak_type)
        for aval in avals
    )
    if not are_plain or any(id(atom) not in positions for atom in equation.invars):
        return None
    return equation, [positions[id(atom)] for atom in equation.invars]


def lower_callback(
    context: Any,
    function: Callable[..., Sequence[Any]],
    nodes: Sequence[Any],
    avals: Sequence[Any],
    result_avals: Sequence[Any],
    mesh: Any,
) -> list[Any]:
    """Each device calls `function` with its row-major number in `mesh`, and NumPy arrays.

    JAX's public callbacks would copy the arrays back to a device that may be waiting for them.
    """
    scalar = core.ShapedArray((), jax.numpy.int32)
    numbering = mlir.lower_fun(
        lambda: jax.numpy.int32(jax.lax.axis_index(mesh.axis_names) if mesh else 0),
        multiple_results=False,
    )
    number = numbering(context.replace(avals_in=[], avals_out=[scalar]))
    operands = [scalar, *map(_plain, avals)]
    results = list(map(_plain, result_avals))
    made, _, _ = callback.emit_python_callback(
        context.replace(avals_in=operands, avals_out=results),
        lambda device, *arrays: tuple(function(int(device), *arrays)),
        None,
        [*number, *nodes],
        operands,
        results,
        has_side_effect=True,
        sharding=callback._callback_op_sharding(context.module_context.axis_context, None, results),
    )
    return list(made)


def _plain(aval: Any) -> Any:
    return core.ShapedArray(aval.shape, aval.dtype)
