"""Programs that hold a mistake if `bug` is true, and its correction otherwise.

A comment `# blamed` marks each line that the finding must point at.
"""

import importlib
import inspect

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from pallint.phrases import LONGEST_MESSAGE
from pallint.worker.proofs import prove
from tests.releases import HAS_TRITON, needs_triton
from tests.worker.launches import capture, problems_of, rows_of, told

ANY = pl.BlockSpec(memory_space=pl.ANY)
plt = importlib.import_module("jax.experimental.pallas.triton") if HAS_TRITON else None
TRITON = plt and plt.CompilerParams()
DMA = pltpu.SemaphoreType.DMA


def f32(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def ones(*shape):
    return jnp.ones(shape, jnp.float32)


def rows(count=8):
    return pl.BlockSpec((count, 128), lambda i, *_: (i, 0))


def fixed(*shape):
    return pl.BlockSpec(shape, lambda *_: (0,) * len(shape))


def copy(x_ref, y_ref):
    y_ref[...] = x_ref[...]


def cores(count):
    if jax.__version_info__ < (0, 11):
        return pltpu.create_tensorcore_mesh("core", num_cores=count)
    return pltpu.TensorCoreMesh(axis_name="core", num_cores=count)


def on_its_backend(test, options):
    return needs_triton(test) if options.get("target") == "triton" else test


def finds(rule, witness="", **options):
    """Makes a test of a pair."""

    def decorate(program):
        def test():
            corrected = problems_of(lambda: program(False), **options)
            assert not corrected, corrected
            (launch,) = capture(lambda: program(True), **options)
            problems = prove(launch)
            assert {problem.rule for problem in problems} == {rule}, problems
            assert any(witness in told(each) for each in problems), [*map(told, problems)]
            assert all(len(each.message) <= LONGEST_MESSAGE for each in problems)
            lines, first = inspect.getsourcelines(program)
            blamed = {row for row, line in enumerate(lines, first) if "# blamed" in line}
            assert blamed and blamed <= set().union(
                *(rows_of(each, launch.location) for each in problems)
            ), problems

        return on_its_backend(test, options)

    return decorate


def clean(*variants, **options):
    """Makes a test of a correct program that looks like a mistake."""

    def decorate(program):
        def test(variant):
            problems = problems_of(lambda: program(*variant), **options)
            assert not problems, problems

        each = pytest.mark.parametrize("variant", [(v,) for v in variants] or [()], ids=str)
        return each(on_its_backend(test, options))

    return decorate
