"""The kernels that ship in JAX draw no finding, with the values that they prefetch."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("shipped_kernels.py")
HAS_TRITON_KERNELS = importlib.util.find_spec("jax.experimental.pallas.ops.gpu.softmax") is not None
# Only the first launch of a run has real operands: zeros stand in for each result.
RUNS = {
    "v5e": ["ragged", "paged", "megablox", "flash", "splash", "all_gather"],
    "h100": ["hopper_matmul", "hopper_attention", *(["triton"] if HAS_TRITON_KERNELS else [])],
    "b200": ["blackwell_matmul"],
}


@pytest.mark.parametrize("chip", RUNS)
def test_no_findings(chip, tmp_path):
    options = ["--isolated", "--no-cache", "--output-format", "json", "--chip", chip]
    command = [sys.executable, "-m", "pallint", "run", *options, str(PROGRAM), *RUNS[chip]]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, json.loads(done.stdout)) == (0, []), done.stderr
    assert "traced 0 " not in done.stderr
