"""Blanks IPython's own syntax out of a cell, leaving all Python at its row and column."""

import re

from pallint.source.limits import STRING_OR_COMMENT
from pallint.source.text import LINE_END
from pallint.source.validity import python_accepts

_PROMPT = r"(?:>>>|\.\.\.|In \[\d+\]:|[ ]*\.{3,}:)(?: |(?![^\r\n]))"
_STARTS_WITH_PROMPT = re.compile(r"\s*(?:>>> |In \[\d+\]: )")
_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+[ \t]*%%(\w++)(?!\?)[^\r\n]*")
_PYTHON_BODIES = {"capture", "debug", "memit", "prun", "px", "time", "timeit", "xprof"}
_REST = r"(?:\\\r?\n|[^\r\n])*+"
_ESCAPED = re.compile(rf"[%!?,;/]{_REST}")
_TIMER = re.compile(r"%?time(?:it)?(?: +-[nrp] *\d+| +-[oqtc]+| +--no-raise-error)* +")
_AUTOMAGIC = re.compile(
    r"(?:pip|uv|conda|mamba|cd|ls|pwd|cat|mkdir|rm|cp|mv|env|set_env|load_ext|autoreload|run"
    rf"|config|matplotlib|time|timeit|whos?|xmode|reset) +[-\w./~$\"']{_REST}"
)
_STRUCTURE = re.compile(
    STRING_OR_COMMENT
    + rf"""| \\\r?\n | [()\[\]{{}}] | \r\n? | \n
           | (?<![=!<>])=[ \t]*(?P<assigned>[%!]{_REST}) | (?P<help>\?[ \t]*(?![^\r\n]))""",
    re.VERBOSE | re.DOTALL,
)
_NOT_BLANK = re.compile(r"[^ \t]")


def blank_magics(text: str) -> str:
    if _STARTS_WITH_PROMPT.match(text):  # pasted from a terminal
        text = re.sub(rf"(?m)^{_PROMPT}", lambda prompt: " " * len(prompt[0]), text)
    if not _has_python_body(text):
        return _line_ends(text)
    pieces, start = [], 0
    while start < len(text):
        python, start = _statement(text, start)
        pieces.append(python)
    return "".join(pieces)


def _has_python_body(text: str, start: int = 0) -> bool:
    """Returns whether a cell magic's body is Python. It may start with another magic."""
    while magic := _CELL_MAGIC.match(text, start):
        if magic[1] not in _PYTHON_BODIES:
            return False
        start = magic.end()
    return True


def _statement(text: str, start: int) -> tuple[str, int]:
    """The Python for the line at `start`, and where it ends.

    Only a line that starts a statement can be a magic: inside brackets, `%` is an operator.
    """
    code = _NOT_BLANK.search(text, start)
    first = code.start() if code else len(text)
    indent = text[start:first]
    magic = _ESCAPED.match(text, first) or _AUTOMAGIC.match(text, first)
    if magic and not python_accepts(magic[0]):
        return _in_place_of(magic[0], indent), magic.end()
    depth = 0
    for match in _STRUCTURE.finditer(text, first):
        token = match[0][0]
        depth += (token in "([{") - (token in ")]}")
        if depth > 0:
            continue
        if match["assigned"]:
            target = text[start : match.start("assigned")]
            # The call runs, but tells the checks nothing.
            return f"{target}eval('[]'){_line_ends(match[0])}", match.end()
        if match["help"]:
            return _in_place_of(text[first : match.end()], indent), match.end()
        if token in "\r\n":
            return text[start : match.end()], match.end()
    return text[start:], len(text)


def _in_place_of(magic: str, indent: str) -> str:
    """The statement that a magic times, else one that does nothing."""
    timer = _TIMER.match(magic)
    if timer and python_accepts(timed := "pass;".ljust(timer.end()) + magic[timer.end() :]):
        return indent + timed
    return (f"{indent}pass" if indent else "#") + _line_ends(magic)


def _line_ends(text: str) -> str:
    """Returns the text's line ends, kept apart so that a CR and an LF stay two."""
    return " ".join(LINE_END.findall(text))
