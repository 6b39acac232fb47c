"""Runs the static checks on one source."""

import contextlib
import importlib
import pkgutil
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import cache
from types import ModuleType
from typing import NamedTuple

from pallint import checks
from pallint.catalog.rules import rule
from pallint.checks.helpers.provenance import expected_failures
from pallint.checks.report import Report
from pallint.findings import FILE_START, Finding, Related
from pallint.model.build import build_model, sketch_model
from pallint.model.model import Model
from pallint.source.site import Site
from pallint.source.sketch import SketchError, sketching
from pallint.source.text import Source, SourceError
from pallint.target import Target

Check = Callable[[Model], Iterable[Report]]


class StaticResult(NamedTuple):
    findings: list[Finding]  # some may lie in a module that the source imports
    dependencies: tuple[str, ...] = ()  # other files that were read, or looked for in vain


@cache
def _rule_files() -> dict[str, ModuleType]:
    """Each `checks/<family>/<rule_name>.py`, by rule name."""
    names = (info.name for info in pkgutil.walk_packages(checks.__path__, f"{checks.__name__}."))
    return {
        name.rpartition(".")[2].replace("_", "-"): importlib.import_module(name)
        for name in names
        if name.count(".") > 2 and ".helpers." not in name
    }


def static_checks() -> dict[str, Check]:
    return {name: file.check for name, file in _rule_files().items()}


@cache
def _about_the_api() -> frozenset[str]:
    return frozenset(name for name, file in _rule_files().items() if ".api." in file.__name__)


@cache
def declared_calls() -> frozenset[str]:
    """The calls that some rule wants to see, even in code that has nothing to do with a launch."""
    return frozenset(name for file in _rule_files().values() for name in getattr(file, "CALLS", ()))


def check_source(source: Source, target: Target, skip: Container[str] = ()) -> StaticResult:
    """The findings of every static rule not named in `skip`. Suppressions are not applied."""
    wanted = {name: check for name, check in static_checks().items() if name not in skip}
    # Most files have nothing to report, and a sketch shows that sooner than libcst's parse.
    with contextlib.suppress(SketchError):
        return check_sketch(source, target, wanted)
    return check_exactly(source, target, wanted)


def check_sketch(source: Source, target: Target, wanted: Mapping[str, Check]) -> StaticResult:
    """Raises SketchError if a rule objects to evaluated code. The API rules read the exact tree."""
    with sketching():
        model = sketch_model(source, target, declared_calls())
    return _run(model, wanted, sketching)


def check_exactly(source: Source, target: Target, wanted: Mapping[str, Check]) -> StaticResult:
    try:
        model = build_model(source, target, declared_calls())
    except SourceError as error:
        return StaticResult([rule(error.rule).finding(source.place(error.span), error.message)])
    return _run(model, wanted, contextlib.nullcontext)


def _run(
    model: Model,
    wanted: Mapping[str, Check],
    around_each: Callable[[], contextlib.AbstractContextManager[None]],
) -> StaticResult:
    findings: list[Finding] = []
    for name, check in wanted.items():
        try:
            with around_each():
                findings += _findings(name, check(model))
        except (RecursionError, SketchError):
            raise  # a limit of the file's or the sketch's, not a fault of the rule's
        except Exception as error:
            message = f"the rule {name} failed on this file: {type(error).__name__}: {error}"
            place = model.tree.source.place(FILE_START)
            findings.append(rule("internal-error").finding(place, message))
    return StaticResult(sorted(findings, key=lambda found: found.place[:2]), model.dependencies)


def _findings(name: str, reports: Iterable[Report]) -> Iterator[Finding]:
    """One finding for each place, however many calls reach it."""
    by_site: dict[Site, list[Report]] = {}
    for report in reports:
        by_site.setdefault(report.site, []).append(report)
    for same in by_site.values():
        report, *repeats = same
        # A test that expects an error does not expect JAX to lack a name.
        is_tested = "raises" in report.site.source.text.lower() and name not in _about_the_api()
        expected = expected_failures(report.site) if is_tested else set()
        if expected == {True}:
            continue
        fix = report.fix
        if fix and (True in expected or any(each.fix not in (None, fix) for each in repeats)):
            fix = fix._replace(applicability="unsafe")
        notes = {site: text for text, site in reversed(report.related) if site}
        notes.pop(report.site, None)
        yield (
            rule(name)
            .finding(
                report.site.place,
                report.message,
                severity=report.severity,
                cause=report.cause,
                backend=report.backend,
                help=report.help,
                related=tuple(Related(text, site.place) for site, text in reversed(notes.items())),
                fix=fix,
                label=report.label,
            )
            ._replace(replaces=tuple((old, at.place) for each in same for old, at in each.replaces))
        )
