import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.worker.machine.steps import MOST_STEPS
from tests.worker.launches import problems_of
from tests.worker.pairs import ANY, TRITON, clean, copy, cores, f32, finds, fixed, ones, plt, rows


def add_up(x_ref, y_ref, axis=0):
    @pl.when(pl.program_id(axis) == 0)
    def _():
        y_ref[...] = jnp.zeros_like(y_ref)

    y_ref[...] += x_ref[...]


@finds("grid-coverage", "rows 384:400 of 400 | Give grid axis 0")
def test_floor_division_drops_the_tail(bug):
    steps = 400 // 128 if bug else pl.cdiv(400, 128)  # blamed
    call = pl.pallas_call(
        copy,
        f32(400, 128),
        grid=(steps,),  # blamed
        in_specs=[rows(128)],
        out_specs=rows(128),
    )
    return call(ones(400, 128))


@finds("grid-coverage", "grid step (3) reads rows 32:40 of `x_ref`")
def test_a_named_map_runs_one_past_the_end(bug):
    def following(i):
        return i + 1 if bug else jnp.minimum(i + 1, 3), 0  # blamed

    spec = pl.BlockSpec((8, 128), following)
    return pl.pallas_call(copy, f32(32, 128), grid=(4,), in_specs=[spec], out_specs=rows())(
        ones(32, 128)
    )


@finds("grid-coverage", "reads rows -8:0")
def test_a_map_under_vmap_starts_before_the_array(bug):
    spec = pl.BlockSpec((8, 128), lambda i: (i - 1 if bug else (i - 1) % 4, 0))  # blamed
    call = pl.pallas_call(copy, f32(32, 128), grid=(4,), in_specs=[spec], out_specs=rows())
    return jax.vmap(call)(ones(3, 32, 128))


@finds("grid-coverage", "reaches 2 of 4 blocks")
def test_only_the_diagonal_is_written(bug):
    spec = pl.BlockSpec((8, 128), lambda i, j: (i, i if bug else j))  # blamed
    return pl.pallas_call(copy, f32(16, 256), grid=(2, 2), in_specs=[spec], out_specs=spec)(
        ones(16, 256)
    )


