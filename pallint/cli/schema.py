"""`pallint schema`."""

import sys
from pathlib import Path

import click

from pallint.cli.streams import write

SCHEMAS = Path(__file__).parent.parent / "schemas"


@click.command()
@click.argument("name", type=click.Choice(["output", "settings"]))
def schema(name: str) -> None:
    """Print the JSON schema of the output or of the settings."""
    write(sys.stdout, (SCHEMAS / f"{name}.json").read_bytes())
