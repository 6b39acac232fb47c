"""Sets the data run beside JAX's TPU and GPU interpreters, and beside NumPy.

Run it with `OPENBLAS_NUM_THREADS=1 python -m tests.benchmarks.data_run`, as the worker is run.
Times are CPU seconds for the first call of a traced launch, so they include what either side has
JAX compile. The interpreters detect no races.
It fails unless the data run is 10 times as fast in the geometric mean and behind on no kernel,
a large matmul takes at most twice NumPy's time, and memory stays within 3 times the arrays.
"""

import itertools
import statistics
import sys
import time
import tracemalloc

import jax
import numpy as np
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.data import simulate
from tests.judge.lowering import pretend_device
from tests.worker.data import kernels
from tests.worker.data.computing import captured, evaluate

CASES = {
    "matmul 1024^3, 512 steps": lambda: kernels.matmul(1024, 128),
    "matmul 2048^3, 64 steps": lambda: kernels.matmul(2048, 512),
    "double-buffered copy, 512 steps": lambda: kernels.double_buffered_copy(512),
    "flash attention 4x1024x128": lambda: kernels.flash_attention(4, 1024),
    "splash attention 4x1024x128": lambda: kernels.splash_attention(4, 1024),
    "gmm 1024x512x512": lambda: kernels.grouped_matmul((300, 0, 500, 224), 512),
    "Hopper pipeline, 64 steps": lambda: kernels.hopper_pipeline(64),
}


def timed(function):
    start = time.process_time()
    result = function()
    return result, time.process_time() - start


def only_launch(case):
    """Returns the equation of the case's launch, and its operands."""
    found = []

    def launch(eqn, operands):
        found.append((eqn, list(map(np.asarray, operands))))
        return [np.zeros(var.aval.shape, var.aval.dtype) for var in eqn.outvars]

    with pretend_device(case.target, case.chip):
        closed = jax.make_jaxpr(case.function)(*case.operands)
    evaluate(closed.jaxpr, [*closed.consts, *case.operands], launch)
    (only,) = found
    return only


def interpreted(eqn, operands, target):
    settings = pltpu.InterpretParams() if target == "tpu" else plgpu.InterpretGPUParams()
    bound = jax.jit(lambda *x: eqn.primitive.bind(*x, **{**eqn.params, "interpret": settings}))
    return jax.block_until_ready(bound(*operands))


def compare(name, case):
    """Returns the speed-up, and the peak memory as a multiple of the operands and results."""
    eqn, operands = only_launch(case)
    launch = captured(eqn, operands, case.target, case.chip)
    ours, our_time = timed(lambda: simulate(launch, [], None).results)
    theirs, their_time = timed(lambda: interpreted(eqn, operands, case.target))
    np.testing.assert_allclose(ours[-1][0], theirs[-1], rtol=1e-2, atol=1e-2)
    tracemalloc.start()
    simulate(launch, [], None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    given = sum(each.nbytes for each in operands)
    memory = (given + peak) / (given + sum(each.nbytes for each in ours))
    print(
        f"{name}: {our_time:.2f} s against {their_time:.2f} s ({their_time / our_time:.1f} times), "
        f"memory {memory:.2f} times the arrays",
        flush=True,
    )
    return their_time / our_time, memory


def against_numpy(size=2048, block=512):
    case = kernels.matmul(size, block)
    launch, (x, y) = captured(*only_launch(case)), case.operands
    spans = [slice(start, start + block) for start in range(0, size, block)]

    def products():
        for i, j, k in itertools.product(spans, repeat=3):
            x[i, k] @ y[k, j]

    rounds = [(timed(lambda: simulate(launch, [], None))[1], timed(products)[1]) for _ in range(5)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    print(f"matmul {size}^3: {ours:.2f} s, NumPy's block products {theirs:.2f} s")
    return ours / theirs


if __name__ == "__main__":
    gains, memories = zip(*(compare(name, make()) for name, make in CASES.items()), strict=True)
    mean, overhead = statistics.geometric_mean(gains), against_numpy()
    print(f"geometric mean {mean:.1f} times; {overhead:.2f} times NumPy")
    sys.exit(not (mean >= 10 and min(gains) >= 1 and overhead <= 2 and max(memories) <= 3))
