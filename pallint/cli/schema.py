"""`pallint schema`."""

import json
import sys
from pathlib import Path

import click

from pallint.catalog.chips import all_chips
from pallint.cli.streams import write

SCHEMAS = Path(__file__).parent.parent / "schemas"


@click.command()
@click.argument("name", type=click.Choice(["output", "settings"]))
def schema(name: str) -> None:
    """Print the JSON schema of the output or of the settings."""
    document = json.loads((SCHEMAS / f"{name}.json").read_bytes())
    if name == "settings":
        document["definitions"]["chip-name"]["examples"] = [each.name for each in all_chips()]
    write(sys.stdout, f"{json.dumps(document, indent=2)}\n".encode())
