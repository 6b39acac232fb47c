"""Migrated code computes on the installed JAX what the old names computed."""

import jax
import numpy as np
import pytest

from tests.checks.api.upgrading import GPU, JNP, PL, TPU, TRITON, fixed, flagged
from tests.releases import skip_without_triton

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

X = np.arange(64, dtype=np.float32).reshape(8, 8) % 7
LOW = X < 4
PROGRAM = """
def kernel(x_ref, y_ref):
    x = x_ref[...]
    y_ref[...] = x
    {body}

result = pl.pallas_call(kernel, out_shape=X, interpret=True, {options})(X)
"""


def run(text):
    if "triton" in text or "num_warps" in text:
        skip_without_triton()
    text = fixed(text, jax.__version__)
    assert flagged(text, jax.__version__) == []
    namespace = {"X": X}
    exec(text, namespace)
    return namespace["result"]


@pytest.mark.parametrize(
    ("backend", "body", "expected"),
    [
        (TPU, "pl.store(y_ref, (), pl.load(x_ref, (slice(None), slice(None))) * 2)", X * 2),
        (
            TPU,
            "pl.store(y_ref, (pl.ds(4, 4),), pl.load(x_ref, (slice(4),)))",
            np.tile(X[:4], (2, 1)),
        ),
        (TPU, "(lambda: pl.store(y_ref, (slice(None),), x + 1))()", X + 1),
        (TPU, "old = pl.swap(y_ref, (slice(None),), x * 2); y_ref[...] += old", X * 3),
        (TPU, "pl.store(y_ref, (slice(None),), -x, mask=x < 4)", np.where(LOW, -X, X)),
        (TPU, "y_ref[...] = pl.dot(x.astype(jnp.bfloat16), x.astype(jnp.bfloat16))", X @ X),
        (
            TPU,
            "y_ref[...] = pl.dot(x.astype(jnp.float32), x + 1, trans_b=True, allow_tf32=False)",
            X @ (X + 1).T,
        ),
        (TPU, "y_ref[...] = pl.dot(x.astype(jnp.float32), x + 1, True)", X.T @ (X + 1)),
        (TPU, "y_ref[...] = pltpu.repeat(x[:, :2], 4, -1)", np.tile(X[:, :2], 4)),
        (TPU, "y_ref[...] = pltpu.repeat(x[:2], 4, axis=0)", np.tile(X[:2], (4, 1))),
        (TPU, "y_ref[...] = x + pl.debug_checks_enabled()", X),
        (TRITON, "y_ref[...] = pl.load(x_ref, (), mask=x < 4, other=9.0)", np.where(LOW, X, 9)),
        (TRITON, "pl.atomic_add(y_ref, (slice(None), slice(None)), x)", X * 2),
        (TRITON, "y_ref[...] = pl.dot(x, x, trans_a=True)", X.T @ X),
    ],
)
def test_kernel_bodies(backend, body, expected):
    text = JNP + PL + backend + PROGRAM.format(body=body, options="")
    np.testing.assert_array_equal(run(text), expected)


@pytest.mark.parametrize(
    "options",
    [
        "num_warps=2, num_stages=1",
        "backend='triton'",
        "compiler_params=dict(mosaic=dict(vmem_limit_bytes=2**20))",
        "compiler_params={}",
        "in_specs=[pl.BlockSpec((8, 8), lambda: (0, 0), indexing_mode=pl.Unblocked())]",
    ],
)
def test_launch_options(options):
    np.testing.assert_array_equal(run(PL + PROGRAM.format(body="", options=options)), X)


def test_a_store_keeps_the_order_of_evaluation():
    body = "it = iter((y_ref, x_ref)); pl.store(next(it), (), next(it)[...] + 1)"
    np.testing.assert_array_equal(run(PL + PROGRAM.format(body=body, options="")), X + 1)


def test_a_buffer_on_the_host():
    declared = run(f"{JNP}{PL}{TPU}result = pltpu.HOST((8, 128), jnp.int32)")
    assert (declared.shape, declared.dtype) == ((8, 128), np.int32)
    assert "host" in str(declared.memory_space).lower()


def test_tensorcore_mesh():
    mesh = run(f"{TPU}result = pltpu.create_tensorcore_mesh('core', num_cores=2)")
    assert dict(mesh.shape) == {"core": 2}


def test_mosaic_gpu_options():
    params = "plgpu.GPUCompilerParams(thread_semantics=plgpu.ThreadSemantics.Warpgroup)"
    assert run(f"{GPU}result = {params}").lowering_semantics.name == "Warpgroup"
