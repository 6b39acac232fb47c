"""Takes each launch as the program is lowered for the CPU, and puts a callback in its place.

By then `vmap` and the other transformations have been applied, so the launch is the one that the
chip would get.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..callers import holes
from ..checking.checker import CHECKER
from ..checking.visits import Prepared
from ..compat import activity, computations, parameters, primitives
from ..errors import failures, locating
from ..process.frames import stack, user_stack
from ..process.state import STATE, Call
from ..process.tags import call_of, tagged, untagged
from ..protocol import StandIn
from ..results import stand_ins
from . import operands, runs
from .launchers import new_call
from .receivers import Receiver, Repeats

# Launches that were traced but may never be lowered: unused results, another platform's branch.
_staged: dict[Call, tuple[Any, dict[str, Any], list[Any], Any]] = {}
_abstract: list[Prepared] = []
_KEPT_LAUNCHES = 16
_NEVER_RUN = "the launch is traced but never run"
_SPLIT = "the launch is exported, or `shard_map` leaves some of its axes to XLA"
_UNCHECKED = "the launch is not checked here"


def _enclosing_mesh() -> Any:
    mesh = jax.sharding.get_abstract_mesh()
    return mesh if mesh.manual_axes else None


def tagging(original: Any, is_launch: bool) -> Callable[..., Any]:
    """Returns a `bind` that puts the user's call into the equation's parameters."""
    primitive = original.__self__

    def bind(*args: Any, **params: Any) -> Any:
        is_new = STATE.is_watching and not call_of(params)
        if not is_new or activity.is_inside_kernel(stack()) or (call := _current_call()) is None:
            return original(*args, **params)
        avals = [jax.typeof(arg) for arg in args]
        if is_launch and not call.expects_error and all(map(_has_fixed_shape, avals)):
            _staged[call] = primitive, params, avals, _enclosing_mesh()
        return original(*args, **tagged(params, call))

    return bind


def _has_fixed_shape(aval: Any) -> bool:
    return hasattr(aval, "shape") and all(isinstance(size, int) for size in aval.shape)


def _current_call() -> Call | None:
    """Returns the call in progress, or a new one if a batching rule launches long after it."""
    if STATE.thread.call is not None:
        return STATE.thread.call
    callers = user_stack()
    return new_call(Call(callers[0], callers)) if callers else None


def capturing(primitive: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        call = call_of(params)
        if call is None or not STATE.is_watching:
            return original(context, *nodes, **params)
        _staged.pop(call, None)
        params = untagged(params)
        is_split = primitives.is_partitioned_automatically(context)
        avals = list(context.avals_in)
        prepared = CHECKER.check(call, primitive, params, avals, _enclosing_mesh(), is_split)
        can_call_back = primitives.can_call_back(context)
        if prepared and not can_call_back:
            CHECKER.offer(operands.without_values(prepared, _SPLIT))
        elif prepared and STATE.is_abstract:
            _abstract.append(prepared)
        elif prepared and (results := _calling_back(context, nodes, prepared)) is not None:
            return results
        if STATE.is_abstract:
            return _stand_in(context, nodes, params)
        if not params["interpret"]:
            call.stand_in = StandIn(call.site, _UNCHECKED if can_call_back else _SPLIT)
            STATE.exported = call.stand_in if primitives.is_exported(context) else STATE.exported
            return _stand_in(context, nodes, params)
        try:
            return original(context, *nodes, **params)
        except Exception as error:
            failures.mark_as_interpreted(error, locating.failure_of(error, "lower", call).trail)
            raise

    return rule


def _stand_in(
    context: Any, nodes: Sequence[Any], params: dict[str, Any], after: Any = None
) -> list[Any]:
    """Returns zeros for a launch's results, but an aliased output keeps its input."""
    kept = {result: nodes[operand] for operand, result in parameters.aliases(params)}
    return primitives.lower_zeros(context, kept, after)


def _calling_back(context: Any, nodes: Sequence[Any], prepared: Prepared) -> list[Any] | None:
    """The launch's results, or None if the user's own interpreter is to compute them."""
    receiver, launch = Receiver(prepared, context.avals_out), prepared.launch
    given = [nodes[index] for index in receiver.wanted]
    avals = [context.avals_in[index] for index in receiver.wanted]
    result_avals = context.avals_out if receiver.gives_results else [primitives.FLAG]
    call_back = functools.partial(
        computations.lower_callback, context, receiver, given, avals, result_avals, launch.mesh
    )
    if receiver.gives_results and getattr(launch.mesh, "size", 1) > 1:
        return computations.lower_in_turn(context, launch.mesh, call_back)
    made = call_back()
    if launch.params["interpret"]:
        return None
    return made if receiver.gives_results else _stand_in(context, nodes, launch.params, *made)


def _counting(original: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a rule that counts how often a made-up array is asked for."""

    def rule(context: Any, node: Any, stand_in: StandIn | None) -> Any:
        if stand_in and not STATE.is_abstract and primitives.can_call_back(context):
            mesh = _enclosing_mesh()
            computations.lower_callback(context, Repeats(stand_in), [], [], [primitives.FLAG], mesh)
        return original(context, node, stand_in=stand_in)

    return rule


primitives.wrap_cpu_lowering(stand_ins.MADE_UP, _counting)


@functools.lru_cache(_KEPT_LAUNCHES)
def without_xla(body: Any) -> computations.Execute | None:
    """Returns a function that runs a computation which is just one launch, or None for another."""
    if (found := computations.sole_equation(body)) is None:
        return None
    (equation, positions), call = found, call_of(found[0].params)
    if not call or equation.params["interpret"] or not STATE.is_watching:
        return None
    _staged.pop(call, None)
    params = untagged(equation.params)
    avals, result_avals = ([v.aval for v in each] for each in (equation.invars, equation.outvars))
    prepared = CHECKER.check(call, equation.primitive, params, avals, None, is_split=False)
    if prepared is None:
        return None
    receiver = Receiver(prepared, result_avals)

    def execute(*arguments: Any) -> Any:
        given = [arguments[position] for position in positions]
        with STATE.standing_aside():
            wanted = [np.asarray(given[index], avals[index].dtype) for index in receiver.wanted]
        results = receiver(0, *wanted)
        if not receiver.gives_results:
            results = stand_ins.arrays_for(params, result_avals, given)
        return jax.device_put(list(results))

    return functools.partial(runs.Computation(body).run, execute)


def check_abstractly(function: Callable[[], Any]) -> None:
    """Check the launches of a function without running it."""
    STATE.is_abstract = True
    try:
        traced = jax.jit(function).trace()
        traced.lower()
        STATE.is_abstract = False
        for visit in operands.of_abstract_call(traced.jaxpr, _abstract):
            CHECKER.offer(visit)
    finally:
        STATE.is_abstract = False
        _abstract.clear()


def flush() -> None:
    """Check whatever still waits to be lowered, or for its operands."""
    while _staged:
        call, staged = _staged.popitem()
        # `grad` traces the plain form of a `custom_vjp` for its shapes, and runs the other.
        if not call.has_failed and not CHECKER.has_run(call, staged[2]):
            call.is_dropped = True
            CHECKER.check(call, *staged, is_split=False)
    for prepared in CHECKER.unvisited():
        like = CHECKER.run_like(prepared) if prepared.call.is_dropped else None
        shards = dict(enumerate(like.tables)) if like else {}
        CHECKER.offer(operands.visit_with(prepared, shards, _NEVER_RUN))
    CHECKER.work_off()
    CHECKER.await_proofs()
    holes.settle(CHECKER.take_visits())
    CHECKER.lately_run.clear()
