"""The contributing page's primitive and proof work as they stand, in a copy of the project."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.command_line import clean_environment
from tests.fixture_files import ROOT
from tests.releases import JAX_VERSION


@pytest.mark.skipif(JAX_VERSION < (0, 11), reason="the page is written for a recent jax")
def test_a_primitive_and_a_proof_each_take_one_file_and_one_test(tmp_path):
    for name in ("pallint", "rules", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    page = (ROOT / "docs" / "contributing.md").read_text("utf-8")
    files = dict(re.findall(r"```python\n# (\S+\.py)\n(.*?)```", page, re.S))
    tests = [name for name in files if name.startswith("tests/")]

    def outcome(names):
        for name in names:
            (tmp_path / name).write_text(files[name], "utf-8")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=line", *tests]
        environment = clean_environment(PYTHONPATH=str(tmp_path))
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.stdout.decode()

    assert "2 failed" in outcome(tests)
    assert "2 passed" in outcome(files)
