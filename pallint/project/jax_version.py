"""Which JAX a project or a file uses, found by reading files alone."""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.project.environment import (
    environment_of,
    environments,
    jax_installed_in,
    site_packages,
)
from pallint.project.requirements import Group, file_requirements, locked, project_requirements
from pallint.source.document import Document
from pallint.source.folders import workspace
from pallint.target import NEWEST_JAX, Version, parse_version


class JaxVersion(NamedTuple):
    version: Version
    origin: str
    is_chosen: bool = False  # by the user, so that no file can ask for another


NEWEST = JaxVersion(NEWEST_JAX, "the newest known release")


def detect_jax_version(root: str, python: str | None = None) -> JaxVersion:
    """The JAX of the interpreter `python`, or of the project at `root`."""
    if python and (chosen := _installed(site_packages(environment_of(python)))):
        return chosen._replace(is_chosen=True)
    folders = workspace(root)
    packages = (folder for each in environments(root) for folder in site_packages(each))
    if found := _installed(packages) or _locked(folders):
        return found
    # pallint's own environment is often the project's, but a pin knows better.
    own = _installed(filter(None, sys.path)) or NEWEST
    groups = [group for folder in folders for group in project_requirements(folder)]
    if main := [group for group in groups if group.is_main]:
        return _within(main, own)
    return max((_within([group], own) for group in groups), default=own)


def jax_version_for(document: Document, project: JaxVersion) -> JaxVersion:
    """A script's header, or a notebook's `pip install`, outranks the project around it."""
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


def _locked(folders: Iterable[str]) -> JaxVersion | None:
    for folder in folders:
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
