"""Holds a module's uses of Pallas against the API history."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import libcst as cst

from pallint.catalog.history import Change, Status, history, keyword_change, name_change
from pallint.catalog.pallas import is_within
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


class Drift(NamedTuple):
    site: Site
    subject: str
    change: Change
    migrate: Callable[[], Fix | None]
    covered: cst.CSTNode | None = None  # code whose old names this finding stands for


def drift_reports(model: Model, status: Status) -> Iterator[Report]:
    version = model.target.jax_version
    for drift in _drifts(model.tree, model.target):
        # A removed name in an annotation that never runs breaks nothing.
        felt = "deprecated" if is_unevaluated(drift.site) else drift.change.status(version)
        if felt == status and not is_guarded(drift.site):
            message = _message(drift.subject, drift.change, version)
            yield Report(drift.site, message, fix=drift.migrate(), help=_help(drift.change))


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
    subject = f"`{change.old}`"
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


def _message(subject: str, change: Change, version: Version) -> str:
    if change.deprecated and change.status(version) == "deprecated":
        end = f", and gone in {format_version(change.gone)}" if change.gone else ""
        return f"{subject} is deprecated since jax {format_version(change.deprecated)}{end}"
    if change.gone:
        return f"{subject} was removed in jax {format_version(change.gone)}"
    return f"{subject} is gone in jax {format_version(version)}"


def _help(change: Change) -> str:
    if change.advice or change.new:
        return change.advice or f"Use `{change.new}`."
    return "pallint knows no direct replacement; see the Pallas changelog."
