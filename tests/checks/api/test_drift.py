import pytest

from pallint.catalog.history import history
from pallint.catalog.pallas import qualified_name
from pallint.target import OLDEST_JAX, Target, format_version
from tests import reading
from tests.checks.api.upgrading import GPU, PL, TPU, TRITON, findings, flagged

EVERY = PL + TPU + GPU + TRITON
OLD = "pltpu.TPUCompilerParams"


@pytest.mark.parametrize("change", history().names.values(), ids=lambda change: change.old)
def test_each_name_is_reported_from_the_release_that_changed_it(change):
    text = f"import jax\n{qualified_name(change.old)}\n"
    if change.deprecated:
        since = format_version(max(change.deprecated, OLDEST_JAX))
        assert [finding.name for finding in findings(text, since)] == ["deprecated-api"]
    if gone := change.gone or change.gone_by:
        assert [f.name for f in findings(text, format_version(gone))] == ["removed-api"]
    if (change.deprecated or gone) > OLDEST_JAX:
        assert findings(text, format_version(OLDEST_JAX)) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{TPU}{OLD}()", OLD),
        (f"{TPU}x = pltpu.DeviceIdType.MESH", "pltpu.DeviceIdType"),
        (f"{TPU}x = (pltpu\n  .ANY)", "pltpu\n  .ANY"),
        (f"{TPU}x = f'{{pltpu.ANY}}'", "pltpu.ANY"),
        ("import os, jax.experimental.pallas.tpu as t\nt.ANY", "t.ANY"),
        ("import jax\njax.pallas.tpu.ANY", "jax.pallas.tpu.ANY"),
        ("from jax import experimental as e\ne.pallas.load", "e.pallas.load"),
        ("from jax.pallas import tpu\ntpu.ANY", "tpu.ANY"),
        ("from jax import pallas as pl\npl.core_map(mesh)", "pl.core_map"),
        (f"{PL}pl.tpu.ANY", "pl.tpu.ANY"),
        (f"def f():\n    {TPU}    return lambda: pltpu.ANY", "pltpu.ANY"),
        (f"{TPU}t = pltpu\ndef f():\n    u = t\n    return u.ANY", "u.ANY"),
        (f"{TPU}Params = {OLD}\nParams()", OLD),
        ("from jax.experimental.pallas.tpu import ANY, VMEM\nx = ANY", "ANY"),
        ("from jax.experimental.pallas.tpu import *\nx = ANY, VMEM", "ANY"),
        ("from jax.experimental.pallas import gpu as plgpu", "gpu as plgpu"),
        ("from jax.experimental.pallas.ops.gpu import attention, attention_mgpu", "attention"),
        ("from jax.experimental.pallas.ops.gpu.rms_norm import rms_norm", "rms_norm"),
        (f"{TPU}pltpu.device_id()", "pltpu.device_id"),
        (f"{TPU}pltpu.matmul_pop(acc_addr=0)", "acc_addr"),
        (f"{PL}pl.pallas_call(k, s, num_warps=4)", "num_warps"),
        (f"{PL}from functools import partial\npartial(pl.kernel, out_shape=s)", "out_shape"),
        (f"{GPU}launch = plgpu.kernel\nlaunch(body, scratch_shapes=s)", "scratch_shapes"),
        (f"{GPU}plgpu.kernel(body, shape)", "shape"),
        (f"{PL}pl.BlockSpec(s, m, indexing_mode=pl.Unblocked())", "indexing_mode"),
        (f"{PL}p = {{'mosaic': {{}}}}\npl.pallas_call(k, compiler_params=p)", "{'mosaic': {}}"),
        (f"{PL}{GPU}pl.pallas_call(k, compiler_params=plgpu.CompilerParams())", "pl.pallas_call"),
        (f"{PL}{GPU}s = plgpu.BlockSpec()\npl.pallas_call(k, in_specs=[s])", "pl.pallas_call"),
        (f"{PL}{GPU}def k(r):\n    plgpu.commit_smem()\npl.pallas_call(k)", "pl.pallas_call"),
        (f"{TPU}import config\nif config.use_pallas:\n    {OLD}()", OLD),
        (f"{TPU}try:\n    {OLD}()\nexcept KeyError:\n    pass", OLD),
        (f"{TPU}def f(x):\n    if hasattr(x, 'shape'):\n        {OLD}()", OLD),
        (f"{TPU}if tpu_version > 4:\n    {OLD}()", OLD),
        (f"{TPU}getattr(pltpu, 'CompilerParams', {OLD})", OLD),
        (f"try:\n    {TPU}except ImportError:\n    pltpu = None\n{OLD}()", OLD),
        (f"{TPU}def f(p: {OLD}): ...", OLD),
    ],
)
def test_a_removed_use_is_found_in_any_style(text, expected):
    assert flagged(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        f"P = pltpu.CompilerParams if hasattr(pltpu, 'CompilerParams') else {OLD}",
        f"P = getattr(pltpu, 'CompilerParams', None) or {OLD}",
        f"try:\n    P = pltpu.CompilerParams\nexcept AttributeError:\n    P = {OLD}",
        "try:\n    from jax.experimental.pallas.tpu import ANY\nexcept ImportError:\n    pass",
        f"with contextlib.suppress(AttributeError):\n    P = {OLD}",
        f"import jax\nif jax.__version_info__ < (0, 7):\n    {OLD}()",
        f"from jax import __version__ as v\nif Version(v) < Version('0.7'):\n    {OLD}()",
        f"if metadata.version('jax') < '0.7':\n    {OLD}()",
        f"import jax\nNEW = jax.__version__ > '0.7'\ndef f():\n    if not NEW:\n        {OLD}()",
        f"from compat import HAS_NEW_NAMES\nif not HAS_NEW_NAMES:\n    {OLD}()",
        f"def f():\n    if hasattr(pltpu, 'HBM'):\n        return 1\n    return {OLD}()",
        f"def f():\n  try:\n    return pltpu.HBM\n  except Exception:\n    pass\n  {OLD}",
        f"def new():\n    return hasattr(pltpu, 'HBM')\nif not new():\n    {OLD}()",
        f"try:\n    pltpu.HBM\n    NEW = True\nexcept Exception:\n    NEW = False\nNEW or {OLD}",
        f"def old():\n    return {OLD}()\nmake = new if hasattr(pltpu, 'HBM') else old",
        f"import jax\n@pytest.mark.skipif(jax.__version__ > '0.7')\ndef test():\n    {OLD}()",
        f"if typing.TYPE_CHECKING:\n    P = {OLD}",
        f"if not hasattr(pltpu, 'TPUCompilerParams'):\n    {OLD} = pltpu.CompilerParams\n{OLD}()",
        "def f(pltpu):\n    return pltpu.ANY",
        "xs = [pl.load(path) for pl in loaders]",
        "self.pl.load(path)  # pl.load\n'pl.store'",
        "import pytorch_lightning as pl\npl.load(path)",
        "import jax\nif jax.__version_info__ < (0, 9):\n    pl.pallas_call(k, backend='triton')",
        "pl.pallas_call(k, compiler_params=options)",
        "p = {'a': 1}\np = pltpu.CompilerParams(**p)\npl.pallas_call(k, compiler_params=p)",
        "pl.core_map(mesh, scratch_shapes=s), pl.pallas_call(k, out_shape=s, scratch_shapes=s)",
    ],
)
def test_guarded_and_unrelated_uses_are_not_errors(text):
    assert flagged(PL + TPU + text) == []


