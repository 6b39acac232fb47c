"""`pallint server`."""

import importlib.util

import click

from pallint.errors import PallintError


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # many clients pass it
def server() -> None:
    """Run the language server on standard input and output."""
    if importlib.util.find_spec("pygls") is None:
        raise PallintError("the language server needs pygls: pip install 'pallint[lsp]'")
    from pallint.server.features import serve

    serve()
