"""`pallint check`."""

import os
import sys

import click

from pallint.cli.options import (
    Output,
    WithEntries,
    output_options,
    path_arguments,
    project_options,
    trace_options,
)
from pallint.cli.reporting import accept_and_report, report
from pallint.cli.request import Invocation
from pallint.cli.streams import refuse_to_overwrite, write, write_file
from pallint.errors import PallintError
from pallint.lint.baseline import run_name
from pallint.lint.deeper import Depth
from pallint.lint.outcome import Outcome
from pallint.phrases import counted
from pallint.project.project import Project
from pallint.report.terminal import printable


@click.command(cls=WithEntries)
@path_arguments
@click.option("--fix", is_flag=True, help="Apply the safe fixes, then report what remains.")
@click.option("--unsafe", "--unsafe-fixes", is_flag=True, help="Apply the unsafe fixes too.")
@click.option("--diff", is_flag=True, help="Print the fixes as a patch, as `pallint fix` does.")
@click.option("--watch", "-w", is_flag=True, help="Check again whenever a file changes.")
@click.option("--add-ignore", is_flag=True, help="Add a suppression comment for each finding.")
@click.option("--write-baseline", is_flag=True, help="Accept the findings into the baseline.")
@click.option(
    "--write-tests",
    type=click.Path(),
    metavar="FILE",
    help="Write each difference from a reference to this new file, as a pytest test.",
)
@click.option("--show-settings", is_flag=True, help="Print the settings for the first path.")
@click.option("--show-files", is_flag=True, help="List the files that would be checked.")
@trace_options
@project_options
@output_options
def check(
    paths: tuple[str, ...],
    stdin_filename: str | None,
    project: Project,
    depth: Depth,
    output: Output,
    unsafe: bool,
    watch: bool,
    write_tests: str | None,
    **modes: bool,
) -> None:
    """Check files, folders and notebooks.

    PATHS defaults to the working folder, and `-` reads standard input. Your code is only read,
    unless you pass --trace, --entry, --compile or --simulate.
    """
    chosen = [f"--{name.replace('_', '-')}" for name, is_on in modes.items() if is_on]
    if len(chosen) > 1:
        raise PallintError(f"{' and '.join(sorted(chosen))} cannot be used together")
    mode = chosen[0] if chosen else None
    if write_tests and (mode or watch or not depth.runs_code):
        raise PallintError(f"--write-tests needs --trace or --entry, without {mode or '--watch'}")
    if write_tests and os.path.lexists(write_tests):
        raise PallintError(f"{write_tests} exists; name a new file for --write-tests")
    depth = depth._replace(is_gated=bool(output.fail_under))

    def once(project: Project) -> int:
        if mode == "--show-settings":
            return _show_settings(project, stdin_filename or (*paths, ".")[0])
        request = Invocation(project, depth, paths, stdin_filename)
        return _act(mode, request, output, unsafe, write_tests)

    if watch:
        from pallint.cli.watch import watch_paths

        if "-" in paths or stdin_filename or mode not in (None, "--fix", "--diff"):
            raise PallintError(f"--watch cannot be used with {mode or 'standard input'}")
        watch_paths(project, paths or ["."], once)
    else:
        sys.exit(once(project))


def _act(
    mode: str | None, request: Invocation, output: Output, unsafe: bool, tests: str | None
) -> int:
    refuse_to_overwrite(output.output_file, request.filenames)
    if mode is None:
        outcome = _with_tests(request.check(), tests)
        return report(request.project, output, outcome, request.documents())
    if mode == "--show-files":
        write(sys.stdout, "".join(f"{printable(each.filename)}\n" for each in request.inputs))
        return 0
    if mode == "--write-baseline":
        project, depth = request.project, request.depth
        run = run_name("check --trace" if depth.runs_code else "check", project, depth)
        return accept_and_report(project, output, request.check(), request.documents(), run)

    from pallint.cli import editing

    if mode == "--add-ignore":
        return editing.add_ignores(request, output)
    return (editing.apply_fixes if mode == "--fix" else editing.print_patch)(
        request, output, unsafe
    )


def _with_tests(outcome: Outcome, filename: str | None) -> Outcome:
    if not outcome.witness_tests:
        remarks = [f"there is no witness, so {filename} was not written"] if filename else []
    elif filename is None:
        remarks = ["`--write-tests FILE` turns each witness into a pytest test for the chip"]
    else:
        from pallint.trace.sweep.witness_tests import module_of_tests

        write_file(filename, module_of_tests(outcome.witness_tests).encode())
        remarks = [f"wrote {counted(len(outcome.witness_tests), 'test')} to {filename}"]
    return outcome._replace(remarks=[*outcome.remarks, *remarks])


def _show_settings(project: Project, path: str) -> int:
    from pallint.report.settings import render_settings

    write(sys.stdout, render_settings(project, os.path.abspath(path)))
    return 0
