import importlib.metadata
import json

import pytest

from pallint.catalog.surface import surface
from pallint.project.jax_version import JaxVersions
from pallint.target import NEWEST_JAX, OLDEST_JAX, parse_version
from tests.command_line import Folder, notebook

LOCK = (
    '[[package]]\nname = "jaxlib"\nversion = "0.9.9"\n[[package]]\nname = "jax"\nversion = "{}"\n'
)
POETRY = "[tool.poetry.dependencies]\n"
INSTALLED = "{}/lib/python3.12/site-packages/jax-{}.dist-info/METADATA"


def detect_jax_version(root, python=None):
    return JaxVersions(python).of(root)


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)


@pytest.mark.parametrize(
    ("name", "content", "version"),
    [
        (INSTALLED.format(".venv", "0.7.1.dev20250801"), "", (0, 7, 1)),
        ("uv.lock", LOCK.format("0.6.2") + LOCK.format("0.8.1"), (0, 8, 1)),
        ("poetry.lock", LOCK.format("0.5.3").replace("\n", "\r\n"), (0, 5, 3)),
        ("Pipfile.lock", '{"default": {"jax": {"hashes": [], "version": "==0.6.1"}}}', (0, 6, 1)),
        ("requirements.txt", "# jax==0.1.0\nmujoco-jax==3.1\njax[tpu] == 0.6.2  # x\n", (0, 6, 2)),
        ("requirements-dev.txt", "jax==0.6.2\r\n".encode("utf-16"), (0, 6, 2)),
        ("requirements.txt", "jax==0.9.0.1 \\\r\n  --hash=sha256:00\r\n", (0, 9, 0)),
        ("requirements.in", "JAX<0.7", (0, 6, 2)),
        ("pylock.gpu.toml", "[[packages]]\nversion = '0.8.2'\nname = 'jax'\n", (0, 8, 2)),
        ("pixi.lock", "- conda: https://a.b/jax-0.7.2-py_0.conda\n- x/jax-md-9.1.whl", (0, 7, 2)),
        ("pixi.toml", '[dependencies]\njax = "0.7.*"\n', (0, 7, 2)),
        ("pyproject.toml", '[tool.pixi.pypi-dependencies]\njax = ">=0.6, <0.9"', (0, 8, 3)),
        ("pyproject.toml", POETRY + 'jax = { version = "^0.5.2", extras = ["tpu"] }', (0, 5, 3)),
        ("pyproject.toml", POETRY + 'jax = "0.6.1"', (0, 6, 1)),
        ("pyproject.toml", '[dependency-groups]\ndev = [{a = 1}, "jax==0.6.1"]', (0, 6, 1)),
        ("requirements.txt", "jax\njaxlib==0.6.1", (0, 6, 1)),
        ("requirements.txt", "jaxlib==0.4.38+cuda12", (0, 4, 38)),
        ("requirements.txt", "jax==0.6.1\njaxlib==0.6.0", (0, 6, 1)),
        ("pyproject.toml", POETRY + 'jaxlib = "0.6.1"', (0, 6, 1)),
        ("environment.yml", "dependencies:\n  - jaxlib=0.4.38\n", (0, 4, 38)),
        ("Pipfile", '[packages]\njax = "==0.7.1"', (0, 7, 1)),
        ("setup.cfg", "[options]\ninstall_requires =\n  numpy\n  jax<0.8  # why\n", (0, 7, 2)),
        ("setup.py", "A = ['jax<0.8']\nsetup(install_requires=A, more=['jax<0.9'])", (0, 7, 2)),
        ("environment.yml", "dependencies:\n  - jax=0.4.38\n", (0, 4, 38)),
        ("environment.yml", "dependencies:\n- conda-forge::jax=0.6=py_0  # x\n", (0, 6, 2)),
        ("environment.yml", "dependencies:\n- jax >=0.6, <0.8\n- jaxlib=0.5\n", (0, 7, 2)),
        ("environment.yaml", "dependencies:\n- pip:\n  - 'jax[tpu]==0.8.1'\n", (0, 8, 1)),
    ],
)
def test_it_reads_the_projects_jax(tmp_path, name, content, version):
    Folder(tmp_path, {name: content, "package/k.py": ""})
    assert detect_jax_version(str(tmp_path / "package")).version == version


