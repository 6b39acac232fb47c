"""A call whose only effect is its result stands as a statement."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.edits import own_line, written_in
from pallint.checks.indexing import is_traced
from pallint.checks.report import Report, unsafe
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.source.site import Site


def check(model: Model) -> Iterator[Report]:
    conditions = {call.site for call in model.calls("pl.when")}
    hints = {call.site: call for call in model.calls("pl.multiple_of")}
    updates = {call.site for call in model.calls("op.scatter") if is_traced(call.value(0))}
    for use in model.calls("op.discard"):
        site = use.site
        if site in conditions:
            yield Report(
                site,
                "`pl.when(...)` does nothing until it decorates a function",
                fix=_decorate(site),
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
        elif site in updates:
            yield Report(
                site, "`.at[...]` on a loaded value returns a new array, and this drops it"
            )


def _decorate(site: Site) -> Fix | None:
    statement = own_line(site)
    following = site.source.line(site.span.end.row + 1)
    is_above_def = statement is not None and following.startswith(f"{statement.indent}def ")
    return unsafe("Add the `@`", site.prepend("@")) if is_above_def else None
