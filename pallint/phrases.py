"""Wording that several layers share."""

import re
import textwrap

LONGEST_MESSAGE = 200
_LONG_NAME = re.compile(r"`([^`]{16})[^`]{4,}([^`]{12})`|`[^`]*`")
_SENTENCE_END = re.compile(r"`[^`]*`|(?P<end>(?<!\be\.g)(?<!\bi\.e)\. (?=[A-Z(`])|\n)")
_CLAUSE_END = re.compile(r"`[^`]*`|\([^()]*\)|\[[^\[\]]*\]|(?P<end>[;:,] )")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def headline(text: str) -> tuple[str, str]:
    """Returns one sentence that fits a message, and a note with whatever that leaves out.

    pallint's own sentences fit unless the names in them are long. Those lose their middles first,
    since the marked lines show them whole. What others wrote may have to end at a clause.
    """
    end = next((each for each in _SENTENCE_END.finditer(text) if each["end"]), None)
    first, rest = (text[: end.start()], text[end.end() :]) if end else (text, "")
    short = first.removesuffix(".")
    if len(short) > LONGEST_MESSAGE:
        short = _LONG_NAME.sub(lambda m: f"`{m[1]}...{m[2]}`" if m[1] else m[0], short)
    if len(short) <= LONGEST_MESSAGE:
        return short, rest
    stops = [each.start() for each in _CLAUSE_END.finditer(short) if each["end"]]
    stop = max((each for each in stops if each <= LONGEST_MESSAGE), default=0)
    if stop < LONGEST_MESSAGE // 3:
        return textwrap.shorten(short, LONGEST_MESSAGE, placeholder="..."), text
    return short[:stop], text