def test_plgpu_may_mean_triton():
    imports = f"{PL}from jax.experimental.pallas import triton as plgpu\n"
    text = "plgpu.load(r, mask=m)\npl.pallas_call(k, compiler_params=plgpu.CompilerParams())"
    assert [finding.name for finding in findings(imports + text)] == ["deprecated-api"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{TRITON}from jax.experimental.pallas.triton import load", ["triton as pltriton"]),
        (f"{PL}{GPU}pl.program_id(0), pl.program_id(1)", ["pl.program_id"]),
        (f"{PL}{TPU}pl.program_id(0)", []),
        (f"{PL}pl.semaphore_signal(s, device_id_type=pl.DeviceIdType.MESH)", ["device_id_type"]),
        (f"from __future__ import annotations\n{TPU}def f(p: {OLD}): ...", [OLD]),
    ],
)
def test_notes_are_few(text, expected):
    assert flagged(text, rule="deprecated-api") == expected
    assert flagged(text) == []


@pytest.mark.parametrize(
    ("params", "last_good", "first_bad"),
    [
        ("dict(triton=dict(num_warps=2))", "0.6.0", "0.6.1"),
        ("{'triton': pltriton.CompilerParams()}", "0.9.0", "0.9.1"),
        ("plgpu.CompilerParams()", "0.11.1", "0.11.2"),
    ],
)
def test_each_form_of_compiler_params_has_its_own_last_release(params, last_good, first_bad):
    text = f"{EVERY}pl.pallas_call(k, compiler_params={params})"
    assert flagged(text, last_good) == []
    assert len(flagged(text, first_bad)) == 1


