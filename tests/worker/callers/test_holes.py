"""Holes in a launch's results are a mistake if the program uses them, eagerly or under `jit`."""

import pytest

from pallint.lint.deeper import settle
from pallint.project.project import Choices, Project
from pallint.trace.session import run_program
from tests.releases import JAX_VERSION

HEADER = """
import numpy as np
from jax import lax
from jax.experimental.pallas import tpu as pltpu

rows = pl.BlockSpec((8, 128), lambda i, *_: (i, 0))
first = pl.BlockSpec((8, 128), lambda i, *_: (0, 0))
hbm = pl.BlockSpec(memory_space=pl.ANY)
row = np.arange(32)[:, None]

def copy(x_ref, _out):
    _out[...] = x_ref[...]

def add_up(x_ref, y_ref):
    y_ref[...] = jnp.where(pl.program_id(0) > 0, y_ref[...], 0) + x_ref[...]

def short(x, **options):
    grid = (np.floor_divide(len(x), 8).item(),)  # which reading does not see through
    return pl.pallas_call(copy, x, grid=grid, in_specs=[rows], out_specs=rows, **options)(x)

def total(x):
    return pl.pallas_call(add_up, x[:8], grid=(len(x) // 8,), in_specs=[rows], out_specs=first)(x)

def two(*refs):
    copy(*refs[:2])

def pair(x):
    return pl.pallas_call(two, [x, x])(x)

def ragged(x, n):
    def kernel(n_ref, x_ref, y_ref):
        pl.when(8 * pl.program_id(0) < n_ref[0])(lambda: copy(x_ref, y_ref))

    grid = pltpu.PrefetchScalarGridSpec(1, grid=(4,), in_specs=[rows], out_specs=rows)
    return pl.pallas_call(kernel, x, grid_spec=grid)(n[None], x)

def sized(x, n):
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(copy, out, grid=(n // 8,), in_specs=[rows], out_specs=rows)(x)

def filled(x, start):
    def kernel(x_hbm, _, y_hbm):
        pltpu.sync_copy(x_hbm.at[:16], y_hbm.at[:16])

    options = dict(in_specs=[hbm, hbm], out_specs=hbm, input_output_aliases={1: 0})
    return pl.pallas_call(kernel, x, **options)(x, start)

def staged(x, steps=1):
    def kernel(x_ref, y_ref, spare_ref):
        spare_ref[:8] = x_ref[...] * 2
        y_ref[...] = spare_ref[:8]

    spare = pl.BlockSpec((16 // steps, 128), lambda i: (i % 2, 0))
    options = dict(grid=(2 * steps,), in_specs=[rows], out_specs=[rows, spare])
    return pl.pallas_call(kernel, [x[: 16 * steps], x[: 32 // steps]], **options)(x[: 16 * steps])

def through_a_ref(x, start):
    ref = jax.new_ref(start)

    @pl.kernel(out_type=(), mesh=one_core())
    def kernel(x_hbm):
        pltpu.sync_copy(x_hbm.at[:16], ref.at[:16])

    kernel(x)
    return ref[...]

def unset_into_a_ref(x):
    ref, mesh = jax.new_ref(x), one_core()

    @pl.kernel(out_type=(), mesh=mesh, scratch_types=[pltpu.VMEM((8, 128), x.dtype)])
    def kernel(tile):
        pltpu.sync_copy(tile, ref.at[24:])

    kernel()
    return ref[...]

def experts(x, n):
    from jax.experimental.pallas.ops.tpu.megablox import gmm

    def layer(x):
        return gmm(x, jnp.ones((1, 128, 128)), n[None], tiling=(8, 128, 128))

    return on_two(lambda x: lax.psum(layer(jax.nn.silu(layer(x))), "x"), x)

def shared(collective, x, n, **options):
    # Device 0 has 16 valid rows, and device 1 has 24.
    def own(x):
        return collective(ragged(x, n + 8 * lax.axis_index("x")), "x", **options)

    return on_two(own, x)

def normalised(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...] / x_ref[...].sum(1, keepdims=True)

    return pl.pallas_call(kernel, x)(x)

def one_core():
    if jax.__version_info__ < (0, 11):
        return pltpu.create_tensorcore_mesh("core", num_cores=1)
    return pltpu.TensorCoreMesh(axis_name="core", num_cores=1)

def first_lanes(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...] - x_ref[...].sum()

    spec = pl.BlockSpec((32, 128), lambda i: (0, 0))
    out = jax.ShapeDtypeStruct((32, 128), x.dtype)
    return pl.pallas_call(kernel, out, grid=(1,), in_specs=[spec])(x)

def in_a_loop(x, n, end):
    lengths = jnp.stack([n + 8, n])
    return lax.scan(lambda _, k: ((), ragged(x, k)), (), lengths)[1][:, :end].sum()

same = jax.custom_vjp(lambda x, n: sized(x, n))
same.defvjp(lambda x, n: (sized(x, n), None), lambda _, g: (g, None))

def on_two(function, x):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("x",))
    spec = jax.P(None, "x")
    spread = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    return spread(jnp.tile(x, 2))
"""
GAP, UNWRITTEN, NOTE = "grid-coverage", "output-never-written", "partial-check"
# `x` has 32 rows and `n` is 16. For each: an expression, and the rule that it breaks.
USES = [
    ("short(x[:20])", GAP),
    ("short(x[:20])[:16]", None),
    ("short(x[:20])[:17]", GAP),
    ("(short(x[:20]) * 2).T.reshape(128, 5, 4)[:, :4]", None),
    ("short(x[:20]) + x[:20, 1:].max()", GAP),
    ("short(x[:20]).at[16:].set(0)", None),
    ("jnp.where(row[:20] < n, short(x[:20]), 0)", None),
    ("short(x[:20]) * (row[:20] < n)", GAP),
    ("short(x[:20], input_output_aliases={0: 0})", GAP),
    ("short(x[:20], input_output_aliases={0: 0}).at[16:].set(1)", None),
    ("total(x[:20])", GAP),
    ("(lambda x: x[16:].sum(0) + total(x).sum(0))(x[:20])", None),
    ("(lambda x: x[1:].sum(0) + total(x).sum(0))(x[:20])", GAP),
    ("(lambda x: x[:4].sum(0) + total(x).sum(0))(x[:20])", GAP),
    ("(lambda x, y: y[16:].sum(0) + total(x).sum(0))(x[:20], x[12:])", GAP),
    ("(lambda x: total(jnp.exp(x) * 2).sum(0) + jnp.exp(x[-4:]).sum(0))(x[:20])", None),
    ("(lambda x: jax.jit(total)(x).sum(0) + jax.jit(lambda: x[16:])().sum(0))(x[:20])", None),
    ("first_lanes(jnp.tile(x, 2) + jnp.broadcast_to(x[:, :1], (32, 256)))", GAP),
    ("first_lanes(jnp.where(n > 0, jnp.broadcast_to(x[:, :1], (32, 256)), 0) * 2)", None),
    ("pair(x)", UNWRITTEN),
    ("pair(x)[0]", None),
    ("pair(x)[1]", UNWRITTEN),
    ("ragged(x, n)", None),
    ("ragged(x, n).sum(1) + 1", None),
    ("ragged(x, n).sum(0)", UNWRITTEN),
    ("ragged(x, n) @ x.T", None),
    ("x.T @ ragged(x, n)", UNWRITTEN),
    ("jnp.where(row < n, ragged(x, n), 0).sum()", None),
    ("jnp.where(row <= n, ragged(x, n), 0).sum()", UNWRITTEN),
    ("ragged(x, n)[jnp.arange(32) % n].sum()", None),
    ("jax.ops.segment_sum(ragged(x, n), row[:, 0] % 2, 2)", UNWRITTEN),
    ("jax.ops.segment_sum(ragged(x, n), row[:, 0] // n, 1)", None),
    ("jnp.cumsum(ragged(x, n), 0)[:16]", None),
    ("jnp.sort(ragged(x, n), 0)", UNWRITTEN),
    ("lax.top_k(jnp.sort(ragged(x, n)), 2)[0][:16].sum()", None),
    ("ragged(x, n).astype('bfloat16').view('int32')[:16].sum()", None),
    ("jnp.fft.rfft(ragged(x, n), axis=0)", NOTE),
    ("shared(lax.psum, x, n)[:16].sum()", None),
    ("shared(lax.psum, x, n)", UNWRITTEN),
    ("shared(lax.psum_scatter, x, n, tiled=True)[:, :128].sum()", None),
    ("shared(lax.all_gather, x, n, tiled=True)[32:56].sum()", None),
    ("shared(lax.all_gather, x, n, tiled=True)[:24].sum()", UNWRITTEN),
    ("shared(lax.ppermute, x, n, perm=[(1, 0)])[:24].sum()", None),
    ("shared(lax.all_to_all, x, n, split_axis=0, concat_axis=0, tiled=True)[:, :128].sum()", None),
    ("through_a_ref(x, lax.empty(x.shape, x.dtype))[:16].sum()", None),
    ("through_a_ref(x, lax.empty(x.shape, x.dtype)).sum()", "read-before-init"),
    ("through_a_ref(x, short(x[:20]))[:17]", GAP),
    ("through_a_ref(x, short(x[:20]))[:16]", None),
    ("unset_into_a_ref(x)", "read-before-init"),
    ("unset_into_a_ref(x)[:24]", None),
    ("jax.device_put(short(x[:20]), jax.devices()[1])[:16]", None),
    ("jax.device_put(ragged(x, n), jax.devices()[1]).sum()", UNWRITTEN),
    ("short(ragged(x, n))[:16].sum()", None),
    ("short(ragged(x, n)).sum()", UNWRITTEN),
    ("in_a_loop(x, n, 16)", None),
    ("in_a_loop(x, n, 24)", UNWRITTEN),
    ("lax.cond(n > 0, lambda: short(x[:20]), lambda: x[:20])[:16]", None),
    ("on_two(short, x[:20])[:16]", None),
    ("on_two(short, x[:20])[:17]", GAP),
    ("first_lanes(jnp.broadcast_to(x[:, :1], (32, 256)))", None),
    ("first_lanes(jnp.concatenate([x, x], 1))", GAP),
    ("sized(x, n)", None),
    ("sized(x, n).max(0)", GAP),
    ("filled(x, jnp.zeros_like(x)).sum()", None),
    ("filled(x, lax.empty(x.shape, x.dtype))[:16].sum()", None),
    ("filled(x, lax.empty(x.shape, x.dtype)).sum()", "read-before-init"),
    ("normalised(x * (row < n))[:16]", None),
    ("normalised(x * (row < n))", "nan-from-finite-inputs"),
]  # fmt: skip
CALL = "{}(lambda x, n, unused: {})(jnp.ones((32, 128)), jnp.int32(16), 0)"
PROGRAMS = [(CALL.format(how, use), rule) for use, rule in USES for how in ("", "jax.jit")]
PROGRAMS += [
    (CALL.format("jax.jit", "jnp.where(row < n, experts(x, n), 0).sum()"), None),
    ("y = short(jnp.ones((20, 128))); print(y[0, :4])", GAP),
    ("c = np.ones((20, 128), 'f'); jax.jit(lambda x: short(x + c)[:16])(jnp.ones(128))", None),
    ("y = short(jnp.ones((20, 128))); np.testing.assert_array_equal(y[:16], 1)", None),
    ("y = short(jnp.ones((20, 128))); np.asarray(y)[:16]", None),
    ("y, n = short(jnp.ones((20, 128))), 8; np.array(y, 'f')[: 2 * n, 1:].sum()", None),
    ("print(jax.device_get(short(jnp.ones((20, 128))))[:16])", None),
    ("y = short(jnp.ones((20, 128))); np.asarray(y)[:17]", GAP),
    ("y = short(jnp.ones((20, 128))); np.asarray(y)[0]", GAP),
    ("n = 8\na = np.asarray(short(jnp.ones((20, 128))))\na[:n], a[n:16], a.shape", None),
    ("def f(y):\n y = np.array(y)\n return y[:16]\nf(short(jnp.ones((20, 128))))", None),
    ("a = np.asarray(short(jnp.ones((20, 128)))); a[:16], a[16]", GAP),
    ("a = np.asarray(short(jnp.ones((20, 128)))); a[:16], a.sum()", GAP),
    ("n = 16\na = np.asarray(short(jnp.ones((20, 128))))\nn += 1\na[:n]", GAP),
    ("y = short(jnp.ones((20, 128))); np.flip(np.asarray(y))[:16]", GAP),
    ("y = short(jnp.ones((20, 128))); np.flipud(y)[:16]", GAP),
    ("y = short(jnp.ones((20, 128))); np.asarray(y)[:16]; print(y)", GAP),
    ("np.asarray(ragged(jnp.ones((32, 128)), jnp.int32(16)))[:16]", None),
    ("y, z = jax.jit(staged)(jnp.ones((32, 128))); print(y)", None),
    ("y, z = jax.jit(staged)(jnp.ones((32, 128))); print(z[:8])", None),
    ("y, z = jax.jit(staged)(jnp.ones((32, 128))); print(z.sum())", UNWRITTEN),
    ("y, z = staged(jnp.ones((32, 128)), 2); print(y)", None),
    ("y, z = staged(jnp.ones((32, 128)), 2); print(y + z[0])", "output-block-revisited"),
    ("y, z = pair(jnp.ones((8, 128))); print(y.sum())", UNWRITTEN),
    ("x = np.ones((8, 128), 'f'); y, _ = pl.pallas_call(two, [x, x])(x); y + 1", None),
    ("jax.jit(lambda x: short(x)[:16]).lower(jnp.ones((20, 128)))", None),
    ("jax.jit(lambda x: short(x)[:17]).lower(jnp.ones((20, 128)))", GAP),
    ("jax.jit(lambda x: [short(x)[:16]][:0])(jnp.ones((20, 128)))", None),
    ("jax.eval_shape(short, jnp.ones((20, 128)))", GAP),
    ("jax.grad(lambda x: jax.jit(same)(x, jnp.int32(32)).sum())(jnp.ones((32, 128)))", None),
]  # fmt: skip
if JAX_VERSION >= (0, 11):  # before that, a result that is thrown away counts as unused
    PROGRAMS.append(("jax.jit(lambda x: [short(x)[:17]][:0])(jnp.ones((20, 128)))", GAP))
