import pytest

from pallint.trace.session import run_program
from tests.releases import JAX_VERSION

PROGRAM = """
    import warnings
    from jax.experimental.pallas import tpu as pltpu

    def kernel(o_ref, sem):
        pl.semaphore_signal(sem, 1, device_id_type=pl.DeviceIdType.MESH)
        pl.semaphore_wait(sem, 1)
        o_ref[...] = jnp.zeros_like(o_ref)

    sems = [pltpu.SemaphoreType.REGULAR]
    with warnings.catch_warnings(record=True, action="always") as seen:
        pl.pallas_call(kernel, jnp.ones((8, 128)), scratch_shapes=sems)()
    with open("places.txt", "w") as file:
        print(*{each.filename for each in seen if "device_id_type" in str(each.message)}, file=file)
"""


@pytest.mark.skipif(JAX_VERSION < (0, 12, 1), reason="the argument is not yet deprecated")
def test_a_deprecation_is_blamed_on_the_programs_line(project):
    path = project.write("program.py", PROGRAM)
    run_program([path], project.options())
    assert (project.root / "places.txt").read_text() == f"{path}\n"
