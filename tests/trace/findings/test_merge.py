from pallint.catalog.rules import rule
from pallint.findings import Edit, Fix, Place, Position, Related, Span
from pallint.trace.findings.merge import merge


def at(row, start=5, end=20, filename="/kernels.py"):
    return Place(filename, Span(Position(row, start), Position(row, end)))


LAUNCH = Related("the launch", at(30))
RAISED = "tracing with f32[8] fails: Boom"
FIX = Fix("safe", "Use //", (Edit(at(3).span, "//"),))


def read(name, place, **others):
    return rule(name).finding(place, "what reading says", **others)


def traced(name, place, *related, message=None, **others):
    """An error that JAX raised, or with a `message`, a proof."""
    options = {"evidence": "traced", "related": (*related, LAUNCH), **others}
    found = rule(name).finding(place, message or "a cause", **options)
    if message:
        return found._replace(is_proved=True)
    return found._replace(is_raised=True, notes=(RAISED,))


def test_one_mistake_keeps_the_static_place_and_fix_and_gains_the_real_types():
    static = read("index-map-non-integer", at(3), related=(Related("the spec", at(9)),), fix=FIX)
    [found] = merge([static], [traced("index-map-non-integer", at(9))])
    assert (found.place, found.fix, found.evidence) == (at(3), FIX, "traced")
    assert (found.message, found.notes) == ("what reading says", (RAISED,))
    assert [note.place for note in found.related] == [at(9), LAUNCH.place]


def test_two_mistakes_of_one_kind_in_one_launch_stay_apart():
    static = read("unsupported-primitive", at(3), related=(LAUNCH,))
    deeper = traced("unsupported-primitive", at(5))
    assert merge([static], [deeper]) == [static, deeper]


def test_the_nearest_of_several_static_findings_is_confirmed():
    first, second = read("store-mismatch", at(3, 1, 4)), read("store-mismatch", at(3, 10, 14))
    merged = merge([first, second], [traced("store-mismatch", at(3, 10, 14))])
    assert [each.evidence for each in merged] == ["static", "traced"]


def test_the_error_that_a_removed_name_causes_is_not_reported_again():
    static = read("removed-api", at(3, 25, 40))
    [found] = merge([static], [traced("trace-failed", at(3, 1, 8))])
    assert (found.name, found.message) == ("removed-api", "what reading says")


def test_a_warning_does_not_swallow_an_unrelated_error_on_its_line():
    assert (
        len(merge([read("debug-print-f-string", at(3))], [traced("kernel-rejected", at(3))])) == 2
    )


def test_the_same_line_of_another_file_is_another_mistake():
    elsewhere = traced("store-mismatch", at(3, filename="/other.py"))
    assert len(merge([read("store-mismatch", at(3))], [elsewhere])) == 2


def test_a_proof_brings_its_witness_and_its_certainty():
    static = read("grid-coverage", at(3), severity="warning")
    proof = traced("grid-coverage", at(3), message="a proof", label="step 1", severity="error")
    [found] = merge([static], [proof])
    assert (found.label, found.severity) == ("step 1", "error")


def test_the_depth_that_knows_a_remedy_words_the_finding():
    proof = traced("grid-coverage", at(3), message="a proof", help="Swap them.")
    [found] = merge([read("grid-coverage", at(3))], [proof])
    assert (found.message, found.help) == ("a proof", "Swap them.")
    [found] = merge([read("grid-coverage", at(3), help="Round up.", fix=FIX)], [proof])
    assert (found.message, found.help) == ("what reading says", "Round up.")


def test_weaker_evidence_does_not_replace_stronger():
    compiled = traced("tpu-vmem-capacity", at(3), evidence="compiled")
    [found] = merge(
        [read("tpu-vmem-capacity", at(3))], [compiled, traced("tpu-vmem-capacity", at(3))]
    )
    assert found.evidence == "compiled"


def test_a_mistake_that_raises_nothing_is_not_the_cause_of_an_error():
    static, raised = read("output-never-written", at(3)), traced("kernel-captures-array", at(3))
    assert merge([static], [raised]) == [static, raised]


def test_what_the_proofs_have_kept_apart_stays_apart_when_reading_finds_one_of_them():
    early = traced("dma-unpaired", at(3), message="a load before its wait")
    unwritten = traced("read-before-init", at(9), message="another ref")
    static = read("dma-unpaired", at(3), related=(LAUNCH, Related("also", at(9))))
    assert len(merge([static], [unwritten])) == 1
    assert [each.place for each in merge([static], [early, unwritten])] == [at(3), at(9)]
