"""A proof on a spare core gives what it gives in the program's own process."""

import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.trace.run import requests
from pallint.trace.session import run_program
from pallint.worker.checking.provers import Provers
from pallint.worker.compat.launches import decode
from pallint.worker.proofs import prove
from tests.worker.launches import capture
from tests.worker.pairs import ANY, DMA, f32

pytestmark = pytest.mark.worker

MANY = """
    import threading
    import numpy as np

    rows = pl.BlockSpec((8, 128), lambda i: (i, 0))

    def scaled(x, factor):
        def kernel(x_ref, y_ref):
            y_ref[...] = x_ref[...] * factor
        steps = np.floor_divide(len(x), 8).item()
        return pl.pallas_call(kernel, x, grid=(steps,), in_specs=[rows], out_specs=rows)(x)

    def summed(x, factor):
        def kernel(x_ref, y_ref):
            y_ref[...] += x_ref[...] * factor
        return pl.pallas_call(kernel, x)(x)

    x = jnp.ones((20, 128))
    kept = [scaled(x[:16], factor) for factor in range(40)]
    kept += [scaled(x, 40)[:16].sum(), scaled(scaled(x[:16], 41), 42)]
    kept += [summed(x, 43), LAST]
    kept += [scaled(x[:16], factor) for factor in range(50, 55)]
    print("provers:", sum(each.name == "pallint prover" for each in threading.enumerate()))
"""


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize(
    ("last", "gaps"), [("scaled(x, 44)[:16]", 0), ("scaled(x, 44).sum()", 1), ("scaled(x, 44)", 1)]
)
def test_mistakes_and_holes_among_many_launches(project, monkeypatch, capfd, cores, last, gaps):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setattr(requests, "usable_cores", lambda: cores)
    script = project.write("main.py", MANY.replace("LAST", last))
    result = run_program([script], project.options(simulate=False))
    assert [name for name, _ in project.lines(result, notes=True)] == [
        *["grid-coverage"] * gaps,
        "read-before-init",
    ]
    assert f"provers: {cores - 1}" in "".join(capfd.readouterr())


def on_a_tpu():
    def kernel(x_hbm, y_ref, tile, sem):
        fetch = pltpu.async_copy(x_hbm, tile, sem)
        y_ref[...] = jnp.exp(tile[...]).astype("bfloat16").astype("float32")
        fetch.wait()

    scratch = [pltpu.VMEM((8, 128), jnp.float32), DMA]
    call = pl.pallas_call(kernel, f32(8, 128), in_specs=[ANY], scratch_shapes=scratch)
    return capture(call, f32(8, 128))


def on_a_gpu():
    def kernel(x_gmem, y_gmem):
        def step(_, x_smem, y_smem):
            y_smem[...] += x_smem[...]

        block = [plgpu.BlockSpec((128,), lambda i: (i,))]
        plgpu.emit_pipeline(step, grid=(4,), in_specs=block, out_specs=block)(x_gmem, y_gmem)

    return capture(plgpu.kernel(kernel, out_type=f32(512)), f32(512), target="mosaic-gpu")


def test_a_prover_finds_the_same_problems():
    provers = Provers()
    for launch in (*on_a_tpu(), *on_a_gpu()):
        assert provers.submit(decode(launch), 1).result() == prove(launch) != []
