"""Path patterns in the syntax of .gitignore, anchored at a folder."""

import os
import re
from collections.abc import Iterable
from functools import cached_property

from pallint.errors import PallintError


def relative_to(path: str, folder: str) -> str | None:
    """`path` below `folder`, with forward slashes; None if it lies elsewhere."""
    prefix = folder if folder.endswith(os.sep) else folder + os.sep
    return path[len(prefix) :].replace(os.sep, "/") if path.startswith(prefix) else None


class Patterns:
    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self.folder, self.lines = folder, tuple(lines)

    @classmethod
    def from_user(cls, folder: str, patterns: Iterable[str]) -> "Patterns":
        """Also takes `./name` and absolute paths. Raises PallintError for a broken pattern."""
        lines = []
        for pattern in patterns:
            below = relative_to(pattern, folder)
            line = f"/{below}" if below else re.sub(r"^\./", "/", pattern)
            if _compile(line) is None:
                raise PallintError(f"{pattern!r} is not a valid path pattern")
            lines.append(line)
        return cls(folder, lines)

    @cached_property
    def _rules(self) -> list[tuple[re.Pattern[str], bool]]:
        """The last pattern first, since it has the last word."""
        return [rule for line in reversed(self.lines) if (rule := _compile(line))]

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if `path` is listed, False if a `!` pattern takes it back, else None."""
        # A file outside the folder can still match by its name.
        name = relative_to(path, self.folder) or os.path.basename(path)
        if is_folder:
            name += "/"
        for regex, is_listed in self._rules:
            match = regex.search(name)
            # `!folder/` takes back the folder alone, not what other patterns list inside it.
            if match and (is_listed or not match.lastgroup or match.end("ps_d") == len(name)):
                return is_listed
        return None


def _compile(line: str) -> tuple[re.Pattern[str], bool] | None:
    from pathspec import GitIgnoreSpec

    try:
        patterns = GitIgnoreSpec.from_lines([line]).patterns
    except (ValueError, re.error):
        return None
    for pattern in patterns:
        regex = getattr(pattern, "regex", None)
        if regex is not None:
            return regex, bool(pattern.include)
    return None
