"""What can be told of a file without checking it. The cache keeps the answers."""

from pallint.project.discovery import Input
from pallint.source.loading import load_document, read_bytes
from pallint.source.relevance import mentions_pallas
from pallint.source.text import SourceError


def is_relevant(each: Input) -> bool:
    """Whether a file that was found in a folder is checked. One that cannot be read is."""
    try:
        data = read_bytes(each.filename) if each.data is None else each.data
    except SourceError:
        return True
    if each.filename.endswith(".ipynb"):
        try:
            data = load_document(each.filename, data).source.text.encode(errors="replace")
        except SourceError as error:
            # There is no telling what a damaged notebook holds.
            return b"pallas" in data or (error.rule == "syntax-error" and bool(data.strip()))
    return b"pallint:" in data or mentions_pallas(data)


def is_self_contained(each: Input) -> bool:
    from pallint.source.scan import launches_its_kernels

    text = _text(each)
    return not text.strip() or launches_its_kernels(text)


def imports_of(each: Input) -> tuple[str, ...]:
    from pallint.source.scan import imported_names

    # JAX itself is never read, even where it lies in the project.
    return tuple({name for name in imported_names(_text(each)) if name.split(".")[0] != "jax"})


def _text(each: Input) -> str:
    try:
        return load_document(each.filename, each.data).source.text
    except SourceError:
        return ""
