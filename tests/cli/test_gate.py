"""No launch of a project goes uncounted, and the report says which tests reach which."""

import json
import sys
import textwrap

import pytest

from pallint.lint.census import with_unreached
from pallint.model.outlining import outline_launches
from pallint.source.text import Source
from pallint.target import Target
from pallint.trace.options import LaunchCounts, TraceResult
from tests.command_line import HEADER, Folder, notebook

KERNEL = """\
import jax
from jax.experimental import pallas as pl

def copy(x_ref, y_ref):
    y_ref[...] = x_ref[...]

@jax.jit
def launch(x, interpret=False):
    spec = pl.BlockSpec((16, 128), lambda i: (i, 0))
    return pl.pallas_call(copy, x, grid=(x.shape[0] // 16,), in_specs=[spec], out_specs=spec)(x)
"""
SCRIPT = "import jax.numpy as jnp, used, idle\nused.launch(jnp.ones((32, 128)))\n"
SUITE = """\
import subprocess, sys
import jax, jax.numpy as jnp, pytest
from jax.experimental import pallas as pl
import idle, used

def test_first():
    used.launch(jnp.ones((32, 128)))

def test_from_the_cache():
    used.launch(jnp.ones((32, 128)))

def test_in_a_child():
    subprocess.run([sys.executable, "main.py"], check=True, env={})

def test_an_error():
    with pytest.raises(Exception):
        pl.pallas_call(lambda: None, jnp.ones(8))(jnp.ones(8))

def test_on_a_cpu():
    if jax.default_backend() != "cpu" or jax.devices()[0].platform != "cpu":
        pytest.skip()
    idle.launch(jnp.ones((24, 128)))
"""
WARPS = """\
from jax.experimental.pallas import mosaic_gpu as plgpu
def kernel(o_ref):
    @pl.core_map(plgpu.WarpMesh(axis_name="warp"))
    def _(): ...
def helper():
    mesh = plgpu.WarpMesh(axis_name="warp")
    pl.core_map(mesh)(lambda: None)
plgpu.kernel(kernel, out_type=x)()
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    modules = dict.fromkeys(["used.py", "idle.py", "pkg/far.py", "build/lib/far.py"], KERNEL)
    others = {"main.py": SCRIPT, "test_it.py": SUITE, ".gitignore": "build\n"}
    return Folder(tmp_path, modules | others)


def named(folder, output):
    return [(f["name"], f["filename"].removeprefix(f"{folder.path}/")) for f in json.loads(output)]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (f"{HEADER}pl.pallas_call(k)\npl.kernel(k)\nself.kernel(1)  # pl.core_map(m)", [2, 3]),
        ("import jax.experimental.pallas as p\np.pallas_call(k)", [2]),
        ("import jax.experimental.pallas\njax.experimental.pallas.pallas_call(k)", [2]),
        ("from jax.experimental.pallas import pallas_call as call\ncall(k)", [2]),
        ("from jax.experimental.pallas import *\npallas_call(k)\nkernel(1)", [2]),
        ("from .compat import pl\npl.pallas_call(k)", [2]),
        ("from jax._src.pallas import core\ncore.core_map(m)\ncore.kernel(k)", [2]),
        (f"{HEADER}@partial(\n    pl.pallas_call, grid=1)\ndef k(): ...", [2]),
        (HEADER + WARPS, [9]),
        (f"{HEADER}pl.pallas_call(k", [1]),
        ("import other as pl\npl.launch(kernel)", []),
    ],
)
def test_launches_are_told_by_their_names(tmp_path, text, rows):
    (path := tmp_path / "k.py").write_text(text)
    result = with_unreached(TraceResult([], [], LaunchCounts(), [], []), [str(path)])
    assert sorted(note.place.span.start.row for note in result.findings) == rows
    assert result.counts.unreached == len(rows)


def test_a_mesh_of_warps_is_no_launch():
    launches = outline_launches(Source("k.py", HEADER + WARPS), Target())
    assert [each.launcher for each in launches] == ["plgpu.kernel"]


def test_a_script_counts_the_project_and_names_what_it_imports(folder):
    done = folder.run("run", "--output-format", "json", "main.py")
    assert named(folder, done.stdout) == [("launch-not-reached", "idle.py")]
    assert "4 launches: 1 checked in full, 3 not reached." in done.stderr
    assert "does not import 2 files with 2 launches" in done.stderr
    assert done.exit_code == 0


def test_scripts_in_a_plain_folder_are_no_project_until_there_is_a_gate(folder):
    (folder.path / ".git").rmdir()
    folder.write("main.py", "import idle")
    assert "1 launch: 0 checked in full, 1 not reached." in folder.run("run", "main.py").stdout
    done = folder.run("run", "--fail-under", "1", "--output-format", "concise", "main.py")
    assert ":\n  idle.py:10\n  pkg/far.py:10\n  test_it.py:17\n  used.py:10\n" in done.stdout


def test_a_notebook_that_is_only_read_counts(tmp_path):
    done = Folder(tmp_path, {"n.ipynb": notebook("md:#", KERNEL)}).findings("--trace")
    assert [(f["name"], f["cell"], f["location"]["row"]) for f in done] == [
        ("launch-not-reached", 2, 10)
    ]


def test_a_skipped_test_does_not_pass_the_gate(folder):
    command = [sys.executable, "-m", "pytest", "-p", "pallint.pytest_plugin"]
    done = folder.spawn("--pallint-chip=v6e", "--pallint-fail-under=50", command=command)
    assert (done.returncode, "4 passed, 1 skipped" in done.stdout) == (1, True)
    assert "3 launches: 1 checked in full, 2 not reached." in done.stdout
    assert all(word in done.stdout for word in ("idle.py:10", "far.py:10", "--pallint-show-cpu"))
    tests = (f"test_it.py::test_{name}" for name in ("first", "from_the_cache", "in_a_child"))
    assert f"used.py:10:12: reached by {', '.join(tests)}\n" in done.stdout


def test_json_has_the_tests_of_each_launch_and_a_test_for_a_cpu_is_checked(folder):
    options = "--output-format=json --chip=v6e --show-cpu -m pytest -k"
    done = folder.run("run", *options.split(), "cpu or first")
    assert named(folder, done.stdout) == [
        ("launch-reached", "idle.py"),
        ("grid-coverage", "idle.py"),
        ("launch-not-reached", "pkg/far.py"),
        ("launch-not-reached", "test_it.py"),
        ("launch-reached", "used.py"),
    ]
    tests = [each["tests"] for each in json.loads(done.stdout) if "tests" in each]
    assert tests == [["test_it.py::test_on_a_cpu"], ["test_it.py::test_first"]]


def test_a_child_is_entered_or_named(tmp_path):
    program = """\
        import os, subprocess, sys
        probe = [sys.executable, "-c", "import _pallint_worker"]
        subprocess.run(probe, env={**os.environ, "PYTHONPATH": "."}, check=True)
        os.environ["PYTHONPATH"] = "."
        assert os.system(f"{sys.executable} -c 'import _pallint_worker'") == 0
        subprocess.run([sys.executable, "-c", "-1 -True", "-I"], env=os.environ, check=True)
        subprocess.run([sys.executable, "-u", "-I", "-c", ""])
        os.system(f"PYTHONPATH=. {sys.executable} -c ''")
        os.system(f"PYTHONPATH=$PYTHONPATH:. {sys.executable} -c ''")
    """
    folder = Folder(tmp_path, {"main.py": textwrap.dedent(program)})
    found = json.loads(folder.run("run", "--output-format=json", "main.py").stdout)
    assert [(f["name"], f["location"]["row"]) for f in found] == [
        ("partial-check", 7),
        ("partial-check", 8),
    ]


def test_symbolic_shapes_and_an_early_end_are_named(tmp_path):
    program = """
