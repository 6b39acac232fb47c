"""The table in `worker/patches.py` holds every patch on JAX."""

import json
import subprocess
import sys

from pallint.worker.protocol import Request, encode
from tests.fixture_files import ROOT
from tests.judge.lowering import chip_for


def test_the_worker_changes_all_that_the_table_names_and_nothing_else_in_jax(tmp_path):
    chips = {"tpu": chip_for("tpu")._asdict(), "gpu": chip_for("mosaic-gpu")._asdict()}
    request = tmp_path / "request"
    request.write_text(encode(Request(str(tmp_path), chips, allows_writes=True)))
    command = [sys.executable, "-m", "tests.worker.patched", str(request)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"outside": [], "idle": []}
