"""Times whole `pallint run --no-simulate` processes on production kernels.

    python -m tests.benchmarks.production_sizes [--small] [NAME ...]

Each is set beside its bare tracing and lowering, and at its real size also beside itself at ten
times the steps. It needs jax 0.12.1 and what tokamax imports. tokamax and tpu-inference are
downloaded, and only their kernels' modules are imported.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.production_kernels import LARGE, SMALL
from tests.benchmarks.speed import download_into, measure

ROUNDS = 3
MOST_RATIO, MOST_SMALL_RATIO, MOST_MEGABYTES = 5, 2, 1000
HEADER = """
import sys, types
import jax, jax.numpy as jnp, numpy as np

for name in ("tokamax", "tpu_inference"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [f"packages/{name}"]
n = int(sys.argv[1])
f16, bf16, f32 = (
    lambda *shape, t=t: jax.ShapeDtypeStruct(shape, t) for t in ("float16", "bfloat16", "float32")
)
main = lambda: launch(*(jnp.zeros(each.shape, each.dtype) for each in arrays))
"""
CHECKED = """{header}
mesh = jax.sharding.Mesh(jax.devices(), ("x",))
{kernel}
jax.jit(main)()
"""
BARE = """{header}
from jax._src import lib
from jax.extend import backend
from tests.judge.lowering import lower, pretend_device

lib.cuda_versions = types.SimpleNamespace(cuda_runtime_get_version=lambda: 13000)
with pretend_device(*sys.argv[2:]):
    device = jax.sharding.get_abstract_mesh().abstract_device
backend.get_default_device = lambda: types.SimpleNamespace(core_count=device.num_cores)
auto = (jax.sharding.AxisType.Auto,)
mesh = jax.sharding.AbstractMesh((4,), ("x",), auto, abstract_device=device)
{kernel}
if "mesh" in {kernel!r}:
    with jax.sharding.use_abstract_mesh(mesh):
        jax.jit(main).trace().lower(lowering_platforms=("tpu",))
else:
    lower(main, *sys.argv[2:])
open("report.txt", "w").write("lowered")
"""


def times(folder, kernel):
    """Returns the median seconds and the memory of the bare process and of each checked one."""
    for name, text in (("checked.py", CHECKED), ("bare.py", BARE)):
        Path(folder, name).write_text(text.format(header=HEADER, kernel=kernel.text))
    backend = "mosaic-gpu" if kernel.chip in ("h100", "b200") else "tpu"
    run = [sys.executable, "-m", "pallint", "run", "--isolated", "--no-cache", "--no-simulate"]
    run += ["--chip", kernel.chip, "--output-format", "concise", "--output-file", "report.txt"]
    commands = [[sys.executable, "bare.py", str(kernel.sizes[0]), backend, kernel.chip]]
    commands += [[*run, "checked.py", str(size)] for size in kernel.sizes]
    flaws = set()

    def once(command):
        cost, report = measure(command, folder), Path(folder, "report.txt")
        lines = report.read_text().splitlines()
        flaws.update(line for line in lines if "error[" in line or "partial-check" in line)
        report.unlink()
        return cost

    rounds = [list(map(once, commands)) for _ in range(ROUNDS)]
    costs = [map(statistics.median, zip(*own, strict=True)) for own in zip(*rounds, strict=True)]
    return costs, flaws


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    kernels, most = (SMALL, MOST_SMALL_RATIO) if arguments.small else (LARGE, MOST_RATIO)
    path = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
    os.environ |= {"PYTHONPATH": path, "JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
    is_met = True
    with tempfile.TemporaryDirectory() as folder:
        download_into(Path(folder, "packages"))
        subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
        Path(folder, ".gitignore").write_text("packages\n")
        for name in arguments.names or kernels:
            ((bare, _), (checked, megabytes), *larger), flaws = times(folder, kernels[name])
            line = f"{name}: {checked:.1f} s, {checked / bare:.1f} times bare, {megabytes:.0f} MB"
            is_met &= checked <= most * bare and megabytes < MOST_MEGABYTES and not flaws
            for seconds, _ in larger:
                line += f"; {seconds / checked:.1f} times as long at ten times the steps"
                is_met &= seconds <= kernels[name].most_growth * checked
            print(line, *flaws, sep="\n  ", flush=True)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