import jax.export
x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("16 * n + 8, 128"), "float32")
launch(jax.numpy.ones((32, 128)))
jax.export.export(launch, platforms=["tpu"])(x)
jax.devices("gpu")
"""
    done = Folder(tmp_path, {"k.py": KERNEL + program}).run("run", "--chip=v6e", "k.py")
    assert "not checked for the symbolic shapes f32[16*n + 8,128]" in done.stdout
    assert "the program ended here" in done.stdout
    assert "3 launches: 1 checked in full, 1 in part, 1 not reached." in done.stdout


def test_a_mesh_that_was_set_elsewhere_is_pointed_at(folder):
    folder.write("idle.py", "import jax\njax.set_mesh(jax.sharding.Mesh(jax.devices(), ('x',)))")
    done = folder.run("run", "--chip=v6e", "--output-format=json", "main.py")
    assert named(folder, done.stdout) == [("sharded-operand", "idle.py")]
    assert "pass `--devices 1`" in done.stdout


def test_a_sweep_names_what_is_refused_between_accepted_variants(tmp_path):
    function = """
# pallint: trace f32[n, 128] for n in range(8, 105, 8)
def picky(x):
    assert len(x) % 16 == 0 and len(x) != 64, "no block fits"
    if len(x) > 80:
        raise ValueError("too long")
    return launch(x)
"""
    done = Folder(tmp_path, {"k.py": KERNEL + function}).run("check", "--trace", "--chip=v6e")
    [line] = [line for line in done.stdout.splitlines() if line.startswith("between")]
    assert line.endswith("refuses n=64; n=24; n=40; n=56; n=72 (AssertionError: no block fits)")
