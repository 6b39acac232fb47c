"""The checks that run the user's code, merged with what reading finds."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from pallint.lint.outcome import Outcome
from pallint.lint.reading import Reading, read_inputs
from pallint.lint.sifting import sift, static_findings
from pallint.project.discovery import Input, discover
from pallint.project.project import Project
from pallint.trace.options import (
    DEFAULT_DEVICES,
    DEFAULT_VARIANTS,
    LaunchCounts,
    Progress,
    TraceOptions,
    TraceResult,
    WrittenEntry,
)


class Depth(NamedTuple):
    """How far past reading to go. Only the caller can ask for it, never the settings."""

    trace: bool = False
    entries: tuple[WrittenEntry, ...] = ()
    compile: bool = False
    simulate: bool | None = None
    timeout: float | None = None
    devices: int | None = None
    variants: int | None = None
    show_cpu: bool = False
    prove_all: bool = False
    allow_writes: bool = False
    is_gated: bool = False  # by --fail-under

    @property
    def runs_code(self) -> bool:
        return self.trace or self.compile or bool(self.simulate or self.entries)


def trace_options(project: Project, depth: Depth, filename: str | None = None) -> TraceOptions:
    """With the settings of `filename`, else with those of the working folder."""
    filename = os.path.abspath(filename or os.path.join(project.folder, "__main__.py"))
    folder = os.path.dirname(filename)
    settings = project.settings_in(folder)
    return TraceOptions(
        target=project.for_file(filename).target,
        root=project.root_of(folder),
        python=project.choices.python,
        timeout=depth.timeout or settings.timeout,
        devices=depth.devices or settings.devices or DEFAULT_DEVICES,
        variants=depth.variants or settings.variants or DEFAULT_VARIANTS,
        compile=depth.compile,
        simulate=depth.simulate,
        show_cpu=depth.show_cpu,
        prove_all=depth.prove_all,
        allow_writes=depth.allow_writes,
        is_gated=depth.is_gated,
        has_own_entries=bool(depth.entries),
    )


def check_traced(
    project: Project, inputs: Sequence[Input], depth: Depth, progress: Progress = None
) -> Outcome:
    """Read `inputs`, then trace those that hold Python, in one go for each target."""
    from pallint.lint.census import with_unreached
    from pallint.trace.session import trace_files

    reading = read_inputs(project, inputs)
    entries = depth.entries or project.settings.entries
    groups: dict[TraceOptions, list[str]] = {}
    notebooks = [name for name in reading.results if name.endswith(".ipynb")]
    for filename, result in reading.results.items():
        is_refused = any(
            each.name in ("syntax-error", "limit-exceeded") for each in result.findings
        )
        if filename not in notebooks and not is_refused:
            groups.setdefault(trace_options(project, depth, filename), []).append(filename)
    # The entries go with the working folder's group if there is one, else with the first.
    own = trace_options(project, depth)
    with_entries = own if own in groups else next(iter(groups), own)
    groups.setdefault(with_entries, [])
    traced = [
        trace_files(files, entries if options == with_entries else (), options, progress)
        for options, files in groups.items()
    ]
    traced[0] = with_unreached(traced[0], notebooks)
    outcome = _merged(project, reading, traced)
    unread = [f"{name} was only read; `pallint run` traces a notebook" for name in notebooks]
    return outcome._replace(warnings=[*outcome.warnings, *unread])


def check_program(
    project: Project, argv: Sequence[str], depth: Depth, progress: Progress = None
) -> Outcome:
    """Run `[script, *args]` or `["-m", module, *args]`, and read the files of its launches."""
    from pallint.lint.census import with_the_project
    from pallint.trace.session import run_program

    script = None if argv[0] == "-m" else os.path.abspath(argv[0])
    options = trace_options(project, depth, script)
    if script and script.endswith(".ipynb"):
        from pallint.lint.notebook_run import run_notebook

        result = run_notebook(script, argv[1:], options, progress)
    else:
        result = run_program(argv, options, progress)
    result = result and with_the_project(project, result, script, depth.is_gated)
    outcome = settle(project, [result] if result else [], script)
    return outcome._replace(stopped_by=result.stopped_by if result else None)


def settle(project: Project, traced: Sequence[TraceResult], script: str | None = None) -> Outcome:
    """The outcome of a program that ran: the files that hold its launches are read too."""
    files = (name for each in traced for name in each.files)
    names = {name for name in files if os.path.isfile(name) and not project.excludes(name)}
    inputs = [Input(name) for name in sorted(names | {script} if script else names)]
    if not script and any(each.is_only_read for each in traced):
        inputs = discover(project, [project.folder]).inputs  # no launch shows which files matter
    return _merged(project, read_inputs(project, inputs, with_importers=False), traced)


def _merged(project: Project, reading: Reading, traced: Sequence[TraceResult]) -> Outcome:
    from pallint.trace.findings.merge import merge
    from pallint.trace.findings.refuted import outside, unrefuted

    deeper = [finding for each in traced for finding in each.findings]
    lowered = [line for each in traced for line in each.lowered]
    idle_tests = [test for each in traced for test in each.idle_tests]
    findings = merge(static_findings(reading.results), deeper)
    # Refuted last: the comment that hides a false alarm is still of use to a plain check.
    sifted = sift(project, findings, reading.results, reading.stamps)
    reached = [each for each in sifted if each.tests]
    sifted = [each for each in sifted if not each.tests]
    return Outcome(
        outside(idle_tests, unrefuted(sifted, lowered, reading.results)),
        reading,
        LaunchCounts(*map(sum, zip(*(each.counts for each in traced), strict=True))),
        [line for each in traced for line in each.remarks],
        list(dict.fromkeys(line for each in traced for line in each.warnings)),
        traced_in_full=frozenset(name for each in traced for name in each.in_full),
        reached=reached,
        witness_tests=[test for each in traced for test in each.witness_tests],
    )
