"""The VMEM limit is the one that the program sets, whatever its text mentions."""

import pytest

from pallint.trace.session import run_program
from pallint.worker.vmem import XLA_FLAG

PROGRAM = f"""
    import os

    def copy(x_ref, y_ref):
        y_ref[...] = x_ref[...]

    def launch():  # 40 MiB of blocks, which need {XLA_FLAG}
        spec, x = pl.BlockSpec((2560, 1024), lambda i: (i, 0)), jnp.zeros((2560 * 16, 1024))
        return pl.pallas_call(copy, x, grid=(16,), in_specs=[spec], out_specs=spec)(x)

    def with_option(mebibytes):
        jax.jit(lambda: launch(), compiler_options={{"{XLA_FLAG}": mebibytes * 1024}}).lower()

    def with_flag(mebibytes):
        os.environ["LIBTPU_INIT_ARGS"] = f"--other=1 --{XLA_FLAG}={{mebibytes * 1024}}"
"""


@pytest.mark.parametrize(
    ("calls", "limit"),
    [
        ("jax.jit(launch).lower()", 16),
        ("with_option(48)", None),
        ("with_option(48); with_option(24)", 24),
        ("with_flag(48); jax.jit(launch).lower()", None),
        ("with_flag(48); with_option(32)", 32),
    ],
)
def test_the_limit_in_force(project, calls, limit):
    script = project.write("main.py", f"{PROGRAM}\n    {calls}\n")
    findings = run_program([script], project.options()).findings
    assert [each.name for each in findings] == ["tpu-vmem-capacity"] * bool(limit)
    assert all(f"allows {limit} MiB" in each.message for each in findings)