def test_installed_beats_locked_and_locked_beats_pinned(tmp_path):
    folder = Folder(tmp_path, {"requirements.txt": "jax==0.5.0", "uv.lock": LOCK.format("0.6.0")})
    assert detect_jax_version(str(tmp_path))[:2] == ((0, 6, 0), f"locked in {tmp_path / 'uv.lock'}")
    folder.write(INSTALLED.format(".venv", "0.7.0"), "")
    assert detect_jax_version(str(tmp_path)).version == (0, 7, 0)
    folder.write(INSTALLED.format("other", "0.8.0"), "")
    assert detect_jax_version(str(tmp_path), str(tmp_path / "other/bin/python"))[0] == (0, 8, 0)


def test_a_lower_bound_is_no_pin(tmp_path, monkeypatch):
    text = "jax>=0.4.35,!=0.5.0,<1.0\njaxlib>=0.4.35\n"
    Folder(tmp_path, {"requirements.txt": text, "setup.py": "'Made for JAX 0.4.1 and later'"})
    own = parse_version(importlib.metadata.version("jax"))
    assert detect_jax_version(str(tmp_path)).version == own
    monkeypatch.setattr("sys.path", [])
    assert detect_jax_version(str(tmp_path))[:2] == (NEWEST_JAX, "the newest known release")


def detected(root, files):
    Folder(root, files)
    return detect_jax_version(str(root)).version


def depending_on(*requirements):
    return f"[project]\ndependencies = {json.dumps(requirements)}\n"


@pytest.mark.parametrize(
    ("requirements", "version"),
    [
        (["numpy<2.0", "jax>=0.10,<0.12"], (0, 11, 2)),
        (["jax>=0.6,<0.7.2"], (0, 7, 1)),
        (["jax[tpu] (==0.6.*)"], (0, 6, 2)),
        (["jax~=0.8.1; python_version>'3.9'"], (0, 8, 3)),
        (["jax<0.5"], (0, 4, 38)),
        (["jax<0.9", "jax[cuda12]!=0.8.3"], (0, 8, 2)),
        (["jax==0.6.2; python_version<'3.11'", "jax<0.10; python_version>='3.11'"], (0, 9, 2)),
        (["jax==0.7.2; sys_platform=='linux'", "jax==0.5.0; sys_platform=='darwin'"], (0, 7, 2)),
        (["jax==0.8.0.dev20250930"], (0, 8, 0)),
        (["jax<0.4.20"], (0, 4, 20)),
        (["jax>=0.13"], (0, 13, 0)),
    ],
)
def test_it_takes_the_newest_release_that_is_allowed(tmp_path, requirements, version):
    assert detected(tmp_path, {"pyproject.toml": depending_on(*requirements)}) == version


@pytest.mark.parametrize(("main", "version"), [("jax<0.12", (0, 11, 2)), ("jax", NEWEST_JAX)])
def test_only_the_main_dependencies_count(tmp_path, monkeypatch, main, version):
    monkeypatch.setattr("sys.path", [])
    others = 'description = "jax==0.5.0"\n[project.optional-dependencies]\nold = ["jax==0.5.1"]\n'
    files = {"pyproject.toml": depending_on(main) + others, "requirements-docs.txt": "jax==0.5.2"}
    assert detected(tmp_path, files) == version


def test_a_list_narrows_the_dependencies_through_the_lists_that_it_includes(tmp_path):
    files = {"pyproject.toml": depending_on("jax>=0.4"), "requirements.txt": "-r deps/a.txt\n"}
    files |= {"deps/a.txt": "--constraint=b.txt\n-r a.txt\n-r gone", "deps/b.txt": "jax==0.4.30"}
    assert detected(tmp_path, files) == (0, 4, 30)


