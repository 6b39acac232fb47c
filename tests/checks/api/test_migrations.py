import pytest

from pallint.catalog.history import history
from pallint.checks.helpers.upgrade.migrations import CALL_REWRITES, KEYWORD_REWRITES
from tests.checks.api.upgrading import GPU, JNP, PL, TPU, TRITON, findings, fixed, flagged

ON_TPU, ON_GPU, ON_TRITON = JNP + PL + TPU, JNP + PL + GPU, JNP + PL + TRITON
F32 = "preferred_element_type=jnp.float32"
FROM_PL, FROM_TPU = "from jax.experimental.pallas import", "from jax.experimental.pallas.tpu import"


def launch(arguments):
    return f"pl.pallas_call(k, {arguments})"


TPU_CASES = [
    ("pltpu.TPUCompilerParams(flags=f)", "pltpu.CompilerParams(flags=f)"),
    ("pltpu.TPUMemorySpace.VMEM, pltpu.TPUMemorySpace.ANY", "pltpu.MemorySpace.VMEM, pl.ANY"),
    ("pltpu.semaphore_wait(s, dec=2)", "pl.semaphore_wait(s, value=2)"),
    (
        "pltpu.semaphore_signal(s, device_id=d, device_id_type=pltpu.DeviceIdType.MESH)",
        "pl.semaphore_signal(s, device_id=d)",
    ),
    ("x = pl.load(r, (slice(None), pl.ds(i, 8)))", "x = r[:, pl.ds(i, 8)]"),
    ("x = pl.load(r, (slice(2), slice(1, None, 2))).T", "x = r[:2, 1::2].T"),
    ("pl.load(r, ()) + pl.load(r, None) + pl.load(r, idx=(i,))", "r[...] + r[...] + r[i]"),
    ("pl.load(a if c else b, (*ix, 0), mask=None)", "(a if c else b)[(*ix, 0)]"),
    ("pl.store(o, (i,), pl.load(r, ix) * 2)", "o[i] = r[ix] * 2"),
    ("pl.store(\n    o, ix, a\n    + b\n)", "o[ix] = (a\n    + b)"),
    ("pl.store(o, ix, f(\n    a,\n))", "o[ix] = f(\n    a,\n)"),
    ("f(lambda: pl.store(o, ix, v))", "f(lambda: o.at[ix].set(v))"),
    ("pl.store(o, (i, j), v, mask=m)", "pltpu.store(o.at[i, j], v, mask=m)"),
    ("old = pl.swap(o, ix, v)\npl.swap(o, ix, v)", "old = o.at[ix].swap(v)\no[ix] = v"),
    ("pl.dot(a, b)", f"jnp.dot(a, b, {F32})"),
    ("pl.dot(a.astype(jnp.bfloat16), b)", f"jnp.dot(a.astype(jnp.bfloat16), b, {F32})"),
    (
        "a = x.astype(jnp.int8)\npl.dot(a, a)",
        "a = x.astype(jnp.int8)\njnp.dot(a, a, preferred_element_type=jnp.int32)",
    ),
    ("pltpu.repeat(x, n, axis=-1)", "jnp.tile(x, n)"),
    ("pltpu.repeat(x, n // 2, 1)", "jnp.concatenate([x] * (n // 2), axis=1)"),
    ("pl.debug_checks_enabled()", "pl.enable_debug_checks.value"),
    (
        "pltpu.create_tensorcore_mesh('x', None, 2)",
        "pltpu.TensorCoreMesh(axis_name='x', num_cores=2)",
    ),
    ("pl.kernel(f, out_shape=s, scratch_shapes=t)", "pl.kernel(f, out_type=s, scratch_types=t)"),
    (
        "pl.BlockSpec((None, 8), m, indexing_mode=pl.unblocked)",
        "pl.BlockSpec((None, pl.Element(8)), m)",
    ),
    (
        "pl.BlockSpec((8,), m, indexing_mode=pl.Unblocked(((1, 1),)))",
        "pl.BlockSpec((pl.Element(8, (1, 1)),), m)",
    ),
    ("pl.BlockSpec(indexing_mode=pl.blocked, block_shape=s)", "pl.BlockSpec(block_shape=s)"),
    (
        launch("compiler_params=dict(mosaic=dict(dimension_semantics=d))"),
        launch("compiler_params=pltpu.CompilerParams(dimension_semantics=d)"),
    ),
    (
        launch("compiler_params={'mosaic': options} if c else None"),
        launch("compiler_params=pltpu.CompilerParams(**options) if c else None"),
    ),
    (
        launch("compiler_params={'mosaic_tpu': pltpu.CompilerParams()}, backend='mosaic_tpu'"),
        launch("compiler_params=pltpu.CompilerParams()"),
    ),
    (
        "p = {'vmem_limit_bytes': 1}\n" + launch("compiler_params=p"),
        "p = pltpu.CompilerParams(vmem_limit_bytes=1)\n" + launch("compiler_params=p"),
    ),
    (
        launch("mosaic_params=dict(flags=f)"),
        launch("compiler_params=pltpu.CompilerParams(flags=f)"),
    ),
]
GPU_CASES = [
    (
        "plgpu.GPUCompilerParams(thread_semantics=plgpu.ThreadSemantics.Lane)",
        "plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)",
    ),
    ("plgpu.Layout.TMA_GATHER_INDICES", "plgpu.Layout.TMA_INDICES"),
    ("plgpu.Barrier(for_tensor_core=True)", "plgpu.Barrier(orders_tensor_core=True)"),
    ("plgpu.kernel(f, (s), grid=g)", "plgpu.kernel(f, out_type=(s), grid=g)"),
    ("plgpu.load(r, (i, 0), layout=l)", "plgpu.load(r.at[i, 0], layout=l)"),
    ("plgpu.load(r, idx=())", "plgpu.load(r)"),
    ("plgpu.transpose_ref(r.at[i], (1, 0))", "r.at[i].transpose((1, 0))"),
    (
        "plgpu.copy_gmem_to_smem(a, b, c, partitioned_axis=0)",
        "plgpu.copy_gmem_to_smem(a, b, c, leader_tracked=plgpu.CopyPartition.PARTITIONED(0))",
    ),
    (
        "plgpu.emit_pipeline(f, in_specs=[pl.BlockSpec(s, m)], delay_release=1)",
        "plgpu.emit_pipeline(f, in_specs=[plgpu.BlockSpec(s, m, delay_release=1)])",
    ),
]
TRITON_CASES = [
    ("pl.load(r, (i,), mask=m, other=0.0)", "pltriton.load(r.at[i], mask=m, other=0.0)"),
    (
        "pl.store(\n    o,\n    ix,\n    v,\n    mask=m,\n)",
        "pltriton.store(\n    o.at[ix],\n    v,\n    mask=m,\n)",
    ),
    (
        "pl.atomic_add(o, i, v), pl.dot(a, b, t)",
        "pltriton.atomic_add(o, i, v), pltriton.dot(a, b, t)",
    ),
    (
        launch("num_stages=3, grid=g, num_warps=w"),
        launch("grid=g, compiler_params=pltriton.CompilerParams(num_warps=w, num_stages=3)"),
    ),
    (
        launch("\n    num_warps=2,  # tuned\n    num_stages=3,\n"),
        launch(
            "\n    compiler_params=pltriton.CompilerParams(num_warps=2, num_stages=3),  # tuned\n"
        ),
    ),
    (launch("backend='triton'"), launch("compiler_params=pltriton.CompilerParams()")),
    (
        launch("backend='triton', num_warps=2"),
        launch("compiler_params=pltriton.CompilerParams(num_warps=2)"),
    ),
]


