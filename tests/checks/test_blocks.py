"""Verdicts on blocks that depend on the chip, or that no fixture can put before JAX."""

import pytest

from pallint.target import Target
from tests.reading import findings, names, program
from tests.releases import LAST_WITH_TRITON

SUM = """
def kernel(x_ref, zeros_ref, y_ref):
    @pl.when(pl.program_id(0) == 0)
    def _():
        y_ref[...] = zeros_ref[...]

    y_ref[...] += x_ref[...]

total, zeros = pl.BlockSpec((8, 128), lambda k, j: (0, j)), jnp.zeros((8, {steps} * 128))
pl.pallas_call(
    kernel, zeros, grid=(2, {steps}), out_specs=total, {options},
    in_specs=[pl.BlockSpec((8, 128), lambda k, j: (k, j)), total],
)(jnp.ones((16, {steps} * 128)), zeros)
"""


@pytest.mark.parametrize(
    ("chips", "severity"), [(("v6e",), "warning"), (("v4",), "error"), (("v6e", "v5p"), "error")]
)
def test_a_parallel_sum_is_an_error_only_where_two_cores_share_it(chips, severity):
    options = "compiler_params=pltpu.CompilerParams(dimension_semantics=('parallel', 'parallel'))"
    (found,) = findings(program(SUM.format(steps=1, options=options)), Target(None, chips))
    assert (found.name, found.severity) == ("output-block-revisited", severity)
    assert ("v4 and v5p" in found.message) == (severity == "warning")


def test_an_alias_does_not_bring_an_evicted_block_back():
    text = SUM.format(steps=3, options="input_output_aliases={1: 0}")
    assert names(text, Target("tpu")) == ["output-block-revisited"]


@pytest.mark.parametrize(
    ("column", "load", "expected"),
    [
        ("j", "x_ref[...]", ["grid-coverage"]),
        ("0", "x_ref[...]", []),
        ("j", "plt.load(x_ref, mask=mask)", []),
    ],
)
def test_a_triton_block_past_its_array_matters_unless_it_is_masked(column, load, expected):
    """Triton checks no bounds, and JAX's interpreter clamps the block's start."""
    text = f"""
spec = pl.BlockSpec((16, 64), lambda j: (0, {column}))
pl.pallas_call(lambda x_ref: log({load}), (), grid=(2,), in_specs=[spec])(jnp.ones((16, 64)))
"""
    assert names(text, Target("triton", (), LAST_WITH_TRITON)) == expected
