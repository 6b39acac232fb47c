"""Which JAX a project uses, found by reading files alone."""

import os
import re
import sys
from collections.abc import Iterator
from glob import escape, glob
from typing import NamedTuple

from pallint.errors import PallintError
from pallint.target import NEWEST_JAX, Version, parse_version

_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages")
_LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_PIN_FILES = (
    "pyproject.toml",
    "requirements*.txt",
    "requirements/*.txt",
    "constraints*.txt",
    "setup.cfg",
    "setup.py",
    "environment.y*ml",
)
_LOCKED = re.compile(
    r'^name = "jax"\s+version = "([^"]+)"|"jax":\s*\{[^{}]*?"version":\s*"==([^"]+)"', re.MULTILINE
)
_REQUIREMENT = re.compile(
    r"""^[^#\n]*?(?<![\w.-])jax[ ]*(?:\[[^\]\n]*\])?[ ]*
        (?: =[ ]*(?:\{[^}\n]*version[ ]*=[ ]*)?["']  # as Poetry writes it
          | \(?(?=[<>=!~]) )
        (?P<bounds>(?:[ ]*+[<>=!~^]{0,3}[ ]*+\d+\.\d[\w.*]*+[ ]*+,?)+)""",
    re.MULTILINE | re.VERBOSE | re.IGNORECASE,
)
_BOUND = re.compile(r"([<>=!~^]*) *(\d{1,4}\.\d{1,4}(?:\.\d{1,4})?)")


class JaxVersion(NamedTuple):
    version: Version
    origin: str


def detect_jax_version(folder: str, python: str | None = None) -> JaxVersion:
    """The JAX of the project around `folder`, or of the interpreter `python`."""
    return next(_candidates(folder, python), JaxVersion(NEWEST_JAX, "the newest known release"))


def _candidates(folder: str, python: str | None) -> Iterator[JaxVersion]:
    folders = list(_project_folders(folder))
    if python:
        import shutil

        path = os.path.abspath(shutil.which(python) or python)
        yield from _installed(path if os.path.isdir(path) else os.path.join(path, "..", ".."))
    for parent in folders:
        for name in (".venv", "venv"):
            yield from _installed(os.path.join(parent, name))
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield from _installed(prefix)
    for parent in folders:
        yield from _locked(parent)
    for parent in folders:
        yield from _pinned(parent)
    # pallint's own environment is often the project's, but a lock file or a pin knows better.
    for entry in filter(None, sys.path):
        yield from _in_site_packages(escape(entry))


def _project_folders(folder: str) -> Iterator[str]:
    """`folder`, then the workspace around it, up to the top of the repository."""
    parents = [folder]
    while not os.path.exists(os.path.join(parents[-1], ".git")):
        parent = os.path.dirname(parents[-1])
        if parent == parents[-1]:
            return (p for p in parents if p == folder or os.path.exists(f"{p}/pyproject.toml"))
        parents.append(parent)
    return iter(parents)


def _installed(prefix: str) -> Iterator[JaxVersion]:
    for layout in _SITE_PACKAGES:
        yield from _in_site_packages(os.path.join(escape(os.path.normpath(prefix)), layout))


def _in_site_packages(pattern: str) -> Iterator[JaxVersion]:
    for path in sorted(glob(os.path.join(pattern, "jax-*.dist-info"))):
        for version in _versions(os.path.basename(path)[len("jax-") : -len(".dist-info")]):
            yield JaxVersion(version, f"installed in {os.path.dirname(path)}")


def _locked(folder: str) -> Iterator[JaxVersion]:
    for path, text in _texts(folder, _LOCK_FILES):
        # A lock file holds one version for each Python; the newest is the one people run.
        if versions := _versions(*(toml or json for toml, json in _LOCKED.findall(text))):
            yield JaxVersion(max(versions), f"locked in {path}")


def _pinned(folder: str) -> Iterator[JaxVersion]:
    for path, text in _texts(folder, _PIN_FILES):
        pins = (_newest_allowed(match["bounds"]) for match in _REQUIREMENT.finditer(text))
        if versions := [version for version in pins if version]:
            yield JaxVersion(max(versions), f"pinned in {path}")


def _newest_allowed(bounds: str) -> Version | None:
    """The release that bounds such as `>=0.6,<0.7.2` hold JAX to; None if it may be the newest."""
    floor: Version = (0, 0, 0)
    caps: list[Version] = []
    for sign, text in _BOUND.findall(bounds):
        major, minor, patch = version = parse_version(text)
        if sign in (">", ">="):
            floor = version
        elif sign == "<" and version <= NEWEST_JAX:
            caps.append((major, minor, patch - 1) if patch else (major, max(minor - 1, 0), 0))
        elif sign not in ("<", "!=") and (sign != "~=" or text.count(".") == 2):
            caps.append(version)
    return max(floor, min(caps)) if caps else None


def _texts(folder: str, patterns: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for pattern in patterns:
        for path in filter(os.path.isfile, sorted(glob(os.path.join(escape(folder), pattern)))):
            try:
                with open(path, "rb") as file:
                    data = file.read()
            except OSError:
                continue
            # PowerShell saves `pip freeze > requirements.txt` as UTF-16.
            encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
            yield path, data.decode(encoding, "replace")


def _versions(*texts: str) -> list[Version]:
    try:
        return [parse_version(text) for text in texts]
    except PallintError:
        return []
