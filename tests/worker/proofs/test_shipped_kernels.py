"""The kernels that ship in JAX draw no finding but the orders that they lean on."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("chip", "launches", "leaning"),
    [("v5e", 7, {"all_gather.py"}), ("h100", 4, {"attention_mgpu.py", "blackwell_matmul_mgpu.py"})],
)
def test_no_findings(chip, launches, leaning, tmp_path):
    program = Path(__file__).with_name("shipped_kernels.py")
    command = [sys.executable, "-m", "pallint", "run", "--no-cache", "--output-format", "json"]
    command += ["--chip", chip, program, chip]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    found = {(each["name"], Path(each["filename"]).name) for each in json.loads(done.stdout)}
    assert found == {("unpromised-order", name) for name in leaning}, done.stderr
    assert int(re.search(r"(\d+) checked in full", done.stderr)[1]) >= launches