@finds("grid-coverage", "leaves out rows 24:28 of `x_ref`")
def test_a_reduction_drops_the_tail(bug):
    return pl.pallas_call(
        add_up,
        f32(8, 128),
        grid=(3,),  # blamed
        in_specs=[rows()],
        out_specs=fixed(8, 128),
    )(ones(28 if bug else 24, 128))


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        ((12, 128), "no step writes the end of `y_ref` | Give grid axis 0"),
        ((8, 192), "the reduction over grid axis 1 | Count the steps with `pl.cdiv`"),
    ],
)
def test_a_grid_that_rounds_down_to_one_step_is_one_finding_on_the_grid(shape, said):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[...].sum(1, keepdims=True)

    call = pl.pallas_call(
        kernel,
        f32(shape[0], 1),
        grid=(shape[0] // 8, shape[1] // 128),
        in_specs=[pl.BlockSpec((8, 128), lambda i, k: (i, k))],
        out_specs=pl.BlockSpec((8, 1), lambda i, k: (i, 0)),
    )
    (found,) = problems_of(lambda: call(ones(*shape)))
    message, help = said.split(" | ")
    assert found.message.startswith(message)
    assert found.help.startswith(help)
    assert "grid" in found.places[0][0]


@finds("grid-coverage", "rows 11:32 of 32 | Return an element's position")
def test_element_offsets_are_given_as_block_numbers(bug):
    spec = pl.BlockSpec(
        (pl.Element(8), pl.Element(128)), lambda i: (i if bug else 8 * i, 0)
    )  # blamed
    return pl.pallas_call(copy, f32(32, 128), grid=(4,), in_specs=[spec], out_specs=spec)(
        ones(32, 128)
    )


@finds("grid-coverage", "the padding after its 32 rows")
def test_a_halo_hangs_over_the_end(bug):
    def kernel(x_ref, y_ref):
        y_ref[...] = x_ref[:8] + x_ref[8:]  # blamed

    halo = pl.BlockSpec((pl.Element(16), pl.Element(128)), lambda i: (8 * i, 0))
    call = pl.pallas_call(kernel, f32(32, 128), grid=(4,), in_specs=[halo], out_specs=rows())
    return call(ones(32 if bug else 40, 128))


@finds("output-block-revisited", "grid axis 0 is parallel")
def test_a_reduction_axis_is_declared_parallel(bug):
    return pl.pallas_call(
        add_up,
        f32(8, 128),
        grid=(4,),
        in_specs=[rows()],
        out_specs=pl.BlockSpec((8, 128), lambda i: (0, 0)),  # blamed
        compiler_params=pltpu.CompilerParams(
            dimension_semantics=["parallel" if bug else "arbitrary"],  # blamed
        ),
    )(ones(32, 128))


@finds("output-block-revisited", "grid step (0) and grid step (1) both write", target="triton")
def test_triton_programs_add_to_one_block(bug):
    def kernel(x_ref, _, y_ref):
        if bug:
            y_ref[...] += x_ref[...]  # blamed
        else:
            plt.atomic_add(y_ref, ..., x_ref[...])

    return pl.pallas_call(
        kernel,
        f32(8, 128),
        grid=(4,),
        in_specs=[rows(), fixed(8, 128)],
        out_specs=fixed(8, 128),  # blamed
        input_output_aliases={1: 0},
        compiler_params=TRITON,
    )(ones(32, 128), ones(8, 128))


@finds("output-block-revisited", "both write `y_ref[0:1]`", target="triton")
def test_triton_programs_store_to_one_slot(bug):
    def kernel(x_ref, y_ref):
        slot = pl.program_id(0) // (2 if bug else 1)  # blamed
        y_ref[slot] = jnp.sum(x_ref[...])  # blamed

    out = f32(2 if bug else 4)
    return pl.pallas_call(kernel, out, grid=(4,), in_specs=[rows()], compiler_params=TRITON)(
        ones(32, 128)
    )


@finds("output-block-revisited", "run in parallel", target="mosaic-gpu")
def test_gpu_blocks_ignore_an_axis(bug):
    def kernel(x_ref, y_ref):
        i, j = lax.axis_index("i"), lax.axis_index("j")
        y_ref[i if bug else 2 * i + j] = x_ref[2 * i + j]  # blamed

    out = f32(2 if bug else 4, 128)
    return plgpu.kernel(kernel, out_type=out, grid=(2, 2), grid_names=("i", "j"))(ones(4, 128))


@finds("grid-coverage", "grid step (4) reads rows 32:40", target="triton")
def test_a_spare_triton_program_is_not_switched_off(bug):
    def kernel(x_ref, y_ref):
        pl.when(pl.program_id(0) < (5 if bug else 4))(lambda: copy(x_ref, y_ref))

    spec = pl.BlockSpec((8, 128), lambda i: (i, 0))  # blamed
    call = pl.pallas_call(
        kernel, f32(32, 128), grid=(5,), in_specs=[spec], out_specs=spec, compiler_params=TRITON
    )
    return call(ones(32, 128))


@clean(target="triton", values=[np.array([0, 1, 1], np.int32)])
def test_equal_entries_of_a_table_that_are_loaded_as_arrays_lead_to_the_same_values():
    def kernel(table, x_ref, y_ref):
        tile = table[pl.ds(pl.program_id(0), 1)]
        own, is_live = pl.ds(tile * 16, 16), tile * 16 + jnp.arange(16) < 32
        plt.store(y_ref.at[own], plt.load(x_ref.at[own], mask=is_live, other=0.0) * tile)

    call = pl.pallas_call(kernel, f32(32), grid=(3,), compiler_params=TRITON)
    return call(jnp.zeros(3, jnp.int32), ones(32))


@clean(target="triton")
def test_triton_programs_may_store_the_same_values():
    def kernel(x_ref, w_ref, y_ref, sums_ref):
        y_ref[...] = x_ref[...] * w_ref[...]
        sums_ref[...] = x_ref[...].sum(axis=1)

    columns = pl.BlockSpec((8, 128), lambda i, j: (0, j))
    outs = [pl.BlockSpec((8, 128), lambda i, j: (i, j)), pl.BlockSpec((8,), lambda i, j: (i,))]
    return pl.pallas_call(
        kernel,
        [f32(16, 256), f32(16)],
        grid=(2, 2),
        in_specs=[rows(), columns],
        out_specs=outs,
        compiler_params=TRITON,
    )(ones(16, 128), ones(8, 256))


@clean()
def test_an_aliased_output_may_have_holes():
    call = pl.pallas_call(
        copy,
        f32(32, 128),
        grid=(1,),
        in_specs=[rows()],
        out_specs=rows(),
        input_output_aliases={0: 0},
    )
    return call(ones(32, 128))


@clean()
def test_a_crop_may_leave_the_tail_unread():
    return pl.pallas_call(copy, f32(24, 128), grid=(3,), in_specs=[rows()], out_specs=rows())(
        ones(28, 128)
    )


def scatter(table):
    spec = pl.BlockSpec((8, 128), lambda i, table: (table[i], 0))
    grid = pltpu.PrefetchScalarGridSpec(1, grid=(4,), in_specs=[rows()], out_specs=spec)
    return pl.pallas_call(lambda _, x, y: copy(x, y), f32(24, 128), grid_spec=grid)(
        table, ones(32, 128)
    )


def test_prefetched_values_are_used_when_there_are_some():
    def rules(*table):
        values = [np.array(table, np.int32)] if table else []
        return [p.rule for p in problems_of(scatter, jnp.zeros(4, jnp.int32), values=values)]

    assert rules() == ["partial-check"]
    assert rules(2, 2, 0, 1) == rules(0, 0, 1, 1) == []
    assert rules(0, 1, 2, 3) == rules(0, 0, 2, 2) == ["grid-coverage"]
    assert rules(0, 1, 0, 2) == ["output-block-revisited"]


@finds("ref-index-out-of-range", "grid step (3) reads entry 4 of 4", values=[np.arange(4)])
def test_a_map_uses_what_it_reads_past_its_table(bug):
    def following(i, table):
        return jnp.where(i < (4 if bug else 3), table[i + 1], 0), 0  # blamed

    spec = pl.BlockSpec((8, 128), following)
    grid = pltpu.PrefetchScalarGridSpec(1, grid=(4,), in_specs=[spec], out_specs=rows())
    call = pl.pallas_call(lambda table, x, y: copy(x, y), f32(32, 128), grid_spec=grid)
    return call(jnp.arange(4), ones(32, 128))


def on_tpu(kernel, out, *inputs):
    return pl.pallas_call(kernel, out, in_specs=[ANY] * len(inputs), out_specs=ANY)(*inputs)


@finds("grid-coverage", "leaves out `y_hbm[32:36, :]`")
def test_a_tpu_pipeline_drops_the_tail(bug):
    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(
            copy,
            grid=(36 // 16 if bug else pl.cdiv(36, 16),),  # blamed
            in_specs=[rows(16)],
            out_specs=[rows(16)],
        )(x_hbm, y_hbm)

    return on_tpu(kernel, f32(36, 128), ones(36, 128))


@finds("grid-coverage", "reads rows 64:72 of `x_hbm`")
def test_a_tpu_pipeline_gets_offsets(bug):
    def kernel(x_hbm, y_hbm):
        spec = pl.BlockSpec((8, 128), lambda i: (8 * i if bug else i, 0))  # blamed
        pipeline = pltpu.emit_pipeline(copy, grid=(4,), in_specs=[spec], out_specs=[rows()])
        pipeline(x_hbm, y_hbm)

    return pl.kernel(kernel, out_type=f32(32, 128), mesh=cores(1))(ones(32, 128))


@finds("output-block-revisited", "comes back")
def test_a_tpu_pipeline_reduces_over_its_outer_axis(bug):
    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(
            lambda x, y: add_up(x, y, axis=0 if bug else 1),
            grid=(2, 2),
            in_specs=[pl.BlockSpec((8, 128), lambda i, j: (i, j))],
            out_specs=[pl.BlockSpec((8, 128), lambda i, j: (j if bug else i, 0))],  # blamed
        )(x_hbm, y_hbm)

    return on_tpu(kernel, f32(16, 128), ones(16, 256))


@finds("output-never-written", "a part of `y_hbm` is never written")
def test_a_pipeline_of_one_step_copies_out_like_any_other(bug):
    def step(x_ref, y_ref):
        y_ref[: 8 if bug else 16] = x_ref[: 8 if bug else 16]  # blamed

    def kernel(x_hbm, y_hbm):
        pipeline = pltpu.emit_pipeline(step, grid=(1,), in_specs=[rows(16)], out_specs=[rows(16)])
        pipeline(x_hbm, y_hbm)

    return pl.pallas_call(kernel, f32(16, 128), in_specs=[ANY], out_specs=ANY)(ones(16, 128))


@clean()
def test_cores_share_a_pipeline():
    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(
            copy,
            grid=(5,),
            in_specs=[rows()],
            out_specs=[rows()],
            core_axis_name="core",
            dimension_semantics=(pltpu.PARALLEL,),
        )(x_hbm, y_hbm)

    return pl.kernel(kernel, out_type=f32(40, 128), mesh=cores(2))(ones(40, 128))


def on_gpu(steps, source, size):
    def kernel(x_gmem, y_gmem):
        plgpu.emit_pipeline(
            lambda _, x, y: copy(x, y),
            grid=(steps,),
            in_specs=[source],
            out_specs=[rows()],
            max_concurrent_steps=2,
        )(x_gmem, y_gmem)

    return lambda: plgpu.kernel(kernel, out_type=f32(size, 128))(ones(size, 128))


def test_a_gpu_pipeline_is_checked():
    def messages(*arguments):
        return [p.label for p in problems_of(on_gpu(*arguments), target="mosaic-gpu")]

    assert messages(5, rows(), 36) == []
    assert messages(4, rows(), 36) == ["it leaves out `y_gmem[32:36, :]`"]
    (message,) = messages(4, pl.BlockSpec((8, 128), lambda i: (i + 1, 0)), 32)
    assert "reads rows 32:40 of `x_gmem`" in message


def reduce_large(grid, last_row):
    def program(x):
        spec = pl.BlockSpec((8, 128), lambda i, j: (jnp.where(i == grid[0] - 1, last_row, i), j))
        out = f32(8 * grid[0], 128)
        return pl.pallas_call(
            lambda x, y: add_up(x, y, 1), out, grid=grid, in_specs=[spec], out_specs=rows()
        )(x)

    return problems_of(program, f32(8 * grid[0], 128 * grid[1]))


def test_a_million_steps_are_checked_in_full():
    assert reduce_large((1000, 1000), 0) == []
    (problem,) = reduce_large((1000, 1000), 1000)
    assert problem.label.startswith("grid step (999, 0) reads rows 8000:8008")


def test_a_larger_grid_is_checked_in_part_and_says_so():
    stray, note = reduce_large((100_000, 1000), 100_000)
    assert stray.label.startswith("grid step (99999, 0) reads")
    assert note.rule == "partial-check" and f"{MOST_STEPS:,}" in note.message


@finds("output-block-revisited", "`total_ref`")
def test_a_shared_output_may_serve_as_scratch_but_not_as_a_result(bug):
    def kernel(x_ref, y_ref, total_ref):
        add_up(x_ref, total_ref, axis=1)
        y_ref[...] = (x_ref if bug else total_ref)[...]

    return pl.pallas_call(
        kernel,
        [f32(16, 128), f32(8, 128)],
        grid=(2, 2),
        in_specs=[pl.BlockSpec((8, 128), lambda i, k: (i, k))],
        out_specs=[rows(), fixed(8, 128)],  # blamed
        compiler_params=pltpu.CompilerParams(dimension_semantics=["parallel", "arbitrary"]),
    )(ones(16, 256))


@finds("output-block-revisited", "only one of them atomically", target="triton")
def test_one_triton_program_zeroes_what_the_others_add_to(bug):
    def kernel(x_ref, _, y_ref):
        if bug:
            pl.when(pl.program_id(0) == 0)(lambda: y_ref.set(jnp.zeros((8, 128))))  # blamed
        plt.atomic_add(y_ref, ..., x_ref[...])

    specs = [rows(), fixed(8, 128)]
    call = pl.pallas_call(
        kernel,
        f32(8, 128),
        grid=(3,),
        in_specs=specs,
        input_output_aliases={1: 0},
        compiler_params=TRITON,
    )
    return call(ones(24, 128), ones(8, 128))


@finds("grid-coverage", "leaves out columns 128:256 of `x_ref`")
def test_an_input_stays_behind_its_output(bug):
    behind = pl.BlockSpec((8, 128), lambda i, j: (i, 0 if bug else j))  # blamed
    moving = pl.BlockSpec((8, 128), lambda i, j: (i, j))
    call = pl.pallas_call(copy, f32(16, 256), grid=(2, 2), in_specs=[behind], out_specs=moving)
    return call(ones(16, 256))


def summed(x, grid):
    def kernel(x_ref, y_ref):
        y_ref[...] = jnp.where(pl.program_id(1) > 0, y_ref[...], 0) + x_ref[...]

    spec = pl.BlockSpec((128, 128), lambda i, k: (i, k))
    out = f32(x.shape[0], 128)
    return pl.pallas_call(kernel, out, grid=grid, in_specs=[spec], out_specs=rows(128))(x)


def test_a_reduction_over_whole_blocks_at_the_start_is_a_warning():
    [problem] = problems_of(lambda x: summed(x, (2, 2)), f32(256, 640))
    assert "columns 256:640" in problem.label and not problem.is_certain
    assert problems_of(lambda x: summed(x, (2, 5)), f32(256, 640)) == []


@clean()
def test_one_layer_of_a_stack_is_chosen_on_purpose():
    layer = pl.BlockSpec((None, 8, 128), lambda i: (0, i, 0))
    return pl.pallas_call(copy, f32(16, 128), grid=(2,), in_specs=[layer], out_specs=rows())(
        ones(3, 16, 128)
    )


@clean()
def test_the_slots_of_a_one_dimensional_pipeline_lie_end_to_end():
    spec = pl.BlockSpec((256,), lambda i: (i,))

    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(copy, grid=(jnp.array(2),), in_specs=[spec], out_specs=[spec])(
            x_hbm, y_hbm
        )

    anywhere = pl.BlockSpec(memory_space=pl.ANY)
    return pl.pallas_call(kernel, f32(512), in_specs=[anywhere], out_specs=anywhere)(ones(512))


@finds("grid-coverage", "columns 256:300", values=[np.int32(1), None])
def test_a_grid_sized_by_data_still_has_to_cover_its_other_axes(bug):
    spec = pl.BlockSpec((8, 128), lambda i, j: (i, j))  # blamed
    grid = jnp.int32(1), 2 if bug else 3
    return pl.pallas_call(copy, f32(16, 300), grid=grid, in_specs=[spec], out_specs=spec)(
        ones(16, 300)
    )


@finds("grid-coverage", "has no steps")
def test_a_grid_rounds_down_to_nothing(bug):
    return pl.pallas_call(
        copy,
        f32(4, 128),
        grid=(4 // 8 if bug else 1,),  # blamed
        in_specs=[rows()],
        out_specs=rows(),
    )(ones(4, 128))


@finds("grid-coverage", "leave out rows 24:32 | Give it 4 steps")
def test_a_pipeline_that_sums_is_a_step_short(bug):
    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(
            add_up,
            grid=(3 if bug else 4,),  # blamed
            in_specs=[rows()],
            out_specs=[fixed(8, 128)],
        )(x_hbm, y_hbm)

    return on_tpu(kernel, f32(8, 128), ones(32, 128))


@clean()
def test_a_pipeline_may_crop():
    def kernel(x_hbm, y_hbm):
        pltpu.emit_pipeline(copy, grid=(2,), in_specs=[rows()], out_specs=[rows()])(x_hbm, y_hbm)

    return on_tpu(kernel, f32(16, 128), ones(36, 128))


@finds("grid-coverage", "rows 8:32 of `k_ref`")
def test_an_output_of_the_same_length_excuses_no_unread_keys(bug):
    def kernel(q_ref, k_ref, y_ref):
        y_ref[...] = q_ref[...] @ k_ref[...].T @ k_ref[...]

    keys = pl.BlockSpec((8 if bug else 32, 128), lambda: (0, 0))  # blamed
    call = pl.pallas_call(kernel, f32(8, 128), in_specs=[fixed(8, 128), keys])
    return call(ones(8, 128), ones(32, 128))


@finds("result-stored-in-input", "the padding of `x_ref`")
def test_padding_is_cleared_in_a_pipelined_input(bug):
    def kernel(x_ref, y_ref):
        row = 8 * pl.program_id(0) + lax.broadcasted_iota(jnp.int32, (8, 128), 0)
        x = jnp.where(row < 12, x_ref[...], 0)
        if bug:
            x_ref[...] = x  # blamed
        add_up(x_ref if bug else x, y_ref)

    call = pl.pallas_call(
        kernel, f32(8, 128), grid=(2,), in_specs=[rows()], out_specs=fixed(8, 128)
    )
    return call(ones(12, 128))


@finds("ref-index-out-of-range", "reads rows 2:3", target="mosaic-gpu")
def test_the_tma_fetches_a_row_past_the_end(bug):
    def kernel(x_gmem, y_gmem, row, full):
        @pl.loop(0, 3)
        def _(i):
            plgpu.copy_gmem_to_smem(x_gmem.at[i], row, full)  # blamed
            plgpu.barrier_wait(full)
            y_gmem[i] = row[...]
            plgpu.commit_smem()

    scratch = [plgpu.SMEM((128,), jnp.float32), plgpu.Barrier()]
    return plgpu.kernel(kernel, out_type=f32(3, 128), scratch_types=scratch)(ones(3 - bug, 128))


@clean()
def test_a_pipeline_over_a_reshaped_array_may_have_a_partial_block():
    def kernel(x_hbm, y_hbm):
        spec = pl.BlockSpec((2, 8, 256), lambda j, i: (i, 0, j))
        pipeline = pltpu.emit_pipeline(copy, grid=(1, 2), in_specs=[spec], out_specs=[spec])
        pipeline(x_hbm.reshape(4, 8, 255), y_hbm.reshape(4, 8, 255))

    return on_tpu(kernel, f32(32, 255), ones(32, 255))


@clean(chip="v5p")
def test_the_steps_that_show_a_shared_block_are_run_with_their_whole_sum():
    def kernel(x_ref, y_ref, total_ref):
        add_up(x_ref, total_ref, axis=2)
        pl.when(pl.program_id(2) == 1)(lambda: copy(total_ref, y_ref))

    return pl.pallas_call(
        kernel,
        [f32(2, 128, 128), f32(8, 128)],
        grid=(2, 16, 2),
        in_specs=[pl.BlockSpec((None, 8, 128), lambda b, i, k: (b, i, k))],
        out_specs=[pl.BlockSpec((None, 8, 128), lambda b, i, k: (b, i, 0)), fixed(8, 128)],
        compiler_params=pltpu.CompilerParams(dimension_semantics=["parallel"] * 2 + ["arbitrary"]),
    )(ones(2, 128, 256))
