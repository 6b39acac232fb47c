"""The two ways to trace: run a program, or import files and call their functions."""

import os
from collections.abc import Sequence
from dataclasses import replace

from pallint.catalog.rules import rule
from pallint.errors import PallintError
from pallint.project.environment import find_python
from pallint.trace.files import Files
from pallint.trace.findings.blame import Records
from pallint.trace.findings.result import result_of
from pallint.trace.options import Progress, TraceOptions, TraceResult, WrittenEntry
from pallint.trace.plan.outlines import Outlines
from pallint.trace.plan.trials import TracePlan
from pallint.trace.run.process import run_workers
from pallint.trace.run.records import RecordReader
from pallint.trace.run.requests import requests_for
from pallint.trace.sweep.rounds import Sweeper
from pallint.worker.protocol import Fatal, NotebookScript, ProgramExited, ProgramStopped, Record


def run_program(
    argv: Sequence[str],
    options: TraceOptions,
    progress: Progress = None,
    notebook: NotebookScript | None = None,
) -> TraceResult:
    """Run `[script, *args]` or `["-m", module, *args]`, and check each launch that it makes."""
    python = find_python(options.python, options.root)
    scripts = [] if argv[0] == "-m" else [os.path.abspath(argv[0])]
    outlines = Outlines(Files(), options.target)
    records: list[Record] = []
    for request in requests_for(options, scripts):
        program = replace(request, argv=tuple(argv), notebook=notebook)
        records += run_workers(program, python, progress, lambda: [outlines[s] for s in scripts])
        if stop := next((each.signal for each in Records(records).of(ProgramStopped)), None):
            break
    log = Records(records)
    status = max((abs(each.status) for each in log.of(ProgramExited)), default=0)
    if status and not (log.checked or log.failures or stop):
        raise PallintError(f"`{' '.join(argv)}` exited with status {status} before any launch")
    result = result_of(log, outlines, options, sorted({*scripts, *log.files}))
    return result._replace(stopped_by=stop)


def read_records(folder: str, options: TraceOptions) -> TraceResult:
    """The result of workers that something else has started, as pytest does."""
    log = Records(RecordReader(folder).take())
    for fatal in log.of(Fatal):
        raise PallintError(fatal.reason)
    return result_of(log, Outlines(Files(), options.target), options, log.files)


def trace_files(
    files: Sequence[str],
    entries: Sequence[WrittenEntry],
    options: TraceOptions,
    progress: Progress = None,
) -> TraceResult:
    """Trace the entries, then derive calls for the launches in `files` that those miss."""
    python = find_python(options.python, options.root)
    filenames = [os.path.abspath(name) for name in files]
    outlines = Outlines(Files(), options.target)
    plan = TracePlan(outlines, options.root)
    jobs = plan.jobs(filenames, entries, options.has_own_entries)
    records: list[Record] = []
    user_files = [*filenames, *filter(None, (job.filename for job in jobs))]
    sweeper = Sweeper(plan, outlines, options, progress)
    for request in requests_for(options, user_files):
        records += (swept := sweeper.run(replace(request, jobs=jobs), python))
        if (left := plan.left_after(swept, jobs)) or not jobs:
            records += (plain := run_workers(replace(request, jobs=left), python, progress))
            sweeper.add_rows(request, plain)
    records = [record for record in records if not plan.is_beside_the_point(record)]
    result = result_of(Records(records, plan.trials), outlines, options, filenames)
    refused = [
        rule("trace-failed").finding(entry.place, f"this entry {entry.problem}", evidence="traced")
        for entry in plan.bad_entries
        if entry.place
    ]
    return sweeper.told_in(result._replace(findings=result.findings + refused))
