"""Each primitive of the installed Pallas has a row, and an equation that fits none gives a note."""

import contextlib
import dataclasses
import importlib
import pkgutil
import re
from pathlib import Path

import jax
import jax._src.pallas
import jax._src.state
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.extend.core import Primitive

from pallint.worker.compat.equations import walk
from pallint.worker.compat.rows import ROWS
from pallint.worker.data import simulate
from pallint.worker.proofs import prove
from tests.worker.launches import capture

# These wrap a launch or are gone before it is lowered.
OUTSIDE_KERNELS = {"custom_fusion", "fusible", "pallas_call", "remove_memory_space"}
OUTSIDE_KERNELS |= {"pack_dtype", "unpack_dtype"}
X = np.arange(8 * 128, dtype=np.float32).reshape(8, 128)


def pallas_modules():
    for package in (jax._src.pallas, jax._src.state):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            source = Path(found.module_finder.path, f"{found.name.rpartition('.')[2]}.py")
            if source.exists() and re.search(r"Primitive\(", source.read_text(encoding="utf-8")):
                with contextlib.suppress(ImportError):
                    yield importlib.import_module(found.name)


def test_each_primitive_has_a_row():
    values = (value for module in pallas_modules() for value in vars(module).values())
    names = {each.name.removesuffix("_p") for each in values if isinstance(each, Primitive)}
    assert {"dma_start", "copy_gmem_to_smem", "swap", "reciprocal"} <= names
    assert sorted(names - ROWS.keys() - OUTSIDE_KERNELS) == []


def doubled(x):
    def kernel(x_hbm, o_ref, scratch, copied, ready):
        copy = pltpu.make_async_copy(x_hbm, scratch, copied)
        copy.start()
        pl.semaphore_signal(ready)
        copy.wait()
        pl.semaphore_wait(ready)

        @pl.when(pl.program_id(0) == 0)
        def _():
            o_ref[...] = scratch[...] * 2

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(1,),
        in_specs=[pl.BlockSpec(memory_space=pl.ANY)],
        scratch_shapes=[
            pltpu.VMEM(x.shape, jnp.float32),
            pltpu.SemaphoreType.DMA,
            pltpu.SemaphoreType.REGULAR,
        ],
    )(x)


def with_parameter(equation):
    equation.params = {**equation.params, "is_novel": True}


def with_operand(equation):
    equation.invars = [*equation.invars, *equation.invars[-1:]]


def without_operand(equation):
    equation.invars = equation.invars[:-1]


def renamed(equation):
    equation.primitive = Primitive(f"{equation.primitive.name}_v2")


def launch_of_doubled():
    jax.clear_caches()  # the tests change its equations in place
    (launch,) = capture(doubled, X, values=[X])
    return launch


def test_the_unchanged_launch_is_proved_and_computed():
    launch = launch_of_doubled()
    assert prove(launch) == []
    np.testing.assert_array_equal(simulate(launch, [], None).results, [[X * 2]])


@pytest.mark.parametrize("change", [with_parameter, with_operand, without_operand, renamed])
@pytest.mark.parametrize(
    "name",
    ["cond", "dma_start", "dma_wait", "eq", "get", "semaphore_signal", "semaphore_wait", "swap"],
)
def test_a_changed_equation_gives_a_note_and_no_finding(name, change):
    launch = launch_of_doubled()
    change(next(each for each in walk(launch.params["jaxpr"]) if each.primitive.name == name))
    problems = prove(launch)
    assert {each.rule for each in problems} == {"partial-check"}
    assert f"`{name}" in problems[0].message
    assert problems[0].location.filename == __file__
    simulation = simulate(launch, problems, None)
    assert simulation.results is None
    assert {each.rule for each in simulation.problems} == {"partial-check"}


def test_a_new_parameter_of_the_launch_gives_a_note():
    launch = launch_of_doubled()
    (note,) = prove(dataclasses.replace(launch, params={**launch.params, "is_novel": True}))
    assert (note.rule, note.cause) == ("partial-check", "release")
    assert "`is_novel`" in note.message
