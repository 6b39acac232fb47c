"""The options that commands share. Each decorator hands its group over as one argument."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from pallint.catalog.chips import all_chips, chip
from pallint.catalog.rules import all_rules
from pallint.cli.streams import say
from pallint.errors import PallintError
from pallint.lint.deeper import Depth
from pallint.project.project import Choices, Project
from pallint.project.selection import require_known
from pallint.project.settings import OUTPUT_FORMATS, Layer
from pallint.target import BACKENDS, NEWEST_JAX, OLDEST_JAX, format_version, parse_version
from pallint.trace.options import DEFAULT_VARIANTS

Command = Callable[..., Any]
VARIANTS_HELP = f"How many variants of each sweep to check. Default: {DEFAULT_VARIANTS}."
WRITES_HELP = "Let your code change and delete files that were there before the run."
ENTRY = click.Option(
    ["--entry", "entries"],
    multiple=True,
    metavar="ENTRY",
    help="Trace this call, such as 'pkg.mod:fn(f32[256,128])'; may be repeated.",
)
_EQUALS = click.Option(
    ["--equals"],
    multiple=True,
    metavar="EXPRESSION",
    help="Hold the --entry before it to this reference, such as 'reference, atol=1e-3'.",
)


class Output(NamedTuple):
    output_format: str | None = None
    output_file: str | None = None
    color: str = "auto"
    statistics: bool = False
    quiet: bool = False
    verbose: bool = False
    exit_zero: bool = False
    baseline: str | None = None
    no_baseline: bool = False
    fail_under: float | None = None


class WithEntries(click.Command):
    """Adds `--equals`, and gives each to the `--entry` before it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.insert(self.params.index(ENTRY) + 1, _EQUALS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        given = {name: iter(ctx.params.pop(name) or ()) for name in ("entries", "equals")}
        entries: list[Any] = []
        for name in (each.name for each in order if not ctx.resilient_parsing):
            if name == "entries":
                entries.append(next(given[name]))
            elif name == "equals":
                if not entries or not isinstance(entries[-1], str):
                    raise click.UsageError("each --equals needs an --entry of its own before it")
                entries[-1] = entries[-1], next(given[name])
        ctx.params["entries"] = tuple(entries)
        return rest


def complete_rule(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    done, comma, start = start.rpartition(",")
    words = (word for rule in all_rules() for word in (rule.name, rule.code))
    return [done + comma + word for word in words if word.startswith(start)]


def _chip_names(spellings: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return tuple(chip(spelling).name for spelling in spellings)
    except PallintError as error:
        raise PallintError(f"--chip: {error}") from None


def _complete_chip(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    return [each.name for each in all_chips() if each.name.startswith(start.lower())]


def _list_option(name: str, help: str, **more: Any) -> click.Option:
    """Returns an option that may be repeated, or given once with commas."""

    def split(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> Any:
        items = (item.strip() for value in values for item in value.split(","))
        return tuple(filter(None, items)) if values else None

    return click.Option([name], multiple=True, callback=split, help=help, **more)


def _rules_option(name: str, help: str) -> click.Option:
    return _list_option(name, help, metavar="RULES", shell_complete=complete_rule)


def _group(
    argument: str, build: Callable[..., Any], *options: click.Option
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_group(**values: Any) -> Any:
            mine = {str(option.name): values.pop(str(option.name)) for option in options}
            given = {name: value for name, value in mine.items() if value is not None}
            return command(**values, **{argument: build(**given)})

        # The list that click's own decorators fill, last option first.
        vars(with_group).setdefault("__click_params__", []).extend(reversed(options))
        return with_group

    return decorate


def _project(**values: Any) -> Project:
    if values["isolated"] and "config" in values:
        raise PallintError("--config and --isolated cannot be used together")
    layer = Layer(**{name: values.pop(name) for name in Layer._fields if name in values})
    layer = layer._replace(chip=_chip_names(layer.chip))
    if layer.select == ():
        raise PallintError("--select names no rule; to check everything, leave it out")
    require_known((*(layer.select or ()), *layer.extend_select, *layer.ignore))
    if isinstance(version := values.pop("version", None), str):
        release = parse_version(version)
        layer = layer._replace(jax_version=release)
        if not OLDEST_JAX <= release <= NEWEST_JAX:
            known = f"{format_version(OLDEST_JAX)} to {format_version(NEWEST_JAX)}"
            say(f"pallint knows jax {known}, and takes {version} for the nearest", "warning")
    return Project(Choices(layer, **values))


project_options = _group(
    "project",
    _project,
    _rules_option("--select", "Report only these rules: names, codes or code prefixes."),
    _rules_option("--extend-select", "Report these rules too."),
    _rules_option("--ignore", "Do not report these rules."),
    click.Option(
        ["--target"],
        type=click.Choice(BACKENDS),
        help="The backend of launches whose source does not show one.",
    ),
    _list_option(
        "--chip",
        "The chips to check for. Default: v5e or h100.",
        metavar="NAMES",
        shell_complete=_complete_chip,
    ),
    click.Option(
        ["--jax-version", "version"],
        metavar="VERSION",
        help="The JAX release to check for. Default: the project's.",
    ),
    _list_option("--exclude", "Leave out these paths, in place of `exclude`.", metavar="PATTERNS"),
    _list_option("--extend-exclude", "Leave out these paths too.", metavar="PATTERNS"),
    click.Option(
        ["--force-exclude/--no-force-exclude"],
        default=None,
        help="Apply exclusions to paths named on the command line too.",
    ),
    click.Option(
        ["--respect-gitignore/--no-respect-gitignore"],
        default=None,
        help="Leave out what git ignores. On by default.",
    ),
    click.Option(["--config"], type=click.Path(), help="Read the settings from this TOML file."),
    click.Option(["--isolated"], is_flag=True, help="Read no settings file."),
    click.Option(
        ["--no-cache", "-n"], is_flag=True, envvar="PALLINT_NO_CACHE", help="Do not use the cache."
    ),
    click.Option(
        ["--cache-dir"],
        type=click.Path(),
        envvar="PALLINT_CACHE_DIR",
        help="Where the cache lives. Default: .pallint_cache in the project.",
    ),
    click.Option(
        ["--python"],
        type=click.Path(),
        help="The interpreter that runs your code. Default: the project's virtual environment.",
    ),
)

_DEPTH_OPTIONS = (
    click.Option(["--compile"], is_flag=True, help="Trace, then compile for the chip."),
    click.Option(
        ["--simulate/--no-simulate"],
        default=None,
        help="Compute every launch's results, however large, or none. By default, `run` computes "
        "those within a budget.",
    ),
    click.Option(
        ["--prove-all"],
        is_flag=True,
        help="Follow each launch to its end, however long that takes.",
    ),
    click.Option(
        ["--timeout"],
        type=click.FloatRange(0, 1e6, min_open=True),
        metavar="SECONDS",
        help="How long your code may run.",
    ),
    click.Option(
        ["--devices"],
        type=click.IntRange(min=1),
        metavar="N",
        help="How many devices your code sees. Default: 4.",
    ),
    click.Option(
        ["--show-cpu"],
        is_flag=True,
        help="Tell your code that the platform is a CPU. Launches are still checked for the chip.",
    ),
    click.Option(["--allow-writes"], is_flag=True, help=WRITES_HELP),
)
run_options = _group("depth", Depth, *_DEPTH_OPTIONS)
trace_options = _group(
    "depth",
    Depth,
    click.Option(["--trace"], is_flag=True, help="Import your code and trace its launches."),
    ENTRY,
    click.Option(["--variants"], type=click.IntRange(min=1), metavar="N", help=VARIANTS_HELP),
    *_DEPTH_OPTIONS,
)

output_options = _group(
    "output",
    Output,
    click.Option(
        ["--output-format"],
        type=click.Choice(OUTPUT_FORMATS),
        envvar="PALLINT_OUTPUT_FORMAT",
        help="Default: full.",
    ),
    click.Option(["--output-file", "-o"], type=click.Path(), help="Write the report to this file."),
    click.Option(
        ["--color"],
        type=click.Choice(["auto", "always", "never"]),
        help="Default: auto, which obeys NO_COLOR.",
    ),
    click.Option(["--statistics"], is_flag=True, help="Count the findings of each rule."),
    click.Option(["--quiet", "-q"], is_flag=True, help="Print the findings and nothing else."),
    click.Option(
        ["--verbose", "-v"], is_flag=True, help="Show every place that leads to a finding."
    ),
    click.Option(["--exit-zero"], is_flag=True, help="Exit with 0 even if there are findings."),
    click.Option(
        ["--fail-under"],
        type=click.FloatRange(0, 100),
        metavar="PERCENT",
        help="Exit with 1 if a smaller share of the launches was checked in full.",
    ),
    click.Option(["--baseline"], type=click.Path(), help="Hide the findings listed in this file."),
    click.Option(["--no-baseline"], is_flag=True, help="Show the findings of the baseline too."),
)


def path_arguments(command: Command) -> Command:
    """Adds `paths` and `stdin_filename`."""
    help = "The name of the file that standard input stands for."
    command = click.option("--stdin-filename", type=click.Path(), help=help)(command)
    return click.argument("paths", nargs=-1, type=click.Path(allow_dash=True))(command)
