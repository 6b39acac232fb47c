"""Limits far above real code. A file past one is refused before it can exhaust the parser."""

import re

from pallint.findings import FILE_START, Position, Span
from pallint.source.text import SourceError

MAX_SOURCE_BYTES = 4 * 2**20
MAX_NOTEBOOK_BYTES = 64 * 2**20  # mostly outputs; its code is held to the limit for sources
MAX_BRACKETS = 200  # CPython's own limit
MAX_CHAIN = 2500
MAX_CPU_SECONDS = 60

STRING_OR_COMMENT = r"""
      \#[^\r\n]*
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+(?:\"\"\")? | '''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?
    | "(?:[^"\\\r\n]++|\\\r\n|\\.)*+"? | '(?:[^'\\\r\n]++|\\\r\n|\\.)*+'?
"""
# Whatever adds a level to a syntax tree, and whatever ends an expression.
_STRUCTURE = re.compile(
    STRING_OR_COMMENT
    + r"""| \\\n | [-+*/%@&|^~.()\[\]{},;\n] | << | >>
          | \b(?:and|or|not|if|for)\b | \blambda\b[\w,*=/ ]*""",
    re.VERBOSE | re.DOTALL,
)
_BRANCH = re.compile(r"^([ \t]*)(el)?if\b", re.MULTILINE)


def _exceeded(what: str, row: int = 1) -> SourceError:
    span = Span(Position(row, 1), Position(row, 1)) if row > 1 else FILE_START
    return SourceError(f"the file was not checked: {what}", span, "limit-exceeded")


def size_limit(filename: str) -> int:
    return MAX_NOTEBOOK_BYTES if filename.endswith(".ipynb") else MAX_SOURCE_BYTES


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise _exceeded(f"it is larger than the limit of {limit >> 20} MiB")


def require_shallow(text: str, first_row: int = 1) -> None:
    """Refuse a syntax tree so deep that libcst's parser would overflow the native stack."""
    if excess := _deep_expression(text) or _long_elif_chain(text):
        what, offset = excess
        raise _exceeded(what, first_row + text.count("\n", 0, offset))


def _deep_expression(text: str) -> tuple[str, int] | None:
    """Overestimates the depth of the tree: every operation between two commas counts as a level."""
    if len(text) <= MAX_CHAIN and sum(map(text.count, "([{")) <= MAX_BRACKETS:
        return None
    outer: list[tuple[int, int]] = []  # the depth and the peak at each open bracket
    depth = peak = 0
    for match in _STRUCTURE.finditer(text):
        token = match[0][0]
        if token in "([{":
            outer.append((depth + 1, peak))
            depth = peak = depth + 1
            if len(outer) > MAX_BRACKETS:
                return f"brackets are nested past the limit of {MAX_BRACKETS}", match.start()
        elif token in ")]}" and outer:
            depth, peak = max(depth, peak), outer.pop()[1]
        elif token in ",;" or (token == "\n" and not outer):
            depth, peak = outer[-1][0] if outer else 0, max(depth, peak)
        elif token not in "#\\\n":
            depth += 1
        if depth > MAX_CHAIN:
            return f"an expression has more operations than the limit of {MAX_CHAIN}", match.start()
    return None


def _long_elif_chain(text: str) -> tuple[str, int] | None:
    lengths: dict[str, int] = {}
    for match in _BRANCH.finditer(text) if text.count("elif") > MAX_CHAIN else ():
        indent, continues = match.groups()
        lengths[indent] = lengths.get(indent, 0) + 1 if continues else 0
        if lengths[indent] > MAX_CHAIN:
            return f"an `if` has more branches than the limit of {MAX_CHAIN}", match.start()
    return None
