"""Turns the records of a check into its result."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from pallint.errors import PallintError
from pallint.findings import FILE_START, Finding, Place
from pallint.target import NEWEST_JAX, Target, Version, format_version, parse_version
from pallint.trace.findings.api_errors import API_RULES
from pallint.trace.findings.blame import Records
from pallint.trace.findings.collect import Collector
from pallint.trace.findings.coverage import Coverage
from pallint.trace.findings.wording import detail, whole
from pallint.trace.options import LaunchCounts, TraceOptions, TraceResult
from pallint.trace.plan.outlines import Outlines
from pallint.trace.rows import Description
from pallint.worker.protocol import (
    OLDEST_TRACED_JAX,
    CheckedLaunch,
    CutShort,
    Failure,
    FilesImported,
    FoundProblem,
    HookMissing,
    Location,
    ProgramExited,
    ProgramStopped,
    SuiteFunction,
    WorkerStarted,
)


def result_of(
    log: Records, outlines: Outlines, options: TraceOptions, filenames: Sequence[str]
) -> TraceResult:
    """`filenames` are those whose launches should have been reached."""
    versions = {parse_version(each.jax_version) for each in log.of(WorkerStarted)}
    if versions and max(versions) < OLDEST_TRACED_JAX:
        installed, oldest = format_version(max(versions)), format_version(OLDEST_TRACED_JAX)
        warning = f"tracing needs jax {oldest} or newer; with {installed}, the code was only read"
        return TraceResult([], [], LaunchCounts(), [warning], [], is_only_read=True)
    collector = Collector(outlines, log.files)
    for failure in log.mistakes:
        collector.add_failure(failure, _fallback_place(failure, log, filenames))
    for found in log.of(FoundProblem):
        collector.add_problem(found)
    for ending in log.of(CutShort):
        collector.add_ending(ending)
    coverage = Coverage(log, outlines, options, filenames)
    findings = collector.findings(options.target.chips)
    if others := versions - {options.target.jax_version}:
        findings = [_on_another_jax(each, max(others), options.target) for each in findings]
    return TraceResult(
        [*findings, *coverage.notes()],
        log.files,
        coverage.counts,
        list(dict.fromkeys(_warnings(log))),
        [_described(each, log) for each in log.checked if each.description is not None],
        # Reading may have been for another release than the one that has lowered the lines.
        log.lowered_lines if versions == {options.target.jax_version} else frozenset(),
        idle_tests=log.idle_tests,
        test_files=frozenset(each.lines.filename for each in log.of(SuiteFunction)),
        imported=frozenset(name for each in log.of(FilesImported) for name in each.names),
        in_full=frozenset() if _has_ended_early(log) else coverage.files_in_full,
    )


def _on_another_jax(finding: Finding, installed: Version, target: Target) -> Finding:
    """A name that the installed release lacks may be right for the one that is checked for."""
    if finding.name not in API_RULES:
        return finding
    ran, wanted = format_version(installed), format_version(target.jax_version)
    return finding.with_notes(
        f"this ran on the installed jax {ran}; to trace with the project's {wanted}, "
        "choose its interpreter with `--python`"
    )


def _has_ended_early(log: Records) -> bool:
    """Whether a program, a test or an entry may have had more launches to make."""
    return (
        any(each.context is None and not log.is_guessed(each.attempt) for each in log.failures)
        or any(each.status for each in log.of(ProgramExited))
        or bool(log.of(ProgramStopped) or log.of(CutShort))
    )


def _described(launch: CheckedLaunch, log: Records) -> Description:
    own = (each.problem for each in log.of(FoundProblem) if each.context == launch.context)
    timelines = [
        {"rule": each.rule, "message": each.message, "events": [*map(asdict, each.timeline)]}
        for each in own
        if each.timeline
    ]
    return {**(launch.description or {}), "timelines": timelines}


def _fallback_place(failure: Failure, log: Records, filenames: Sequence[str]) -> Place:
    """Where to report an error that names no line of the user's."""
    trial = log.trial(failure.attempt)
    if trial and trial.place:
        return trial.place
    if trial and not (failure.trail or failure.context):
        entry = f"{trial.module.name}:{trial.call}"
        if (failure.cause or "").startswith("reference"):
            raise PallintError(f"the entry {entry!r}: {failure.text}")
        raise PallintError(f"cannot call the entry {entry!r}: {detail(failure.text)}")
    known = [*(at.filename for at in failure.trail), *filenames, *log.files]
    known += [test.lines.filename for test in log.of(SuiteFunction)]
    if failure.context is not None:
        return Place(failure.context.site.filename, FILE_START)
    if not known:
        raise PallintError(f"no launch was reached: {detail(failure.text)}")
    return Place(known[0], FILE_START)


def _warnings(log: Records) -> Iterator[str]:
    for version in (each.jax_version for each in log.of(WorkerStarted)):
        if parse_version(version) > NEWEST_JAX:
            newest = format_version(NEWEST_JAX)
            yield f"tracing supports jax up to {newest}; with {version}, some checks may not work"
    for lack in (each.what for each in log.of(HookMissing) if each.is_needed):
        yield f"a part of tracing does not work with this jax ({lack})"
    for failure in log.failures:
        is_derived = (trial := log.trial(failure.attempt)) is not None and trial.guess is not None
        if not (failure.context or failure.is_told or is_derived or log.is_mistake(failure)):
            where = "".join(f" at {_line(at)}" for at in failure.trail[:1])
            kind, _, message = whole(failure.text).partition(": ")
            yield f"{kind}{where} is put down to the lack of an accelerator: {message}"
    if log.of(ProgramStopped):
        yield "the program was stopped, so only its launches up to then were checked"
        return
    for status in (each.status for each in log.of(ProgramExited) if each.status):
        yield f"the program exited with status {status}"


def _line(at: Location) -> str:
    return f"{os.path.relpath(at.filename)}:{at.row}"
