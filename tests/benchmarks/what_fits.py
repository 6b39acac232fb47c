"""Holds the table of what fits against libtpu, over 40 block shapes of a matmul on two chips.

python -m tests.benchmarks.what_fits
"""

import os
import sys
from collections import Counter
from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import Mesh, NamedSharding, PartitionSpec

SIZE = 8192
CHIPS = ("v5e", "v6e")
CLAUSES = (
    "for bm in (256, 512, 1024, 2048, 4096) for bn in (256, 512, 1024, 2048) for bk in (512, 2048)"
)


def kernel(x_ref, y_ref, z_ref, sums):
    @pl.when(pl.program_id(2) == 0)
    def _():
        sums[...] = jnp.zeros_like(sums)

    sums[...] += jnp.dot(x_ref[...], y_ref[...], preferred_element_type=jnp.float32)

    @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
    def _():
        z_ref[...] = sums[...].astype(z_ref.dtype)


def matmul(x, y, *, bm, bn, bk):
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((SIZE, SIZE), x.dtype),
        grid=(SIZE // bm, SIZE // bn, SIZE // bk),
        in_specs=[
            pl.BlockSpec((bm, bk), lambda i, j, k: (i, k)),
            pl.BlockSpec((bk, bn), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((bm, bn), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((bm, bn), jnp.float32)],
    )(x, y)


def compiles(row):
    from tests.judge.compiling import topology
    from tests.judge.lowering import pretend_device

    on_chip = NamedSharding(Mesh(topology("tpu", row.chip).devices[:1], ("chip",)), PartitionSpec())
    x = jax.ShapeDtypeStruct((SIZE, SIZE), jnp.bfloat16, sharding=on_chip)
    call = jax.jit(partial(matmul, **{name: int(size) for name, size in row.variables.items()}))
    try:
        with pretend_device("tpu", row.chip):
            call.trace(x, x).lower().compile()
    except jax.errors.JaxRuntimeError as error:
        if "vmem" not in str(error):
            raise
        return False
    return True


def main():
    import pallint
    from tests.judge.child_process import ENVIRONMENT

    operand = f"bf16[{SIZE},{SIZE}]"
    entry = f"{__spec__.name}:matmul({operand}, {operand}, bm=bm, bn=bn, bk=bk) {CLAUSES}"
    rows = pallint.run_entries(entry, chip=CHIPS, isolated=True).rows
    os.environ.update(ENVIRONMENT)
    jax.config.update("jax_platforms", "cpu")
    counts = Counter((row.chip, row.status, compiles(row)) for row in rows)
    for (chip, status, is_compiled), count in sorted(counts.items()):
        print(f"{chip}: {count:2} {status}, and libtpu {'compiles' if is_compiled else 'refuses'}")
    sys.exit(any(counts[chip, "does not fit", True] for chip in CHIPS))


if __name__ == "__main__":
    main()
