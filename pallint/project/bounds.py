"""The JAX releases that requirements allow. Apart, since `packaging` is slow to import."""

import contextlib
import operator
from collections.abc import Sequence
from functools import reduce

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion
from packaging.version import Version as Release

from pallint.catalog.surface import surface
from pallint.errors import PallintError
from pallint.project.requirements import Group
from pallint.target import NEWEST_JAX, Version, format_version, parse_version

# Markers are read for the machine that runs the kernels, which is not the laptop that checks them.
_MACHINE = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
    "python_version": "3.14",
    "python_full_version": "3.14.0",
}


def allowed_releases(groups: Sequence[Group]) -> tuple[list[Version], str]:
    """The releases that all of `groups` allow, oldest first, and the file that caps them.

    A group that contradicts those before it is left out.
    """
    bounds, filename = _bounds_of(groups[0]), groups[0].filename
    allowed = _allowed_by(bounds)
    for group in groups[1:]:
        if fewer := _allowed_by(both := bounds & _bounds_of(group)):
            filename = filename if fewer[-1:] == allowed[-1:] else group.filename
            bounds, allowed = both, fewer
    # Bounds such as `<0.4.20` leave only the release that they name to go by.
    return allowed or sorted(_named_in(bounds).values())[-1:] or [NEWEST_JAX], filename


def allows(groups: Sequence[Group], version: Version) -> bool:
    return all(format_version(version) in _bounds_of(group) for group in groups)


def _bounds_of(group: Group) -> SpecifierSet:
    """Returns the bounds on jax, with those on jaxlib unless they contradict them."""
    parsed = list(filter(None, map(_requirement, group.requirements)))
    jax, jaxlib = (
        _combined([each for each in parsed if each.name.lower() == name])
        for name in ("jax", "jaxlib")
    )
    return jax & jaxlib if _allowed_by(jax & jaxlib) or not jax else jax


def _combined(requirements: list[Requirement]) -> SpecifierSet:
    applying = [each for each in requirements if _applies(each)] or requirements[-1:]
    return reduce(operator.and_, (each.specifier for each in applying), SpecifierSet())


def _allowed_by(bounds: SpecifierSet) -> list[Version]:
    """The known releases; failing those, any that `bounds` name, such as a nightly build."""
    known = [each for each in surface().releases if format_version(each) in bounds]
    named = _named_in(bounds).items()
    return known or sorted(each for text, each in named if bounds.contains(text, prereleases=True))


def _named_in(bounds: SpecifierSet) -> dict[str, Version]:
    named = {}
    for bound in bounds:
        text = bound.version.removesuffix(".*")
        with contextlib.suppress(PallintError, InvalidVersion):
            named[str(Release(text))] = parse_version(text)
    return named


def _requirement(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError):
        return None


def _applies(requirement: Requirement) -> bool:
    try:
        return requirement.marker is None or requirement.marker.evaluate(_MACHINE)
    except (ValueError, KeyError):
        return True
