import importlib.metadata

import pytest

from pallint.project.jax_version import detect_jax_version
from pallint.target import NEWEST_JAX, parse_version
from tests.command_line import Folder

LOCK = (
    '[[package]]\nname = "jaxlib"\nversion = "0.9.9"\n[[package]]\nname = "jax"\nversion = "{}"\n'
)
INSTALLED = "{}/lib/python3.12/site-packages/jax-{}.dist-info/METADATA"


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
        ("pyproject.toml", 'dependencies = ["numpy<2.0", "jax>=0.6,<0.7.2"]', (0, 7, 1)),
        ("pyproject.toml", 'dependencies = ["jax>=0.6.1,<0.7"]', (0, 6, 1)),
        ("pyproject.toml", "dependencies = [\"jax~=0.8.1; python_version>'3.9'\"]", (0, 8, 1)),
        ("pyproject.toml", 'jax = { version = "^0.5.2", extras = ["tpu"] }', (0, 5, 2)),
        ("environment.yml", "dependencies:\n  - jax=0.4.38\n", (0, 4, 38)),
    ],
)
def test_it_reads_the_projects_jax(tmp_path, name, content, version):
    Folder(tmp_path, {name: content, "package/k.py": ""})
    assert detect_jax_version(str(tmp_path / "package")).version == version


def test_installed_beats_locked_and_locked_beats_pinned(tmp_path):
    folder = Folder(tmp_path, {"requirements.txt": "jax==0.5.0", "uv.lock": LOCK.format("0.6.0")})
    assert detect_jax_version(str(tmp_path)) == ((0, 6, 0), f"locked in {tmp_path / 'uv.lock'}")
    folder.write(INSTALLED.format(".venv", "0.7.0"), "")
    assert detect_jax_version(str(tmp_path)).version == (0, 7, 0)
    folder.write(INSTALLED.format("other", "0.8.0"), "")
    assert detect_jax_version(str(tmp_path), str(tmp_path / "other/bin/python"))[0] == (0, 8, 0)


def test_a_lower_bound_is_no_pin(tmp_path, monkeypatch):
    text = "jax>=0.4.35,!=0.5.0,<1.0\njaxlib==0.4.35\n"
    Folder(tmp_path, {"requirements.txt": text, "setup.py": "'Made for JAX 0.4.1 and later'"})
    own = parse_version(importlib.metadata.version("jax"))
    assert detect_jax_version(str(tmp_path)).version == own
    monkeypatch.setattr("sys.path", [])
    assert detect_jax_version(str(tmp_path)) == (NEWEST_JAX, "the newest known release")
