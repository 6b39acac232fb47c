import jax
import pytest

from pallint.catalog.history import unknown_part
from pallint.catalog.pallas import MODULES
from pallint.target import parse_version
from tests.catalog.installed_api import MISSING, fetch
from tests.checks.api.upgrading import GPU, PL, TPU, findings, fixed, flagged


@pytest.mark.parametrize(
    ("imports", "wrong", "meant"),
    [
        (PL + TPU, "pl.VMEM", "pltpu.VMEM"),
        (PL + TPU, "pltpu.when", "pl.when"),
        (PL + TPU, "pltpu.Vmem", "pltpu.VMEM"),
        (PL + TPU, "pl.programid", "pl.program_id"),
        (PL + TPU, "pltpu.SemaphoreType.DMAA", "pltpu.SemaphoreType.DMA"),
        (PL + GPU, "pl.SMEM", "plgpu.SMEM"),
    ],
)
def test_a_wrong_name_gets_a_suggestion_and_an_unsafe_fix(imports, wrong, meant):
    text = f"{imports}{wrong}(x)"
    (finding,) = findings(text)
    assert finding.message == f"jax 0.12.1 has no `{wrong}`; did you mean `{meant}`?"
    assert fixed(text) == text
    assert fixed(text, unsafe=True) == f"{imports}{meant}(x)"
    assert fetch(wrong)[0] is MISSING
    assert fetch(meant)[0] is not MISSING


def test_a_wrong_import_is_reported_once():
    text = "from jax.experimental.pallas import VMEM\nVMEM(shape, dtype)"
    assert flagged(text, rule="unknown-api") == ["VMEM"]


def test_another_backends_name_is_not_suggested():
    (finding,) = findings(f"{GPU}plgpu.PrefetchScalarGridSpec()")
    assert "did you mean" not in finding.message


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("pl.programid(0)", "0.13.0"),
        ("pl.programid(0)", "0.4.30"),
        ("pltpu.reciprocal(x)", "0.9.0"),
        ("pltpu.get_memory_space(x)", "0.12.1"),
        ("if hasattr(pl, 'next'):\n    pl.next()", "0.12.1"),
        ("pl.helper = f\npl.helper()", "0.12.1"),
        ("setattr(pl, 'helper', f)\npl.helper()", "0.12.1"),
        ("from jax.experimental.pallas.tpu import *", "0.12.1"),
        ("def f(pl):\n    return pl.col('x')", "0.12.1"),
        ("pl.__file__, pl.ops.tpu, pltpu.SemaphoreType.DMA.value, pl.BlockSpec.replace", "0.12.1"),
    ],
)
def test_silent_where_the_name_may_exist_or_is_another_rules(text, version):
    assert flagged(PL + TPU + text, version, "unknown-api") == []


def test_nothing_in_the_installed_modules_is_unknown():
    version = parse_version(jax.__version__)
    names = [f"{module}.{word}" for module in MODULES for word in dir(fetch(module)[0])]
    assert [name for name in names if unknown_part(name, version)] == []
