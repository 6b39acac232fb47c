"""`pallint fix`."""

import sys

import click

from pallint.cli import options
from pallint.cli.editing import apply_fixes, print_patch
from pallint.cli.request import Invocation
from pallint.cli.streams import refuse_to_overwrite
from pallint.lint.deeper import Depth
from pallint.project.project import Project


@click.command(cls=options.WithEntries)
@options.path_arguments
@click.option("--apply", is_flag=True, help="Write the fixes, then report what remains.")
@click.option("--unsafe", "--unsafe-fixes", is_flag=True, help="Include the fixes to review.")
@options.trace_options
@options.project_options
@options.output_options
def fix(
    paths: tuple[str, ...],
    stdin_filename: str | None,
    apply: bool,
    unsafe: bool,
    project: Project,
    depth: Depth,
    output: options.Output,
) -> None:
    """Print the fixes as a patch, or write them with --apply.

    With `-` and --apply, the fixed text goes to standard output.
    """
    depth = depth._replace(is_gated=bool(output.fail_under))
    request = Invocation(project, depth, paths, stdin_filename)
    refuse_to_overwrite(output.output_file, request.filenames)
    sys.exit((apply_fixes if apply else print_patch)(request, output, unsafe))
