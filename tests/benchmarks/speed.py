"""Times `pallint check` on real packages, beside ruff and libcst's bare parser.

    python -m tests.benchmarks.speed [FOLDER ...]

The folders are copied into one tree. With none, the pinned packages are downloaded; they are read,
never run. Times are medians of wall time, and memory is the peak of any one process.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

PACKAGES = ["jax==0.12.1", "tokamax==0.0.17", "tpu-inference==0.32.0"]
ONE_FILE = "jax/experimental/pallas/ops/tpu/megablox/gmm.py"
ROUNDS = 3
SCRIPTS = Path(sys.executable).parent
CACHED = [SCRIPTS / "pallint", "check", "--isolated", "--output-format", "concise"]
UNCACHED = [*CACHED, "--no-cache"]
RUFF = [SCRIPTS / "ruff", "check", "--isolated", "--no-cache", "--statistics"]
PARSE_PALLAS_FILES = r"""
import gc, glob, re, libcst
gc.disable()
for name in glob.glob("**/*.py", recursive=True):
    data = open(name, "rb").read()
    if re.search(rb"(?m)^\s*(from|import) +jax.*\b(pallas|mosaic)\b", data):
        libcst.parse_module(data)
"""


def download_into(tree):
    with tempfile.TemporaryDirectory() as wheels:
        options = ["-q", "--no-deps", "--only-binary=:all:", "--python-version=3.12", "-d", wheels]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, *PACKAGES], check=True)
        for path in Path(wheels).iterdir():
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(tree, [name for name in wheel.namelist() if name.endswith(".py")])


def measure(command, folder):
    """Seconds, and the peak memory in MB of the process or of any of its children."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command[0]} exited with {process.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def median_times(commands, folder):
    """The commands take turns, so that a busy moment hits them alike."""
    rounds = [{n: measure(line, folder)[0] for n, line in commands.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in commands}


def main(folders):
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "copy0")
        for folder in folders:
            shutil.copytree(folder, tree, dirs_exist_ok=True)
        if not folders:
            download_into(tree)
        files = sorted(tree.rglob("*.py"))
        print(f"{len(files)} files, {os.cpu_count()} cores")
        measure(CACHED, tree)
        commands = {
            "uncached": UNCACHED,
            "cached": CACHED,
            "one file": [*UNCACHED, ONE_FILE if (tree / ONE_FILE).exists() else files[0]],
            "ruff uncached": RUFF,
            "libcst parse": [sys.executable, "-c", PARSE_PALLAS_FILES],
            "import libcst": [sys.executable, "-c", "import libcst"],
        }
        times = median_times(commands, tree)
        for index in range(1, 10):
            shutil.copytree(tree, Path(scratch, f"copy{index}"))
        times["ten copies"], peak = measure(UNCACHED, scratch)
    for ours, reference in [
        ("uncached", "libcst parse"),
        ("uncached", "ruff uncached"),
        ("cached", "ruff uncached"),
        ("one file", "import libcst"),
        ("ten copies", "uncached"),
    ]:
        ratio = times[ours] / times[reference]
        print(f"{ours}: {times[ours]:.2f} s, {ratio:.2f} x {reference} ({times[reference]:.2f} s)")
    print(f"ten copies: {peak:.0f} MB in the largest process")


if __name__ == "__main__":
    main(sys.argv[1:])
