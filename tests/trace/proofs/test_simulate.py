"""Mistakes that depend on data: the proofs are silent, and a simulation finds them."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.build.simulate import simulate
from pallint.worker.proofs import prove
from pallint.worker.protocol import CallerSlices
from tests.trace.proofs.launches import capture, rows_of
from tests.trace.proofs.pairs import ANY, DMA, TRITON, copy, f32, fixed, rows

SCALARS = pl.BlockSpec(memory_space=pltpu.SMEM)
BUFFER = pltpu.VMEM((8, 128), jnp.float32)


def launch_of(call, number, shape=(16, 128), target="tpu"):
    values = [np.array([number], np.int32), np.ones(shape, np.float32)]
    return capture(call, *values, values=values, target=target)[0]


def on_tpu(kernel, *scratch, source=ANY):
    return pl.pallas_call(kernel, f32(8, 128), in_specs=[SCALARS, source], scratch_shapes=scratch)


def reads_too_far(n, x_ref, y_ref):
    y_ref[...] = x_ref[pl.ds(8 + n[0], 8)]  # blamed


def skips_the_reset(n, x_ref, y_ref, total):
    pl.when(n[0] == 0)(lambda: copy(x_ref, total))
    y_ref[...] = total[...] + 1  # blamed


def skips_the_store(n, x_ref, y_ref):
    @pl.when(n[0] == 0)  # blamed
    def _():
        y_ref[...] = x_ref[...]


def waits_too_late(n, x_hbm, y_ref, buffer, sem):
    fetch = pltpu.async_copy(x_hbm.at[:8], buffer, sem)
    pl.when(n[0] == 0)(fetch.wait)
    y_ref[...] = buffer[...]  # blamed
    pl.when(n[0] != 0)(fetch.wait)


def waits_for_ever(n, x_ref, y_ref, sem):
    pl.semaphore_signal(sem)
    pl.semaphore_wait(sem, 1 + n[0])  # blamed
    copy(x_ref, y_ref)


def signals_too_much(n, x_ref, y_ref, sem):
    pl.semaphore_signal(sem, 1 + n[0])  # blamed
    pl.semaphore_wait(sem)
    copy(x_ref, y_ref)


def threads_collide(n, x_ref, y_ref):
    row = lax.axis_index("thread") * (1 - n[0])
    y_ref[row] = x_ref[0]  # blamed


REGULAR = pltpu.SemaphoreType.REGULAR
TWO_THREADS = {"out_type": f32(2, 128), "num_threads": 2, "thread_name": "thread"}
CASES = {
    reads_too_far: ("ref-index-out-of-range", on_tpu(reads_too_far, source=fixed(16, 128))),
    skips_the_reset: ("read-before-init", on_tpu(skips_the_reset, BUFFER, source=fixed(8, 128))),
    skips_the_store: ("output-never-written", on_tpu(skips_the_store, source=fixed(8, 128))),
    waits_too_late: ("dma-unpaired", on_tpu(waits_too_late, BUFFER, DMA)),
    waits_for_ever: ("dma-unpaired", on_tpu(waits_for_ever, REGULAR, source=fixed(8, 128))),
    signals_too_much: ("dma-unpaired", on_tpu(signals_too_much, REGULAR, source=fixed(8, 128))),
    threads_collide: ("data-race", plgpu.kernel(threads_collide, **TWO_THREADS)),
}


@pytest.mark.parametrize("kernel", CASES, ids=lambda kernel: kernel.__name__)
def test_the_data_decides(kernel):
    rule, call = CASES[kernel]
    target = "mosaic-gpu" if kernel is threads_collide else "tpu"
    bad, good = (launch_of(call, number, target=target) for number in (1, 0))
    assert prove(bad) == []
    (problem,) = simulate(bad, 60)
    assert (problem.rule, problem.evidence) == (rule, "simulated"), problem
    lines, first = inspect.getsourcelines(kernel)
    assert {row for row, line in enumerate(lines, first) if "# blamed" in line} <= rows_of(problem)
    assert simulate(good, 60) == []


def test_a_proved_mistake_is_confirmed_and_not_repeated():
    call = pl.pallas_call(
        lambda n, x, y: copy(x, y),
        f32(16, 128),
        grid=(1,),
        in_specs=[SCALARS, rows()],
        out_specs=rows(),
    )
    (proved,), (seen,) = prove(launch_of(call, 0)), simulate(launch_of(call, 0), 60)
    assert (seen.message, seen.location, seen.evidence) == (
        proved.message,
        proved.location,
        "simulated",
    )


def test_the_time_limit_ends_a_long_run():
    def kernel(n, x_ref, y_ref):
        lax.fori_loop(0, n[0], lambda *_: copy(x_ref, y_ref), None)

    (note,) = simulate(launch_of(on_tpu(kernel, source=fixed(8, 128)), 10**9), 0.5)
    assert (note.rule, "within 0.5 s" in note.message) == ("partial-check", True)
    assert jax.jit(lambda: 1)() == 1


def test_what_cannot_be_simulated_is_a_note():
    (triton,) = capture(
        pl.pallas_call(copy, f32(8), compiler_params=TRITON), f32(8), target="triton"
    )
    without_values = launch_of(CASES[reads_too_far][1], 1)
    without_values.values = [None, None]
    for launch, reason in ((triton, "Triton"), (without_values, "integer operands")):
        (note,) = simulate(launch, 60)
        assert note.rule == "partial-check" and reason in note.message


@pytest.mark.parametrize(("width", "rules"), [(4, []), (5, ["output-never-written"])])
def test_only_the_part_of_an_output_that_the_caller_keeps_must_be_written(width, rules):
    def kernel(n, x_ref, y_ref):
        y_ref[:, :4] = x_ref[:8, :4]

    launch = launch_of(on_tpu(kernel, source=pl.BlockSpec()), 0)
    launch.caller_slices = CallerSlices({0: ((..., slice(width)),)})
    assert [problem.rule for problem in simulate(launch, 60)] == rules
