"""Blanks IPython's own syntax out of a cell, leaving all Python at its row and column."""

import re

from pallint.source.limits import STRING_OR_COMMENT
from pallint.source.text import LINE_END
from pallint.source.validity import python_accepts

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+[ \t]*%%(\w+)")
_PYTHON_BODIES = {"capture", "debug", "memit", "prun", "px", "time", "timeit", "xprof"}
_REST = r"(?:\\\r?\n|[^\r\n])*+"
_MAGIC = re.compile(
    rf"""(?P<indent>[ \t]*+)(?:
        (?P<timer>%time(?:it)?(?:[ ]+-[nrp][ ]*\d+|[ ]+-[oqtc])*[ ]+)(?P<timed>[^\r\n]*)
      | (?P<names>\w[\w., \t]*+=[ \t]*)[%!]{_REST}
      | (?:[%!?] | [\w.*]++\?\??[ \t]*(?![^\r\n])){_REST}
      | (?P<automagic>(?:pip|conda|cd|ls|pwd|cat|mkdir|rm|cp|mv|env|load_ext|matplotlib)
                      [ ]+[-\w./~][^\r\n]*)
    )""",
    re.VERBOSE,
)
_STRUCTURE = re.compile(
    STRING_OR_COMMENT + r"| \\\r?\n | [()\[\]{}] | \r\n? | \n", re.VERBOSE | re.DOTALL
)


def blank_magics(text: str) -> str:
    cell_magic = _CELL_MAGIC.match(text)
    if cell_magic and cell_magic[1] not in _PYTHON_BODIES:
        return _line_ends(text)
    pieces, start = [], 0
    while start < len(text):
        if (magic := _MAGIC.match(text, start)) and (python := _stand_in(magic)) is not None:
            pieces.append(magic["indent"] + python + _line_ends(magic[0]))
            start = magic.end()
        end = _statement_end(text, start)
        pieces.append(text[start:end])
        start = end
    return "".join(pieces)


def _line_ends(text: str) -> str:
    """Kept apart, so that a CR and an LF stay two."""
    return " ".join(LINE_END.findall(text))


def _stand_in(magic: re.Match[str]) -> str | None:
    if magic["automagic"] and python_accepts(magic["automagic"]):
        return None
    if magic["timer"] and _is_simple_statement(magic["timed"]):
        return "pass;".ljust(len(magic["timer"])) + magic["timed"]
    if magic["names"]:
        return magic["names"] + "eval('[]')"  # runs, but tells the checks nothing
    return "pass" if magic["indent"] else "#"


def _is_simple_statement(text: str) -> bool:
    return python_accepts(f"pass; {text}")


def _statement_end(text: str, start: int) -> int:
    """Only a line that starts a statement can be a magic: inside brackets, `%` is an operator."""
    depth = 0
    for match in _STRUCTURE.finditer(text, start):
        token = match[0][0]
        depth += (token in "([{") - (token in ")]}")
        if token in "\r\n" and depth <= 0:
            return match.end()
    return len(text)
