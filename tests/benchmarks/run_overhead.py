"""Times `pallint run` on a small script against a bare import, trace and lowering of its kernel.

python tests/benchmarks/run_overhead.py [REPEATS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_RATIO = 1.5
KERNEL = """
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def add_kernel(x_ref, y_ref, sum_ref):
    sum_ref[...] = x_ref[...] + y_ref[...]


def add(x, y):
    spec = pl.BlockSpec((128, 128), lambda i, j: (i, j))
    return pl.pallas_call(
        add_kernel,
        grid=(4, 4),
        in_specs=[spec, spec],
        out_specs=spec,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        compiler_params=pltpu.CompilerParams(dimension_semantics=("parallel", "parallel")),
    )(x, y)

"""
PROGRAM = KERNEL + "add(jnp.ones((512, 512)), jnp.ones((512, 512)))\n"
BARE = (
    KERNEL
    + """
x = jax.ShapeDtypeStruct((512, 512), jnp.float32)
device = jax.sharding.AbstractDevice("TPU v5 lite", 1, "tpu")
with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
    jax.jit(add).trace(x, x).lower(lowering_platforms=("tpu",))
"""
)


def seconds(arguments, folder):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 7
    commands = (["bare.py"], ["-m", "pallint", "run", "--no-cache", "program.py"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bare.py").write_text(BARE)
        Path(folder, "program.py").write_text(PROGRAM)
        # The two take turns, so that a busy machine slows both. The first round warms the caches.
        rounds = [[seconds(each, folder) for each in commands] for _ in range(repeats + 1)][1:]
    bare, checked = map(statistics.median, zip(*rounds, strict=True))
    print(f"bare {bare:.2f} s, pallint run {checked:.2f} s: {checked / bare:.2f} times")
    sys.exit(checked > MOST_RATIO * bare)


if __name__ == "__main__":
    main()
