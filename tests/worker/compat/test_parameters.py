"""Launches from one line share a verdict only if nothing tells them apart."""

import jax
import pytest
from jax._src import config
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.compat.parameters import identity
from tests.worker.launches import capture
from tests.worker.pairs import ANY, copy, f32, ones, rows


def shifted_pipeline(shift):
    def kernel(x_hbm, y_hbm):
        source = pl.BlockSpec((8, 128), lambda i: (i + shift, 0))
        pltpu.emit_pipeline(copy, grid=(2,), in_specs=[source], out_specs=[rows()])(x_hbm, y_hbm)

    if "jax_use_emit_pipeline_primitive" not in jax.config.values:
        pytest.skip("this jax has no primitive for a pipeline")
    with config.use_emit_pipeline_primitive(True):
        return pl.pallas_call(kernel, f32(16, 128), in_specs=[ANY], out_specs=ANY)(ones(16, 128))


def inline_code(count):
    def kernel(o_ref):
        plgpu.inline_mgpu()(lambda _: [None] * count and None)()

    return plgpu.kernel(kernel, out_type=f32(128))()


class Settings:
    def __init__(self, count):
        self.count = count

    def body(self, _):
        assert self.count < 2


def inline_code_of(body):
    return plgpu.kernel(lambda o_ref: plgpu.inline_mgpu()(body)(), out_type=f32(128))()


def inline_code_with_a_list(count):
    counts = [{"count": count}]
    return inline_code_of(lambda _: counts and None)


def inline_method(count):
    return inline_code_of(Settings(count).body)


def inline_code_with_a_global(count):
    return inline_code_of(eval("lambda _: (lambda: count)() and None", {"count": count}))


def clustered(is_cluster):
    kind = "cluster" if is_cluster else "grid"
    axes = {kind: (2,), f"{kind}_names": ("x",)}
    return plgpu.kernel(lambda o_ref: None, out_type=f32(128), **axes)()


@pytest.mark.parametrize(
    ("program", "target"),
    [
        (shifted_pipeline, "tpu"),
        (inline_code, "mosaic-gpu"),
        (inline_code_with_a_list, "mosaic-gpu"),
        (inline_method, "mosaic-gpu"),
        (inline_code_with_a_global, "mosaic-gpu"),
        (clustered, "mosaic-gpu"),
    ],
)
def test_what_a_jaxpr_does_not_print_tells_launches_apart(program, target):
    def printed(number):
        (launch,) = capture(lambda: program(number), target=target)
        return identity(launch.params)

    assert printed(1) == printed(1) != printed(0)
