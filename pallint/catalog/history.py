"""What JAX deprecated or removed, and when: `rules/api-history.toml`.

Names are written short, as `pl.load` or `pltpu.MemorySpace.ANY`.
"""

import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

from pallint.catalog import RULES_FOLDER
from pallint.catalog.pallas import MODULES
from pallint.catalog.surface import surface
from pallint.target import Version, parse_version

_DATES = ("deprecated", "gone", "gone_by")
Status = Literal["removed", "deprecated"]


class Change(NamedTuple):
    """The fields are explained at the top of the data file."""

    old: str
    deprecated: Version | None = None
    gone: Version | None = None
    gone_by: Version | None = None
    new: str | None = None
    advice: str | None = None
    rewrite: str | None = None
    position: int | None = None
    covers_value: bool = False
    experimental_only: bool = False
    new_type: bool = False
    is_callable: bool = True

    def status(self, version: Version) -> Status | None:
        if (gone := self.gone or self.gone_by) and gone <= version:
            return "removed"
        return "deprecated" if self.deprecated and self.deprecated <= version else None


class History(NamedTuple):
    names: dict[str, Change]
    keywords: dict[str, dict[str, Change]]  # by the newest name of the callee
    practices: dict[str, Change]
    arrivals: dict[str, Version]  # the release by which each replacement existed


@cache
def history() -> History:
    data = tomllib.loads((RULES_FOLDER / "api-history.toml").read_text(encoding="utf-8"))
    names = {change.old: change for row in data["name"] for change in _changes(row)}
    keywords: dict[str, dict[str, Change]] = {}
    for row in data["keyword"]:
        for callee in row.pop("of"):
            keywords.setdefault(callee, {}).update((c.old, c) for c in _changes(row))
    practices = {change.old: change for row in data["practice"] for change in _changes(row)}
    arrivals: dict[str, Version] = {}
    for change in names.values():
        if change.new and (since := change.deprecated or change.gone or change.gone_by):
            arrivals[change.new] = min(since, arrivals.get(change.new, since))
    return History(names, keywords, practices, arrivals)


def _changes(row: dict[str, Any]) -> Iterator[Change]:
    """One change for each old name of a row."""
    dates: dict[str, Any] = {key: parse_version(row[key]) for key in row if key in _DATES}
    for old in row["old"].split():
        new = row.get("new", "").replace("*", old.rpartition(".")[2]) or None
        fields: dict[str, Any] = {**row, **dates, "old": old, "new": new}
        yield Change(**fields)


def _prefixes(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[:count]) for count in range(1, len(parts) + 1))


@cache
def name_change(name: str, version: Version) -> Change | None:
    """The change that `name`, or something that holds it, has met by `version`."""
    found = []
    for prefix in _prefixes(name):
        change = history().names.get(prefix)
        if change is None and (gone_by := surface().name_gone_by(prefix)):
            change = Change(prefix, gone_by=gone_by)
        if change and change.status(version):
            found.append(change)
    return min(found, key=lambda change: change.status(version) != "removed", default=None)


def unknown_part(name: str, version: Version) -> str | None:
    """The start of `name` that no release has had, if `version` is among the recorded ones."""
    if not surface().releases[0] <= version <= surface().releases[-1]:
        return None
    for prefix in _prefixes(name):
        owner, _, last = prefix.rpartition(".")
        # Of an enum, only the members are recorded.
        is_recorded = last[:1].isalpha() and (owner in MODULES or last.isupper())
        if is_recorded and surface().never_had(owner, last) and not name_change(name, version):
            return prefix if owner in MODULES or surface().has_name(owner, version) else None
    return None


@cache
def newest_name(name: str) -> str:
    """`name` after every plain renaming."""
    for prefix in _prefixes(name):
        if (change := history().names.get(prefix)) and change.new:
            return newest_name(change.new + name.removeprefix(prefix))
    return name


def keyword_change(callee: str, keyword: str) -> Change | None:
    if change := history().keywords.get(newest_name(callee), {}).get(keyword):
        return change
    gone_by = surface().keyword_gone_by(callee, keyword)
    return Change(keyword, gone_by=gone_by) if gone_by else None


def is_available(name: str, version: Version) -> bool:
    """Whether `version` is certain to have `name`, so that a fix may write it."""
    change = name_change(name, version)
    if change and change.status(version) == "removed":
        return False
    arrived = history().arrivals.get(name)
    return (arrived is not None and arrived <= version) or surface().has_name(name, version)
