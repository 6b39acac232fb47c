"""Compares `pallint run` on many distinct launches with their bare tracing and lowering.

It also follows the worker's memory, and times one launch that is made a thousand times.

python tests/benchmarks/many_launches.py [LAUNCHES]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

MOST_RATIO = 1.5
MOST_GROWTH = 1.1  # beyond that of JAX's own caches, which are bounded
KERNEL = """
import resource, sys
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def matmul(x, y, scale):
    def kernel(x_ref, y_ref, z_ref, total):
        @pl.when(pl.program_id(2) == 0)
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += x_ref[...] @ y_ref[...]

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            z_ref[...] = jax.nn.gelu(total[...] * scale)

    return pl.pallas_call(
        kernel,
        grid=(x.shape[0] // 128, 2, 2),
        in_specs=[
            pl.BlockSpec((128, 128), lambda i, j, k: (i, k)),
            pl.BlockSpec((128, 128), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((128, 128), lambda i, j, k: (i, j)),
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        scratch_shapes=[pltpu.VMEM((128, 128), jnp.float32)],
    )(x, y)


def launches(count):
    for index in range(count):
        yield np.ones((128 * (1 + index % 8), 256), "f"), np.ones((256, 256), "f"), 1.0 + index
        if index + 1 in (count // 4, count):
            print("peak", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr)

"""
PROGRAMS = {
    "bare": """
device = jax.sharding.AbstractDevice("TPU v5 lite", 1, "tpu")
with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
    for arguments in launches(int(sys.argv[1])):
        jax.jit(matmul, static_argnums=2).trace(*arguments).lower(lowering_platforms=("tpu",))
""",
    "distinct": """
for arguments in launches(int(sys.argv[1])):
    matmul(*arguments)
""",
    "repeated": """
x, jitted = jnp.ones((256, 256)), jax.jit(matmul, static_argnums=2)
for _ in range(int(sys.argv[1])):
    jitted(x, x, 1.0).block_until_ready()
""",
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of all processes
    growth: float  # of the peak memory, from a quarter of the launches to all


def measure(folder, name, count):
    Path(folder, f"{name}.py").write_text(KERNEL + PROGRAMS[name])
    pallint = [] if name == "bare" else ["-m", "pallint", "run", "--no-cache", "--no-simulate"]
    command = [sys.executable, *pallint, f"{name}.py", str(count)]
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
    before = os.times()
    done = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    _, _, user, system, seconds = (b - a for a, b in zip(before, os.times(), strict=True))
    peaks = [int(line[5:]) for line in done.stderr.splitlines() if line.startswith(b"peak ")]
    return Cost(seconds, user + system, peaks[-1] / peaks[0] if peaks else 1)


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    with tempfile.TemporaryDirectory() as folder:
        once, often = (measure(folder, "repeated", times) for times in (1, 1000))
        bare, checked = (measure(folder, name, count) for name in ("bare", "distinct"))
    print(f"one launch: {once.seconds:.2f} s once, {often.seconds:.2f} s a thousand times")
    for name, one, other in zip(Cost._fields, bare, checked, strict=True):
        print(f"{name}: bare {one:.2f}, checked {other:.2f}: {other / one:.2f} times")
    is_slow = checked.seconds > MOST_RATIO * bare.seconds
    sys.exit(is_slow or checked.growth > MOST_GROWTH * bare.growth)


if __name__ == "__main__":
    main()
