"""Finds the user's code behind an error of a launch, which JAX mostly raises deep inside itself."""

from collections.abc import Sequence
from dataclasses import replace
from types import FrameType

from ..compat import activity, equations
from ..compat.parameters import Params
from ..process import frames
from ..process.state import Call
from ..protocol import Failure, Stage, error_text
from . import failures, inline, operations, origins


def failure_of(error: Exception, stage: Stage, call: Call, params: Params | None = None) -> Failure:
    """Returns the located error. `params` are the launch's, if its kernel has been traced."""
    raised = frames.raised_through(error)
    stack = [frame for frame, _ in raised]
    text = error_text(error)
    subject, spec = activity.spec_in_work(stack, text, origins.origin) or ("pallas", None)
    trail = call.inside(frames.user_locations((frame.f_code, at) for frame, at in raised))
    # The innermost one that the user wrote. Those inside `jnp` functions have no user frame.
    in_work = activity.equations_in_work(stack)
    equation = next((each for each in in_work if call.inside(operations.trail(each))), None)
    if equation is not None:
        trail += call.inside(operations.trail(equation))
    if not trail or trail[0].column is None:  # JAX makes up frames from a verifier's location
        texts = [*activity.mlir_locations(failures.causes(error), stack), str(error)]
        named = next(filter(None, map(failures.locations_in_text, texts)), ())
        trail = call.inside(named) or trail
    failure = Failure(
        stage,
        text,
        trail,
        call.context(),
        subject,
        failures.traceback_tail(error),
        attempt=call.attempt.id if call.attempt else None,
        rule=failures.own_fault(error),
        is_deliberate=failures.is_deliberate(error),
    )
    if spec is not None:
        return _in_spec(failure, spec, stack, call)
    return inline.explain(operations.described(failure, equation, params, call), call)


def _in_spec(failure: Failure, spec: object, stack: Sequence[FrameType], call: Call) -> Failure:
    written = origins.origin(spec)
    related = [("the spec", written)] if written else []
    if failure.subject != "index map":
        return replace(failure, trail=(written,) if written else failure.trail)
    if not failure.trail and "integer scalars" in failure.text:
        jaxpr = activity.traced_jaxpr(stack)
        chain = map(operations.trail, equations.non_integer_chain(jaxpr) if jaxpr else ())
        for made in [*filter(None, chain)][-1:]:
            related += [("it stops being an int32 here", at) for at in call.inside(made)[:1]]
    function = frames.definition_of(getattr(spec, "index_map", None))
    return replace(failure, related=tuple(related), index_map=function)