@pytest.mark.parametrize(
    "name",
    ["pyproject.toml", "uv.lock", "Pipfile.lock", "setup.py", "setup.cfg", "requirements.in"],
)
@pytest.mark.parametrize("content", [b"\0\xff[", "project = 1\ntool = []", "[]", "jax===x\njax=="])
def test_a_damaged_file_says_nothing(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr("sys.path", [])
    assert detected(tmp_path, {name: content}) == NEWEST_JAX


USES_ANY = "from jax.experimental.pallas import tpu as pltpu\nspace = pltpu.ANY\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("k.py", '# /// script\r\n# dependencies = [\r\n#   "jax<0.8",\r\n# ]\r\n# ///\r\n'),
        ("k.ipynb", "!pip install -q 'jax[tpu]==0.7.2' -f https://example.invalid/a#b"),
        ("k.ipynb", "if COLAB:\n    !{sys.executable} -m pip -q install numpy \\\n  jax==0.7.2"),
        ("k.ipynb", "%%bash\npip install jax==0.12.1\nuv pip install jax==0.7.2  # for Colab"),
        ("k.ipynb", "%conda install -y jax=0.7"),
    ],
)
def test_a_file_can_ask_for_its_own_jax(tmp_path, name, content):
    text = content + USES_ANY if name == "k.py" else notebook(content, USES_ANY)
    folder = Folder(tmp_path, {name: text, "other.py": USES_ANY, "requirements.txt": "jax==0.12.1"})
    assert folder.found() == ["other.py:2:PAL004"]
    assert len(folder.found("--jax-version", "0.12.1")) == 2
    assert 'jax-version = "0.7.2"' in folder.run("check", "--show-settings", name).stdout


@pytest.mark.parametrize(
    "cell",
    ["# !pip install jax==0.7.2", "hint = 'pip install jax==0.7.2 now'", "!pip install 'jax"],
)
def test_talk_of_a_version_is_no_pin(tmp_path, cell):
    files = {"k.ipynb": notebook(cell, USES_ANY), "requirements.txt": "jax==0.12.1"}
    assert len(Folder(tmp_path, files).found()) == 1


def test_the_known_releases_span_the_supported_range():
    assert (surface().releases[0], surface().releases[-1]) == (OLDEST_JAX, NEWEST_JAX)


def test_the_main_pylock_outranks_the_named_ones(tmp_path):
    Folder(
        tmp_path, {"pylock.docs.toml": LOCK.format("0.8.1"), "pylock.toml": LOCK.format("0.6.0")}
    )
    assert detect_jax_version(str(tmp_path)).version == (0, 6, 0)


@pytest.mark.parametrize("file", ['"deps.txt"', '["gone.txt", 1, "deps.txt"]'])
def test_it_follows_the_dynamic_dependencies_of_setuptools(tmp_path, file):
    table = f"[tool.setuptools.dynamic]\ndependencies = {{ file = {file} }}"
    Folder(tmp_path, {"pyproject.toml": table, "deps.txt": "jax==0.6.1"})
    assert detect_jax_version(str(tmp_path)).version == (0, 6, 1)


@pytest.mark.parametrize(
    "top",
    [
        {},
        {"requirements.txt": "jax==0.9.0"},
        {"uv.lock": LOCK.format("0.9.0")},
        {INSTALLED.format(".venv", "0.9.0"): ""},
        {INSTALLED.format("active", "0.9.0"): ""},
    ],
)
@pytest.mark.parametrize(
    "pin",
    [
        {"old/requirements.txt": "jax==0.6.0"},
        {"old/requirements-tpu.txt": "jax==0.6.0"},
        {"old/pyproject.toml": '[project]\ndependencies = ["jax<0.6.1"]'},
        {"old/poetry.lock": LOCK.format("0.6.0")},
    ],
)
def test_a_folder_that_pins_an_older_jax_is_not_renamed_for_the_top(tmp_path, top, pin):
    old = "from jax.experimental.pallas import tpu as pltpu\npltpu.TPUCompilerParams()\n"
    sources = {"old/pkg/k.py": old, "new/k.py": old, "new/requirements.txt": "jax>=0.5"}
    folder = Folder(tmp_path, sources | top | pin)
    folder.run("fix", "--apply", env={"VIRTUAL_ENV": str(tmp_path / "active")})
    assert (folder.read("old/pkg/k.py"), folder.read("new/k.py")) == (old, old.replace("TPU", ""))
