"""The judge itself: it must tell a confirmed mistake from a broken fixture."""

import pytest

from tests.fixture_files import Fixture
from tests.judge.court import ABORTED, MistrialError

ONES = "import jax.numpy as jnp\ndef main(): return jnp.ones(4)\n"


@pytest.fixture
def hear(court, tmp_path):
    def complaint(judge, text):
        path = tmp_path / "bad.py"
        path.write_text(f"# target: tpu\n# judge: {judge}\n{text}", encoding="utf-8")
        return court.complaint(Fixture(path))

    return complaint


def test_jax_config_does_not_reach_the_next_fixture(hear):
    probe = "import jax\n{}\ndef as_meant(): return jax.config.jax_enable_x64"
    assert hear("custom", probe.format("jax.config.update('jax_enable_x64', True)")) is None
    assert hear("custom", probe.format("")) is not None


def test_simulated_result_is_compared(hear):
    assert hear("simulate", ONES + "def expected(): return jnp.ones(4)") is None
    for wrong in ("jnp.zeros(4)", "jnp.ones(1)"):
        assert "differs" in hear("simulate", ONES + f"def expected(): return {wrong}")


def test_broken_fixture_confirms_nothing(hear):
    with pytest.raises(MistrialError, match="NameError"):
        hear("simulate", "def main(): return typo\ndef expected(): return 0")


def test_court_outlives_a_compiler_that_kills_it(hear):
    assert hear("compile", "import os\nos._exit(1)") == ABORTED
    assert hear("lower", ONES) is None
