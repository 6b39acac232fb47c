"""The static check of many files: from the cache where possible, else in workers."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple

from pallint.lint.cache import Cache
from pallint.lint.importers import Importers, awaits_a_launch
from pallint.lint.jobs import FileJob, FileResult
from pallint.lint.scans import is_relevant
from pallint.project.discovery import Input
from pallint.project.project import Project
from pallint.project.stamps import Stamp

Runner = Callable[[Sequence[FileJob]], list[FileResult]]


class Reading(NamedTuple):
    results: dict[str, FileResult]  # without the files that were skipped on the text test
    stamps: dict[str, Stamp]  # of every input on disk, from before it was read

    @property
    def has_files(self) -> bool:
        return bool(self.results or self.stamps)


def read_inputs(
    project: Project,
    inputs: Sequence[Input],
    runner: Runner | None = None,
    *,
    with_importers: bool = True,
) -> Reading:
    """Returns each file's result. A named file's includes what its importers find in it."""
    cache = Cache(project)
    stamps = {each.filename: cache.stamp_of(each.filename) for each in inputs if each.data is None}
    checked = [each for each in inputs if each.is_named or cache.scan(is_relevant, each)]
    jobs = {name: FileJob(name, data, project.for_file(name)) for name, _, data in checked}
    waiting = {each.filename for each in checked if with_importers and awaits_a_launch(each, cache)}
    if waiting:
        importers = Importers(project, waiting, {each.filename: each for each in inputs}, cache)
        _add_jobs(project, jobs, importers, waiting)
    results = _run(jobs.values(), cache, runner)
    cache.save()
    _hand_over(results, waiting)
    return Reading({name: results[name] for name, *_ in sorted(checked)}, stamps)


def _add_jobs(
    project: Project, jobs: dict[str, FileJob], importers: Importers, modules: set[str]
) -> None:
    """Adds a job for each importer, which sees the modules as given, saved or not."""
    for name in sorted(importers.of(*modules) - jobs.keys()):
        jobs[name] = FileJob(name, None, project.for_file(name))
    for module in modules:
        if (data := jobs[module].data) is not None:
            for name in importers.of(module):
                jobs[name] = jobs[name]._replace(unsaved={**jobs[name].unsaved, module: data})


def _run(jobs: Iterable[FileJob], cache: Cache, runner: Runner | None) -> dict[str, FileResult]:
    results, missing = {}, []
    for job in jobs:
        if result := cache.result_of(job):
            results[job.filename] = result
        else:
            missing.append(job)
    if missing:
        from pallint.lint.workers import run_jobs

        for job, result in zip(missing, (runner or run_jobs)(missing), strict=True):
            results[job.filename] = result
            cache.keep(job, result)
    return results


def _hand_over(results: dict[str, FileResult], modules: Container[str]) -> None:
    """Add to each module's result the findings in it that only another file has."""
    for importer, result in sorted(results.items()):
        for finding in result.findings:
            if (name := finding.place.filename) in modules and name != importer:
                own = results[name].findings
                if (finding.code, finding.place) not in [(each.code, each.place) for each in own]:
                    results[name] = results[name]._replace(findings=(*own, finding))
