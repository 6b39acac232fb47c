"""Watches compiled computations run, and lets them call back."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import callback, core, dispatch
from jax._src.interpreters import mlir
from jax._src.named_sharding import UnspecifiedValue
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from .arrays import physical, storage_of
from .jaxprs import bodies, is_literal, opened, with_constants
from .primitives import FLAG, lower_zeros
from .roots import Rooted

Execute = Callable[..., Sequence[Any]]
_PICKING = ("slice", "dynamic_slice", "gather", "squeeze", "broadcast_in_dim")


class _Watched:
    """JAX's dispatch in C++ goes round its own class of runner, but not round this one."""

    def __init__(self, runner: Any, watcher: Callable[[], Any]) -> None:
        self._runner, self.pallint_watcher = runner, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)

    def __call__(self, *arguments: Any) -> Any:
        __tracebackhide__ = True  # pytest reads this
        return self.pallint_watcher().run(self._runner, *arguments)


class Discharged(NamedTuple):
    """A computation as JAX lowers it: with arrays in place of refs, and no unused arguments."""

    body: Any
    mutation: Any  # the refs that it closes over, and which of its results replace a ref's array
    kept: Sequence[int] = ()

    def inputs(self, arguments: Sequence[Any]) -> list[Any]:
        held = getattr(self.mutation, "in_mut", ())
        return inputs_of(self.body, [*(arguments[at] for at in self.kept), *held])

    def ends(self, arguments: Sequence[Any], results: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Returns what holds each input and output of `body`: None for a ref that is only read."""
        jaxpr, rest, inputs = opened(self.body), iter(results), self.inputs(arguments)
        places = getattr(self.mutation, "out_mut", [None] * len(results))
        return inputs, [
            next(rest) if at is None else None if var is jaxpr.invars[at] else inputs[at]
            for at, var in zip(places, jaxpr.outvars, strict=False)
        ]


def inputs_of(body: Any, arguments: Sequence[Any]) -> list[Any]:
    """Returns a run's arguments without the constants that JAX may pass first."""
    return list(arguments[len(arguments) - len(opened(body).invars) :])


_discharged: ContextVar[list[Discharged]] = ContextVar("discharged")


def noting_discharge(discharge: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a discharge of refs that tells `watching` what it has made."""

    @functools.wraps(discharge)
    def discharging(jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        body, _, mutation, *_ = outcome = discharge(jaxpr, *args, **kwargs)
        if body is not jaxpr:
            _discharged.get([]).append(Discharged(body, mutation))
        return outcome

    return discharging


def watching(watcher: Callable[..., Any], lower: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a lowering that gives each computation for the CPU a `watcher` of its jaxpr."""

    @functools.wraps(lower)
    def lowering(jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        # Since 0.12.2 the jaxpr comes pruned and discharged.
        noted = [Discharged(jaxpr, kwargs["mut"])] if "mut" in kwargs else []
        token = _discharged.set(noted)
        try:
            computation = lower(jaxpr, *args, **kwargs)
        finally:
            _discharged.reset(token)
        kept = sorted(computation.compile_args["kept_var_idx"]) if noted else ()
        discharged = [each._replace(kept=kept) for each in noted[:1]]
        if "cpu" in (kwargs.get("lowering_platforms") or ["cpu"]):
            computation.pallint_watcher = functools.cache(lambda: watcher(jaxpr, *discharged))
            computation.pallint_watcher()  # which tells its launches where they stand
        return computation

    return lowering


def running_watched(compile_: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a compilation whose executables hand each of their runs to the watcher's `run`."""

    @functools.wraps(compile_)
    def compiling(computation: Any, *args: Any, **kwargs: Any) -> Any:
        executable = compile_(computation, *args, **kwargs)
        runner = executable.unsafe_call
        if not isinstance(runner, _Watched) and hasattr(computation, "pallint_watcher"):
            executable._unsafe_call = _Watched(runner, computation.pallint_watcher)
        return executable

    return compiling


def watcher_of(stage: Any) -> Any:
    """That of a lowered or a compiled function, or None."""
    is_lowered = isinstance(stage, jax.stages.Lowered)
    holder = stage._lowering if is_lowered else getattr(stage._executable, "unsafe_call", None)
    return getattr(holder, "pallint_watcher", lambda: None)()


def contents(body: Any) -> tuple[list[Any], list[Any]]:
    """The equations of a jaxpr and of those in it, apart from kernels, and the arrays they hold."""
    held: list[Any] = []
    equations, waiting, seen = [], [body], set()
    while waiting:
        jaxpr, constants = with_constants(waiting.pop())
        held += constants
        if id(jaxpr) not in seen:
            seen.add(id(jaxpr))
            equations += jaxpr.eqns
            atoms = (*jaxpr.outvars, *(atom for each in jaxpr.eqns for atom in each.invars))
            held += [atom.val for atom in atoms if is_literal(atom)]
            waiting += [b for e in jaxpr.eqns if "interpret" not in e.params for b in bodies(e)]
    return equations, [each for each in held if storage_of(each) is not None]


def spans_devices(equation: Any) -> bool:
    return bool(equation.primitive.name == "shard_map" and equation.params["mesh"].size > 1)


class Outline(NamedTuple):
    """What bears on holes in a computation."""

    body: Any
    inputs: int
    empties: list[Any]  # the equations that make an array without contents
    rooted: Callable[[], Rooted]
    only_picks: bool  # it does nothing but index


def outline(body: Any, equations: Sequence[Any]) -> Outline:
    only_picks = all(each.primitive.name in _PICKING for each in equations)
    empties = list(filter(is_empty, equations))
    return Outline(
        body, len(opened(body).invars), empties, functools.cache(lambda: Rooted(body)), only_picks
    )


def is_empty(equation: Any) -> bool:
    return bool(equation.primitive.name == "empty")


def runs_an_export(equation: Any) -> bool:
    return bool(equation.primitive.name == "call_exported")


def await_callbacks() -> None:
    """Waits for them. An error in one is raised again where the program uses its result."""
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()  # type: ignore[no-untyped-call]


def forget_failed_callbacks() -> None:
    """Drops their errors, which JAX would raise again at the next barrier and on exit."""
    dispatch.runtime_tokens.clear()  # type: ignore[no-untyped-call]


def offering_first(
    substitute: Callable[[Any], Execute | None], run: Callable[..., Any]
) -> Callable[..., Any]:
    """Returns a dispatch that lets `substitute` run a jaxpr which needs only one device."""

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
    """Lowers a call of `function` with each device's number in `mesh`, and NumPy arrays.

    JAX's public callbacks would copy the arrays back to a device that may be waiting for them.
    """
    scalar = core.ShapedArray((), jax.numpy.int32)
    numbering = mlir.lower_fun(
        lambda: jax.numpy.int32(jax.lax.axis_index(mesh.axis_names) if mesh else 0),
        multiple_results=False,
    )
    number = numbering(context.replace(avals_in=[], avals_out=[scalar]))
    operands, results = [scalar, *map(physical, avals)], list(map(physical, result_avals))
    carried = list(map(_in_words, results))

    def answer(device: Any, *arrays: Any) -> tuple[Any, ...]:
        given = zip(function(int(device), *arrays), carried, strict=True)
        return tuple(np.ravel(each).view(aval.dtype).reshape(aval.shape) for each, aval in given)

    made, _, _ = callback.emit_python_callback(
        context.replace(avals_in=operands, avals_out=carried),
        answer,
        None,
        [*number, *nodes],
        operands,
        carried,
        has_side_effect=True,
        sharding=callback._callback_op_sharding(context.module_context.axis_context, None, carried),
    )
    return [
        node if words is aval else stablehlo.bitcast_convert(_type(aval), node)
        for node, words, aval in zip(made, carried, results, strict=True)
    ]


def lower_in_turn(context: Any, mesh: Any, lower: Callable[[], list[Any]]) -> list[Any]:
    """The results of `lower`, whose operations all devices reach in the same order.

    XLA runs independent operations in any order, apart from those that hold a collective. So they
    go into a branch, beside one with a collective that is never taken.
    """

    def flag(test: Callable[[Any], Any]) -> Any:
        function = mlir.lower_fun(lambda: test(jax.lax.axis_index(mesh.axis_names)), False)
        return function(context.replace(avals_in=[], avals_out=[FLAG]))[0]

    types = [_type(physical(each)) for each in context.avals_out]
    choice = stablehlo.IfOp(types, flag(lambda device: device != mesh.size))
    with ir.InsertionPoint(choice.true_branch.blocks.append()):
        stablehlo.return_(lower())
    with ir.InsertionPoint(choice.false_branch.blocks.append()):
        psum: Any = jax.lax.psum
        never = flag(lambda device: psum(device, mesh.axis_names) < 0)
        stablehlo.return_(lower_zeros(context, after=never))
    return list(choice.results)


def _in_words(aval: Any) -> Any:
    """Returns a 64-bit type as pairs of words: XLA's thread may lack `enable_x64`."""
    is_wide = aval.dtype.itemsize == 8 and aval.dtype.kind != "c"
    return core.ShapedArray((*aval.shape, 2), np.dtype(np.uint32)) if is_wide else aval


def _type(aval: Any) -> Any:
    return ir.RankedTensorType.get(aval.shape, mlir.dtype_to_ir_type(aval.dtype))
