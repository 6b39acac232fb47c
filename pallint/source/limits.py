"""Limits far above real code. A file past one is refused before it can exhaust the parser."""

from pallint.source.text import SourceError

MAX_SOURCE_BYTES = 2 * 2**20
MAX_NOTEBOOK_BYTES = 64 * 2**20  # mostly outputs; its code is held to the limit for sources
MAX_CPU_SECONDS = 60


def size_limit(filename: str) -> int:
    return MAX_NOTEBOOK_BYTES if filename.endswith(".ipynb") else MAX_SOURCE_BYTES


def require_size(size: int, limit: int) -> None:
    if size > limit:
        message = f"the file was not checked: it is larger than the limit of {limit >> 20} MiB"
        raise SourceError(message, rule="limit-exceeded")
