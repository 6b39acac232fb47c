"""Cuts a module into its top-level definitions and the code between them, without a parse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Everything up to the next line that starts a top-level statement.
_STATEMENT = re.compile(
    r"""(?:
      [^\#"'\\\n]++ | \#[^\n]*+
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\" | '''(?:[^'\\]++|\\.|'(?!''))*+'''
    | "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+'
    | \\\n? | ["'] | \n(?![^\s\#)\]}])
    )*+\n?""",
    re.VERBOSE | re.DOTALL,
)
_DEFINITION = re.compile(r"(?:async[ \t]+)?(?:def|class)[ \t]+(\w+)")


class Cut(NamedTuple):
    text: str
    first_row: int
    name: str | None  # of the function or class; None for other statements


def cut(text: str) -> Iterator[Cut]:
    """The pieces of `text`, whose lines end in LF.

    Brackets are not counted, so a cut can fall inside a statement. Such a piece does not parse,
    and the caller then takes the module whole.
    """
    starts = [match.start() for match in _STATEMENT.finditer(text) if match[0]]
    begin, row, name, decorated = 0, 1, None, False
    for start in starts:
        definition = _DEFINITION.match(text, start)
        decorator = text.startswith("@", start)
        if not decorated and (definition or decorator or name) and start > begin:
            yield Cut(text[begin:start], row, name)
            begin, row, name = start, row + text.count("\n", begin, start), None
        if definition:
            name, decorated = definition[1], False
        decorated |= decorator
    yield Cut(text[begin:], row, name)
