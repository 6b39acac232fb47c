"""The static check of one file, as it runs in a worker."""

from collections.abc import Mapping
from typing import NamedTuple

from pallint.catalog.rules import rule
from pallint.findings import FILE_START, Finding, Place
from pallint.lint.suppressions import Suppression, find_suppressions
from pallint.project.jax_version import jax_version_for
from pallint.project.project import FileSettings
from pallint.source.loading import load_document
from pallint.source.text import SourceError


class FileJob(NamedTuple):
    filename: str
    data: bytes | None  # None to read the disk
    settings: FileSettings
    unsaved: Mapping[str, bytes] = {}  # modules to import in place of those on disk


class FileResult(NamedTuple):
    """Before suppressions are applied. Some findings may lie in a module that the file imports."""

    findings: tuple[Finding, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
    dependencies: tuple[str, ...] = ()
    is_repeatable: bool = True  # False if it may be down to the machine, and must not be cached


def _refusal(filename: str, error: SourceError) -> FileResult:
    finding = rule(error.rule).finding(Place(filename, error.span), error.message)
    return FileResult((finding,), is_repeatable=False)


def failure(filename: str, name: str, cause: str) -> FileResult:
    return _refusal(filename, SourceError(f"the file was not checked: {cause}", FILE_START, name))


def load_checks() -> None:
    """Import libcst and the rules, which is most of the time that one file takes."""
    run_job(FileJob("", b"", FileSettings()))


def run_job(job: FileJob) -> FileResult:
    try:
        return _check(job)
    except SourceError as error:
        return _refusal(job.filename, error)
    except RecursionError:
        return failure(job.filename, "limit-exceeded", "its code is nested too deeply")
    except MemoryError:
        return failure(job.filename, "limit-exceeded", "it needs more memory than there is")
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in libcst's parser is not an Exception
        return failure(job.filename, "internal-error", f"{type(error).__name__}: {error}")


def _check(job: FileJob) -> FileResult:
    from pallint.checks.runner import check_source

    document = load_document(job.filename, job.data)
    document.source.unsaved = job.unsaved
    target, selection, jax = job.settings
    target = target._replace(jax_version=jax_version_for(document, jax).version)
    result = check_source(document.source, target, selection.disabled)
    findings = tuple(map(document.localize, result.findings))
    return FileResult(findings, find_suppressions(document), tuple(result.dependencies))
