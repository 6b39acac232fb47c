"""Orders that the chip keeps, and orders that only seem to hold."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.compat.names import installed_release
from tests.worker.pairs import clean, copy, cores, f32, finds, ones

pytestmark = pytest.mark.skipif(installed_release() < (0, 12, 1), reason="it takes other arguments")
B200 = {"target": "mosaic-gpu", "chip": "b200"}
TILED = plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128)


def multiplied(multiply):
    """Launches `multiply(acc, tiles, done)` between the loads of the tiles and of the result."""

    def kernel(x_gmem, y_gmem, tiles, acc, loaded, done):
        plgpu.copy_gmem_to_smem(x_gmem, tiles, loaded)
        plgpu.barrier_wait(loaded)
        multiply(acc, tiles, done)
        plgpu.barrier_wait(done)
        y_gmem[...] = plgpu.async_load_tmem(acc)
        plgpu.wait_load_tmem()

    x = jnp.ones((2, 128, 128), jnp.float16)
    scratch = [
        plgpu.SMEM(x.shape, x.dtype, transforms=TILED),
        plgpu.TMEM((128, 128), jnp.float32),
        plgpu.Barrier(),
        plgpu.Barrier(orders_tensor_core=True),
    ]
    return plgpu.kernel(kernel, out_type=f32(128, 128), scratch_types=scratch)(x)


@finds("data-race", "the tensor core", **B200)
def test_a_commit_covers_only_its_own_warp(bug):
    def multiply(acc, tiles, done):
        @plgpu.warp_map
        def _(warp):
            @pl.when(warp == (1 if bug else 0))
            def _():
                plgpu.tcgen05_mma(acc, tiles.at[0], tiles.at[1], accumulate=False)  # blamed

        plgpu.tcgen05_commit_arrive(done)

    return multiplied(multiply)


@finds("mgpu-missing-wait", "`plgpu.wait_load_tmem()` before the product", **B200)
def test_tmem_is_overwritten_before_its_loaded_value_is_used(bug):
    def multiply(acc, tiles, done):
        plgpu.tcgen05_mma(acc, tiles.at[0], tiles.at[1], done, accumulate=False)
        plgpu.barrier_wait(done)
        first = plgpu.async_load_tmem(acc)  # blamed
        if not bug:
            plgpu.wait_load_tmem()
        plgpu.tcgen05_mma(acc, tiles.at[1], tiles.at[0], done, accumulate=False)  # blamed
        plgpu.barrier_wait(done)
        plgpu.async_store_tmem(acc, first)
        plgpu.commit_tmem()
        plgpu.barrier_arrive(done)

    return multiplied(multiply)


@finds("output-never-written", **B200)
def test_the_blocks_of_a_cluster_steal_work_on_their_own(bug):
    def kernel(x_gmem, y_gmem):
        @plgpu.dynamic_scheduling_loop(("row",), cluster_axes=() if bug else ("half",))
        def _(info):
            part = info.index[0], lax.axis_index("half")
            y_gmem[part] = x_gmem[part]  # blamed

    halves = {"cluster": (2,), "cluster_names": ("half",)}
    call = plgpu.kernel(kernel, out_type=f32(4, 2, 128), grid=(4,), grid_names=("row",), **halves)
    return call(ones(4, 2, 128))


@clean(**B200)
def test_the_program_past_the_first_wave_is_stolen():
    def kernel(y_gmem, answer, answered):
        plgpu.try_cluster_cancel(answer, answered)
        plgpu.barrier_wait(answered)
        y_gmem[lax.axis_index("row")] = ones(128)

    scratch, grid = [plgpu.TryClusterCancelResult(), plgpu.Barrier()], {"grid_names": ("row",)}
    return plgpu.kernel(
        kernel, out_type=f32(148, 128), scratch_types=scratch, grid=(149,), **grid
    )()


@clean(chip="v5p")
def test_two_cores_copy_the_same_by_the_size_of_a_computed_grid():
    def kernel(x_hbm, y_hbm):
        backwards = pl.BlockSpec((8, 128), lambda i: (pl.num_programs(0) - 1 - i, 0))
        specs = {"in_specs": [backwards], "out_specs": [pl.BlockSpec((8, 128), lambda i: (i, 0))]}
        pltpu.emit_pipeline(copy, grid=(jnp.array(3),), **specs)(x_hbm, y_hbm)

    return jax.jit(pl.kernel(kernel, out_type=f32(24, 128), mesh=cores(2)))(ones(24, 128))
