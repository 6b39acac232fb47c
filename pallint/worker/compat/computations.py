"""Watches compiled computations run, and lets them call back."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src import callback, core, dispatch
from jax._src.interpreters import mlir, pxla

Execute = Callable[..., Sequence[Any]]


class _Watched:
    """JAX's dispatch in C++ goes round its own class of runner, but not round this one."""

    def __init__(self, runner: Any, execute: Execute) -> None:
        self._runner, self._execute = runner, execute

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        return self._execute(*arguments)


def watch_runs(wrap: Callable[[Any, Execute], Execute | None]) -> None:
    """`wrap` gets the jaxpr of each computation that is compiled, and the function that runs it.

    That function's last arguments are the jaxpr's inputs. What `wrap` returns takes its place.
    """
    lower, compile_ = pxla.lower_sharding_computation, pxla.MeshComputation.compile

    @functools.wraps(lower)
    def lowering(jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        computation: Any = lower(jaxpr, *args, **kwargs)
        computation.pallint_jaxpr = jaxpr
        return computation

    @functools.wraps(compile_)
    def compiling(computation: Any, *args: Any, **kwargs: Any) -> Any:
        executable: Any = compile_(computation, *args, **kwargs)
        runner = executable.unsafe_call
        is_new = not isinstance(runner, _Watched) and hasattr(computation, "pallint_jaxpr")
        if is_new and (execute := wrap(computation.pallint_jaxpr, runner)):
            executable._unsafe_call = _Watched(runner, execute)
        return executable

    pxla.lower_sharding_computation = lowering
    pxla.MeshComputation.compile = compiling  # type: ignore[assignment,method-assign]


def watch_transfers(moved: Callable[[Any, Any], None]) -> None:
    """`moved` gets each value that `device_put` is given, and its result."""
    original = dispatch._batched_device_put_impl

    @functools.wraps(original)
    def transfer(*values: Any, **options: Any) -> Any:
        results = original(*values, **options)
        for value, result in zip(values, results, strict=True):
            moved(value, result)
        return results

    dispatch._batched_device_put_impl = transfer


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
