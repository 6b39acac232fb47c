"""A field of `CompilerParams` has a value that the compiler does not take."""

from collections.abc import Iterator

from pallint.checks.report import Report
from pallint.model.graph import Call
from pallint.model.model import Model
from pallint.model.values import Const, Unknown, int_of

CALLS = ("pltpu.CompilerParams", "pltriton.CompilerParams")


def check(model: Model) -> Iterator[Report]:
    for call in model.calls("pltpu.CompilerParams"):
        given = call.value("has_side_effects")
        if type(given) is Const and given.kind != "bool" and model.target.jax_version >= (0, 10, 2):
            problem = f"takes a bool or a `pltpu.SideEffectType`, not {given.value!r}"
            yield _report(call, "has_side_effects", problem, "Pass `True` or `False`.")
    for call in model.calls("pltriton.CompilerParams"):
        warps = int_of(call.value("num_warps"))
        if warps is not None and warps.bit_count() != 1 and call.context.certain:
            help = f"Pass {1 << max(warps, 1).bit_length()}."
            yield _report(call, "num_warps", f"must be a power of two, and is {warps}", help)


def _report(call: Call, field: str, problem: str, help: str) -> Report:
    origin = (call.value(field) or Unknown()).origin
    return Report(
        call.site_of(field), f"`{field}` {problem}", [("it comes from here", origin)], help=help
    )
