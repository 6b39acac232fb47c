"""Every fixture before the installed JAX: bad ones fail as their page says, the others work."""

import importlib.util
import re

import pytest

from pallint.catalog.rules import rule
from pallint.trace.findings.pasted import explain_error
from tests.fixture_files import fixtures
from tests.releases import JAX_VERSION

FIXTURES = [found for found in fixtures() if found.applies_to(JAX_VERSION)]
# What confirms a mistake besides the errors on its page. Any other exception is a broken fixture.
SYMPTOMS = {
    "simulate": ["^The result differs", "RACE DETECTED", r"Semaphore \d+ has non-zero count"],
    "custom": ["^JAX did not do what the author meant"],
}


def require_compiler(target):
    module = "libtpu" if target == "tpu" else "jax_cuda12_plugin"
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")


@pytest.mark.parametrize("fixture", FIXTURES, ids=repr)
def test_jax_agrees_with_the_fixture(judge_process, fixture):
    if fixture.judge == "compile":
        require_compiler(fixture.target)
    complaint = judge_process.complaint(fixture)
    assert ("source" in fixture.header) == (fixture.judge == "argued")
    if not fixture.is_bad or fixture.judge == "argued":
        assert complaint is None
        return
    assert complaint is not None
    patterns = [*rule(fixture.rule).all_messages, *SYMPTOMS.get(fixture.judge, ())]
    if "error" in fixture.header:
        patterns.append(fixture.header["error"])
    assert any(re.search(pattern, complaint, re.S) for pattern in patterns), complaint
    if fixture.judge in ("lower", "compile") and "error" not in fixture.header:
        frame = 'File "pallas/pallas_call.py"\n' * rule(fixture.rule).is_error_general
        assert_explained(fixture, frame + complaint)


def assert_explained(fixture, complaint):
    """`explain` names the fixture's mistake, also once a narrow terminal has wrapped the error."""
    wrapped = "\n".join(f"> {complaint[at : at + 50]}" for at in range(0, len(complaint), 50))
    for text in (complaint, wrapped):
        named = [each for each in explain_error(text).diagnoses if each.rule.name == fixture.rule]
        assert named, text
        assert not fixture.causes or named[0].cause_name in fixture.causes
