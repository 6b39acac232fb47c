"""A call whose only effect is its result stands as a statement."""

from collections.abc import Iterator

import libcst as cst

from pallint.catalog.pallas import PIPELINES
from pallint.checks.grading import unsafe
from pallint.checks.helpers.edits import own_line, written_in
from pallint.checks.helpers.indexing import is_traced
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.graph import Access, Array, Call
from pallint.model.model import Model
from pallint.source.site import Site

CALLS = ("pl.when", "pl.multiple_of")
_PURE = ("jnp.", "jax.nn.", "lax.dot", "pl.ds", "pl.multiple_of", "pl.program_id", "op.getitem")


def check(model: Model) -> Iterator[Report]:
    conditions = {call.site for call in model.calls("pl.when")}
    hints = {call.site: call for call in model.calls("pl.multiple_of")}
    updates = {call.site for call in model.calls("op.scatter") if is_traced(call.value(0))}
    launchers = {call.site: call for call in model.calls(*PIPELINES)}
    loops = {run.site: run for run in model.calls("op.fori")}
    for use in model.calls("op.discard"):
        site = use.site
        if site in conditions:
            yield Report(
                site,
                "`pl.when(...)` does nothing until it decorates a function",
                fix=_decorate(site),
                help="Write `@pl.when(...)` above the function that it is for.",
            )
        elif site in hints:
            first = written_in(hints[site], hints[site].item(0))
            is_name = first is not None and type(first.node) is cst.Name
            fix = (
                unsafe("Keep the result", site.prepend(f"{first.text} = "))
                if first and is_name
                else None
            )
            yield Report(
                site, "`pl.multiple_of` returns the marked value, and this drops it", fix=fix
            )
        elif site in launchers and launchers[site].item(0):
            message = f"`{launchers[site].name}` does nothing until its result is called"
            yield Report(site, message, help="Call the result with the pipeline's refs.")
        elif site in loops and _only_computes(loops[site]):
            yield Report(site, "`lax.fori_loop` returns the final carry, and this drops it")
        elif site in updates:
            yield Report(
                site, "`.at[...]` on a loaded value returns a new array, and this drops it"
            )


def _only_computes(loop: Call) -> bool:
    """Whether a loop in a kernel has no effect but its carry."""
    launch = loop.context.launch
    if launch is None or not launch.complete or type(loop.value(1)) is not Array:
        return False
    inside = (one for one in launch.events if any(g.site == loop.site for g in one.context.guards))
    return all(
        not one.writes if isinstance(one, Access) else one.name.startswith(_PURE) for one in inside
    )


def _decorate(site: Site) -> Fix | None:
    statement = own_line(site)
    following = site.source.line(site.span.end.row + 1)
    is_above_def = statement is not None and following.startswith(f"{statement.indent}def ")
    return unsafe("Add the `@`", site.prepend("@")) if is_above_def else None
