"""Holds a module's uses of Pallas against the API history."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import libcst as cst

from pallint.catalog.history import Change, Status, history, keyword_change, name_change
from pallint.catalog.pallas import MODULES, is_within
from pallint.checks.helpers.upgrade.migrations import migrate_keyword, migrate_name
from pallint.checks.helpers.upgrade.practices import practices
from pallint.checks.helpers.upgrade.survey import Survey, survey
from pallint.checks.report import Report
from pallint.findings import Fix
from pallint.model.model import Model
from pallint.names.api_uses import ApiCall, Use
from pallint.names.bindings import ancestors
from pallint.names.guards import is_guarded, is_unevaluated
from pallint.source.site import Site
from pallint.source.syntax import SyntaxTree, once_per_tree
from pallint.target import Target, Version, format_version
from pallint.worker.conventions import BACKEND_NAMES, has_triton

TRITON = "pltriton"


class Drift(NamedTuple):
    site: Site
    subject: str
    change: Change
    migrate: Callable[[], Fix | None]
    covered: cst.CSTNode | None = None  # code whose old names this finding stands for


def drift_reports(model: Model, status: Status) -> Iterator[Report]:
    version = model.target.jax_version
    for drift in (*_drifts(model.tree, model.target), *_bare_gpu_calls(model)):
        # A removed name in an annotation that never runs breaks nothing.
        felt = "deprecated" if is_unevaluated(drift.site) else drift.change.status(version)
        if felt == status and not is_guarded(drift.site):
            message = _message(drift.subject, drift.change, version)
            cause = "triton" if drift.change.old == TRITON and status == "removed" else None
            help = _help(drift.change, version)
            yield Report(drift.site, message, fix=drift.migrate(), help=help, cause=cause)


def _bare_gpu_calls(model: Model) -> Iterator[Drift]:
    """The launches that only Triton could run, in a file where no import of it says so."""
    if has_triton(model.target.jax_version) or "triton" in model.imported_backends:
        return
    for launch in model.launches:
        call = launch.call
        is_bare = launch.launcher == "pl.pallas_call" and call.lacks("compiler_params")
        if is_bare and launch.backends and "tpu" not in launch.backends:
            site = call.site.at(getattr(call.site.node, "func", call.site.node))
            subject = f"{_subject(TRITON)}, which runs `pl.pallas_call` on a GPU,"
            yield Drift(site, subject, history().names[TRITON], lambda: None)


@once_per_tree
def _drifts(tree: SyntaxTree, target: Target) -> list[Drift]:
    found, version = survey(tree, target), target.jax_version
    keywords = [drift for use, call in found.calls for drift in _keywords(found, use, call)]
    covers = {drift.covered: drift.change.status(version) for drift in keywords if drift.covered}
    names = [
        drift
        for use in (*found.api.imports, *found.uses)
        if (drift := _name(found, use))
        and not any(covers.get(n) == drift.change.status(version) for _, n in ancestors(drift.site))
    ]
    # A module's deprecation is told once.
    told = [d for d in names if d.change.old in MODULES and d.change.status(version) != "removed"]
    names = [drift for drift in names if drift not in told[1:]]
    return [*names, *keywords, *(Drift(*practice) for practice in practices(found))]


def _name(found: Survey, use: Use) -> Drift | None:
    change = name_change(use.name, found.version)
    if change is None or any(is_within(use.name, name) for name in found.api.patched):
        return None
    site = use.part(change.old)
    if site is None:
        # The import is reported. What follows it here may have changed as well.
        renamed = change.new and change.new + use.name.removeprefix(change.old)
        return _name(found, use._replace(name=renamed)) if renamed else None
    subject = _subject(change.old)
    if change.experimental_only and use.is_short:
        subject, change = f"{subject} of `jax.pallas`", change._replace(gone_by=found.version)
    return Drift(site, subject, change, partial(migrate_name, found, use, site, change))


def _keywords(found: Survey, use: Use, call: ApiCall) -> Iterator[Drift]:
    for index, argument in enumerate(call.arguments):
        if argument.keyword:
            change = keyword_change(use.name, argument.keyword.value)
            subject = f"the keyword `{argument.keyword.value}` of `{use.name}`"
        else:
            changes = history().keywords.get(use.name, {}).values()
            change = next(
                (c for c in changes if c.position == index and call.positional(index)), None
            )
            subject = f"the positional `{change and change.old}` of `{use.name}`"
        if change and change.status(found.version):
            migrate = partial(migrate_keyword, found, call, argument, change)
            site = call.site.at(argument.keyword or argument.value)
            yield Drift(site, subject, change, migrate, argument if change.covers_value else None)


def _subject(name: str) -> str:
    backend = MODULES[name].backend if name in MODULES else None
    return f"the {BACKEND_NAMES[backend]} backend of Pallas" if backend else f"`{name}`"


def _message(subject: str, change: Change, version: Version) -> str:
    if change.deprecated and change.status(version) == "deprecated":
        end = f", and gone in {format_version(change.gone)}" if change.gone else ""
        return f"{subject} is deprecated since jax {format_version(change.deprecated)}{end}"
    if change.gone:
        return f"{subject} was removed in jax {format_version(change.gone)}"
    return f"{subject} is gone in jax {format_version(version)}"


def _help(change: Change, version: Version) -> str:
    if not (change.advice or change.new):
        return "pallint knows no direct replacement; see the Pallas changelog."
    advice = change.advice or f"Use `{change.new}`."
    if not has_triton(version) and re.search(r"pallas\.triton|pltriton", advice):
        return f"{advice} For Triton, also pin `jax<0.12.2`."
    return advice
