"""The checks that run the user's code, merged with what reading finds."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from pallint.findings import Finding
from pallint.lint.outcome import Outcome
from pallint.lint.reading import Reading, read_inputs
from pallint.lint.sifting import sift, static_findings
from pallint.project.discovery import Input
from pallint.project.project import Project
from pallint.trace.options import DEFAULT_VARIANTS, Progress, TraceOptions


class Depth(NamedTuple):
    """How far past reading to go. Only the caller can ask for it, never the settings."""

    trace: bool = False
    entries: tuple[str, ...] = ()
    compile: bool = False
    simulate: bool = False
    timeout: float | None = None
    devices: int | None = None
    variants: int | None = None

    @property
    def runs_code(self) -> bool:
        return self.trace or self.compile or self.simulate or bool(self.entries)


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
        devices=depth.devices or settings.devices or 4,
        variants=depth.variants or settings.variants or DEFAULT_VARIANTS,
        compile=depth.compile,
        simulate=depth.simulate,
    )


def check_traced(
    project: Project, inputs: Sequence[Input], depth: Depth, progress: Progress = None
) -> Outcome:
    """Read `inputs`, then trace those that hold Python, in one go for each target."""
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
    findings = [finding for each in traced for finding in each.findings]
    warnings = [line for each in traced for line in each.warnings]
    warnings += [f"{name} was only read; `pallint run` traces a notebook" for name in notebooks]
    summary = "; ".join(each.summary for each in traced if each.summary)
    merged = _merged(project, reading, findings)
    return Outcome(merged, reading, summary, list(dict.fromkeys(warnings)))


def check_program(
    project: Project, argv: Sequence[str], depth: Depth, progress: Progress = None
) -> Outcome:
    """Run `[script, *args]` or `["-m", module, *args]`, and read the files of its launches."""
    from pallint.trace.session import run_program

    script = None if argv[0] == "-m" else os.path.abspath(argv[0])
    options = trace_options(project, depth, script)
    if script and script.endswith(".ipynb"):
        from pallint.lint.notebook_run import run_notebook

        result = run_notebook(script, argv[1:], options, progress)
    else:
        result = run_program(argv, options, progress)
    if result is None:
        return settle(project, (), (), script)
    outcome = settle(project, result.findings, result.files, script)
    return outcome._replace(summary=result.summary, warnings=result.warnings)


def settle(
    project: Project, traced: Sequence[Finding], files: Sequence[str], script: str | None = None
) -> Outcome:
    """The final findings of a program that ran, given the files that hold its launches."""
    names = {name for name in files if os.path.isfile(name) and not project.excludes(name)}
    inputs = [Input(name) for name in sorted(names | {script} if script else names)]
    reading = read_inputs(project, inputs, with_importers=False)
    return Outcome(_merged(project, reading, traced), reading)


def _merged(project: Project, reading: Reading, traced: Sequence[Finding]) -> list[Finding]:
    from pallint.trace.findings.merge import merge

    findings = merge(static_findings(reading.results), list(traced))
    return sift(project, findings, reading.results, reading.stamps)
