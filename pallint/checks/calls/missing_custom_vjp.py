"""`jax.grad` reaches a launch that has no custom derivative."""

from collections.abc import Iterator

from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.model.model import Model
from pallint.model.values import Value


def check(model: Model) -> Iterator[Report]:
    # `defvjp` and its kin can wrap a function in ways that the model does not follow.
    if model.mentions("custom_gradient", "linear_call", "stop_gradient"):
        return
    for launch in model.launches:
        transforms = launch.context.transforms
        gradients = [one for one in transforms if one.name in ("jax.grad", "jax.value_and_grad")]
        if not gradients or launch.operands is None or not launch.context.certain:
            continue
        is_custom = any(one.name.startswith("jax.custom_") for one in transforms)
        if not is_custom and any(map(_is_differentiated, launch.operands.values)):
            message = "a kernel cannot be differentiated in reverse without a `jax.custom_vjp`"
            yield Report(gradients[-1].site, message, [launch_note(launch)])


def _is_differentiated(value: Value) -> bool:
    term = value.term
    if term is None or value.kind in ("int", "bool"):
        return False
    is_arithmetic = term.op in ("+", "-", "*", "/")
    return term.op == "differentiated" or (
        is_arithmetic and any(map(_is_differentiated, term.operands))
    )
