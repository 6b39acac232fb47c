from itertools import product

import pytest

from pallint.catalog.history import history
from pallint.catalog.pallas import qualified_name
from pallint.checks.helpers.upgrade.migrations import CALL_REWRITES, KEYWORD_REWRITES
from pallint.target import NEWEST_JAX, format_version
from tests.checks.api.upgrading import GPU, JNP, PL, TPU, TRITON, findings, fixed, flagged
from tests.releases import LAST_WITH_TRITON

ON_TPU, ON_GPU, ON_TRITON = JNP + PL + TPU, JNP + PL + GPU, JNP + PL + TRITON
F32 = "preferred_element_type=jnp.float32"
FROM_PL, FROM_TPU = "from jax.experimental.pallas import", "from jax.experimental.pallas.tpu import"


def launch(arguments):
    return f"pl.pallas_call(k, {arguments})"


TPU_CASES = [
    ("pltpu.TPUCompilerParams(flags=f)", "pltpu.CompilerParams(flags=f)"),
    ("pltpu.TPUMemorySpace.VMEM, pltpu.ANY", "pltpu.MemorySpace.VMEM, pl.ANY"),
    ("pl.BlockSpec(memory_space=pltpu.TPUMemorySpace.ANY)", "pl.BlockSpec(memory_space=pl.ANY)"),
    ("pltpu.TPUMemorySpace.ANY(s, t)", "pl.ANY(s, t)"),
    ("pl.BlockSpec(memory_space=pltpu.HOST)", "pl.BlockSpec(memory_space=pl.HOST)"),
    ("pl.store(next(it), ix, next(it)[...])", "next(it).at[ix].set(next(it)[...])"),
    ("pl.store(o, (self.i,), self.advance())", "o.at[self.i].set(self.advance())"),
    ("pl.store(o, (i := 1,), i)", "o.at[i := 1].set(i)"),
    ("pl.store(o, (t[0],), x.astype(o.dtype))", "o[t[0]] = x.astype(o.dtype)"),
    ("def f(slice):\n    pl.load(r, (slice(2, 4),))", "def f(slice):\n    r[slice(2, 4)]"),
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
    ("pl.dot(a.astype(jnp.bfloat16), b)", f"jnp.dot(a.astype(jnp.bfloat16), b, {F32})"),
    (
        "a = x.astype(jnp.int8)\npl.dot(a, a)",
        "a = x.astype(jnp.int8)\njnp.dot(a, a, preferred_element_type=jnp.int32)",
    ),
    ("pltpu.repeat(x, n, axis=-1)", "jnp.tile(x, n)"),
    (
        "import jax\nwith pltpu.trace(message='dot'): pass",
        "import jax\nwith jax.named_scope('dot'): pass",
    ),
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
        "def f():\n p = {'flags': 1}\n " + launch("compiler_params=p"),
        "def f():\n p = pltpu.CompilerParams(flags=1)\n " + launch("compiler_params=p"),
    ),
    (
        launch("compiler_params={'mosaic': {\n        # why\n        'flags': f,  # all\n}}"),
        launch("compiler_params=pltpu.CompilerParams(\n    # why\n    flags=f,  # all\n)"),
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
        launch("compiler_params=pltriton.CompilerParams(num_stages=3, num_warps=w), grid=g"),
    ),
    (
        launch("\n    num_warps=2,  # tuned\n    grid=g,\n    # deep\n    num_stages=3,\n"),
        launch(
            "\n    compiler_params=pltriton.CompilerParams(\n        num_warps=2,  # tuned\n"
            "        # deep\n        num_stages=3,\n    ),\n    grid=g,\n"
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
            f"import numpy\n{PL}pl.dot(a, b.astype(numpy.float16))\n",
            f"import numpy\n{PL}{JNP}jnp.dot(a, b.astype(numpy.float16), {F32})\n",
        ),
        (
            f"{FROM_TPU} TPUCompilerParams, VMEM\nTPUCompilerParams()\n",
            f"{FROM_TPU} CompilerParams as TPUCompilerParams, VMEM\nTPUCompilerParams()\n",
        ),
        (
            f"def f():\n {FROM_TPU} TPUCompilerParams\n TPUCompilerParams()\n",
            f"def f():\n {FROM_TPU} CompilerParams\n CompilerParams()\n",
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
            f"from numpy import float16\n{FROM_PL} dot\ndot(a.astype(float16), b)\n",
            f"from numpy import float16\n{JNP}jnp.dot(a.astype(float16), b, {F32})\n",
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
        (ON_TPU, "pl.dot(a, b)", f"jnp.dot(a, b, {F32})"),
        (ON_TPU, "pl.dot(a.astype(t.float16), b)", f"jnp.dot(a.astype(t.float16), b, {F32})"),
        (ON_TPU, "def f(r, i=None):\n    pl.load(r, i)", "def f(r, i=None):\n    r[i]"),
        (ON_TPU, "pl.load(idx=next(it), x_ref_or_view=next(it))", "next(it)[next(it)]"),
        (ON_TPU, "spec(pltpu.TPUMemorySpace.ANY)", "spec(pl.ANY)"),
        (ON_TPU, "SPACE = pltpu.HOST", "SPACE = pl.HOST"),
        (PL, f"{FROM_PL} load\n", ""),
        (
            ON_TPU,
            "P = {'flags': 1}\n" + launch("compiler_params=P"),
            "P = pltpu.CompilerParams(flags=1)\n" + launch("compiler_params=P"),
        ),
        (
            ON_TPU,
            "def f(p):\n " + launch("compiler_params=p, backend='triton'"),
            "def f(p):\n " + launch("compiler_params=p"),
        ),
        (ON_TPU, launch("\n backend=None,  # any\n grid=g,\n"), launch("\n grid=g,\n")),
        (
            ON_TRITON,
            launch("num_warps=2, **rest"),
            launch("compiler_params=pltriton.CompilerParams(num_warps=2), **rest"),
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


def test_a_shadowed_dict_is_no_dict():
    assert findings(ON_TPU + "from mine import dict\n" + launch("compiler_params=dict(a=1)")) == []


def spellings(name):
    """Each way to import `name`, as the imports and the expression."""
    short, first, *rest = name.split(".")
    module, tail = qualified_name(short), "".join(f".{part}" for part in rest)
    package, _, last = module.rpartition(".")
    yield f"import {module}", f"{module}.{first}{tail}"
    yield f"import {module} as m", f"m.{first}{tail}"
    yield f"from {package} import {last}", f"{last}.{first}{tail}"
    yield f"from {package} import {last} as m", f"m.{first}{tail}"
    yield f"from {module} import {first}", f"{first}{tail}"
    yield f"from {module} import {first} as old", f"old{tail}"
    yield f"from {module} import (\n    {first},\n)", f"{first}{tail}"
    yield f"from {module} import *", f"{first}{tail}"


PLACES = (
    "{imports}\nx = {use}\n",
    "{imports}\n\ndef f():\n    return {use}(a, b)\n\nclass C:\n    y = {use}(a, b, c)\n",
    "def f():\n    {imports}\n    return {use}()\n",
    "from __future__ import annotations\n{imports}\ndef f():\n    {use}(a, b, c)\n",
)


@pytest.mark.parametrize("name", [name for name in history().names if "." in name])
@pytest.mark.slow
def test_every_old_name_in_every_import_style(name):
    change = history().names[name]  # before Triton went, if that release has met it
    version = format_version(LAST_WITH_TRITON if change.status(LAST_WITH_TRITON) else NEWEST_JAX)
    for (imports, use), place in product(spellings(name), PLACES):
        if "*" in imports and (place.startswith("def") or name.startswith("pl.ops")):
            continue
        text = place.format(imports=imports, use=use)
        found = findings(text, version)
        assert found or "*" in imports, text
        after = fixed(text, version, unsafe=True)
        assert not any(finding.fix for finding in findings(after, version))
        assert after != text or not any(finding.fix for finding in found), text


def test_a_fix_waits_for_its_replacement():
    text = f"{ON_GPU}pl.atomic_add(o, i, v)"
    assert fixed(text, "0.9.1", unsafe=True) == text
    assert fixed(text, "0.9.2", unsafe=True) != text


def test_the_history_and_the_code_name_the_same_rewrites():
    keywords = [change for changes in history().keywords.values() for change in changes.values()]
    assert {change.rewrite for change in history().names.values()} == {None, *CALL_REWRITES}
    assert {change.rewrite for change in keywords} == {None, *KEYWORD_REWRITES}
