"""libcst trees without layout, made from CPython's own parse at a third of the cost.

A sketch has the structure that evaluation follows, but no white space, brackets or positions;
reading those raises AttributeError. It can show that a file has nothing to report, and no more.
"""

import libcst as cst

from pallint.source.sketch.nodes import bare
from pallint.source.sketch.statements import lines
from pallint.source.validity import REJECTIONS, parse_quietly


def sketch(text: str) -> cst.Module | None:
    """None if CPython rejects the text, or it holds rare syntax such as `async`."""
    try:
        return bare(cst.Module, body=lines(parse_quietly(text).body))
    except (*REJECTIONS, KeyError):
        return None
