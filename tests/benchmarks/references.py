"""Times 200 variants with a reference, against tracing them and running it in one process.

python -m tests.benchmarks.references [REPEATS]
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.sweep import timed

MOST_RATIO = 2
CLAUSES = "for n in range(1, 101) for block in (64, 128)"
ENTRY = f"attention:attention(bf16[n,128], bf16[n,128], block=block) {CLAUSES}"
KERNEL = """
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


def attention(q, k, block):
    def kernel(q_ref, k_ref, o_ref):
        scores = jnp.dot(q_ref[...], k_ref[...].T, preferred_element_type=jnp.float32) / 11
        weights = jnp.exp(scores - scores.max(1, keepdims=True))
        mixed = jnp.dot(weights.astype(k.dtype), k_ref[...], preferred_element_type=jnp.float32)
        o_ref[...] = (mixed / weights.sum(1, keepdims=True)).astype(o_ref.dtype)

    rows = pl.BlockSpec((block, 128), lambda i: (i, 0))
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(q.shape, q.dtype),
        grid=(pl.cdiv(len(q), block),),
        in_specs=[rows, pl.BlockSpec(k.shape, lambda i: (0, 0))],
        out_specs=rows,
    )(q, k)


def reference(q, k):
    return jax.nn.softmax(jnp.dot(q, k.T, preferred_element_type=jnp.float32) / 11) @ k
"""
# The reference is jitted, which is quicker than running it eagerly, and gets one set of data.
BARE = f"""
import functools
import jax
import numpy as np
from attention import attention, reference

device = jax.sharding.AbstractDevice("TPU v5 lite", 1, "tpu")
for n, block in [(n, block) {CLAUSES}]:
    q, k = np.random.default_rng(0).normal(size=(2, n, 128)).astype(jax.numpy.bfloat16)
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), (), abstract_device=device)):
        call = jax.jit(functools.partial(attention, block=block))
        call.trace(q, k).lower(lowering_platforms=("tpu",))
    np.asarray(jax.jit(reference)(q, k))
"""


def main():
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    check = ["-m", "pallint", "check", "--no-cache", "--fail-under", "100", "empty"]
    commands = (["bare.py"], [*check, "--entry", ENTRY, "--equals", "reference"])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty").mkdir()
        Path(folder, "bare.py").write_text(BARE)
        Path(folder, "attention.py").write_text(KERNEL)
        rounds = [[timed(each, folder) for each in commands] for _ in range(repeats)]
    (bare, bare_cpu), (swept, swept_cpu) = (
        map(statistics.median, zip(*times, strict=True)) for times in zip(*rounds, strict=True)
    )
    print(f"bare {bare:.2f} s, compared {swept:.2f} s: {swept / bare:.2f} times")
    print(f"on all cores: bare {bare_cpu:.2f} s, compared {swept_cpu:.2f} s")
    print(f"load average: {os.getloadavg()[0]:.1f}")
    sys.exit(swept > MOST_RATIO * bare)


if __name__ == "__main__":
    main()
