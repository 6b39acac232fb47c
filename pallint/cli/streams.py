"""Standard output and standard error, which may be closed, full or short of characters."""

import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

import click

from pallint.errors import PallintError
from pallint.report.terminal import SEVERITY_COLORS, one_line, printable_lines


def prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the caller
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def wants_color(stream: TextIO, choice: str = "auto") -> bool:
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR"):
        return False
    if any(
        os.environ.get(name, "0") not in ("", "0") for name in ("FORCE_COLOR", "CLICOLOR_FORCE")
    ):
        return True
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def write(stream: TextIO, content: str | bytes) -> None:
    """Writes text. A reader that has gone, as `head` does, does not change the exit code."""
    try:
        if isinstance(content, bytes):
            stream.buffer.write(content)
        else:
            stream.write(content)
        stream.flush()
    except OSError as error:
        # Python flushes once more on exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and stream is not sys.stderr:
            raise PallintError(f"cannot write the output: {error.strerror}") from None


def refuse_to_overwrite(output_file: str | None, sources: Iterable[str]) -> None:
    """Raises PallintError if the report would take the place of one of `sources`, or other code."""
    if not output_file or not os.path.isfile(output_file):
        return
    is_code = os.path.realpath(output_file).endswith((".py", ".pyi", ".ipynb", "pyproject.toml"))
    if is_code or any(os.path.samefile(output_file, s) for s in filter(os.path.exists, sources)):
        raise PallintError(f"{output_file} is a source file; name another file for the output")


def write_file(filename: str, content: bytes) -> None:
    try:
        os.makedirs(os.path.dirname(filename) or ".", exist_ok=True)
        with open(filename, "wb") as file:
            file.write(content)
    except OSError as error:
        raise PallintError(f"cannot write {filename}: {error.strerror}") from None


def say(message: str, severity: str | None = None) -> None:
    """Writes a line to standard error."""
    label = f"{severity}: " if severity else ""
    if severity and wants_color(sys.stderr):
        label = click.style(label, fg=SEVERITY_COLORS[severity], bold=True)
    write(sys.stderr, label + "\n".join(printable_lines(message)) + "\n")


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """Shows what a long check is doing on one line of a terminal, and clears it afterwards."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return

    def show(text: str) -> None:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        write(sys.stderr, f"\x1b[K{one_line(text)[: columns - 1]}\r")

    try:
        yield show
    finally:
        show("")
