"""An index map reads a loop variable after the loop has moved on."""

from collections.abc import Iterator

import libcst as cst

from pallint.checks.grading import unsafe
from pallint.checks.helpers.wording import launch_note
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.definitions import positional_parameters
from pallint.model.graph import Function, IndexMap
from pallint.model.model import Model
from pallint.names.variables import assigned_names, name_uses, target_names
from pallint.source.walk import walk


def check(model: Model) -> Iterator[Report]:
    for run in model.index_maps:
        function = run.function
        if function is None or run.launch is None or not run.stale_names:
            continue
        declared = function.node.params
        own = {
            one.name.value for one in (*positional_parameters(function), *declared.kwonly_params)
        }
        own |= assigned_names(function.node.body) | _comprehension_targets(function.node.body)
        for use in name_uses(function.node.body):
            if use.value in run.stale_names and use.value not in own:
                yield Report(
                    function.site.at(use),
                    f"every map made by this loop sees the last value of `{use.value}`",
                    [("the loop variable", run.stale_names[use.value]), launch_note(run.launch)],
                    _fix(run, function, use.value),
                )
                break


def _comprehension_targets(body: cst.CSTNode) -> set[str]:
    clauses = [node for node in walk(body) if type(node) is cst.CompFor]
    return {name for clause in clauses for name in target_names(clause.target)}


def _fix(run: IndexMap, function: Function, name: str) -> Fix | None:
    declared = function.node.params
    last = declared.star_arg if isinstance(declared.star_arg, cst.Param) else None
    last = last or (declared.params[-1] if declared.params else None)
    if last is None or last.annotation or declared.kwonly_params or declared.star_kwarg:
        return None
    end = function.site.at(last.default or last.name)
    return unsafe(f"Bind `{name}` as a default", end.append(f", {name}={name}"))
