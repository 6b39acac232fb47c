"""The fix for a wrong `return_type` of `inline_mgpu`, from the value that its body returned."""

import ast

from pallint.findings import Edit, Fix
from pallint.trace.files import Files
from pallint.worker.protocol import Failure

_PARAMETERS = ("shape", "dtype", "layout")


def correction(failure: Failure, files: Files) -> Fix | None:
    if failure.correction is None or not failure.trail:
        return None
    parameter, value = failure.correction
    file = files[failure.trail[0].filename]
    call = file.node_at(failure.trail[0])
    if not isinstance(call, ast.Call) or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    arguments = dict(zip(_PARAMETERS, call.args, strict=False))
    arguments |= {each.arg: each.value for each in call.keywords if each.arg}
    if (argument := arguments.get(parameter)) is None:
        return None
    if (text := _spelled(parameter, value, argument, call)) is None:
        return None
    return Fix(
        "unsafe", f"Declare the {parameter} as `{text}`", (Edit(file.span_of(argument), text),)
    )


def _spelled(parameter: str, value: str, argument: ast.expr, call: ast.Call) -> str | None:
    """The value in the file's own names, so that no import is needed."""
    owner = ast.unparse(argument.value) if isinstance(argument, ast.Attribute) else ""
    if parameter == "shape":
        return value
    if parameter == "dtype":
        return f"{owner}.{value}" if owner in ("jnp", "jax.numpy") else None
    if owner.endswith("Layout"):
        return f"{owner}.{value}"
    module = ast.unparse(call.func.value) if isinstance(call.func, ast.Attribute) else None
    return module and f"{module}.Layout.{value}"
