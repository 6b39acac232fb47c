"""The public names and keywords of each JAX release: `rules/api-surface.toml`."""

import tomllib
from bisect import bisect_left, bisect_right
from functools import cache

from pallint.catalog import RULES_FOLDER
from pallint.target import Version, parse_version

_ANY_KEYWORD = "**"
Words = dict[str, set[Version]]  # each word, with the releases that have it


class Surface:
    """For a version between two releases, only what both of them show is taken as certain."""

    def __init__(
        self,
        releases: list[str],
        incidental: dict[str, str],
        names: dict[str, str],
        keywords: dict[str, str],
    ):
        self._labels = releases
        self.releases = [parse_version(release) for release in releases]
        self._incidental, self._names, self._keywords = incidental, names, keywords
        self._read: dict[str, Words] = {}

    def members(self, owner: str) -> Words:
        """The names in a module such as `pltpu`, or in an enum."""
        return self._words(self._names.get(owner, ""))

    def has_name(self, name: str, version: Version) -> bool:
        return self._releases_with(name).issuperset(self._around(version))

    def never_had(self, owner: str, word: str) -> bool:
        """Whether `owner` is a recorded module or enum, and no release has `word` in it."""
        members = self.members(owner)
        is_incidental = word in self._incidental.get(owner, "").split()
        return bool(members) and word not in members and not is_incidental

    def name_gone_by(self, name: str) -> Version | None:
        """The first release after the last one that has `name`."""
        return self._after(self._releases_with(name))

    def keyword_gone_by(self, callee: str, keyword: str) -> Version | None:
        after = self._after(self.signature(callee).get(keyword, set()))
        return after if after and self.keywords(callee, after) is not None else None

    def keywords(self, callee: str, version: Version) -> list[str] | None:
        """Those that the releases around `version` accept. None if `callee` may accept any."""
        words, around = self.signature(callee), self._around(version)
        is_open = not words.get(_ANY_KEYWORD, set()).isdisjoint(around)
        if callee not in self._keywords or is_open or not self.has_name(callee, version):
            return None
        return [word for word, releases in words.items() if not releases.isdisjoint(around)]

    def is_settled(self, callee: str, version: Version) -> bool:
        """Whether `version` is a release, or lies between two that agree on the keywords."""
        first, last = self._around(version)
        return version <= last and self.keywords(callee, first) == self.keywords(callee, last)

    def later_with_keyword(self, callee: str, keyword: str, version: Version) -> Version | None:
        releases = self.signature(callee).get(keyword, ())
        return min((release for release in releases if release > version), default=None)

    def signature(self, callee: str) -> Words:
        """The keywords of every release, in the order of the newest one's parameters."""
        return self._words(self._keywords.get(callee, ""))

    def _releases_with(self, name: str) -> set[Version]:
        owner, _, last = name.rpartition(".")
        return self.members(owner).get(last, set())

    def _around(self, version: Version) -> tuple[Version, Version]:
        before = max(bisect_right(self.releases, version) - 1, 0)
        after = min(bisect_left(self.releases, version), len(self.releases) - 1)
        return self.releases[before], self.releases[after]

    def _after(self, releases: set[Version]) -> Version | None:
        last = max(releases, default=self.releases[-1])
        return next((release for release in self.releases if release > last), None)

    def _words(self, text: str) -> Words:
        if text not in self._read:
            words = self._read[text] = {}
            for token in text.split():
                word, _, span = token.partition("@")
                first, _, last = span.partition("..")
                start = self._labels.index(first) if first else 0
                stop = self._labels.index(last) + 1 if last else None
                words.setdefault(word, set()).update(self.releases[start:stop])
        return self._read[text]


@cache
def surface() -> Surface:
    return Surface(**tomllib.loads((RULES_FOLDER / "api-surface.toml").read_text(encoding="utf-8")))
