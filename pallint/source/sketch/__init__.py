"""libcst trees without layout, made from CPython's own parse at a third of the cost.

A sketch has the structure that evaluation follows, but no white space, brackets or positions.
It can show that a file has nothing to report, and no more.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import libcst as cst

from pallint.source.sketch.nodes import SketchError, bare
from pallint.source.sketch.statements import lines
from pallint.source.text import SourceError
from pallint.source.validity import REJECTIONS, parse_quietly

__all__ = ["SketchError", "sketch", "sketching"]


def sketch(text: str) -> cst.Module | None:
    """None if CPython rejects the text, or it holds rare syntax such as `async`."""
    try:
        tree = parse_quietly(text)
    except REJECTIONS:
        return None
    try:
        return bare(cst.Module, body=lines(tree.body))
    except (SketchError, RecursionError):
        return None


@contextmanager
def sketching() -> Iterator[None]:
    """Raises SketchError if its body reads a field that a sketch lacks, or meets bad syntax."""
    try:
        yield
    except SourceError as error:
        raise SketchError from error
    except AttributeError as error:
        if isinstance(error.obj, cst.CSTNode) and hasattr(type(error.obj), error.name or ""):
            raise SketchError from error
        raise
