"""The Python API. Only `run_entries` runs the checked code, and does so in child processes."""

import atexit
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple, TypedDict, Unpack

from pallint import findings as internal
from pallint import report
from pallint.errors import PallintError
from pallint.lint.deeper import Depth, settle, trace_options
from pallint.lint.outcome import check_inputs
from pallint.lint.workers import Worker
from pallint.project.discovery import Input, discover
from pallint.project.project import Choices, Project
from pallint.project.settings import OUTPUT_FORMATS, check_setting, parse_entries, parse_layer
from pallint.public import Finding, published
from pallint.source.loading import Documents, encode_text
from pallint.target import Backend
from pallint.trace.rows import Row

__all__ = [
    "Finding",
    "Options",
    "PallintError",
    "Row",
    "RunResult",
    "check_paths",
    "check_source",
    "render",
    "run_entries",
]

StrPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """Each means what the setting of the same name does."""

    select: Sequence[str] | None
    extend_select: Sequence[str] | None
    ignore: Sequence[str] | None
    target: Backend | None
    chip: str | Sequence[str] | None
    jax_version: str | None


class RunResult(NamedTuple):
    findings: list[Finding]  # each mistake once, as `pallint check` reports it
    rows: list[Row]  # for each entry or variant on each chip; the usable ones first, by least time
    summary: list[str]  # what was and was not checked, and any warnings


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
    return published(check_inputs(project, inputs, _worker_of(os.getpid()).run_all).findings)


def check_paths(
    paths: StrPath | Iterable[StrPath], *, isolated: bool = False, **options: Unpack[Options]
) -> list[Finding]:
    """The findings in files and folders, sorted. Writes no cache, and applies no baseline.

    Raises PallintError for a bad option, bad settings or a missing path.
    """
    project = _project(options, isolated)
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    inputs, _ = discover(project, [os.fspath(path) for path in listed])
    return published(check_inputs(project, inputs).findings)


def run_entries(
    entries: str | dict[str, str] | Iterable[str | dict[str, str]],
    *,
    equals: str | None = None,
    simulate: bool | None = None,
    prove_all: bool = False,
    compile: bool = False,
    variants: int | None = None,
    timeout: float | None = None,
    devices: int | None = None,
    python: StrPath | None = None,
    allow_writes: bool = False,
    isolated: bool = False,
    **options: Unpack[Options],
) -> RunResult:
    """Runs code: imports the entries' modules, and calls their functions.

    Each launch is traced, lowered and proved for the chips, without one. An entry may be a sweep,
    and a dict with `call` and `equals`. `equals` is the reference of those that name none.
    Raises PallintError for a bad entry, a bad option or bad settings, and if jax is missing.
    """
    from pallint.trace.session import trace_files

    listed = parse_entries([entries] if isinstance(entries, str | dict) else list(entries))
    if equals is not None:
        if not isinstance(equals, str):
            raise PallintError("`equals` must be text, such as 'pkg.module:reference'")
        listed = tuple((each, equals) if isinstance(each, str) else each for each in listed)
    for name, value in {"variants": variants, "timeout": timeout, "devices": devices}.items():
        if value is not None:
            check_setting(name, value)
    depth = Depth(
        compile=compile,
        simulate=simulate,
        timeout=timeout,
        devices=devices,
        variants=variants,
        prove_all=prove_all,
        allow_writes=allow_writes,
    )
    project = _project(options, isolated, os.fspath(python) if python else None)
    result = trace_files([], listed, trace_options(project, depth)._replace(inspect=True))
    outcome = settle(project, [result])
    summary = [*outcome.coverage_lines, *outcome.warnings]
    return RunResult(published(outcome.findings), list(result.rows), summary)


def render(
    findings: Sequence[Finding],
    output_format: Literal["full", "concise", "json", "sarif", "github"] = "full",
    source: str | None = None,
    filename: StrPath | None = None,
    verbose: bool = False,
) -> str:
    """The findings as `pallint check` prints them. Pass on what `check_source` was given."""
    if output_format not in OUTPUT_FORMATS:
        raise PallintError(f"the output format must be one of {', '.join(OUTPUT_FORMATS)}")
    unsaved = {} if source is None else {_path_of(filename): encode_text(source)}
    own = [internal.Finding(*each, **vars(each)) for each in findings]
    return report.render(own, output_format, Documents(unsaved), verbose=verbose)


def _path_of(filename: StrPath | None) -> str:
    return os.path.abspath(filename or "<source>")


def _project(options: Mapping[str, object], isolated: bool, python: str | None = None) -> Project:
    table = {key.replace("_", "-"): value for key, value in options.items() if value is not None}
    return Project(Choices(parse_layer(table), isolated=isolated, no_cache=True, python=python))


@cache
def _worker_of(process: int) -> Worker:
    """Returns a worker, which is kept for the next call. A process that forks gets its own."""
    worker = Worker()
    atexit.register(lambda: os.getpid() == process and worker.stop())
    return worker