def test_the_message_names_the_release_and_the_help_the_replacement():
    (finding,) = findings(f"{TPU}{OLD}()")
    assert finding.message == "`pltpu.TPUCompilerParams` was removed in jax 0.7.2"
    assert (finding.severity, finding.help) == ("error", "Use `pltpu.CompilerParams`.")


def test_an_enum_member_that_is_assigned_after_the_class_counts():
    text = f"{GPU}plgpu.Layout.WGMMA_ROW"
    assert flagged(text, "0.9.1") == []
    assert flagged(text, "0.9.2") == ["plgpu.Layout.WGMMA_ROW"]


def removed_in(text, **target):
    found = reading.findings(text, Target(**target))
    return [each for each in found if each.name == "removed-api"]


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        (f"{TRITON}pltriton.load(r)\npltriton.CompilerParams()", ["triton as pltriton"]),
        ("from jax.experimental.pallas.triton import load\nload(r)", ["load"]),
        (
            "import jax.experimental.pallas.triton as t\nt.load(r)",
            ["jax.experimental.pallas.triton as t"],
        ),
        (f"try:\n    {TRITON}except ImportError:\n    pass\ndef k(r): pltriton.load(r)", []),
    ],
)
def test_triton_is_reported_where_it_is_imported(text, marked):
    assert flagged(text, "0.12.2") == marked
    assert flagged(text, "0.12.1") == []
    for finding in findings(text, "0.12.2"):
        assert finding.message == "the Triton backend of Pallas was removed in jax 0.12.2"
        assert "plgpu.kernel" in finding.help and "jax<0.12.2" in finding.help


@pytest.mark.parametrize(
    ("imports", "options", "target", "count"),
    [
        ("", "", {"chips": ("h100",)}, 1),
        ("", "interpret=True", {"backend": "triton"}, 1),
        (GPU, "", {}, 1),
        (GPU, "compiler_params=plgpu.CompilerParams()", {}, 1),
        (TRITON, "", {}, 1),
        ("", "", {}, 0),
        ("", "", {"chips": ("v5e",)}, 0),
        (TPU, "compiler_params=pltpu.CompilerParams()", {"chips": ("h100",)}, 0),
        ("import other\n", "compiler_params=other.Params()", {"chips": ("h100",)}, 0),
        ("", "", {"chips": ("h100",), "jax_version": (0, 12, 1)}, 0),
    ],
)
def test_a_call_on_a_gpu_has_no_backend_left(imports, options, target, count):
    launch = f"def f(x): return pl.pallas_call(k, out_shape=x, {options})(x)"
    text = f"{PL}{imports}def k(x, o): o[...] = x[...]\n{launch}"
    assert len(removed_in(text, **target)) == count


def test_no_fix_or_advice_leads_to_triton_unawares():
    (finding,) = findings(f"{PL}pl.pallas_call(k, num_warps=2)", "0.12.2")
    assert finding.fix is None and "jax<0.12.2" in finding.help


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("pltpu.emit_pipeline(body, grid=(2,))", 1),
        ("pltpu.emit_pipeline(body, grid=(2,), _explicit_indices=True)", 0),
        ("pltpu.emit_pipeline(body, **options)", 0),
        ("update('jax_pallas_tpu_pipeline_explicit_indices', True); pltpu.emit_pipeline(body)", 0),
    ],
)
def test_implicit_pipeline_indices_are_deprecated(text, count):
    assert len(flagged(TPU + text, "0.12.2", "deprecated-api")) == count
    assert flagged(TPU + text, "0.12.1", "deprecated-api") == []
