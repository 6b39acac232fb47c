"""Runs a fixture in JAX's interpreters, which watch for races, bounds and unwritten memory."""

import contextlib
import io
import re

import jax
import numpy as np
from jax._src.pallas.mosaic_gpu.interpret import interpret_pallas_call as gpu_interpreter
from jax._src.pallas.mosaic_gpu.interpret.params import InterpretGPUParams
from jax.experimental.pallas import tpu as pltpu

from tests.judge.lowering import chip_for, pretend_device

# Findings that the interpreters print instead of raising.
PRINTED = re.compile(r"RACE DETECTED|Semaphore \d+ has non-zero count.*")


def interpreter(target, chip_name):
    if target == "tpu":
        cores = chip_for(target, chip_name).cores
        return pltpu.InterpretParams(detect_races=True, num_cores_or_threads=cores)
    if target == "mosaic-gpu":
        return InterpretGPUParams(detect_races=True)
    return True  # Triton has only the plain interpreter.


def simulate(main, wanted, target, chip_name=None):
    """What went wrong when `main` was interpreted, or None if it returned `wanted`."""
    printed = io.StringIO()
    try:
        # Despite its name, this switch serves all three interpreters.
        with (
            pltpu.force_tpu_interpret_mode(interpreter(target, chip_name)),
            contextlib.redirect_stdout(printed),
            # `emit_pipeline` asks the device for its tiling.
            pretend_device(target, chip_name) if target == "tpu" else contextlib.nullcontext(),
        ):
            result = jax.tree.map(np.asarray, jax.jit(main)())
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    finally:
        forget_failed_run()
    if report := PRINTED.search(printed.getvalue()):
        return report[0]
    return None if matches(result, wanted) else f"The result differs: {result}"


def matches(result, wanted):
    pairs = zip(jax.tree.leaves(result), jax.tree.leaves(wanted), strict=True)
    return all(
        got.shape == np.shape(want)
        and np.allclose(got.astype(float), np.asarray(want, float), rtol=1e-3, atol=1e-4)
        for got, want in pairs
    )


def forget_failed_run():
    pltpu.reset_tpu_interpret_mode_state()
    gpu_interpreter.reset_gpu_interpret_mode_state()
    # The token of an ordered callback that raised would fail every later run.
    jax._src.dispatch.runtime_tokens.clear()
