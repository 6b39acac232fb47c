"""The judge itself: it must tell a confirmed mistake from a broken fixture."""

import pytest

from tests.fixture_files import Fixture
from tests.judge.child_process import ABORTED, CannotJudgeError

ONES = "import jax.numpy as jnp\ndef main(): return jnp.ones(4)\n"


@pytest.fixture
def judged(judge_process, tmp_path):
    def complaint(judge, text):
        path = tmp_path / "bad.py"
        path.write_text(f"# target: tpu\n# judge: {judge}\n{text}", encoding="utf-8")
        return judge_process.complaint(Fixture(path))

    return complaint


def test_jax_config_does_not_reach_the_next_fixture(judged):
    probe = "import jax\n{}\ndef as_meant(): return jax.config.jax_enable_x64"
    assert judged("custom", probe.format("jax.config.update('jax_enable_x64', True)")) is None
    assert judged("custom", probe.format("")) is not None


def test_simulated_result_is_compared(judged):
    assert judged("simulate", ONES + "def expected(): return jnp.ones(4)") is None
    for wrong in ("jnp.zeros(4)", "jnp.ones(1)"):
        assert "differs" in judged("simulate", ONES + f"def expected(): return {wrong}")


def test_broken_fixture_confirms_nothing(judged):
    with pytest.raises(CannotJudgeError, match="NameError"):
        judged("simulate", "def main(): return typo\ndef expected(): return 0")


def test_judge_outlives_a_compiler_that_kills_it(judged):
    assert judged("compile", "import os\nos._exit(1)") == ABORTED
    assert judged("lower", ONES) is None
