"""Whether text is Python that libcst can take, and what to say when it is not."""

import ast
import re
import symtable
import warnings

from pallint.findings import Position, Span
from pallint.source.limits import require_shallow
from pallint.source.text import Source, SourceError

REJECTIONS = (SyntaxError, ValueError, RecursionError, MemoryError)
_UNPARSABLE = re.compile("[\0\ud800-\udfff]")


def parse_quietly(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def python_accepts(text: str) -> bool:
    """Whether the running Python parses `text`. Newer syntax is left to libcst."""
    try:
        # The symbol table needs a parse too, but makes no Python object for each node.
        with warnings.catch_warnings(action="ignore"):
            symtable.symtable(text, "", "exec")
    except REJECTIONS:
        return False
    return True


def _python_error(text: str) -> Exception | None:
    try:
        parse_quietly(text)
    except REJECTIONS as error:
        return error
    return None


def require_parsable(text: str, first_row: int) -> None:
    """Refuse text that libcst's native parser would crash on."""
    if match := _UNPARSABLE.search(text):
        at = Position(first_row + text.count("\n", 0, match.start()), 1)
        what = "a NUL byte" if match[0] == "\0" else "half of a surrogate pair"
        raise SourceError(f"the file holds {what}", Span(at, at))
    require_shallow(text, first_row)


def syntax_error(source: Source, error: Exception, first_row: int) -> SourceError:
    """libcst's `error` in CPython's words, which are clearer and better placed."""
    own = _python_error(source.text)
    if isinstance(own, SyntaxError) and own.lineno and own.lineno >= first_row:
        start = Position(own.lineno, max(own.offset or 1, 1))
        end = Position(own.end_lineno or own.lineno, max(own.end_offset or 1, 1))
        return SourceError(own.msg, Span(start, max(start, end)))
    at = Position(first_row + getattr(error, "raw_line", 1) - 1, 1)
    return SourceError(str(getattr(error, "message", error)).splitlines()[0], Span(at, at))
