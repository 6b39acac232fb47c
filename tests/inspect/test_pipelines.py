"""The drawing of an `emit_pipeline` inside a kernel."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.inspect.page import render_page
from tests.inspect.test_inspect import described, shown
from tests.worker.pairs import ANY, copy, f32


def piped(grid, index_map, rows, then=lambda x, y: None):
    def kernel(x_hbm, y_hbm):
        specs = {"in_specs": [pl.BlockSpec((8, 128), index_map)]}
        specs["out_specs"] = [pl.BlockSpec((8, 128), lambda i, *_: (i, 0))]
        pltpu.emit_pipeline(copy, grid=grid, **specs)(x_hbm, y_hbm)
        then(x_hbm, y_hbm)

    call = pl.pallas_call(kernel, f32(rows, 128), in_specs=[ANY], out_specs=ANY)
    return described(call, f32(rows, 128))


def drawing(launch, name):
    lines = shown(launch)
    start = next(at for at, line in enumerate(lines) if line.startswith(f"{name} (the pipeline"))
    return lines[start + 2 : lines.index("", start)]


def test_refetches_and_holes_show():
    launch = piped((2, 2), lambda i, j: (j, 0), 24)
    assert drawing(launch, "x_hbm") == ["0:8 0,2", "8:16 1,3", "16:24 -"]
    assert drawing(launch, "y_hbm") == ["0:8 0", "8:16 1", "16:24 hole", "1 hole: never written"]


def test_a_block_that_other_code_may_write_is_no_hole():
    launch = piped((2,), lambda i: (i, 0), 24, lambda x, y: pltpu.sync_copy(x.at[16:], y.at[16:]))
    assert drawing(launch, "y_hbm") == ["0:8 0", "8:16 1", "16:24 -"]


def test_the_programs_of_a_gpu_share_one_drawing():
    def kernel(x_gmem, y_gmem):
        row = jax.lax.axis_index("row")
        specs = [plgpu.BlockSpec((64, 64), lambda k: (row, k))]
        pipeline = plgpu.emit_pipeline(
            lambda _, x, y: copy(x, y), grid=(2,), in_specs=specs, out_specs=specs
        )
        pipeline(x_gmem, y_gmem)

    call = plgpu.kernel(kernel, out_type=f32(128, 128), grid=(2,), grid_names=("row",))
    launch = described(call, f32(128, 128), target="mosaic-gpu")
    assert drawing(launch, "y_gmem") == ["0:64 0 1", "64:128 2 3"]


def test_blocks_that_depend_on_data_are_not_drawn():
    def kernel(table, x_hbm, y_hbm):
        spec = pl.BlockSpec((8, 128), lambda i: (table[i].astype(jnp.int32), 0))
        pltpu.emit_pipeline(copy, grid=(2,), in_specs=[spec], out_specs=[spec])(x_hbm, y_hbm)

    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), ANY]
    call = pl.pallas_call(kernel, f32(16, 128), in_specs=specs, out_specs=ANY)
    lines = shown(described(call, f32(2), f32(16, 128)))
    assert any(line.endswith("reads blocks that depend on data)") for line in lines)


def test_the_page_steps_through_the_copies(visit):
    page = visit(render_page([piped((2, 2), lambda i, j: (j, 0), 24)]))
    page.get_by_label("Copy").first.fill("3")
    assert page.locator("output").first.text_content() == "copy 3 of 4"
    assert page.locator(".window").first.text_content() == "reads [8:16, 0:128]"
    assert page.locator("td.hole").count() == 1
