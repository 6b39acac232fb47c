"""Launches of kernels that jax, tokamax and tpu-inference ship, each for a size `n`."""

from typing import NamedTuple


class Kernel(NamedTuple):
    chip: str
    text: str  # defines `arrays` and `launch`
    sizes: tuple[int, ...]  # a second one has ten times the steps
    most_growth: float = 2  # more if tables steer it


HOPPER_ATTENTION = """
from jax.experimental.pallas.ops.gpu.attention_mgpu import TuningConfig, attention
arrays = [f16(1, n, 8, 128)]
launch = lambda q: attention(q, q, q, TuningConfig(64, 128, 2, use_schedule_barrier=False))
"""
HOPPER_MATMUL = """
from jax.experimental.pallas.ops.gpu.hopper_matmul_mgpu import TuningConfig, matmul
arrays = [f16(n, n)]
launch = lambda a: matmul(a, a, None, TuningConfig(128, 128, 64, 4))
"""
BLACKWELL_MATMUL = """
from jax.experimental.pallas.ops.gpu.blackwell_matmul_mgpu import TuningConfig, matmul_kernel
arrays = [f16(n, n)]
launch = lambda a: matmul_kernel(a, a, TuningConfig(128, 128, 64, 4, collective=True))
"""
CAUSAL_CONV1D = """
from tpu_inference.kernels.causal_conv1d.causal_conv1d import ragged_causal_conv1d
arrays = [f32(n, 2048), f32(4, 3, 2048), f32(2048, 1, 4)]
tables = [0, 1, n // 3, n, n], range(4), [1, 1, 3], [True, False, True, False]
launch = lambda *a: ragged_causal_conv1d(*a, None, *map(np.array, tables), kernel_size=4)
"""
RAGGED_ATTENTION = """
from tpu_inference.kernels.ragged_paged_attention.v3 import kernel
pages, sizes = 3 * n // 256, (256, min(n, 2048), 256, 256 if n < 512 else 512)
cache = kernel.get_kv_cache_shape(pages, 256, 2, 128, jnp.bfloat16)
arrays = [bf16(n, 8, 128), bf16(n, 2, 128), bf16(n, 2, 128), bf16(*cache)]
tables = [n - 99, n // 4, 3 * n // 4 - 1], range(pages), [0, 1, n // 4 + 1, n], [1, 1, 3]
blocks = {"d_block_sizes": (1, sizes[1]) * 2, "p_block_sizes": sizes, "m_block_sizes": sizes}
launch = lambda *a: kernel.ragged_paged_attention(*a, *map(jnp.array, tables), **blocks)
"""
RAGGED_SCATTER = """
from tpu_inference.kernels.sparse_core.ragged_scatter import ragged_scatter
arrays = [f32(max(n, 8192), 2048 if n > 1024 else 1024)]
launch = lambda x: ragged_scatter(x, jnp.arange(n)[::-1], jnp.array([0]), jnp.array([n]))
"""
ALL_GATHER = """
from jax.experimental.pallas.ops.tpu.all_gather import all_gather
arrays = [f32(n, 128)]
launch = lambda x: all_gather(x, mesh=mesh, axis_name="x")
"""
ALL_GATHER_MATMUL = """
from tpu_inference.kernels.collectives.all_gather_matmul import all_gather_matmul
arrays = [bf16(n, 256), bf16(256, 1024)]
launch = lambda x, y: all_gather_matmul(x, y, mesh, "x", bn=128, bk=128)
"""
RAGGED_GATHER = """
from tpu_inference.kernels.sparse_core.ragged_gather_v2 import ragged_gather_v2
arrays, rows = [bf16(2048, 8192)], np.random.default_rng(0).integers(0, 2048, n)
launch = lambda x: ragged_gather_v2(x, jnp.array(rows), jnp.array([0]), jnp.array([n]))
"""
CAUSAL_ATTENTION = """
from tokamax._src.ops.attention import pallas_mosaic_gpu_kernel_sm90 as kernel
arrays = [bf16(n, 16, 128)]
launch = lambda q: kernel.flash_attention_kernel(
    q, q, q, None, None, None, None, is_causal=True, logits_soft_cap=None, logits_scale=1.0,
    out_dtype=q.dtype, normalize_output=True, return_residuals=True, use_stable_softmax=True,
    rescale_threshold=1.0, config=kernel.Config(block_q=64, block_kv=128, persistent=True),
)
"""
RAGGED_DOT = """
from tokamax._src.ops.ragged_dot import pallas_mosaic_gpu_kernel_sm100 as kernel
arrays = [bf16(n, 4096), bf16(8, 4096, 4096)]
config = kernel.common.Config(
    block_m=128, block_n=128, block_k=64, num_stages=2, split_k=1, collective=True
)
launch = lambda x, w: kernel.ragged_dot_gpu_non_quant_blackwell_kernel(
    x, w, jnp.array([n] + [0] * 7), x.dtype, config
)
"""
GATED_LINEAR_UNIT = """
from tokamax._src.ops.gated_linear_unit import pallas_mosaic_gpu_kernel_sm100 as kernel
arrays = [bf16(n, 128), bf16(128, 2, 256)]
config = kernel.common.Config(tile_m=128, tile_n=64, tile_k=64, num_stages=2)
launch = lambda x, w: kernel.gated_linear_unit(x, w, activation=jax.nn.sigmoid, config=config)
"""

LARGE = {
    "hopper_attention": Kernel("h100", HOPPER_ATTENTION, (32768, 103680)),
    "hopper_matmul": Kernel("h100", HOPPER_MATMUL, (8192, 17664)),
    "blackwell_matmul": Kernel("b200", BLACKWELL_MATMUL, (8192, 17664)),
    "causal_conv1d": Kernel("v6e", CAUSAL_CONV1D, (32768,)),  # ten times its tables overflow SMEM
    "ragged_attention_v3": Kernel("v6e", RAGGED_ATTENTION, (32768, 106496), 10),
    "ragged_scatter": Kernel("7x", RAGGED_SCATTER, (32768, 327680), 10),
    # These have the sizes of their projects' own benchmarks.
    "ragged_gather": Kernel("7x", RAGGED_GATHER, (4096, 40960), 10),
    "causal_attention": Kernel("h100", CAUSAL_ATTENTION, (16384, 51968)),
    "ragged_dot": Kernel("b200", RAGGED_DOT, (4096, 40960)),
    "gated_linear_unit": Kernel("b200", GATED_LINEAR_UNIT, (512 * 512, 10 * 512 * 512)),
}
SMALL = {
    "all_gather": Kernel("v5e", ALL_GATHER, (64,)),
    "all_gather_matmul": Kernel("v6e", ALL_GATHER_MATMUL, (128,)),
    "hopper_attention": Kernel("h100", HOPPER_ATTENTION, (512,)),
    "hopper_matmul": Kernel("h100", HOPPER_MATMUL, (2048,)),
    "blackwell_matmul": Kernel("b200", BLACKWELL_MATMUL, (4096,)),
    "causal_conv1d": Kernel("v6e", CAUSAL_CONV1D, (256,)),
    "ragged_attention_v3": Kernel("v6e", RAGGED_ATTENTION, (512,)),
    "ragged_scatter": Kernel("7x", RAGGED_SCATTER, (1024,)),
}
