"""The error that stops a whole command."""


class PallintError(Exception):
    """pallint cannot do its job. The message names the cause; the command exits with 2."""
