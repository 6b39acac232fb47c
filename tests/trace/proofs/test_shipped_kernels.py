"""The kernels that ship in JAX draw no finding."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("chip", "launches"), [("v5e", 7), ("h100", 4)])
def test_no_findings(chip, launches, tmp_path):
    program = Path(__file__).with_name("shipped_kernels.py")
    command = [sys.executable, "-m", "pallint", "run", "--no-cache", "--output-format", "json"]
    command += ["--chip", chip, program, chip]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)) == (0, []), done.stderr
    assert int(re.search(r"(\d+) checked in full", done.stderr)[1]) >= launches
