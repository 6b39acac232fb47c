"""`pallint inspect`."""

import os
import shutil
import sys

import click

from pallint.cli.options import ENTRY, VARIANTS_HELP, WRITES_HELP, WithEntries, project_options
from pallint.cli.streams import (
    progress_line,
    refuse_to_overwrite,
    say,
    wants_color,
    write,
    write_file,
)
from pallint.errors import PallintError
from pallint.inspect.data import render_json
from pallint.inspect.page import render_page
from pallint.inspect.terminal import render_terminal
from pallint.lint.deeper import Depth, trace_options
from pallint.project.project import Project
from pallint.report.terminal import location, one_line
from pallint.trace.options import TraceResult, WrittenEntry

_STANDARD_OUTPUT = "-"
_FILE_WIDTH = 160


@click.command(cls=WithEntries, params=[ENTRY])
@click.argument("program", nargs=-1, type=click.Path(), metavar="[SCRIPT [-- ARGS]]")
@click.option(
    "--html",
    is_flag=False,
    flag_value=_STANDARD_OUTPUT,
    metavar="[FILE]",
    help="Make a web page with a slider that steps through the grid.",
)
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full")
@click.option("--output-file", "-o", type=click.Path(), help="Write to this file.")
@click.option("--color", type=click.Choice(["auto", "always", "never"]), default="auto")
@click.option("--compile", is_flag=True, help="Compile for the chip, and show its memory use.")
@click.option("--timeout", type=click.FloatRange(0, 1e6, min_open=True), metavar="SECONDS")
@click.option("--devices", type=click.IntRange(min=1), metavar="N")
@click.option("--variants", type=click.IntRange(min=1), metavar="N", help=VARIANTS_HELP)
@click.option("--allow-writes", is_flag=True, help=WRITES_HELP)
@project_options
def inspect(
    program: tuple[str, ...],
    entries: tuple[WrittenEntry, ...],
    html: str | None,
    output_format: str,
    output_file: str | None,
    color: str,
    compile: bool,
    timeout: float | None,
    devices: int | None,
    variants: int | None,
    allow_writes: bool,
    project: Project,
) -> None:
    """Show each launch of a script or an entry: its grid, blocks, memory and cost.

    An entry that ends in `for` clauses gives a table of its variants instead.
    """
    if html and html.endswith((".py", ".ipynb")):  # `--html script.py` must not overwrite it
        program, html = (html, *program), _STANDARD_OUTPUT
    if html and output_format == "json":
        raise PallintError("--html and --output-format json cannot be used together")
    destination = html if html not in (None, _STANDARD_OUTPUT) else output_file
    refuse_to_overwrite(destination, program[:1])
    depth = Depth(
        entries=entries,
        compile=compile,
        timeout=timeout,
        devices=devices,
        variants=variants,
        allow_writes=allow_writes,
    )
    result = _trace(project, program, depth)
    if html:
        text = render_page(result.launches, result.rows, result.remarks)
    elif output_format == "json":
        text = render_json(result.launches, result.rows)
    else:
        on_screen = not destination and sys.stdout.isatty()
        width = shutil.get_terminal_size().columns if on_screen else _FILE_WIDTH
        in_color = not destination and wants_color(sys.stdout, color)
        text = render_terminal(result.launches, width, in_color, result.rows)
    if destination:
        write_file(destination, text.encode(errors="backslashreplace"))
    else:
        write(sys.stdout, text)
    sys.exit(_remark_on(result))


def _trace(project: Project, program: tuple[str, ...], depth: Depth) -> TraceResult:
    from pallint.lint.notebook_run import run_notebook
    from pallint.trace.session import run_program, trace_files

    if bool(program) == bool(depth.entries):
        raise PallintError("give either a script or --entry")
    if program and not os.path.isfile(program[0]):
        raise PallintError(f"there is no file {program[0]}")
    script = os.path.abspath(program[0]) if program else None
    options = trace_options(project, depth, script)._replace(inspect=True)
    with progress_line() as progress:
        if script is None:
            return trace_files([], depth.entries, options, progress)
        if not script.endswith(".ipynb"):
            return run_program(program, options, progress)
        result = run_notebook(script, program[1:], options, progress)
    if result is None:
        raise PallintError(f"{program[0]} cannot be run; `pallint check` says why")
    return result


def _remark_on(result: TraceResult) -> int:
    """Mistakes are beside the point here, unless they leave nothing to show."""
    mistakes = [finding for finding in result.findings if finding.severity != "note"]
    for finding in mistakes:
        say(f"{location(finding.place)}: {finding.name}: {one_line(finding.message)}", "warning")
    for line in result.remarks:
        say(line)
    is_empty = not result.launches and not any(row.launches for row in result.rows)
    if is_empty:
        say("no launch was traced, so there is nothing to show", "warning")
    return int(bool(mistakes) and is_empty)
