"""Reading follows a kernel into the branches of `lax.cond` and `lax.switch`."""

import pytest

from tests.reading import names

KERNEL = """
    def kernel(x_ref, o_ref):
        i = pl.program_id(0)
        first, other = lambda: x_ref[0], lambda: x_ref[{index}]
        o_ref[0] = {choice}

    def main():
        x = jnp.ones((8, 128))
        return pl.pallas_call(kernel, jax.ShapeDtypeStruct((1, 128), x.dtype), grid=(2,))(x)
"""


@pytest.mark.parametrize(
    "choice", ["lax.cond(i > 0, other, first)", "lax.switch(i, [first, other])"]
)
def test_a_mistake_in_a_branch_is_found(choice):
    assert names(KERNEL.format(index="7", choice=choice)) == []
    assert names(KERNEL.format(index="7, 0, 0", choice=choice)) == ["ref-index-out-of-range"]
