"""`pallint completion`."""

import sys

import click
from click.shell_completion import get_completion_class

from pallint.cli.streams import write


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell."""
    completer = get_completion_class(shell)
    assert completer
    script = completer(context.find_root().command, {}, "pallint", "_PALLINT_COMPLETE").source()
    write(sys.stdout, script)
