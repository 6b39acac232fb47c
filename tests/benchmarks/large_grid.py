"""Checks a grid of a million steps, against the time of importing jax.

Run it with `python tests/benchmarks/large_grid.py`. It fails if `pallint run` takes more than twice
that time, needs 1 GB, or does not find the mistake in the last row of the grid.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 5
PROGRAM = """
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def kernel(x_ref, y_ref):
    @pl.when(pl.program_id(1) == 0)
    def _():
        y_ref[...] = jnp.zeros_like(y_ref)

    y_ref[...] += x_ref[...]


def row_sums(x):
    return pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct((8000, 128), x.dtype),
        grid=(1000, 1000),
        in_specs=[pl.BlockSpec((8, 128), lambda i, j: (i + j // 999, j))],
        out_specs=pl.BlockSpec((8, 128), lambda i, j: (i, 0)),
    )(x)


jax.jit(row_sums).lower(jax.ShapeDtypeStruct((8000, 128_000), jnp.float32))
"""


def measure(arguments, folder):
    """Seconds, peak megabytes of the largest process, and the output."""
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def main():
    check = ["-m", "pallint", "run", "--no-cache", "--output-format", "json", "program.py"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(PROGRAM)
        rounds = [
            (measure(["-c", "import jax"], folder), measure(check, folder)) for _ in range(ROUNDS)
        ]
    importing, checking = (min(runs) for runs in zip(*rounds, strict=True))
    messages = [finding["message"] for finding in json.loads(checking[2])]
    ratio = checking[0] / importing[0]
    print(f"import jax: {importing[0]:.2f} s")
    print(f"pallint run: {checking[0]:.2f} s ({ratio:.2f} times), {checking[1]:.0f} MB")
    print(*messages, sep="\n")
    is_found = len(messages) == 1 and messages[0].startswith("grid step (999, 999)")
    sys.exit(not (ratio <= 2 and checking[1] < 1000 and is_found))


if __name__ == "__main__":
    main()
