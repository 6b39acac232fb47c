"""The fixtures through the real worker, on a jax other than those that they are written for.

Such a release lacks some features, and words some errors otherwise. Tracing may depart from a
fixture only if `other_releases.toml` lists it, and plain JAX confirms that it does not hold here.
"""

import contextlib
import re
import tomllib
from pathlib import Path

import pytest

from pallint.catalog.rules import rule
from pallint.target import NEWEST_JAX, Target, format_version
from pallint.trace.findings.merge import merge
from pallint.trace.options import TraceOptions
from pallint.trace.session import trace_files
from tests.fixture_files import Fixture
from tests.judge.child_process import JudgeProcess
from tests.reading import fixture_findings
from tests.releases import JAX_VERSION, LAST_WITH_TRITON
from tests.trace.test_fixtures_traced import FIXTURES, batch_of, entry_of, in_file

WRITTEN_FOR = ((0, 10, 2), LAST_WITH_TRITON, NEWEST_JAX)
LISTS = tomllib.loads(Path(__file__).with_name("other_releases.toml").read_text(encoding="utf-8"))
LISTED = LISTS.get(format_version(JAX_VERSION), [])
OLD_KEYWORDS = {"out_type=": "out_shape=", "scratch_types=": "scratch_shapes="}
# Neither compiled nor simulated.
PLAIN = [
    each for each in FIXTURES if JAX_VERSION not in WRITTEN_FOR and not any(batch_of(each)[2:])
]


@pytest.fixture(scope="module")
def respelled(request, tmp_path_factory):
    """The selected fixtures, with the keywords of this release."""
    folder, copies = tmp_path_factory.mktemp("fixtures"), {}
    items = (each for each in request.session.items if each.module is request.module)
    for fixture in (each.callspec.params["original"] for each in items):
        path = folder / fixture.rule / fixture.path.name
        path.parent.mkdir(exist_ok=True)
        text = fixture.text
        for new, old in OLD_KEYWORDS.items() if WRITTEN_FOR[0] > JAX_VERSION else ():
            text = text.replace(new, old)
        path.write_text(text, encoding="utf-8")
        copies[fixture] = Fixture(path)
    return copies


@pytest.fixture(scope="module")
def findings(respelled):
    found = []
    for backend, chip in {(each.target, each.chip) for each in respelled.values()}:
        alike = [each for each in respelled.values() if (each.target, each.chip) == (backend, chip)]
        target = Target(backend, (chip,) if chip else (), JAX_VERSION)
        options = TraceOptions(target, str(alike[0].path.parents[1]))
        result = trace_files([], list(map(entry_of, alike)), options)
        assert [line for line in result.warnings if "this jax" in line] == []
        found += result.findings
    return found


@pytest.fixture(scope="module")
def judge_process():
    with contextlib.closing(JudgeProcess()) as opened:
        yield opened


def holds_here(fixture, judge_process):
    """Whether this release lowers the fixture, or refuses it with the words on its rule's page."""
    should_fail, fixture.judge = fixture.is_bad and fixture.judge == "lower", "lower"
    complaint = judge_process.complaint(fixture)
    if not should_fail:
        return complaint is None
    return any(re.search(each, complaint or "", re.S) for each in rule(fixture.rule).messages)


@pytest.mark.parametrize("original", PLAIN, ids=repr)
def test_tracing_agrees_with_the_fixture(original, respelled, findings, judge_process):
    fixture = respelled[original]
    own = [each for each in findings if each.place.filename == str(fixture.path)]
    assert [each.message for each in own if each.name == "internal-error"] == []
    deeper = [each for each in own if each.severity != "note"]
    if not fixture.is_bad:
        agrees = not deeper
    elif rule(fixture.rule).evidence == ("static",) or fixture.header.get("only") == "reading":
        agrees = True
    else:
        static = [in_file(each, str(fixture.path)) for each in fixture_findings(original)]
        traced = {each.name for each in merge(static, deeper) if each.evidence != "static"}
        agrees = not traced.isdisjoint(name for _, name in fixture.expected | fixture.traced)
    if not agrees and not holds_here(fixture, judge_process):
        assert repr(original) in LISTED, "plain JAX disagrees too: add a `# jax:` range, or list it"
        pytest.skip("the fixture does not hold on this release")
    assert agrees, [each.message for each in own]
