"""Where a file lies: its repository, its project, and the folders that it imports from."""

import os
from collections.abc import Iterator
from functools import cache

_LOOSE_DEPTH = 3  # how far up a file that belongs to no project looks for modules


def upwards(folder: str) -> Iterator[str]:
    """`folder`, then each one above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def relative_to(path: str, folder: str) -> str | None:
    """`path` below `folder`, with forward slashes; None if it lies elsewhere."""
    prefix = folder if folder.endswith(os.sep) else folder + os.sep
    return path[len(prefix) :].replace(os.sep, "/") if path.startswith(prefix) else None


def path_in_repository(path: str, top: str) -> str | None:
    """`path` below `top` as git knows it, which is not through a link."""
    return relative_to(os.path.realpath(path), os.path.realpath(top)) or relative_to(path, top)


def repository_top(folder: str) -> str | None:
    return next((each for each in upwards(folder) if _holds(each, ".git")), None)


def workspace(root: str) -> list[str]:
    """`root`, then the folders above it that may hold its environment or its lock file."""
    if top := repository_top(root):
        return [each for each in upwards(root) if len(each) >= len(top)]
    return [each for each in upwards(root) if each == root or _holds(each, "pyproject.toml")]


class Folders:
    """Looks at each folder once, so make a new one after files have come or gone."""

    def __init__(self) -> None:
        self.project_top = cache(self._project_top)
        self.is_package = cache(lambda folder: _holds(folder, "__init__.py"))
        self.import_path = cache(self._import_path)

    def _project_top(self, folder: str) -> str | None:
        if _holds(folder, "pyproject.toml", ".git"):
            return folder
        parent = os.path.dirname(folder)
        return None if parent == folder else self.project_top(parent)

    def _import_path(self, folder: str) -> list[str]:
        """Where its files find top-level modules: in each plain folder up to the project's top."""
        top = self.project_top(folder)
        folders = [each for each in upwards(folder) if len(each) >= len(top or "")]
        plain = [each for each in folders if not self.is_package(each)]
        return [*plain, os.path.join(top, "src")] if top else plain[:_LOOSE_DEPTH]


def _holds(folder: str, *names: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)
