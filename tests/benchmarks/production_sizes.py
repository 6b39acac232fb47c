"""Times whole `pallint run --no-simulate` processes on production kernels at their real sizes.

    python -m tests.benchmarks.production_sizes [NAME ...]

Each is set beside its bare tracing and lowering, and beside itself at ten times the steps. It needs
jax 0.12.1. tpu-inference is downloaded, and only its kernels' modules are imported.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.speed import download_into, measure

MOST_RATIO, MOST_MEGABYTES = 5, 1000
HEADER = """
import sys, types
import jax, jax.numpy as jnp, numpy as np

sys.modules["tpu_inference"] = package = types.ModuleType("tpu_inference")
package.__path__ = ["packages/tpu_inference"]
n = int(sys.argv[1])
f16, bf16, f32 = (
    lambda *shape, t=t: jax.ShapeDtypeStruct(shape, t) for t in ("float16", "bfloat16", "float32")
)
"""
CHECKED = "jax.jit(lambda: launch(*(jnp.zeros(each.shape, each.dtype) for each in arrays)))()"
BARE = """
from tests.judge.lowering import lower
lower(lambda: launch(*(jnp.zeros(each.shape, each.dtype) for each in arrays)), *sys.argv[2:])
"""


class Kernel(NamedTuple):
    chip: str
    size: int
    larger: int  # with ten times the steps
    most_growth: float
    text: str


KERNELS = {
    "hopper_attention": Kernel(
        "h100",
        32768,
        103680,
        2,
        """
from jax.experimental.pallas.ops.gpu.attention_mgpu import TuningConfig, attention
arrays = [f16(1, n, 8, 128)]
launch = lambda q: attention(q, q, q, TuningConfig(64, 128, 2, use_schedule_barrier=False))
""",
    ),
    "hopper_matmul": Kernel(
        "h100",
        8192,
        17664,
        2,
        """
from jax.experimental.pallas.ops.gpu.hopper_matmul_mgpu import TuningConfig, matmul
arrays = [f16(n, n)]
launch = lambda a: matmul(a, a, None, TuningConfig(128, 128, 64, 4))
""",
    ),
    "blackwell_matmul": Kernel(
        "b200",
        8192,
        17664,
        2,
        """
from jax.experimental.pallas.ops.gpu.blackwell_matmul_mgpu import TuningConfig, matmul_kernel
arrays = [f16(n, n)]
launch = lambda a: matmul_kernel(a, a, TuningConfig(128, 128, 64, 4, collective=True))
""",
    ),
    "causal_conv1d": Kernel(
        "v6e",
        32768,
        327680,
        10,
        """
from tpu_inference.kernels.causal_conv1d.causal_conv1d import ragged_causal_conv1d
arrays = [f32(n, 2048), f32(4, 3, 2048), f32(2048, 1, 4)]
tables = [0, 1, 9000, n, n], range(4), [1, 1, 3], [True, False, True, False]
launch = lambda *a: ragged_causal_conv1d(*a, None, *map(np.array, tables), kernel_size=4)
""",
    ),
    "ragged_attention_v3": Kernel(
        "v6e",
        32768,
        106496,
        10,
        """
from tpu_inference.kernels.ragged_paged_attention.v3 import kernel
pages, sizes = 3 * n // 256, (256, 2048, 256, 512)
cache = kernel.get_kv_cache_shape(pages, 256, 2, 128, jnp.bfloat16)
arrays = [bf16(n, 8, 128), bf16(n, 2, 128), bf16(n, 2, 128), bf16(*cache)]
tables = [n - 99, n // 4, 3 * n // 4 - 1], range(pages), [0, 1, n // 4 + 1, n], [1, 1, 3]
blocks = {"d_block_sizes": (1, 2048, 1, 2048), "p_block_sizes": sizes, "m_block_sizes": sizes}
launch = lambda *a: kernel.ragged_paged_attention(*a, *map(jnp.array, tables), **blocks)
""",
    ),
    "ragged_scatter": Kernel(
        "7x",
        32768,
        327680,
        10,
        """
from tpu_inference.kernels.sparse_core.ragged_scatter import ragged_scatter
arrays = [f32(n, 2048)]
launch = lambda x: ragged_scatter(x, jnp.arange(n)[::-1], jnp.array([0]), jnp.array([n]))
""",
    ),
}


def times(folder, kernel):
    """Of the bare process, the checked one and the larger one, each with its memory."""
    Path(folder, "checked.py").write_text(HEADER + kernel.text + CHECKED)
    Path(folder, "bare.py").write_text(HEADER + kernel.text + BARE)
    backend = "mosaic-gpu" if kernel.chip in ("h100", "b200") else "tpu"
    run = [sys.executable, "-m", "pallint", "run", "--isolated", "--no-cache", "--no-simulate"]
    run += ["--chip", kernel.chip, "--output-format", "concise", "--output-file", "report.txt"]
    yield measure([sys.executable, "bare.py", str(kernel.size), backend, kernel.chip], folder)
    for size in (kernel.size, kernel.larger):
        yield measure([*run, "checked.py", str(size)], folder)
        report = Path(folder, "report.txt").read_text()
        if "error[" in report or "partial-check" in report:
            print(report)
        Path(folder, "report.txt").unlink()


def main():
    os.environ |= {"PYTHONPATH": os.getcwd(), "JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
    is_met = True
    with tempfile.TemporaryDirectory() as folder:
        download_into(Path(folder, "packages"))
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
        Path(folder, ".gitignore").write_text("packages\n")
        for name in sys.argv[1:] or KERNELS:
            (bare, _), (checked, megabytes), (larger, _) = times(folder, KERNELS[name])
            print(
                f"{name}: {checked:.1f} s, {checked / bare:.1f} times bare, {megabytes:.0f} MB; "
                f"{larger / checked:.1f} times as long at ten times the steps",
                flush=True,
            )
            is_met &= checked <= MOST_RATIO * bare and megabytes < MOST_MEGABYTES
            is_met &= larger <= KERNELS[name].most_growth * checked
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
