"""The Python API. It only reads: neither jax nor the checked code is imported."""

import atexit
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, TypedDict, Unpack

from pallint import report
from pallint.errors import PallintError
from pallint.findings import Finding
from pallint.lint.outcome import check_inputs
from pallint.lint.workers import Worker
from pallint.project.discovery import Input, discover
from pallint.project.project import Choices, Project
from pallint.project.settings import OUTPUT_FORMATS, parse_layer
from pallint.source.document import Documents, encode_text
from pallint.target import Backend

__all__ = ["Finding", "Options", "PallintError", "check_paths", "check_source", "render"]

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Each means what the setting of the same name does."""

    select: Sequence[str] | None
    extend_select: Sequence[str] | None
    ignore: Sequence[str] | None
    target: Backend | None
    chip: str | Sequence[str] | None
    jax_version: str | None


def check_source(
    source: str | bytes, filename: StrPath | None = None, **options: Unpack[Options]
) -> list[Finding]:
    """The findings in a module's text, sorted by position.

    With `filename`, the text is checked as that file would be: with its project's settings and
    the modules that it imports. Raises PallintError for a bad option.
    """
    project = _project(options, isolated=filename is None)
    data = encode_text(source) if isinstance(source, str) else source
    inputs = [Input(_path_of(filename), data=data)]
    return check_inputs(project, inputs, _worker_of(os.getpid()).run_all).findings


def check_paths(
    paths: StrPath | Iterable[StrPath], *, isolated: bool = False, **options: Unpack[Options]
) -> list[Finding]:
    """The findings in files and folders, sorted. Writes no cache, and applies no baseline.

    Raises PallintError for a bad option, bad settings or a missing path.
    """
    project = _project(options, isolated)
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    inputs, _ = discover(project, [os.fspath(path) for path in listed])
    return check_inputs(project, inputs).findings


def render(
    findings: Sequence[Finding],
    output_format: Literal["full", "concise", "json", "sarif", "github"] = "full",
    source: str | None = None,
    filename: StrPath | None = None,
) -> str:
    """The findings as `pallint check` prints them. Pass on what `check_source` was given."""
    if output_format not in OUTPUT_FORMATS:
        raise PallintError(f"the output format must be one of {', '.join(OUTPUT_FORMATS)}")
    unsaved = {} if source is None else {_path_of(filename): encode_text(source)}
    return report.render(findings, output_format, Documents(unsaved))


def _path_of(filename: StrPath | None) -> str:
    return os.path.abspath(filename or "<source>")


def _project(options: Mapping[str, object], isolated: bool) -> Project:
    table = {key.replace("_", "-"): value for key, value in options.items() if value is not None}
    return Project(Choices(parse_layer(table), isolated=isolated, no_cache=True))


@cache
def _worker_of(process: int) -> Worker:
    """Kept for the next call. A process that forks gets its own."""
    worker = Worker()
    atexit.register(lambda: os.getpid() == process and worker.stop())
    return worker
