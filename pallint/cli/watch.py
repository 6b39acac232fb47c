"""`check --watch`."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import PurePath

import click
import watchfiles

from pallint.cli.streams import say
from pallint.errors import PallintError
from pallint.project.project import EXCLUDED_FOLDERS, WATCHED_FILES, Project
from pallint.source.folders import relative_to


def watch_paths(project: Project, paths: Sequence[str], check: Callable[[Project], int]) -> None:
    """Checks again after each change anywhere in the project, until Ctrl-C."""
    folders = {_folder_of(os.path.abspath(path)) for path in paths if os.path.exists(path)}
    roots = {project.root_of(folder) for folder in folders} | {project.root}

    def matters(_change: watchfiles.Change, path: str) -> bool:
        parts = (relative_to(path, root) or "" for root in folders | roots)
        is_near = any(part and EXCLUDED_FOLDERS.isdisjoint(part.split("/")) for part in parts)
        return is_near and (any(map(PurePath(path).match, WATCHED_FILES)) or os.path.isdir(path))

    # The first, empty batch comes once the watcher is running, so no change can slip by.
    batches = watchfiles.watch(
        *roots,
        watch_filter=matters,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    for index, changes in enumerate(batches):
        if index and not changes:
            continue
        if sys.stdout.isatty():
            click.clear()
        try:
            check(Project(project.choices))
        except PallintError as error:
            if index == 0:
                raise
            say(str(error), "error")
        say("Watching for changes. Ctrl-C stops.")


def _folder_of(path: str) -> str:
    return path if os.path.isdir(path) else os.path.dirname(path)
