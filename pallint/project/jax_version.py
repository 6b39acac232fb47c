"""Which JAX a project or a file uses, found by reading files alone."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.project.environment import (
    active_environments,
    environment_of,
    environments_in,
    jax_installed_in,
    site_packages,
)
from pallint.project.requirements import Group, file_requirements, locked, project_requirements
from pallint.source.document import Document
from pallint.source.folders import upwards, workspace
from pallint.target import NEWEST_JAX, Version, parse_version


class JaxVersion(NamedTuple):
    version: Version
    origin: str
    is_chosen: bool = False  # by the user, so that no file can ask for another


NEWEST = JaxVersion(NEWEST_JAX, "the newest known release")


class JaxVersions:
    """Looks at each folder once. `python` is the interpreter that the user chose, if any."""

    def __init__(self, python: str | None = None) -> None:
        self._python = python
        self._stated = cache(self._stated_in)

    def of(self, root: str, folder: str | None = None) -> JaxVersion:
        """The JAX of the project at `root`, or of one of its folders."""
        inner = takewhile(lambda each: len(each) > len(root), upwards(folder or root))
        return self._chosen or self._stated(*inner, *workspace(root)) or self._own

    @cached_property
    def _chosen(self) -> JaxVersion | None:
        found = _installed(site_packages(environment_of(self._python))) if self._python else None
        return found and found._replace(is_chosen=True)

    @cached_property
    def _own(self) -> JaxVersion:
        """Returns the JAX of pallint's own environment, unless a pin knows better."""
        return _installed(filter(None, sys.path)) or NEWEST

    def _stated_in(self, folder: str, *above: str) -> JaxVersion | None:
        """Returns a folder's JAX, if it has its own or rules out that of the folders above it."""
        nearby = [*environments_in(folder), *([] if above else active_environments())]
        packages = (each for environment in nearby for each in site_packages(environment))
        if found := _installed(packages) or _locked(folder):
            return found
        outer = self._stated(*above) if above else None
        if not (groups := list(project_requirements(folder))):
            return outer
        from pallint.project.bounds import allows

        main = [group for group in groups if group.is_main]
        choices = [main] if main else [[group] for group in groups]
        if outer and any(allows(each, outer.version) for each in choices):
            return outer
        return max(_within(each, self._own) for each in choices)


def jax_version_for(document: Document, project: JaxVersion) -> JaxVersion:
    """Returns a file's JAX. Its header, or a notebook's `pip install`, outranks the project."""
    group = None if project.is_chosen else file_requirements(document)
    return _within([group], project) if group else project


def _within(groups: list[Group], likely: JaxVersion) -> JaxVersion:
    """The newest release that `groups` allow. Bounds that leave the future open keep `likely`."""
    from pallint.project.bounds import allowed_releases

    allowed, filename = allowed_releases(groups)
    if NEWEST_JAX in allowed[1:] and likely.version in allowed:
        return likely
    return JaxVersion(allowed[-1], f"pinned in {filename}")


def _installed(folders: Iterable[str]) -> JaxVersion | None:
    for folder in folders:
        for version in _parsed(jax_installed_in(folder)):
            return JaxVersion(version, f"installed in {folder}")
    return None


def _locked(folder: str) -> JaxVersion | None:
    for filename, texts in locked(folder):
        # A lock file holds one version for each Python; the newest is the one people run.
        if version := max(_parsed(texts), default=None):
            return JaxVersion(version, f"locked in {filename}")
    return None


def _parsed(texts: Iterable[str]) -> Iterator[Version]:
    for text in texts:
        try:
            yield parse_version(text)
        except PallintError:
            continue
