"""An index map cannot take the grid indices and the prefetched refs."""

from collections.abc import Iterator

from pallint.checks.grading import unsafe
from pallint.checks.helpers.wording import map_notes, setting_note, takes
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.definitions import heading, positional_parameters
from pallint.model.graph import ArityMismatch, Function
from pallint.model.model import Model
from pallint.phrases import counted


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        mismatch, function, launch = run.mismatch, run.function, run.launch
        if not (mismatch and function and launch) or run.grid is None:
            continue
        given = counted(len(run.grid), "grid index", "grid indices")
        notes = [setting_note(launch, "grid", "the grid")]
        if launch.prefetch:
            given += f" and {counted(launch.prefetch, 'prefetched ref')}"
            notes.append(
                setting_note(launch, "num_scalar_prefetch", "each map gets these refs too")
            )
        problem = takes(mismatch, "argument")
        if mismatch.bound_twice:
            problem = f"has `{mismatch.bound_twice}` bound by keyword"
        message = f"the index map {problem}, but is called with {given}"
        yield Report(
            heading(function), message, [*notes, *map_notes(run)], _fix(function, mismatch)
        )


def _fix(function: Function, mismatch: ArityMismatch) -> Fix | None:
    declared, parameters = function.node.params, positional_parameters(function)
    if mismatch.bound_twice or mismatch.given < mismatch.fewest or not declared.params:
        return None
    last = declared.params[-1]
    has_more = declared.kwonly_params or declared.star_kwarg or last.default or last.annotation
    if has_more or any(parameter.name.value == "_unused" for parameter in parameters):
        return None
    return unsafe("Accept the other arguments", function.site.at(last.name).append(", *_unused"))
