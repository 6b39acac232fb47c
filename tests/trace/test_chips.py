from pallint.trace.session import run_program

PROGRAM = """
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[:8] + x_ref[...][:8]

    x = jnp.ones((24, 128))
    pl.pallas_call(kernel, x[:8])(x)
    if jax.default_backend() == "gpu":
        assert jax.devices()[0].compute_capability == "8.0"
"""


SPLIT_COPY = """
    from jax.experimental.pallas import tpu as pltpu

    x = jnp.ones((8, 128))
    hbm, flag = pl.BlockSpec(memory_space=pl.ANY), pl.BlockSpec(memory_space=pltpu.SEMAPHORE)

    def start(x_ref, o_ref, done):
        pltpu.make_async_copy(x_ref, o_ref, done).start()

    outputs = x, pltpu.SemaphoreType.DMA(())
    jax.jit(pl.pallas_call(start, outputs, in_specs=[hbm], out_specs=(hbm, flag))).lower(x)
"""


def test_a_launch_that_cannot_be_compiled_alone_gets_a_note(project):
    result = run_program([project.write("main.py", SPLIT_COPY)], project.options(compile=True))
    assert [(each.name, each.severity) for each in result.findings] == [("partial-check", "note")]


def test_one_run_tells_on_which_chips_a_kernel_fails(project):
    result = run_program([project.write("main.py", PROGRAM)], project.options(None, ("v4", "a100")))
    [found] = result.findings
    assert found.message.endswith("(on a100)")
    assert not any("AssertionError" in line for line in result.warnings)
