"""Catches a kernel that is differentiated with no rule of its own, and lets the program go on."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..compat import activity, primitives
from ..compat.frames import location_of
from ..process.frames import is_user_file, stack, user_stack
from ..process.state import STATE
from ..process.tags import call_of
from ..protocol import Failure, Location, StandIn, error_text
from ..results import stand_ins


def guarded(primitive: Any, rule: Callable[..., Any] | None) -> Callable[..., Any]:
    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> Any:
        call = call_of(params)
        is_reverse = activity.is_for_reverse_mode(stack())
        trail = _transform_call()
        STATE.differentiating.update(trail)
        is_ours = call is not None and STATE.is_watching and not call.expects_error
        text = "the kernel is differentiated in reverse mode, which Pallas cannot do"
        try:
            if rule is None:
                raise NotImplementedError(f"no differentiation rule for {primitive.name}")
            if not (is_ours and is_reverse):
                return rule(primals, tangents, **params)
        except Exception as error:
            if not is_ours:
                raise
            if not is_reverse:
                text = f"Pallas cannot differentiate this kernel ({error_text(error)})"
        assert call is not None
        attempt = call.attempt.id if call.attempt else None
        failure = Failure("trace", text, trail, call.context(), attempt=attempt)
        cause = "inside-custom-vjp" if _is_inside_a_custom_rule() else None
        STATE.emit(replace(failure, rule="missing-custom-vjp", cause=cause))
        # The zeros of a gradient are symbolic, so another array has to tell of them.
        STATE.has_stood_in = STATE.trust.is_lineage_lost = True
        stand_ins.zeros((), bool, StandIn(call.site, "the launch has no derivative"))
        results = primitive.bind(*primals, **params)
        return results, [primitives.zero_tangent(result) for result in results]

    return jvp


def _is_inside_a_custom_rule() -> bool:
    """Whether `vjp` or its like was called from such a rule."""
    callers = itertools.dropwhile(lambda frame: not activity.differentiates(frame), stack())
    return any(map(activity.runs_a_custom_rule, callers))


def _transform_call() -> tuple[Location, ...]:
    """The user's line that called `grad` or its like."""
    has_passed_transform = False
    for frame in stack():
        has_passed_transform |= activity.differentiates(frame)
        if has_passed_transform and is_user_file(frame.f_code.co_filename):
            return (location_of(frame.f_code, frame.f_lasti),)
    return user_stack()[:1]