else:  # and JAX cannot take a view of a ref that was made outside `jit`
    PROGRAMS = [each for each in PROGRAMS if "_a_ref(" not in each[0] or "jax.jit" in each[0]]


@pytest.fixture(scope="module")
def findings(shared_project):
    for number, (text, _) in enumerate(PROGRAMS):
        shared_project.write(f"use{number}.py", f"{HEADER}\n{text}\n")
    test = f"""
import importlib, pytest

@pytest.mark.parametrize("number", range({len(PROGRAMS)}))
def test_use(number):
    importlib.import_module(f"use{{number}}")
"""
    path = shared_project.write("test_uses.py", test)
    result = run_program(["-m", "pytest", "-q", str(path)], shared_project.options())
    found = settle(Project(Choices(isolated=True), str(shared_project.root)), [result]).findings
    return [each for each in found if each.name != "launch-not-reached"]


@pytest.mark.parametrize("number", range(len(PROGRAMS)), ids=[text for text, _ in PROGRAMS])
def test_holes_count_where_they_are_used(findings, number):
    own = [each for each in findings if each.place.filename.endswith(f"/use{number}.py")]
    rule = PROGRAMS[number][1]
    assert [each.name for each in own] == [rule] * bool(rule), (
        PROGRAMS[number],
        [each.message for each in own],
    )
