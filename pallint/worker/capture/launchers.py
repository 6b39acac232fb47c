"""Wraps `pallas_call` and its kin, so that a kernel which fails to trace does not end the run."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace as changed
from typing import Any

import jax
from jax.export import is_symbolic_dim

from ..chip import backends
from ..compat import activity, options, parameters, tracebacks
from ..compat.frames import is_jax_file
from ..entry_syntax import type_of
from ..errors import failures, locating, origins
from ..process import expected_errors, reach
from ..process.frames import adopt, definition_of, stack, user_stack
from ..process.state import STATE, Call
from ..protocol import CheckedLaunch, FoundProblem, Problem, StandIn
from ..results import stand_ins

_BODY_NAMES = ("kernel", "body")
_OUTPUT_NAMES = ("out_shape", "out_type")


def watched(launcher: Callable[..., Any]) -> Callable[..., Any]:
    positional = list(inspect.signature(launcher).parameters)

    @functools.wraps(launcher)
    def launch(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if not STATE.is_watching or is_jax_file(caller.f_code.co_filename):
            return launcher(*args, **kwargs)
        if not user_stack(caller):
            adopt(caller.f_code.co_filename)
        if activity.is_inside_kernel(stack()) or not (callers := user_stack(caller)):
            return launcher(*args, **kwargs)
        arguments = {**dict(zip(positional, args, strict=False)), **kwargs}
        shown = parameters.backend_of_arguments(launcher, arguments)
        call = Call(
            callers[0],
            callers,
            backends.chosen(shown, backends.from_imports(caller.f_globals)),
            parts=[*origins.parts_of(arguments), *origins.items_of(arguments)],
        )
        return _Launch(call, arguments, launcher.__name__).built(lambda: launcher(*args, **kwargs))

    return launch


def new_call(call: Call) -> Call:
    """`call` as it is being made now, by the running code."""
    callers = user_stack()
    STATE.expected_errors += (expects_error := expected_errors.is_expected(callers))
    return changed(
        call,
        callers=callers,
        parts=list(call.parts),
        settings=options.local_options(),
        expects_error=expects_error,
        attempt=STATE.attempt,
    )


class _Launch:
    """What a launcher returned: a function of the operands, or a decorator for the kernel."""

    def __init__(self, call: Call, arguments: dict[str, Any], launcher_name: str) -> None:
        self._call, self._launcher_name = call, launcher_name
        self._outputs = next((arguments[n] for n in _OUTPUT_NAMES if n in arguments), None)
        self._body = next((arguments[n] for n in _BODY_NAMES if n in arguments), None)
        self._function: Any = None

    def __getattr__(self, name: str) -> Any:
        function = self.__dict__.get("_function")
        if not hasattr(function, name):
            raise AttributeError(f"a launch has no attribute {name!r}")
        return getattr(function, name)

    def built(self, build: Callable[[], Any]) -> "_Launch":
        self._call.kernel = definition_of(self._body)
        self._function = self._guarded(new_call(self._call), build, lambda: None)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_decorating = self._body is None and len(args) == 1 and callable(args[0])
        if is_decorating and self._launcher_name != "core_map":
            decorated = _Launch(changed(self._call), {"body": args[0]}, self._launcher_name)
            decorated._outputs = self._outputs
            return decorated.built(lambda: self._function and self._function(*args, **kwargs))
        if not STATE.is_watching and self._function is not None:
            return self._function(*args, **kwargs)
        call = new_call(self._call)
        reach.record_launch(call)
        if is_decorating:
            call.kernel = definition_of(args[0])
        else:
            operands = jax.tree.leaves(args)
            call.operands = tuple(map(type_of, operands))
            call.repeats_an_operand = len(set(map(id, operands))) < len(operands)
        _note_symbolic_shapes(call, (args, self._outputs))
        if self._function is None:
            return self._stand_in(call)
        return self._guarded(
            call, lambda: self._function(*args, **kwargs), lambda: self._stand_in(call)
        )

    @staticmethod
    def _guarded(call: Call, action: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        try:
            with STATE.calling(call), tracebacks.own_source_positions():
                return action()
        except Exception as error:
            if call.expects_error or failures.is_from_running(error):
                raise
            call.has_failed = True
            STATE.emit(locating.failure_of(error, "trace", call))
            STATE.emit(CheckedLaunch(call.context(), None))
        return otherwise()

    def _stand_in(self, call: Call) -> Any:
        STATE.has_stood_in = True
        stand_in = StandIn(call.site, stand_ins.REJECTED)
        outputs = tuple(self._outputs) if isinstance(self._outputs, list) else self._outputs
        if isinstance(outputs, tuple) and outputs and all(type(n) is int for n in outputs):
            return stand_ins.zeros(outputs, float, stand_in)  # a bare shape is itself the mistake
        if not jax.tree.leaves(outputs):  # so it would have changed refs, and nothing says which
            STATE.trust.is_lineage_lost = True
            stand_ins.zeros((), bool, stand_in)
        return jax.tree.map(functools.partial(_zeros, stand_in), outputs)


def _note_symbolic_shapes(call: Call, arrays: object) -> None:
    sizes = (size for each in jax.tree.leaves(arrays) for size in getattr(each, "shape", ()))
    if any(map(is_symbolic_dim, sizes)) and not call.expects_error:
        message = f"the launch was not checked for the symbolic shapes {', '.join(call.operands)}"
        problem = Problem("partial-check", message.rstrip(), cause="symbolic")
        STATE.emit(FoundProblem(problem, call.context()))


def _zeros(stand_in: StandIn, declared: Any) -> Any:
    try:
        return stand_ins.zeros(tuple(map(int, declared.shape)), declared.dtype, stand_in)
    except (AttributeError, TypeError, ValueError):
        return stand_ins.zeros((), float, stand_in)
