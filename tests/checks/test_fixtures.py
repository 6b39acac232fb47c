"""Reading alone reports each fixture's marked lines and no others, and mends what it promises."""

import pytest

from pallint.catalog.rules import rule
from tests.fixture_files import fixtures
from tests.reading import assert_readable, fixed_fixture, fixed_path, fixture_findings


@pytest.mark.parametrize("fixture", fixtures(), ids=repr)
def test_findings_are_on_the_marked_lines(fixture):
    found = fixture_findings(fixture)
    assert {(each.place.span.start.row, each.name) for each in found} == fixture.expected
    assert_readable(found)
    if fixture.causes:
        assert {each.cause for each in found} <= set(fixture.causes)
    for each in filter(lambda each: each.fix, found):
        assert rule(each.name).fix in ("mixed", each.fix.applicability)


@pytest.mark.parametrize("fixture", fixtures("bad*.py"), ids=repr)
def test_the_fixed_form_is_what_the_fixes_give(fixture):
    path = fixed_path(fixture)
    stored = path.read_text(encoding="utf-8") if path.exists() else None
    assert fixed_fixture(fixture) == stored, "run: python -m tests.refresh"
