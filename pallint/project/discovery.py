"""Finds the files to check under the paths that the user named."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.project.patterns import Patterns
from pallint.project.project import EXCLUDED_FOLDERS, Project
from pallint.source.folders import relative_to, repository_top, upwards

SUFFIXES = (".py", ".ipynb")


class Input(NamedTuple):
    filename: str
    is_named: bool = True  # else it was found in a folder, and is skipped unless it uses Pallas
    data: bytes | None = None  # stands in for the file on disk


class Discovery(NamedTuple):
    inputs: list[Input]
    warnings: list[str]


def discover(project: Project, paths: Sequence[str]) -> Discovery:
    """Each file once, sorted. Raises PallintError for a path that does not exist."""
    walk = _Walk(project)
    for given in paths:
        path = os.path.abspath(os.path.join(project.folder, given))
        is_folder = os.path.isdir(path)
        if not is_folder and not os.path.isfile(path):
            problem = "is not a regular file" if os.path.exists(path) else "does not exist"
            raise PallintError(f"{given} {problem}")
        if project.skips_named(path, is_folder):
            continue
        if is_folder:
            walk.start(path)
        else:
            walk.found[path] = Input(path)
    # A link stands for its target, which is checked and fixed only once.
    targets = set(map(os.path.realpath, walk.found)) if walk.links else set()
    for link in walk.links:
        if (target := os.path.realpath(link)) not in targets:
            targets.add(target)
            walk.found[link] = Input(link, is_named=False)
    return Discovery(sorted(walk.found.values()), walk.warnings)


def files_around(project: Project, modules: Iterable[str]) -> list[Input]:
    """The files that a check of the whole project would find, and that could import `modules`."""
    walk = _Walk(project, is_asked_for=False)
    for top in {_top_for(project, os.path.dirname(module)) for module in modules}:
        if os.path.isdir(top):
            walk.start(top, is_loose=not project.folders.project_top(top))
    return list(walk.found.values())


def _top_for(project: Project, folder: str) -> str:
    if top := project.folders.project_top(folder):
        is_inside = project.folders.project_top(project.root) and relative_to(top, project.root)
        return project.root if is_inside else top
    path = project.folders.import_path(folder)
    return project.root if project.root in path else next(iter(path), folder)


class _Walk:
    def __init__(self, project: Project, *, is_asked_for: bool = True) -> None:
        self.project, self._is_asked_for = project, is_asked_for
        self.found: dict[str, Input] = {}
        self.links: list[str] = []
        self.warnings: list[str] = []

    def start(self, top: str, *, is_loose: bool = False) -> None:
        """Patterns that list `top` itself are set aside, since the user asked for it.

        A loose folder is no project, and may be as large as a home. There the walk keeps to the
        folders that import from `top`.
        """
        above = _ignore_files_above(top, self.project.root_of(top))
        waived = [p for p in self.project.exclusions_in(top) if p.covers(top, is_folder=True)]
        todo = [(top, [p for p in above if not p.covers(top, is_folder=True)])]
        while todo:
            folder, ignore_files = todo.pop()
            if is_loose and folder != top and top not in self.project.folders.import_path(folder):
                continue
            entries = self._entries(folder)
            if folder != top and "pyvenv.cfg" in entries:
                continue
            if ".git" in entries:
                ignore_files = _read_ignores(folder, ".git/info/exclude")
            if ".gitignore" in entries:
                ignore_files = _read_ignores(folder, ".gitignore") + ignore_files
            try:
                lists = [p for p in self.project.exclusions_in(folder) if p not in waived]
            except PallintError:
                if self._is_asked_for:
                    raise
                continue  # bad settings elsewhere do not stop the check of a named file
            if self.project.respects_gitignore(folder):
                lists += ignore_files
            todo += [(path, ignore_files) for path in self._visit(entries, lists)]

    def _entries(self, folder: str) -> dict[str, os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return {entry.name: entry for entry in entries}
        except OSError as error:
            self.warnings.append(f"cannot read the folder {folder}: {error.strerror}")
            return {}

    def _visit(self, entries: dict[str, os.DirEntry[str]], lists: list[Patterns]) -> Iterator[str]:
        """Record the files among `entries`, and yield the folders to enter."""
        for name, entry in sorted(entries.items()):
            if entry.is_dir(follow_symlinks=False):
                if name not in EXCLUDED_FOLDERS and not _is_listed(lists, entry.path, True):
                    yield entry.path
            elif name.endswith(SUFFIXES) and not _is_listed(lists, entry.path, False):
                if entry.is_file(follow_symlinks=False):
                    self.found.setdefault(entry.path, Input(entry.path, is_named=False))
                elif os.path.isfile(entry.path):
                    self.links.append(entry.path)


def _is_listed(lists: list[Patterns], path: str, is_folder: bool) -> bool:
    for patterns in lists:
        if (verdict := patterns.verdict(path, is_folder)) is not None:
            return verdict
    return False


def _ignore_files_above(folder: str, root: str) -> list[Patterns]:
    """The nearest first, up to the top of the repository, or of the project if there is none."""
    repository = repository_top(folder)
    above = [each for each in upwards(folder) if len(repository or root) <= len(each) < len(folder)]
    found = [patterns for each in above for patterns in _read_ignores(each, ".gitignore")]
    return found + (_read_ignores(repository, ".git/info/exclude") if repository else [])


def _read_ignores(folder: str, name: str) -> list[Patterns]:
    try:
        with open(os.path.join(folder, name), encoding="utf-8-sig", errors="replace") as file:
            lines = [line.rstrip("\n") for line in file if line.strip() and line[0] != "#"]
    except OSError:
        return []
    return [Patterns(folder, lines)] if lines else []
