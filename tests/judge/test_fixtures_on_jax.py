"""Every fixture before the installed JAX: bad ones fail as their page says, the others work."""

import re
import runpy

import jax
import pytest

from pallint.catalog.rules import rule
from pallint.target import parse_version
from tests.fixture_files import fixtures
from tests.judge.lowering import lower

FIXTURES = [found for found in fixtures() if found.applies_to(parse_version(jax.__version__))]


def failure(fixture):
    """JAX's complaint about a fixture, or None."""
    try:
        lower(runpy.run_path(str(fixture.path))["main"], fixture.target)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


@pytest.mark.parametrize("fixture", FIXTURES, ids=repr)
def test_jax_agrees_with_the_fixture(fixture):
    complaint = failure(fixture)
    if fixture.is_bad:
        assert complaint is not None
        patterns = rule(fixture.rule).messages
        assert any(re.search(pattern, complaint, re.S) for pattern in patterns), complaint
    else:
        assert complaint is None
