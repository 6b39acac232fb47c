"""The pages in rules/ are complete, and agree with the checks, the fixtures and the docs."""

import ast
import re

import pytest

from pallint.catalog.rules import all_rules, rule
from pallint.checks.runner import static_checks
from pallint.findings import FILE_START, Place
from pallint.report.pages import rule_page
from pallint.target import Target
from pallint.trace.findings.locate.errors import WORDS
from tests.fixture_files import ROOT, fixtures
from tests.reading import findings, program
from tests.refresh import RULE_LIST, rule_list
from tests.releases import newest_with

FIXTURES = fixtures()
KERNEL_RULES = [rule for rule in all_rules() if not rule.code.startswith("PAL0")]
STATIC_RULES = [rule for rule in KERNEL_RULES if "static" in rule.evidence]
# What JAX gets wrong stays wrong after such a fix, so tests/checks/test_founding_rules.py has them.
FIXES_THAT_CHANGE_NOTHING = {"semaphore-value-non-integer"}


def by_name(rule):
    return rule.name


def example(rule, heading):
    return re.search(rf"## {heading}\n.*?```python\n(.*?)```", rule.page, re.S)[1]


def test_codes_are_unique_and_well_formed():
    codes = [rule.code for rule in all_rules()]
    assert len(set(codes)) == len(codes)
    assert all(re.fullmatch(r"PAL\d{3}", code) for code in codes)


def test_the_docs_list_every_rule():
    assert RULE_LIST.read_text(encoding="utf-8") == rule_list(), "run: python -m tests.refresh"


def test_a_rule_has_a_check_exactly_if_its_page_says_so():
    checked = {rule.name for rule in KERNEL_RULES} & static_checks().keys()
    assert checked == set(map(by_name, STATIC_RULES))
    assert static_checks().keys() <= set(map(by_name, all_rules()))


@pytest.mark.parametrize("rule", KERNEL_RULES, ids=by_name)
def test_a_page_is_complete(rule):
    headings = re.findall(r"^## (.+)$", rule.page, re.M)
    assert headings == ["Cause", "Remedy", "Bad", "Good", *["Fix"] * (rule.fix != "none")]
    for heading in ("Bad", "Good"):
        ast.parse(example(rule, heading))
    for pattern in rule.all_messages:
        re.compile(pattern)
    assert all(each.summary.endswith(".") and each.help.endswith(".") for each in rule.causes)


@pytest.mark.parametrize("rule", KERNEL_RULES, ids=by_name)
def test_a_rule_has_a_bad_fixture_a_near_miss_and_the_fix_that_it_promises(rule):
    kinds = {
        re.match("[a-z]+", path.stem)[0] for path in (ROOT / "fixtures" / rule.name).glob("*.py")
    }
    has_fixed_form = rule.fix != "none" and rule.name not in FIXES_THAT_CHANGE_NOTHING
    assert kinds == {"bad", "good", *["fixed"] * has_fixed_form}


@pytest.mark.parametrize("rule", KERNEL_RULES, ids=by_name)
def test_each_remedy_has_a_fixture_that_follows_it(rule):
    """Other tests put those fixtures before JAX and before pallint."""
    own = [each for each in FIXTURES if each.rule == rule.name]
    good = [each for each in own if not each.is_bad]
    assert {name for each in own for name in each.causes} <= set(map(by_name, rule.causes))
    assert dict(rule.help_on).keys() <= {each.target for each in good}
    for cause in rule.causes:
        shown = {each.target for each in good if cause.name in each.causes}
        special = dict(cause.help_on).keys()
        assert special <= shown <= set(cause.backends) <= set(rule.backends), cause.name
        assert shown - special, cause.name


def test_the_cause_and_the_backend_pick_the_help():
    described, place = rule("read-before-init"), Place("kernel.py", FILE_START)
    assert "pl.when(step == 0)" in described.finding(place, "", backend="tpu").help
    assert "input_output_aliases" in described.finding(place, "", backend="triton").help
    assert "input ref" in described.finding(place, "", cause="aliased-block", backend="tpu").help


def test_a_page_shows_every_remedy():
    for described in all_rules():
        page = rule_page(described)
        for source in (described, *described.causes):
            assert all(text in page for _, text in source.help_on)
        assert all(cause.help in page for cause in described.causes)


@pytest.mark.parametrize("rule", all_rules(), ids=by_name)
def test_a_page_names_known_places_and_rules(rule):
    words = {*dict(rule.disguises), *(w for each in (rule, *rule.causes) for w in each.places)}
    assert {word for word in words if not word.endswith(("=", "()"))} <= WORDS
    assert set(rule.leads_to) <= set(map(by_name, all_rules()))
    assert rule.fails in (None, "to lower", "silently")


def test_jax_refuses_to_lower_a_static_finding_if_its_page_says_so():
    for fixture in fixtures("bad*.py"):
        for _, name in fixture.expected:
            assert rule(name).fails != "to lower" or fixture.judge == "lower", fixture


def test_each_bad_fixture_marks_its_own_rule():
    for fixture in fixtures("bad*.py"):
        if rule(fixture.rule).evidence != ("simulated",):
            assert fixture.rule in {name for _, name in fixture.expected | fixture.traced}, fixture


@pytest.mark.parametrize("rule", STATIC_RULES, ids=by_name)
def test_the_bad_example_is_found_and_the_good_one_is_quiet(rule):
    target = Target(rule.backends[0], (), newest_with(rule.backends[0]))
    assert rule.name in {found.name for found in findings(program(example(rule, "Bad")), target)}
    assert findings(program(example(rule, "Good")), target) == []
