"""Times a sweep of 100 variants against their bare tracing and lowering in one process.

python -m tests.benchmarks.sweep [REPEATS]
"""

import resource
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.run_overhead import seconds

MOST_RATIO = 1.5
KERNEL = Path(__file__).parents[1] / "inspect" / "matmul.py"
CLAUSES = "for m in range(256, 6401, 256) for k in (512, 1024) for tile in (128, 256)"
ENTRY = f"matmul:matmul(f32[m,k], f32[k,512], tile=tile) {CLAUSES}"
BARE = f"""
import functools
import jax
from matmul import matmul

device = jax.sharding.AbstractDevice("TPU v5 lite", 1, "tpu")
with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
    for m, k, tile in [(m, k, tile) {CLAUSES}]:
        x, y = (jax.ShapeDtypeStruct(shape, "float32") for shape in [(m, k), (k, 512)])
        call = jax.jit(functools.partial(matmul, tile=tile))
        call.trace(x, y).lower(lowering_platforms=("tpu",))
"""


def timed(arguments, folder):
    """The seconds on the clock, and those of all processes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return seconds(arguments, folder), sum(
        resource.getrusage(resource.RUSAGE_CHILDREN)[:2]
    ) - before


def main():
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    commands = (["bare.py"], ["-m", "pallint", "check", "--no-cache", "empty", "--entry", ENTRY])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty").mkdir()
        Path(folder, "bare.py").write_text(BARE)
        Path(folder, "matmul.py").write_text(KERNEL.read_text())
        # The two take turns, so that a busy machine slows both. The first round warms the caches.
        rounds = [[timed(each, folder) for each in commands] for _ in range(repeats + 1)][1:]
    (bare, bare_cpu), (swept, swept_cpu) = (
        map(statistics.median, zip(*times, strict=True)) for times in zip(*rounds, strict=True)
    )
    print(f"bare {bare:.2f} s, sweep {swept:.2f} s: {swept / bare:.2f} times")
    print(f"on all cores: bare {bare_cpu:.2f} s, sweep {swept_cpu:.2f} s")
    sys.exit(swept > MOST_RATIO * bare)


if __name__ == "__main__":
    main()
