"""Whole programs that compare their results, and must be checked in full."""

import pytest

from pallint.trace.session import run_program

HEADER = """
    import numpy as np
    from jax.experimental.pallas import mosaic_gpu as plgpu, tpu as pltpu, tpu_sc as plsc
"""
PROGRAMS = {
    "a_semaphore_in_scratch_is_signalled_from_another_gpu": (
        "h100",
        """
    def kernel(x_ref, y_ref, done):
        y_ref[...] = 2 * x_ref[...]
        pl.semaphore_signal(done, device_id={"x": 1 - jax.lax.axis_index("x")})
        pl.semaphore_wait(done)

    def double(x):
        scratch = [plgpu.SemaphoreType.REGULAR]
        return plgpu.kernel(kernel, out_type=x, scratch_types=scratch)(x)

    mesh, rows = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("x",)), jax.P("x")
    both = jax.shard_map(double, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    np.testing.assert_array_equal(jax.jit(both)(jnp.ones(256)), 2)
    """,
    ),
    "the_indices_of_a_gather_lie_in_a_pipelines_block": (
        "v6e",
        """
    x, order = jnp.arange(64 * 128).reshape(64, 128), jnp.arange(4096)[None] * 7 % 64
    mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore")

    @pl.kernel(out_type=jax.ShapeDtypeStruct((4096, 128), x.dtype), mesh=mesh)
    def gather(x_hbm, order_hbm, y_hbm):
        pltpu.emit_pipeline(
            lambda rows, y: pltpu.sync_copy(x_hbm.at[rows.at[0]], y),
            grid=(32,),
            in_specs=[pl.BlockSpec((1, 128), lambda i: (0, i))],
            out_specs=[pl.BlockSpec((128, 128), lambda i: (i, 0))],
            core_axis_name="subcore",
            dimension_semantics=(pltpu.PARALLEL,),
        )(order_hbm, y_hbm)

    np.testing.assert_array_equal(gather(x, order), x[order[0]])
    """,
    ),
    "a_librarys_launch_is_traced_again_under_checkpoint": (
        "v5e",
        """
    from jax.experimental.pallas.ops.tpu import megablox

    def gradient(product):
        def loss(x, w, sizes):
            return jax.checkpoint(lambda *given: jnp.tanh(product(*given)))(x, w, sizes).sum()

        x, w = jnp.full((256, 128), 0.1), jnp.full((2, 128, 128), 0.1)
        return jax.jit(jax.value_and_grad(loss, (0, 1)))(x, w, jnp.array([100, 156]))[1][0]

    np.testing.assert_allclose(gradient(megablox.gmm), gradient(jax.lax.ragged_dot), rtol=1e-3)
    """,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_computed_and_checked_in_full(project, name):
    chip, text = PROGRAMS[name]
    script = project.write("main.py", HEADER + text)
    result = run_program([script], project.options(None, (chip,)))
    assert [each.message for each in result.findings] == []
    assert result.counts.percent_in_full == 100


def test_a_launch_that_never_runs_takes_no_table_from_another_line(project):
    program = """
    def copy(table, x_ref, y_ref):
        y_ref[...] = x_ref[...]

    picked = pl.BlockSpec((8, 128), lambda i, table: (table[i], 0))
    spec = pltpu.PrefetchScalarGridSpec(1, (4,), [picked], picked)
    x, table = jnp.ones((32, 128)), jnp.arange(4)
    pl.pallas_call(copy, x, grid_spec=spec)(table, x).block_until_ready()
    jax.eval_shape(lambda t: pl.pallas_call(copy, x, grid_spec=spec)(t + 9, x), table)
    """
    result = run_program([project.write("main.py", HEADER + program)], project.options())
    assert (result.counts.full, result.counts.partial) == (1, 1)
