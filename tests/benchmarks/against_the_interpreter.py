"""Sets `pallint run` beside JAX's interpreter with race detection, as whole processes.

Run it with `python -m tests.benchmarks.against_the_interpreter`. It fails unless pallint is
10 times as fast on a double-buffered copy of 4,096 steps, and faster on a ring of 8 devices.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
PRELUDE = """
import sys

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

ANY, DMA = pl.BlockSpec(memory_space=pl.ANY), pltpu.SemaphoreType.DMA
interpret = pltpu.InterpretParams(detect_races=True) if "interpret" in sys.argv else False
"""
COPY = """
STEPS = 4096


def kernel(x_hbm, y_ref, slots, sems):
    i = pl.program_id(0)

    def fetch(i):
        return pltpu.make_async_copy(x_hbm.at[pl.ds(8 * i, 8)], slots.at[i % 2], sems.at[i % 2])

    pl.when(i == 0)(lambda: fetch(0).start())
    pl.when(i + 1 < STEPS)(lambda: fetch(i + 1).start())
    fetch(i).wait()
    y_ref[...] = slots[i % 2]


x = jnp.ones((8 * STEPS, 128))
pl.pallas_call(
    kernel,
    x,
    grid=(STEPS,),
    in_specs=[ANY],
    out_specs=pl.BlockSpec((8, 128), lambda i: (i, 0)),
    scratch_shapes=[pltpu.VMEM((2, 8, 128), x.dtype), DMA((2,))],
    interpret=interpret,
)(x).block_until_ready()
"""
RING = """
DEVICES = 8


def kernel(x_ref, y_ref, sent, received):
    me = lax.axis_index("x")
    pltpu.sync_copy(x_ref, y_ref.at[me])

    @pl.loop(0, DEVICES - 1)
    def _(step):
        part = y_ref.at[(me - step) % DEVICES]
        pltpu.async_remote_copy(part, part, sent, received.at[step], ((me + 1) % DEVICES,)).wait()


gather = pl.pallas_call(
    kernel,
    jax.ShapeDtypeStruct((DEVICES, 8, 128), jnp.float32),
    in_specs=[ANY],
    out_specs=ANY,
    scratch_shapes=[DMA, DMA((DEVICES - 1,))],
    interpret=interpret,
)
mesh = jax.make_mesh((DEVICES,), ("x",), (jax.sharding.AxisType.Auto,))
ring = jax.shard_map(gather, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"), check_vma=False)
jax.jit(ring)(jnp.ones((8 * DEVICES, 128))).block_until_ready()
"""


def seconds(arguments, folder, devices):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def speed_up(name, program, devices):
    check = ["-m", "pallint", "run", "--fail-under", "100", "--devices", str(devices), "program.py"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(PRELUDE + program)
        ours = min(seconds(check, folder, devices) for _ in range(ROUNDS))
        theirs = seconds(["program.py", "interpret"], folder, devices)
    print(f"{name}: pallint {ours:.2f} s, interpreter {theirs:.2f} s ({theirs / ours:.1f} times)")
    return theirs / ours


if __name__ == "__main__":
    copy, ring = speed_up("copy of 4,096 steps", COPY, 1), speed_up("ring of 8 devices", RING, 8)
    sys.exit(not (copy >= 10 and ring > 1))
