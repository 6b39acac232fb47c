"""Recording a release keeps what is known of the earlier ones."""

import tomllib

from pallint.catalog.surface import Surface
from tests.record_release import SURFACE, as_toml, recorded

BEFORE = {
    "releases": ["0.1.0", "0.2.0"],
    "incidental": {},
    "names": {"pl": "back@..0.1.0 closes leaves@0.2.0.. opens stays"},
    "keywords": {"pl.stays": "a b c@0.2.0..", "pl.opens": "a"},
}
INSTALLED = {
    "pl.back": None,
    "pl.closes": ["x"],
    "pl.new": ["y"],
    "pl.opens": None,
    "pl.stays": ["d", "a"],
}


def test_a_release_is_recorded_beside_the_earlier_ones():
    before, after = Surface(**BEFORE), Surface(**recorded(BEFORE, "0.3.0", INSTALLED))
    for name in [*INSTALLED, "pl.leaves"]:
        assert after.has_name(name, (0, 3, 0)) == (name in INSTALLED)
        assert after.keywords(name, (0, 3, 0)) == INSTALLED.get(name)
        for release in before.releases:
            assert after.has_name(name, release) == before.has_name(name, release)
            assert after.keywords(name, release) == before.keywords(name, release)


def test_the_file_survives_being_written():
    text = SURFACE.read_text(encoding="utf-8")
    surface = tomllib.loads(text)
    rewritten = tomllib.loads(as_toml(surface, text))
    for table in ("names", "keywords"):
        for each in (surface, rewritten):
            each[table] = {key: words.split() for key, words in each[table].items()}
    assert rewritten == surface
