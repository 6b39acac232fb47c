"""The command line: arguments in, exit code out."""

import atexit
import gc
import importlib
import os
import signal
import sys
from typing import Any

import click

from pallint import __version__
from pallint.cli.streams import prepare_streams, say
from pallint.errors import PallintError

COMMANDS = ("check", "fix", "run", "explain", "inspect", "server", "schema", "completion")


class _Commands(click.Group):
    """Imports `pallint.cli.<name>` only when its command is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            ctx.exit(130)
        except (PallintError, OSError) as error:
            say(str(error), "error")
        except Exception as error:
            if os.environ.get("PALLINT_DEBUG"):
                raise
            say(f"this is a bug in pallint: {type(error).__name__}: {error}", "error")
            say("Set PALLINT_DEBUG=1 to see the traceback.")
        ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="pallint %(version)s")
def pallint() -> None:
    """Find mistakes in JAX Pallas kernels without an accelerator."""


def main() -> None:
    prepare_streams()
    # As an exception, it lets child processes and temporary files be cleaned up.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make many objects and no garbage, and there is no need to look for any on exit.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    pallint(prog_name="pallint")
