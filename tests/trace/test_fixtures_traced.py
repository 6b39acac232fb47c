"""Every fixture through the real worker, and then merged with what reading finds in it."""

import functools

import pytest

from pallint.catalog.rules import rule
from pallint.target import Target
from pallint.trace.findings.merge import merge
from pallint.trace.findings.refuted import unrefuted
from pallint.trace.options import TraceOptions
from pallint.trace.session import trace_files
from tests.fixture_files import ROOT, fixtures
from tests.lint.releases import left_by_the_release
from tests.reading import assert_readable, fixture_findings
from tests.releases import JAX_VERSION

FIXTURES = [e for e in fixtures() if e.applies_to(JAX_VERSION) and "def main(" in e.text]


def batch_of(fixture):
    evidence = rule(fixture.rule).evidence
    simulates = fixture.header.get("only") == "simulating" or evidence == ("simulated",)
    return fixture.target, fixture.chip, fixture.judge == "compile", simulates


def entry_of(fixture):
    """The proofs need the values of index tables, which only a run has."""
    if "def compare(" in fixture.text:
        return f"{fixture.path}:compare()"
    ending = ".lower()" if fixture.judge in ("lower", "compile") else "()"
    return f"{fixture.path}:jax.jit(main){ending}"


@functools.cache
def result_of(batch):
    """One worker takes all the fixtures of a chip and a depth."""
    backend, chip, compiles, simulates = batch
    target = Target(backend, (chip,) if chip else (), JAX_VERSION)
    options = TraceOptions(target, str(ROOT), compile=compiles, simulate=simulates)
    return trace_files([], [entry_of(e) for e in FIXTURES if batch_of(e) == batch], options)


def in_file(finding, filename):
    """A static finding as if it had been read from the fixture's own path."""
    return finding.moved(lambda place: place._replace(filename=filename))


@pytest.mark.parametrize("fixture", FIXTURES, ids=repr)
def test_tracing_agrees_with_the_fixture(fixture, has_compiler, tmp_path):
    if fixture.judge == "compile" and not has_compiler(fixture.target):
        pytest.skip("the compiler is not installed")
    filename, result = str(fixture.path), result_of(batch_of(fixture))
    own = [each for each in result.findings if each.place.filename == filename]
    deeper = [each for each in own if each.severity != "note"]
    if not fixture.is_bad:
        assert [each.message for each in deeper] == []
        return
    static = [in_file(each, filename) for each in fixture_findings(fixture)]
    found = unrefuted(merge(static, deeper), result.lowered, [filename])
    is_vague = "error" in fixture.header  # JAX's words fit no rule, so only the line can be right
    names = {"kernel-rejected": fixture.rule} if is_vague else {}
    told = [(each.place.span.start.row, names.get(each.name, each.name)) for each in found]
    assert set(told) == fixture.expected | fixture.traced, [each.message for each in deeper]
    assert_readable([*own, *found])
    assert left_by_the_release(fixture, found, tmp_path) == []
    if rule(fixture.rule).evidence != ("static",) and fixture.header.get("only") != "reading":
        assert any(each.evidence != "static" for each in found), [each.message for each in own]
    if fixture.causes and fixture.traced:
        assert {each.cause for each in found if each.name == fixture.rule} == {*fixture.causes}
