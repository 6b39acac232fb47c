"""Holds the API data against the installed jax. After a release, the failures list what changed."""

import jax
import pytest

from pallint.catalog.history import history, is_available, name_change
from pallint.catalog.surface import surface
from pallint.target import NEWEST_JAX, OLDEST_JAX, format_version, parse_version
from pallint.worker.protocol import OLDEST_TRACED_JAX
from tests.catalog import installed_api
from tests.catalog.installed_api import MISSING, fetch
from tests.fixture_files import ROOT
from tests.releases import HAS_TRITON

VERSION = parse_version(jax.__version__)
# JAX warns about these only when they are imported, called or lowered.
WARNS_LATER = {"plsc.bitcast", "pltriton"}


@pytest.fixture(scope="module")
def installed():
    return installed_api.names()


def test_the_newest_record_is_the_newest_release():
    assert surface().releases == sorted(surface().releases)
    assert surface().releases[-1] == NEWEST_JAX


def test_the_readme_names_the_supported_releases():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for oldest in (OLDEST_JAX, OLDEST_TRACED_JAX):
        assert f"{format_version(oldest)} to {format_version(NEWEST_JAX)}" in readme


def test_the_surface_lists_the_installed_names(installed):
    owners = {name.rpartition(".")[0] for name in installed}
    known = {f"{owner}.{member}" for owner in owners for member in surface().members(owner)}
    assert {name for name in known if surface().has_name(name, VERSION)} == set(installed)


def test_the_surface_lists_the_installed_keywords(installed):
    def as_set(keywords):
        return None if keywords is None else set(keywords)

    actual = {
        name: as_set(installed_api.keywords(name, value)) for name, value in installed.items()
    }
    assert {name: as_set(surface().keywords(name, VERSION)) for name in installed} == actual


def test_no_installed_name_counts_as_removed_and_each_warning_is_recorded(installed):
    for name in installed:
        change = name_change(name, VERSION)
        status = change and change.status(VERSION)
        assert status != "removed", name
        assert status or not fetch(name)[1], name


@pytest.mark.parametrize("change", history().names.values(), ids=lambda change: change.old)
def test_a_name_has_the_recorded_status(change):
    value, warned = fetch(change.old)
    status = change.status(VERSION)
    if status == "removed":
        assert value is MISSING
    elif status == "deprecated":
        assert value is not MISSING
        assert warned or change.old in WARNS_LATER
    else:
        assert not warned
    if status and change.new and (HAS_TRITON or not change.new.startswith("pltriton")):
        assert is_available(change.new, VERSION)
        assert fetch(change.new)[0] is not MISSING
    if change.experimental_only and VERSION >= (0, 12, 1):
        module, _, last = change.old.partition(".")
        assert not hasattr(jax.pallas if module == "pl" else jax.pallas.tpu, last)


@pytest.mark.parametrize("callee", history().keywords)
def test_a_keyword_has_the_recorded_status(callee, installed):
    accepted = installed_api.keywords(callee, installed[callee])
    for change in history().keywords[callee].values():
        status = change.status(VERSION)
        assert (change.old in accepted) == (status != "removed"), change.old
        assert not (status and change.new) or change.new in accepted