@pytest.mark.parametrize(
    ("imports", "before", "after"),
    [
        (imports, *case)
        for imports, cases in ((ON_TPU, TPU_CASES), (ON_GPU, GPU_CASES), (ON_TRITON, TRITON_CASES))
        for case in cases
    ],
    ids=lambda text: "" if "import" in text else None,
)
def test_safe_migrations(imports, before, after):
    assert fixed(imports + before) == imports + after
    assert flagged(imports + after) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{TPU}pltpu.ANY, pltpu.delay(1)\n", f"{TPU}{PL}pl.ANY, pl.delay(1)\n"),
        (f"{PL}pl.load(r, i, mask=m)\n", f"{PL}{TRITON}pltriton.load(r.at[i], mask=m)\n"),
        (
            f"{PL}pl.dot(a, b.astype(t.float16))\n",
            f"{PL}{JNP}jnp.dot(a, b.astype(t.float16), {F32})\n",
        ),
        (
            f"{FROM_TPU} TPUCompilerParams, VMEM\nTPUCompilerParams()\n",
            f"{FROM_TPU} CompilerParams, VMEM\nCompilerParams()\n",
        ),
        (f"{FROM_TPU} TPUCompilerParams as P\nP()\n", f"{FROM_TPU} CompilerParams as P\nP()\n"),
        (
            f"{FROM_TPU} KernelType\n__all__ = ['KernelType']\n",
            f"{FROM_TPU} CoreType as KernelType\n__all__ = ['KernelType']\n",
        ),
        (
            f"{FROM_TPU} KernelType\nCoreType = KernelType\n",
            f"{FROM_TPU} CoreType as KernelType\nCoreType = KernelType\n",
        ),
        (
            f"{FROM_TPU} VMEM, ANY  # x\r\nANY\r\n",
            f"{FROM_TPU} VMEM  # x\r\n{FROM_PL} ANY\r\nANY\r\n",
        ),
        (f"{FROM_TPU} ANY, delay\nANY, delay\n", f"{FROM_PL} delay\n{FROM_PL} ANY\nANY, delay\n"),
        (f"{FROM_PL} load, store\nstore(o, i, load(r, i))\n", "o[i] = r[i]\n"),
        (f"{FROM_PL} load\nload(load(r, i), j)\n", f"{FROM_PL} load\nload(load(r, i), j)\n"),
        (f"{FROM_PL} (\n    ds,\n    load,\n)\nload(r, i)\n", f"{FROM_PL} (\n    ds,\n)\nr[i]\n"),
        (
            "from jax.experimental.pallas.gpu import *\n",
            "from jax.experimental.pallas.triton import *\n",
        ),
        (
            f"{FROM_PL} dot\ndot(a.astype(float16), b)\n",
            f"{JNP}jnp.dot(a.astype(float16), b, {F32})\n",
        ),
        (f"if c:\n    {FROM_PL} load\nload(r, i)\n", "if c:\n    pass\nr[i]\n"),
        (
            f"{FROM_PL} gpu as g\ng.TritonCompilerParams()\n",
            f"{FROM_PL} triton as g\ng.CompilerParams()\n",
        ),
        (
            "import jax.experimental.pallas.gpu\njax.experimental.pallas.gpu.approx_tanh(x)\n",
            "import jax.experimental.pallas.triton\n"
            "jax.experimental.pallas.triton.approx_tanh(x)\n",
        ),
        (
            "from jax.experimental.pallas.gpu import approx_tanh, TritonCompilerParams as P\n",
            "from jax.experimental.pallas.triton import approx_tanh, CompilerParams as P\n",
        ),
        (
            "from jax import pallas as pl\n" + TPU + "pltpu.DeviceIdType.LOGICAL\n",
            "from jax import pallas as pl\n" + TPU + "from jax.experimental import pallas\n"
            "pallas.DeviceIdType.LOGICAL\n",
        ),
    ],
)
def test_imports_follow_the_code(before, after):
    assert fixed(before) == after


