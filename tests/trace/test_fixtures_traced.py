"""Every fixture that JAX judges by lowering, and every remedy, through the real worker."""

import functools
import importlib.metadata

import pytest

from pallint.target import Target, parse_version
from pallint.trace.options import TraceOptions
from pallint.trace.session import trace_files
from tests.fixture_files import ROOT, fixtures
from tests.trace.planting import rows_of

JAX_VERSION = parse_version(importlib.metadata.version("jax"))
FIXTURES = [
    each
    for each in fixtures()
    if each.applies_to(JAX_VERSION) and (each.judge == "lower" or (each.causes and not each.is_bad))
]


@functools.cache
def findings_for(backend, chip):
    """One worker takes all the fixtures of a chip."""
    alike = (each for each in FIXTURES if (each.target, each.chip) == (backend, chip))
    entries = [f"{each.path}:jax.jit(main).lower()" for each in alike]
    target = Target(backend, (chip,) if chip else (), JAX_VERSION)
    return trace_files([], entries, TraceOptions(target, str(ROOT))).findings


@pytest.mark.parametrize("fixture", FIXTURES, ids=repr)
def test_tracing_agrees_with_the_fixture(fixture):
    everything = findings_for(fixture.target, fixture.chip)
    findings = [each for each in everything if each.place.filename == str(fixture.path)]
    if not fixture.is_bad:
        assert [each.message for each in findings if each.severity != "note"] == []
        return
    pointed_at = {(row, each.name) for each in findings for row in rows_of(each)}
    if "error" in fixture.header:  # too vague for a rule, so only the line can be right
        pointed_at |= {(row, fixture.rule) for row, name in pointed_at if name == "kernel-rejected"}
    assert pointed_at & (fixture.expected | fixture.traced), findings
