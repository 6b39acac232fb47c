"""The static check of many files: from the cache where possible, else in workers."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pallint.lint.cache import Cache
from pallint.lint.jobs import FileResult, Job, refusal
from pallint.project.discovery import Input
from pallint.project.project import Project
from pallint.project.stamps import Stamp, stamp_of
from pallint.source.document import load_document, read_bytes
from pallint.source.relevance import mentions_pallas
from pallint.source.text import SourceError

Runner = Callable[[Sequence[Job]], list[FileResult]]


class Reading(NamedTuple):
    results: dict[str, FileResult]  # without the files that were skipped on the text test
    stamps: dict[str, Stamp]  # of every input on disk, from before it was read


def read_inputs(project: Project, inputs: Sequence[Input], runner: Runner | None = None) -> Reading:
    stamps = {each.filename: stamp_of(each.filename) for each in inputs if each.data is None}
    cache = Cache(project.cache_folder if stamps else None)
    results: dict[str, FileResult] = {}
    jobs: list[Job] = []
    for each in inputs:
        found = _look_up(project, each, cache, stamps.get(each.filename))
        if isinstance(found, Job):
            jobs.append(found)
        elif found:
            results[each.filename] = found
    if jobs:
        from pallint.lint.workers import run_jobs

        for job, result in zip(jobs, (runner or run_jobs)(jobs), strict=True):
            results[job.filename] = result
            if job.data is None:
                cache.put(job.filename, stamps[job.filename], _key(project, job), result)
    cache.save()
    return Reading(dict(sorted(results.items())), stamps)


def _look_up(
    project: Project, each: Input, cache: Cache, stamp: Stamp | None
) -> FileResult | Job | None:
    """A known result, the job that will give one, or None for a file that is not worth it."""
    entry = None if stamp is None else cache.get(each.filename, stamp)
    if not each.is_named and stamp is not None:
        try:
            is_relevant = entry.result is not None if entry else _is_relevant(each.filename)
        except SourceError as error:
            return refusal(each.filename, error)
        if not is_relevant:
            if entry is None:
                cache.put(each.filename, stamp)
            return None
    job = Job(each.filename, each.data, project.for_file(each.filename))
    return entry.result if entry and entry.key == _key(project, job) else job


def _is_relevant(filename: str) -> bool:
    data = read_bytes(filename)
    if filename.endswith(".ipynb"):
        try:
            data = load_document(filename, data).source.text.encode(errors="replace")
        except SourceError as error:
            # There is no telling what a damaged notebook holds.
            return b"pallas" in data or (error.rule == "syntax-error" and bool(data.strip()))
    return b"pallint:" in data or mentions_pallas(data)


def _key(project: Project, job: Job) -> str:
    """What a result rests on, besides the files that were read or looked for."""
    target, disabled, jax = job.settings
    imports = project.import_path(os.path.dirname(job.filename))
    return f"{target} {jax.is_chosen} {sorted(disabled)} {imports}"
