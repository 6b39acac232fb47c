"""Kernels that JAX ships and a few plain ones, each with its reference and operands."""

import functools
import importlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


class Case(NamedTuple):
    function: object
    reference: object
    operands: tuple
    target: str = "tpu"
    chip: str | None = None


def shipped(name):
    return importlib.import_module(f"jax.experimental.pallas.ops.{name}")


def normal(dtype, *shapes):
    random = np.random.default_rng(0)
    return tuple(random.standard_normal(each, np.float32).astype(dtype) for each in shapes)


def product(x, y):
    return np.asarray(x, np.float32) @ np.asarray(y, np.float32)


def attention(q, k, v, causal=False, scale=1.0):
    """The last two axes are the position and the feature."""
    logits = product(q, np.swapaxes(k, -1, -2)) * scale
    if causal:
        logits = np.where(np.tri(*logits.shape[-2:], dtype=bool), logits, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return product(weights / weights.sum(-1, keepdims=True), v)


def matmul(size=256, block=128):
    def kernel(x_ref, y_ref, o_ref):
        @pl.when(pl.program_id(2) == 0)
        def _():
            o_ref[...] = jnp.zeros_like(o_ref)

        o_ref[...] += x_ref[...] @ y_ref[...]

    spec = functools.partial(pl.BlockSpec, (block, block))
    launch = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((size, size), jnp.float32),
        grid=(size // block,) * 3,
        in_specs=[spec(lambda i, j, k: (i, k)), spec(lambda i, j, k: (k, j))],
        out_specs=spec(lambda i, j, k: (i, j)),
    )
    return Case(launch, product, normal(np.float32, (size, size), (size, size)))


def double_buffered_copy(steps=5):
    def kernel(x_hbm, o_ref, slots, semaphores):
        def fetch(step):
            rows, slot = x_hbm.at[pl.ds(8 * step, 8)], lax.rem(step, 2)
            return pltpu.make_async_copy(rows, slots.at[slot], semaphores.at[slot])

        step = pl.program_id(0)
        pl.when(step == 0)(lambda: fetch(0).start())
        pl.when(step + 1 < steps)(lambda: fetch(step + 1).start())
        fetch(step).wait()
        o_ref[...] = slots[lax.rem(step, 2)]

    launch = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((8 * steps, 128), jnp.float32),
        grid=(steps,),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        out_specs=pl.BlockSpec((8, 128), lambda step: (step, 0)),
        scratch_shapes=[pltpu.VMEM((2, 8, 128), jnp.float32), pltpu.SemaphoreType.DMA((2,))],
    )
    return Case(launch, lambda x: x, normal(np.float32, (8 * steps, 128)))


def flash_attention(heads=2, length=256):
    options = {"causal": True, "sm_scale": 0.1}
    return Case(
        functools.partial(shipped("tpu.flash_attention").flash_attention, **options),
        functools.partial(attention, causal=True, scale=0.1),
        normal(np.float32, *[(1, heads, length, 128)] * 3),
    )


def splash_attention(heads=2, length=256):
    module = shipped("tpu.splash_attention")
    mask = module.MultiHeadMask([module.CausalMask((length, length))] * heads)
    q, k, v = normal(np.float32, *[(heads, length, 128)] * 3)
    reference = functools.partial(attention, causal=True)
    return Case(module.make_splash_mha_single_device(mask), reference, (q / 8, k, v))


def grouped_matmul(sizes=(100, 0, 156), width=200):
    def reference(x, weights):
        parts = np.split(x, np.cumsum(sizes)[:-1])
        return np.concatenate(list(map(product, parts, weights)))

    return Case(
        lambda *both: shipped("tpu.megablox").gmm(*both, np.array(sizes, np.int32)),
        reference,
        normal(np.float32, (sum(sizes), width), (len(sizes), width, width)),
    )


def ragged_paged_attention():
    """In bfloat16, whose keys and values it reads through a bitcast ref."""
    module = shipped("tpu.ragged_paged_attention")
    pages = np.arange(12).reshape(3, 4)[:, ::-1]
    tables = [np.array(each, np.int32) for each in ([50, 9, 0], pages, [0, 20, 24, 24], [2])]
    blocks = {"num_kv_pages_per_block": 2, "num_queries_per_block": 16}
    return Case(
        lambda *both: module.ragged_paged_attention(*both, *tables, sm_scale=0.1, **blocks),
        lambda *both: module.ref_ragged_paged_attention(*both, *tables, sm_scale=0.1),
        normal(jnp.bfloat16, (24, 4, 128), (16, 16, 4, 128)),
    )


def hopper_matmul(size=256):
    module = shipped("gpu.hopper_matmul_mgpu")
    return Case(
        lambda x, y: module.matmul(x, y, None, module.TuningConfig(64, 64, 64, 2)),
        product,
        normal(np.float16, (size, size), (size, size)),
        "mosaic-gpu",
    )


def hopper_pipeline(steps=5):
    plgpu = importlib.import_module("jax.experimental.pallas.mosaic_gpu")

    def kernel(x_gmem, o_gmem):
        def step(indices, x_smem):
            o_gmem[pl.ds(64 * indices[0], 64)] = x_smem[...] * 2

        specs = [pl.BlockSpec((64, 128), lambda i: (i, 0))]
        plgpu.emit_pipeline(step, grid=(steps,), in_specs=specs, max_concurrent_steps=2)(x_gmem)

    (x,) = normal(np.float32, (64 * steps, 128))
    launch = plgpu.kernel(kernel, out_type=jax.ShapeDtypeStruct(x.shape, x.dtype))
    return Case(launch, lambda x: x * 2, (x,), "mosaic-gpu")


def blackwell_matmul():
    module = shipped("gpu.blackwell_matmul_mgpu")
    config = module.TuningConfig(128, 128, 64, 2, collective=True)
    operands = normal(np.float16, (512, 256), (256, 256))
    return Case(
        lambda x, y: module.matmul_kernel(x, y, config), product, operands, "mosaic-gpu", "b200"
    )
