"""Path patterns in the syntax of .gitignore, anchored at a folder.

`pathspec` tries each pattern on each path. With a usual .gitignore that takes ten times as long,
which is half as much again as a whole cached run.
"""

import fnmatch
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.source.folders import relative_to


class _Pattern(NamedTuple):
    parts: tuple[str, ...]  # for fnmatch, or `**` for any number of folders
    is_negated: bool
    needs_folder: bool


class Patterns:
    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self.folder, self.lines = folder, tuple(lines)
        # The last first, since it has the last word.
        self._patterns = [found for line in reversed(self.lines) if (found := _parse(line))]

    @classmethod
    def from_user(cls, folder: str, patterns: Iterable[str]) -> "Patterns":
        """Parses patterns, `./name` and absolute paths. Raises PallintError for an empty one."""
        lines = []
        for pattern in patterns:
            below = relative_to(pattern, folder)
            lines.append(f"/{below}" if below else re.sub(r"^\./", "/", pattern))
            if _parse(lines[-1]) is None:
                raise PallintError(f"{pattern!r} is not a valid path pattern")
        return cls(folder, lines)

    @cached_property
    def _any_last_part(self) -> re.Pattern[str]:
        """Returns one pattern that rules out most names, however long the .gitignore is."""
        return re.compile("|".join(fnmatch.translate(each.parts[-1]) for each in self._patterns))

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if `path` itself is listed, False if a `!` pattern takes it back, else None."""
        name = os.path.basename(path)
        if self._any_last_part.match(name) and path != self.folder:
            # A path outside the folder can still match by its name.
            parts = (relative_to(path, self.folder) or name).split("/")
            for pattern in self._patterns:
                if (is_folder or not pattern.needs_folder) and _matches(pattern.parts, parts):
                    return not pattern.is_negated
        return None

    def covers(self, path: str, is_folder: bool = False) -> bool:
        """Whether `path` is listed, or lies in a listed folder."""
        while (verdict := self.verdict(path, is_folder)) is None:
            path, is_folder = os.path.dirname(path), True
            if not relative_to(path, self.folder):
                return False
        return verdict


def _parse(line: str) -> _Pattern | None:
    is_negated = line.startswith("!")
    text = re.sub(r"(?<!\\) +$", "", line.removeprefix("!")).replace("[^", "[!")
    text = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], text)
    parts = [part for part in text.split("/") if part]
    if not parts:
        return None
    if parts[-1] == "**":  # everything inside, but not the folder
        parts.append("*")
    is_anchored = "/" in text.rstrip("/")
    return _Pattern((*parts,) if is_anchored else ("**", *parts), is_negated, text.endswith("/"))


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    used = {0}  # how many of `parts` the pattern so far can stand for
    for piece in pattern:
        if piece == "**":
            used = set(range(min(used), len(parts) + 1))
        else:
            used = {n + 1 for n in used if n < len(parts) and fnmatch.fnmatchcase(parts[n], piece)}
        if not used:
            return False
    return len(parts) in used
