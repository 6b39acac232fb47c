"""Changes the source of a notebook's cells in its JSON text, and not one other character."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_BETWEEN = re.compile(r"[\s,:]*")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_DECODER = json.JSONDecoder()


class _Value(NamedTuple):
    start: int
    end: int


def replace_sources(text: str, sources: Mapping[int, str]) -> str:
    """Returns a valid notebook's text with new sources, which are given by cell number."""
    cells = list(_items(text, _member(text, text.index("{"), "cells").start))
    for number in sorted(sources, reverse=True):
        old = _member(text, cells[number - 1].start, "source")
        text = text[: old.start] + _spelled_like(text, old, sources[number]) + text[old.end :]
    return text


def _items(text: str, start: int) -> Iterator[_Value]:
    """The values of the array at `start`, or the keys and values of the object in turn."""
    position = start + 1
    while (gap := _BETWEEN.match(text, position)) and text[gap.end()] not in "]}":
        _, position = _DECODER.raw_decode(text, gap.end())
        yield _Value(gap.end(), position)


def _member(text: str, start: int, key: str) -> _Value:
    items = list(_items(text, start))
    names = (json.loads(text[slice(*name)]) for name in items[::2])
    return dict(zip(names, items[1::2], strict=True))[key]


def _spelled_like(text: str, old: _Value, source: str) -> str:
    raw = text[old.start : old.end]
    if "".join(json.loads(raw)) == source:
        return raw
    ascii_only = raw.isascii() and "\\u" in raw
    lines = list(_items(text, old.start)) if raw.startswith("[") else []
    if not lines:
        return json.dumps(source, ensure_ascii=ascii_only)
    spellings = {json.loads(text[slice(*line)]): text[slice(*line)] for line in lines}
    opening, closing = text[old.start : lines[0].start], text[lines[-1].end : old.end]
    separator = text[lines[0].end : lines[1].start] if len(lines) > 1 else "," + opening[1:]
    spelled = (
        spellings.get(line) or json.dumps(line, ensure_ascii=ascii_only)
        for line in _LINE.findall(source)
    )
    return opening + separator.join(spelled) + closing
