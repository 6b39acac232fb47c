"""`pallint run`."""

import os
import sys

import click

from pallint.cli.options import Output, output_options, project_options, run_options
from pallint.cli.reporting import accept_and_report, report
from pallint.cli.streams import progress_line, refuse_to_overwrite
from pallint.errors import PallintError
from pallint.lint.baseline import run_name
from pallint.lint.deeper import Depth, check_program
from pallint.project.project import Project
from pallint.source.loading import Documents


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", type=click.Path(), metavar="SCRIPT")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as in `python -m`.")
@click.option("--trace", is_flag=True, hidden=True, expose_value=False)
@click.option("--write-baseline", is_flag=True, help="Accept the findings into the baseline.")
@run_options
@project_options
@output_options
def run(
    program: str,
    arguments: tuple[str, ...],
    is_module: bool,
    write_baseline: bool,
    project: Project,
    depth: Depth,
    output: Output,
) -> None:
    """Run a script or a notebook, and check each of its launches.

    Options for pallint come before SCRIPT. The program's own output goes to standard error.
    """
    if not is_module and not os.path.isfile(program):
        problem = "is not a file" if os.path.exists(program) else "does not exist"
        raise PallintError(f"{program} {problem}")
    argv = ["-m", program, *arguments] if is_module else [program, *arguments]
    refuse_to_overwrite(output.output_file, [program])
    depth = depth._replace(is_gated=bool(output.fail_under))
    with progress_line() as progress:
        outcome = check_program(project, argv, depth, progress)
    if write_baseline:
        name = f"-m {program}" if is_module else os.path.relpath(program, project.root)
        this_run = run_name(f"run {name}", project, depth, arguments)
        code = accept_and_report(project, output, outcome, Documents(), this_run)
    else:
        code = report(project, output, outcome, Documents())
    # A program that was stopped has not passed.
    sys.exit(code or (128 + outcome.stopped_by if outcome.stopped_by else 0))
