"""Launches the kernels that ship in JAX, for the chip that the argument names."""

import importlib.util
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def ops(name):
    return importlib.import_module(f"jax.experimental.pallas.ops.{name}")


def ones(*shape, dtype=jnp.float32):
    return jnp.asarray(np.ones(shape, dtype))


def integers(*values):
    return jnp.asarray(np.array(values, np.int32))


def trace_with_gradient(function, *arguments):
    def loss(*arguments):
        return function(*arguments).astype(jnp.float32).sum()

    return jax.jit(jax.value_and_grad(loss, tuple(range(len(arguments)))))(*arguments)


def flash():
    q = ones(1, 2, 384, 128)
    trace_with_gradient(
        lambda *qkv: ops("tpu.flash_attention").flash_attention(*qkv, causal=True), q, q, q
    )


def splash():
    module, q = ops("tpu.splash_attention"), ones(2, 384, 128)
    mask = module.MultiHeadMask(
        [module.CausalMask((384, 384)), module.LocalMask((384, 384), (64, 0), 0)]
    )
    trace_with_gradient(module.make_splash_mha_single_device(mask), q, q, q)


def paged():
    pages, table = ones(2, 16, 16, 128), integers(*range(12)).reshape(3, 4)
    ops("tpu.paged_attention").paged_attention(
        ones(3, 16, 128), pages, pages, integers(40, 0, 64), table, pages_per_compute_block=2
    )


def ragged():
    ops("tpu.ragged_paged_attention").ragged_paged_attention(
        ones(40, 4, 128),
        ones(16, 16, 4, 128),
        integers(50, 9, 0),
        integers(*range(12)).reshape(3, 4),
        integers(0, 20, 21, 21),
        integers(2),
        num_kv_pages_per_block=2,
        num_queries_per_block=16,
    )


def megablox():
    def product(*both):  # the rows after the last group are unwritten
        return ops("tpu.megablox").gmm(*both, integers(100, 0, 156))[:256]

    trace_with_gradient(product, ones(384, 200), ones(3, 200, 200))


def all_gather():
    mesh = Mesh(np.array(jax.devices()), ("x",))
    x = jax.device_put(ones(8 * mesh.size, 128), NamedSharding(mesh, PartitionSpec("x")))
    ops("tpu.all_gather").all_gather(x, mesh=mesh, axis_name="x")


def hopper_matmul():
    module, x = ops("gpu.hopper_matmul_mgpu"), ones(256, 256, dtype=jnp.float16)
    module.matmul(x, x, None, module.TuningConfig(64, 64, 64, 2))


def hopper_attention():
    module, q = ops("gpu.attention_mgpu"), ones(1, 256, 1, 64, dtype=jnp.float16)
    blocks = dict.fromkeys(["block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"], 64)
    config = module.TuningConfig(64, 64, 2, **blocks)
    trace_with_gradient(lambda *qkv: module.attention(*qkv, config), q, q, q)


def blackwell_matmul():
    module, x = ops("gpu.blackwell_matmul_mgpu"), ones(256, 256, dtype=jnp.float16)
    module.matmul_kernel(x, x, module.TuningConfig(128, 128, 64, 2, collective=True))


def triton():
    q, x, weights = ones(1, 256, 2, 48), ones(2, 8, 100), ones(100)
    trace_with_gradient(lambda *qkv: ops("gpu.attention").mha(*qkv, None, causal=True), q, q, q)
    trace_with_gradient(ops("gpu.layer_norm").layer_norm, x, weights, weights)
    ops("gpu.softmax").softmax(x)
    ops("gpu.decode_attention").gqa(ones(1, 4, 64), ones(1, 256, 2, 64), ones(1, 256, 2, 64))


if __name__ == "__main__":
    on_tpu = [ragged, paged, megablox, flash, splash, all_gather]
    on_gpu = [hopper_matmul, hopper_attention, blackwell_matmul]
    if importlib.util.find_spec("jax.experimental.pallas.ops.gpu.softmax"):
        on_gpu.append(triton)
    for launch in on_tpu if sys.argv[1] == "v5e" else on_gpu:
        launch()