@pytest.mark.parametrize(
    ("imports", "before", "after"),
    [
        (ON_TPU, "pl.load(r,  # why\n        i)", "r[i]"),
        (ON_TPU, "t = jnp.int8\npl.dot(a, b)", f"t = jnp.int8\njnp.dot(a, b, {F32})"),
        (
            ON_TPU,
            "f(out_shape=S(n, jnp.int32))\npl.dot(a, b)",
            f"f(out_shape=S(n, jnp.int32))\njnp.dot(a, b, {F32})",
        ),
        (ON_GPU, "pl.atomic_add(o, (i,), v)", "plgpu.atomic_add(o.at[i], v)"),
        (
            ON_TPU,
            "def f(n=None):\n    pltpu.create_tensorcore_mesh('x', num_cores=n)",
            "def f(n=None):\n    pltpu.TensorCoreMesh(axis_name='x', num_cores=n)",
        ),
        (
            ON_TPU,
            launch("compiler_params=dict(mosaic=dict(flags=f), triton=dict(num_warps=2))"),
            launch("compiler_params=pltpu.CompilerParams(flags=f)"),
        ),
    ],
)
def test_guesses_are_unsafe(imports, before, after):
    assert fixed(imports + before) == imports + before
    assert fixed(imports + before, unsafe=True) == imports + after


@pytest.mark.parametrize(
    "text",
    [
        "pl.load(*arguments)",
        "reader = pl.load",
        "old = pl.swap(o, i, v, mask=m)",
        "pl.dot(a, b, trans_b=flag)",
        "pl.kernel(f, out_shape=s, out_type=s)",
        "pl.BlockSpec(shape, m, indexing_mode=pl.unblocked)",
        "pl.semaphore_signal(s, device_id_type=pl.DeviceIdType.LOGICAL)",
        "p = {'mosaic': {}}\np['x'] = 1\n" + launch("compiler_params=p"),
        launch("num_warps=2, compiler_params=p"),
    ],
)
def test_no_fix_where_the_meaning_is_not_plain(text):
    assert [finding.fix for finding in findings(ON_TPU + text)] == [None]


@pytest.mark.parametrize(
    ("version", "name"),
    [("0.6.0", None), ("0.6.1", "TPUCompilerParams"), ("0.6.2", "CompilerParams")],
)
def test_a_fix_writes_the_name_that_the_target_has(version, name):
    before = "dict(mosaic=dict(flags=f))"
    after = f"pltpu.{name}(flags=f)" if name else before
    text = ON_TPU + launch("compiler_params={}")
    assert fixed(text.format(before), version) == text.format(after)


def test_a_fix_waits_for_its_replacement():
    text = f"{ON_GPU}pl.atomic_add(o, i, v)"
    assert fixed(text, "0.9.1", unsafe=True) == text
    assert fixed(text, "0.9.2", unsafe=True) != text


def test_the_history_and_the_code_name_the_same_rewrites():
    keywords = [change for changes in history().keywords.values() for change in changes.values()]
    assert {change.rewrite for change in history().names.values()} == {None, *CALL_REWRITES}
    assert {change.rewrite for change in keywords} == {None, *KEYWORD_REWRITES}
