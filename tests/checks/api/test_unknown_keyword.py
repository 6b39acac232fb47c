import pytest

from tests.checks.api.upgrading import GPU, PL, TPU, findings, fixed, flagged

IMPORTS = f"import functools\n{PL}{TPU}{GPU}"


@pytest.mark.parametrize(
    ("call", "wrong", "meant"),
    [
        ("pl.BlockSpec((8, 128), {}=m)", "index_maps", "index_map"),
        ("pl.pallas_call(k, out_shape=s, {}=[a])", "in_spec", "in_specs"),
        ("pl.pallas_call(k, {}=s)", "out_type", "out_shape"),
        ("functools.partial(\n    pl.pallas_call, {}=s)", "out_shapes", "out_shape"),
        ("pl.semaphore_wait(sem, {}=2)", "inc", "value"),
        ("pl.semaphore_signal(sem, {}=2)", "value", "inc"),
        ("pltpu.CompilerParams({}=1)", "vmem_limit", "vmem_limit_bytes"),
        ("pltpu.VMEM((8, 128), {}=t)", "dtyp", "dtype"),
        ("plgpu.kernel(body, {}=('x',))", "grid_name", "grid_names"),
    ],
)
def test_a_wrong_keyword_gets_a_suggestion_and_an_unsafe_fix(call, wrong, meant):
    text = IMPORTS + call.format(wrong)
    (finding,) = findings(text)
    assert finding.message.endswith(f"takes no keyword `{wrong}`; did you mean `{meant}`?")
    assert fixed(text) == text
    assert fixed(text, unsafe=True) == IMPORTS + call.format(meant)


def test_without_a_suggestion_the_help_lists_the_keywords():
    (finding,) = findings(f"{PL}pl.program_id(dimension=0)")
    assert (finding.help, finding.fix) == ("It takes `axis`.", None)


def test_no_fix_names_a_parameter_twice():
    (finding,) = findings(f"{PL}pl.semaphore_wait(sem, 1, inc=2)")
    assert finding.fix is None


def test_a_keyword_from_a_later_release_says_so():
    (finding,) = findings(f"{PL}pl.kernel(body, out_type=s, mesh=m)", "0.9.0")
    assert finding.message == "`pl.kernel` does not take `out_type=` yet in jax 0.9.0"


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("pl.run_scoped(f, anything=t)", "0.12.1"),
        ("pl.BlockSpec(shape, lambda i, n=2: (i, n), **options)", "0.12.1"),
        ("pl.BlockSpec(make(size=2))", "0.12.1"),
        ("plgpu.SMEM(shape=s, dtype=t, transforms=())", "0.12.1"),
        ("pl.kernel(body, out_shape=s)", "0.12.1"),
        ("pltpu.TPUCompilerParams(nonsense=1)", "0.12.1"),
        ("pl.kernel(body, out_type=s)", "0.10.1"),
        ("plgpu.GPUMesh(approx_math=True)", "0.4.38"),
        ("pltpu.emit_pipeline(body, use_sreg_for_state=True)", "0.7.0"),
        ("pl.BlockSpec(index_maps=m)", "0.13.0"),
        ("if hasattr(pl, 'Next'):\n    pl.BlockSpec(next_thing=1)", "0.12.1"),
    ],
)
def test_silent_where_the_keyword_is_right_unsure_or_another_rule(text, version):
    assert flagged(IMPORTS + text, version, "unknown-keyword") == []
