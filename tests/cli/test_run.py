import json

from tests.command_line import GOOD, Folder, notebook

IMPORTS = "import jax, jax.numpy as jnp\nfrom jax.experimental import pallas as pl\n"
# The text does not show that `scale` is a float.
LAUNCH = """\
def copy(x_ref, y_ref):
    y_ref[...] = x_ref[...]

def launch(x):
    scale = json.loads("1.0")
    spec = pl.BlockSpec((8, 128), lambda i: (i * scale, 0))
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return pl.pallas_call(copy, out, grid=(2,), in_specs=[spec], out_specs=spec)(x)
"""
MODULE = f"import json, sys\n{IMPORTS}{LAUNCH}"


def test_run_passes_arguments_on_and_keeps_the_programs_output_apart(tmp_path):
    script = f"{MODULE}print('given', sys.argv[1:])\nlaunch(jnp.ones((16, 128)))\n"
    folder = Folder(tmp_path, {"k.py": script})
    assert folder.found() == []
    done = folder.spawn("run", "--output-format", "json", "k.py", "--select", "-x")
    found = [(f["code"], f["evidence"], f["location"]["row"]) for f in json.loads(done.stdout)]
    assert (done.returncode, found) == (1, [("PAL101", "traced", 9)])
    assert "given ['--select', '-x']" in done.stderr


def test_run_maps_a_notebooks_findings_to_its_cells(tmp_path):
    cells = ["md:# Title", f"%pip install jax\nimport json\n{IMPORTS}", LAUNCH]
    text = notebook(*cells, "%time display(launch(jnp.ones((16, 128))))")
    folder = Folder(tmp_path, {"k.ipynb": text})
    done = folder.spawn("run", "--no-cache", "--output-format", "json", "k.ipynb")
    finding, ending = json.loads(done.stdout)
    assert ending["cell"] == 4 and "the result of k.ipynb:cell 3:8" in ending["message"]
    assert (finding["code"], finding["cell"], finding["location"]["row"]) == ("PAL101", 3, 6)
    assert {each["filename"] for each in (finding, *finding["related"])} == {
        str(tmp_path / "k.ipynb")
    }
    assert not list(tmp_path.glob("*.py"))


def test_entries_in_the_settings_are_traced_only_on_request(tmp_path):
    settings = '[tool.pallint]\nentries = ["k:launch(f32[16,128])"]\n'
    suppressed = MODULE.replace("0))\n", "0))  # pallint: ignore[PAL101]\n")
    files = {"pyproject.toml": settings, "k.py": MODULE + "open('ran', 'w')\n", "other.py": GOOD}
    folder = Folder(tmp_path, files | {"suppressed.py": suppressed})
    assert folder.found("k.py") == []
    assert not (tmp_path / "ran").exists()
    done = folder.spawn("check", "--trace", "--output-format", "concise", "--select", "PAL1")
    assert [line[:6] for line in done.stdout.splitlines() if "PAL101" in line] == ["k.py:9"]
    assert (tmp_path / "ran").exists()


def test_a_finding_of_another_jax_than_the_pinned_one_says_so(tmp_path):
    old = "from jax.experimental.pallas import tpu as pltpu\npltpu.TPUCompilerParams()\n"
    folder = Folder(tmp_path, {"k.py": old, "requirements.txt": "jax==0.6.0"})
    [found] = json.loads(folder.run("run", "--output-format", "json", "k.py").stdout)
    assert found["name"] == "removed-api" and "TPUCompilerParams" in found["message"]
    assert "the project's 0.6.0" in found["notes"][-1]


def test_a_finding_in_a_package_of_the_projects_own_environment_is_shown(tmp_path):
    library = """import jax
from jax.experimental import pallas as pl


def launch(x):
    return pl.pallas_call(lambda x_ref, y_ref: None, x)(x)
"""
    main = "import sys, jax.numpy as jnp\nsys.path.append('.venv/lib/site-packages')\n"
    main += "import kernels\nprint(kernels.launch(jnp.ones((8, 128))))\n"
    folder = Folder(tmp_path, {".venv/lib/site-packages/kernels.py": library, "main.py": main})
    done = folder.spawn("run", "--no-cache", "--output-format", "json", "main.py")
    assert "output-never-written" in {each["name"] for each in json.loads(done.stdout)}
