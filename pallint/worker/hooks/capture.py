"""Takes each launch as the program is lowered for the CPU, and puts zeros in its place.

By then `vmap` and the other transformations have been applied, so the launch is the one that the
chip would get. A tag in its `metadata` leads back to the call that made it.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from ..compat import activity, names, parameters, primitives
from . import failures, locating, patching
from .checker import CHECKER, Pending
from .frames import stack, user_stack
from .launchers import new_call, stand_in_returned
from .state import STATE, Call

_TAG = "pallint_call"
_calls: list[Call] = []
# Launches that were traced but may never be lowered: unused results, another platform's branch.
_staged: dict[str, tuple[Call, Any, dict[str, Any], list[Any], Any]] = {}


def install() -> None:
    for primitive in names.LAUNCH_PRIMITIVES:
        patching.visit(primitive, _watch)
    patching.visit(names.CORE_MAP_PRIMITIVE, functools.partial(_tag_binds, is_launch=False))


def _watch(primitive: Any) -> None:
    _tag_binds(primitive, is_launch=True)
    primitives.wrap_cpu_lowering(primitive, functools.partial(_capturing, primitive))


def call_of(params: Mapping[str, Any]) -> Call | None:
    tag = parameters.tag_of(params, _TAG)
    return None if tag is None else _calls[int(tag)]


def _enclosing_mesh() -> Any:
    mesh = jax.sharding.get_abstract_mesh()
    return mesh if mesh.manual_axes else None


def _tag_binds(primitive: Any, is_launch: bool) -> None:
    original = primitive.bind

    def bind(*args: Any, **params: Any) -> Any:
        is_new = STATE.is_watching and not call_of(params)
        if not is_new or activity.is_inside_kernel(stack()) or (call := _current_call()) is None:
            return original(*args, **params)
        _calls.append(call)
        tag = str(len(_calls) - 1)
        avals = [jax.typeof(arg) for arg in args]
        if is_launch and not call.expects_error and all(map(_has_fixed_shape, avals)):
            _staged[tag] = call, primitive, params, avals, _enclosing_mesh()
        return original(*args, **parameters.with_tag(params, _TAG, tag))

    primitive.bind = bind


def _has_fixed_shape(aval: Any) -> bool:
    return hasattr(aval, "shape") and all(isinstance(size, int) for size in aval.shape)


def _current_call() -> Call | None:
    """A batching rule may launch anew, long after the user's call has returned."""
    if STATE.thread.call is not None:
        return STATE.thread.call
    callers = user_stack()
    return new_call(Call(callers[0], callers)) if callers else None


def _capturing(primitive: Any, original: Callable[..., Any]) -> Callable[..., Any]:
    def rule(context: Any, *nodes: Any, **params: Any) -> Any:
        call = call_of(params)
        if call is None or not STATE.is_watching:
            return original(context, *nodes, **params)
        _staged.pop(params["metadata"][_TAG], None)
        params = parameters.with_tag(params, _TAG, None)
        is_split = primitives.is_partitioned_automatically(context)
        avals = list(context.avals_in)
        pending = CHECKER.check(call, primitive, params, avals, _enclosing_mesh(), is_split)
        if STATE.is_abstract:
            return primitives.lower_zeros(context)
        is_stand_in = not params["interpret"]
        wanted = pending if pending and not (STATE.has_stand_in or is_split) else None
        if wanted or (is_stand_in and STATE.counts_stand_ins):
            _report_runs(context, nodes, wanted, is_stand_in)
        if is_stand_in:
            stand_in_returned(call)
            return primitives.lower_zeros(context)
        try:
            return original(context, *nodes, **params)
        except Exception as error:
            failures.mark_as_interpreted(error, locating.failure_of(error, "lower", call).trail)
            raise

    return rule


def _report_runs(
    context: Any, nodes: Sequence[Any], pending: Pending | None, is_stand_in: bool
) -> None:
    """Have the compiled program call back with the operands that the checks can use."""
    wanted = pending.wanted if pending else []

    def ran(*values: Any) -> None:
        STATE.stand_ins_run += is_stand_in
        if pending:
            pending.receive(values)

    def call_back(*operands: Any) -> list[Any]:
        jax.debug.callback(ran, *operands)
        return []

    avals = [context.avals_in[index] for index in wanted]
    narrowed = context.replace(avals_in=avals, avals_out=[])
    primitives.lower_function(call_back, narrowed, *(nodes[index] for index in wanted))


def check_staged() -> None:
    while _staged:
        staged = _staged.popitem()[1]
        if not staged[0].has_failed:
            CHECKER.check(*staged, is_split=False)


def finish() -> None:
    check_staged()
    CHECKER.finish()
