from pallint.trace.session import run_program

PROGRAM = """
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[:8] + x_ref[...][:8]

    x = jnp.ones((24, 128))
    pl.pallas_call(kernel, x[:8])(x)
    if jax.default_backend() == "gpu":
        assert jax.devices()[0].compute_capability == "8.0"
"""


def test_one_run_tells_on_which_chips_a_kernel_fails(project):
    result = run_program([project.write("main.py", PROGRAM)], project.options(None, ("v4", "a100")))
    [found] = result.findings
    assert found.message.endswith("(on a100)")
    assert not any("AssertionError" in line for line in result.warnings)
