"""A ref that is no parameter of its own gets the name of the variable that holds it."""

from pallint.trace.session import run_program

PROGRAM = """
    from jax.experimental.pallas import tpu as pltpu

    def fetch(source, target, sem):
        pltpu.make_async_copy(source, target, sem).start()

    def unpacking(x_hbm, o_ref, *scratch):
        fetched, _ = scratch
        fetch(x_hbm, o_ref, fetched)

    def scoped(x_hbm, o_ref, *_):
        def body(buffers):
            _, arrived = buffers
            start = lambda: pltpu.make_async_copy(x_hbm, o_ref, arrived).start()
            pl.when(pl.program_id(0) == 0)(start)

        pl.run_scoped(body, [pltpu.SemaphoreType.DMA] * 2)

    def nameless(x_hbm, o_ref, *scratch):
        pltpu.make_async_copy(x_hbm, o_ref, scratch[1]).start()

    x, hbm = jnp.ones((8, 128)), [pl.BlockSpec(memory_space=pl.ANY)]
    sems = [pltpu.SemaphoreType.DMA] * 2
    pl.pallas_call(unpacking, x, grid=(1,), in_specs=hbm, scratch_shapes=sems)(x)
    pl.pallas_call(scoped, x, grid=(1,), in_specs=hbm, scratch_shapes=sems)(x + 1)
    pl.pallas_call(nameless, x, grid=(1,), in_specs=hbm, scratch_shapes=sems)(x + 2)
"""


def test_findings_use_the_authors_variables(project):
    path = project.write("program.py", PROGRAM)
    found = run_program([path], project.options()).findings
    said = " ".join(f"{each.message} {each.label} {each.help}" for each in found)
    assert [name in said for name in ("`fetched`", "`arrived`", "`scratch[1]`")] == [True] * 3, said
