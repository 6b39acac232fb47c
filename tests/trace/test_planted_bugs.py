"""Bugs of each backend and stage are named and located, and their corrected twins draw nothing."""

import pytest

from pallint.trace.session import trace_files
from tests.releases import INSTALLED_BACKENDS, needs_triton
from tests.trace.planting import planted, rows_of

BUGS = [(backend, bug) for backend in INSTALLED_BACKENDS for bug in planted(backend)[2]]


@pytest.fixture(scope="module")
def findings(shared_project, has_compiler):
    found = {}

    def of(backend, side):
        if backend not in found:
            texts = zip(("bad", "good"), planted(backend), strict=False)
            files = [shared_project.write(f"{backend}/{name}.py", text, "") for name, text in texts]
            options = shared_project.options(backend, compile=has_compiler(backend))
            found[backend] = trace_files(files, [], options).findings
        return [each for each in found[backend] if each.place.filename.endswith(f"{side}.py")]

    return of


@pytest.mark.parametrize(("backend", "bug"), BUGS, ids=[f"{b}-{bug.function}" for b, bug in BUGS])
def test_the_bug_is_found_on_its_line(findings, has_compiler, backend, bug):
    if bug.stage == "compile" and not has_compiler(backend):
        pytest.skip(f"the compiler for {backend} is not installed")
    evidence = "compiled" if bug.stage == "compile" else "traced"
    there = [each for each in findings(backend, "bad") if bug.row in rows_of(each)]
    assert (bug.rule, evidence) in [(each.name, each.evidence) for each in there]


@pytest.mark.parametrize("backend", INSTALLED_BACKENDS)
def test_only_the_cause_is_marked(findings, backend):
    lines = enumerate(planted(backend)[0].split("\n"), 1)
    innocent = {row for row, line in lines if line.endswith("# innocent")}
    assert innocent
    for each in findings(backend, "bad"):
        assert not innocent & rows_of(each), each


@pytest.mark.parametrize("backend", INSTALLED_BACKENDS)
def test_the_corrected_twins_draw_nothing(findings, backend):
    assert [each for each in findings(backend, "good") if each.name != "partial-check"] == []


@needs_triton
def test_a_compiler_that_aborts_costs_one_finding_with_its_last_words(findings, has_compiler):
    if not has_compiler("triton"):
        pytest.skip("the CUDA plugin is not installed")
    compiled = [each for each in findings("triton", "bad") if each.evidence == "compiled"]
    assert [each.name for each in compiled] == ["kernel-rejected", "triton-shared-memory"]
    assert "powers of 2" in compiled[0].notes[0]


def test_a_wrong_declaration_comes_with_its_correction(findings):
    [found] = [f for f in findings("mosaic-gpu", "bad") if f.name == "inline-mgpu-return-mismatch"]
    assert "returns dtype float32, but `return_type` declares float16" in found.message
    assert found.fix.applicability == "unsafe"
    assert [edit.content for edit in found.fix.edits] == ["jnp.float32"]
