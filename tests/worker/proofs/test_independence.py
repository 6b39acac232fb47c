"""One finding never hides another."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from tests.worker.launches import problems_of
from tests.worker.pairs import ANY, DMA, f32, rows


def rules_of(call, *arguments):
    return sorted(problem.rule for problem in problems_of(call, *arguments))


def test_the_proof_goes_on_behind_a_wait_that_hangs():
    def kernel(x_ref, y_ref, sem):
        pl.when(pl.program_id(0) == 1)(lambda: pl.semaphore_wait(sem, 1))
        y_ref[...] = x_ref[pl.ds(8 * pl.program_id(0), 8)]

    scratch = [pltpu.SemaphoreType.REGULAR]
    call = pl.pallas_call(kernel, f32(32, 128), grid=(4,), out_specs=rows(), scratch_shapes=scratch)
    assert rules_of(call, f32(32, 128)) == ["dma-unpaired"]
    assert rules_of(call, f32(24, 128)) == ["dma-unpaired", "ref-index-out-of-range"]


@pytest.mark.parametrize("first", [pl.semaphore_wait, pl.semaphore_signal])
def test_a_hang_or_a_leak_hides_no_mistake_with_another_semaphore(first):
    def kernel(x_hbm, y_ref, tile, unset, flag, sem):
        first(flag)
        fetch = pltpu.async_copy(x_hbm, tile, sem)
        early = tile[...]
        fetch.wait()
        y_ref[...] = early + unset[...]

    scratch = [*[pltpu.VMEM((8, 128), jnp.float32)] * 2, pltpu.SemaphoreType.REGULAR, DMA]
    call = pl.pallas_call(kernel, f32(8, 128), in_specs=[ANY], scratch_shapes=scratch)
    assert rules_of(call, f32(8, 128)) == ["dma-unpaired", "dma-unpaired", "read-before-init"]


def test_a_load_before_its_wait_hides_no_copy_that_is_left_running():
    def kernel(x_gmem, y_gmem, given, result, full):
        plgpu.copy_gmem_to_smem(x_gmem, given, full)
        result[...] = given[...]
        plgpu.barrier_wait(full)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(result, y_gmem)

    scratch = [*[plgpu.SMEM((128,), jnp.float32)] * 2, plgpu.Barrier()]
    call = plgpu.kernel(kernel, out_type=f32(128), scratch_types=scratch)
    problems = problems_of(call, f32(128), target="mosaic-gpu")
    assert [each.cause for each in problems] == ["read-in-flight", "exit-in-flight"]


def test_each_false_hint_is_told():
    def kernel(x_ref, y_ref):
        row = 4 * pl.program_id(0)
        y_ref[...] = x_ref[pl.ds(pl.multiple_of(row, 8), 8)]
        y_ref[...] += x_ref[pl.ds(pl.multiple_of(row + 8, 8), 8)]

    call = pl.pallas_call(kernel, f32(32, 128), grid=(4,), out_specs=rows())
    assert rules_of(call, f32(32, 128)) == ["false-multiple-of"] * 2


def test_an_unwritten_output_is_no_result_of_a_race_on_another_ref():
    def kernel(x_hbm, y_ref, tiles, sem):
        first, second = (pltpu.async_copy(x_hbm.at[n], tiles.at[n], sem) for n in range(2))
        first.wait()
        y_ref[0] = tiles[0]
        second.wait()

    scratch = [pltpu.VMEM((2, 8, 128), jnp.float32), DMA]
    call = pl.pallas_call(kernel, f32(2, 8, 128), in_specs=[ANY], scratch_shapes=scratch)
    assert rules_of(call, f32(2, 8, 128)) == ["data-race", "output-never-written"]


def test_two_mistakes_that_only_share_a_table_are_told_apart():
    def kernel(table, x_hbm, y_ref, tile, slots, sem):
        row = table[0]
        copy = pltpu.async_copy(x_hbm.at[row], tile, sem)
        y_ref[0] = tile[...]
        copy.wait()
        slots[1] = jnp.zeros((8, 128))
        y_ref[1] = slots[row]

    specs = [pl.BlockSpec(memory_space=pltpu.SMEM), ANY]
    scratch = [pltpu.VMEM((8, 128), jnp.float32), pltpu.VMEM((2, 8, 128), jnp.float32), DMA]
    call = pl.pallas_call(kernel, f32(2, 8, 128), in_specs=specs, scratch_shapes=scratch)
    table = np.zeros(1, np.int32)
    found = problems_of(call, table, f32(2, 8, 128), values=[table])
    assert sorted(each.rule for each in found) == ["dma-unpaired", "read-before-init"]


@pytest.mark.skipif(not hasattr(plgpu, "warp_map"), reason="this jax has no `warp_map`")
def test_a_warp_that_hangs_keeps_its_own_loop_counter():
    def kernel(x_gmem, y_gmem, slot, free, ready, full):
        def fetch(tile, k):
            plgpu.barrier_wait(free)
            plgpu.barrier_wait(ready)
            plgpu.copy_gmem_to_smem(x_gmem.at[tile, k], slot, full)
            plgpu.barrier_wait(full)
            plgpu.copy_smem_to_gmem(slot, y_gmem.at[tile, k])
            plgpu.wait_smem_to_gmem(0)

        @pl.loop(0, 3)
        def _(tile):
            @plgpu.warp_map
            def _(warp):
                pl.when(warp == 0)(lambda: pl.loop(0, 3)(lambda k: fetch(tile, k)))

    scratch = [plgpu.SMEM((128,), jnp.float32), *[plgpu.Barrier()] * 3]
    call = plgpu.kernel(kernel, out_type=f32(3, 3, 128), scratch_types=scratch)
    found = problems_of(call, f32(3, 3, 128), target="mosaic-gpu")
    assert [each.rule for each in found] == ["mgpu-barrier"]


def test_a_load_that_may_be_outside_unwritten_scratch_costs_no_finding():
    def kernel(x_ref, y_ref, table):
        table[0] = table[1]
        y_ref[...] = x_ref[...] * table[0]

        @pl.when(x_ref[0, 0] > 0)
        def _():
            y_ref[...] += jnp.where(pl.program_id(0) > 0, table[pl.program_id(0) - 1], 0)

    scratch = [pltpu.SMEM((2,), jnp.int32)]
    call = pl.pallas_call(kernel, f32(8, 128), grid=(1,), scratch_shapes=scratch)
    assert set(rules_of(call, f32(8, 128))) == {"partial-check", "read-before-init"}


def test_a_stray_input_block_hides_no_gap_in_an_output():
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...]

    ahead = pl.BlockSpec((8, 128), lambda i: (i + 1, 0))
    call = pl.pallas_call(kernel, f32(24, 128), grid=(2,), in_specs=[ahead], out_specs=rows())
    assert rules_of(call, f32(16, 128)) == ["grid-coverage"] * 2


def test_a_sum_is_judged_among_many_parts():
    def kernel(x_ref, y_ref):
        @pl.loop(0, 40)
        def _(row):
            y_ref[row] = jnp.zeros((8, 128))

        @pl.loop(0, 80)
        def _(step):
            pl.when(step == 79)(lambda: y_ref.at[39].set(jnp.zeros((8, 128))))
            y_ref[step % 40] += x_ref[step]

    assert rules_of(pl.pallas_call(kernel, f32(40, 8, 128)), f32(80, 8, 128)) == [
        "accumulator-reset"
    ]


def test_a_sum_is_judged_if_its_many_parts_are_read_at_once():
    def kernel(x_ref, y_ref, total):
        @pl.loop(0, 120)
        def _(step):
            pl.when((step < 40) | (step == 119))(lambda: total.at[step % 40].set(x_ref[0] * 0))
            total[step % 40] += x_ref[step]

        y_ref[...] = total[...]

    scratch = [pltpu.VMEM((40, 8, 128), jnp.float32)]
    call = pl.pallas_call(kernel, f32(40, 8, 128), scratch_shapes=scratch)
    assert rules_of(call, f32(120, 8, 128)) == ["accumulator-reset"]


@pytest.mark.parametrize(("waits", "count"), [("", 2), ("first", 1), ("first second", 0)])
def test_a_race_hides_no_other_on_the_same_ref(waits, count):
    def kernel(x_hbm, y_ref, tile, sem):
        first = pltpu.async_copy(x_hbm.at[0], tile, sem)
        pl.when("first" in waits)(first.wait)
        y_ref[0] = tile[...]
        y_ref[0] += tile[...]
        pl.when("first" not in waits)(first.wait)
        second = pltpu.async_copy(x_hbm.at[1], tile, sem)
        pl.when("second" in waits)(second.wait)
        y_ref[1] = tile[...]
        pl.when("second" not in waits)(second.wait)

    scratch = [pltpu.VMEM((8, 128), jnp.float32), DMA]
    call = pl.pallas_call(kernel, f32(2, 8, 128), in_specs=[ANY], scratch_shapes=scratch)
    assert rules_of(call, f32(2, 8, 128)) == ["dma-unpaired"] * count
