"""pallint as users get it: from a wheel, a git URL, pre-commit and the GitHub Action.

With PALLINT_TEST_WHEELS set to a folder that holds hatchling and the base dependencies, these
tests need no network.
"""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from tests.command_line import BAD, GOOD, Folder, clean_environment
from tests.fixture_files import ROOT
from tests.lint.test_importers import KERNEL, PRINTING, launching

pytestmark = pytest.mark.install
SHIPPED = [
    "pallint",
    "rules",
    "pyproject.toml",
    "README.md",
    ".pre-commit-hooks.yaml",
    ".gitignore",
]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def run(*command, cwd, check=True, **variables):
    environment = clean_environment(PIP_DISABLE_PIP_VERSION_CHECK="1", **variables)
    environment.pop("PYTHONPATH", None)
    if wheels := os.environ.get("PALLINT_TEST_WHEELS"):
        environment |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": os.path.abspath(ROOT / wheels)}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def commit_all(folder):
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "test", "--no-gpg-sign"]):
        run(*GIT, *step, cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy / name)
    commit_all(copy)
    return copy


def assert_installs_and_works(requirement, folder):
    run(sys.executable, "-m", "venv", ".venv", cwd=folder)
    run(".venv/bin/python", "-m", "pip", "install", "--no-compile", requirement, cwd=folder)
    Folder(folder, {"k.py": BAD})
    checked = run(".venv/bin/pallint", "check", cwd=folder, check=False)
    assert (checked.returncode, "PAL101" in checked.stdout) == (1, True), checked.stderr
    assert "## Remedy" in run(".venv/bin/pallint", "explain", "PAL101", cwd=folder).stdout


def test_the_wheel_works_outside_the_checkout_and_names_missing_extras(repository, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, cwd=repository)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert all(name.startswith("pallint") for name in archive.namelist())
    assert_installs_and_works(str(wheel), tmp_path)
    assert "definitions" in run(".venv/bin/pallint", "schema", "output", cwd=tmp_path).stdout
    for arguments, extra in [(["check", "--trace"], "[trace]"), (["server"], "[lsp]")]:
        done = run(".venv/bin/pallint", *arguments, cwd=tmp_path, check=False)
        assert done.returncode == 2 and f"pallint{extra}" in done.stderr, done.stderr


def test_it_installs_from_a_git_url(repository, tmp_path):
    assert_installs_and_works(f"git+{repository.as_uri()}", tmp_path)


def test_pre_commit_runs_each_hook(repository, tmp_path):
    settings = '[tool.pallint]\nexclude = ["old.py"]\n'
    project = Folder(tmp_path / "project", {"k.py": BAD, "old.py": BAD, "pyproject.toml": settings})
    commit_all(project.path)
    (project.path / ".venv").symlink_to(sys.prefix)  # the trace hook has no jax of its own
    command = [sys.executable, "-m", "pre_commit", "try-repo", repository, "--all-files", "-v"]
    done = run(*command, cwd=project.path, check=False, PRE_COMMIT_HOME=str(tmp_path / "home"))
    _, checked, fixed, traced = done.stdout.split("- hook id: ")
    assert "exit code: 1" in checked and "k.py:2:42" in checked and "old.py" not in checked
    assert "files were modified by this hook" in fixed
    assert (project.read("k.py"), project.read("old.py")) == (GOOD, BAD)
    assert "No launch was checked" in traced and "exit code" not in traced


def test_pre_commit_refuses_a_mistake_in_a_kernel_that_another_file_launches(repository, tmp_path):
    revision = run("git", "rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = {"repos": [{"repo": str(repository), "rev": revision, "hooks": [{"id": "pallint"}]}]}
    files = {"kernels.py": KERNEL, "ops.py": launching("from kernels import add")}
    project = Folder(tmp_path / "project", {**files, ".pre-commit-config.yaml": yaml.dump(hooks)})
    commit_all(project.path)
    options = {"cwd": project.path, "PRE_COMMIT_HOME": str(tmp_path / "home")}
    run(sys.executable, "-m", "pre_commit", "install", **options)
    project.write("kernels.py", PRINTING)
    done = run(*GIT, "commit", "-am", "print", "--no-gpg-sign", check=False, **options)
    assert done.returncode == 1
    assert "kernels.py:5" in done.stderr and "debug-print-multiple-arrays" in done.stderr


def test_the_weekly_workflow_is_valid():
    validator = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "github-workflows"]
    done = run(*validator, ".github/workflows/newest-jax.yml", cwd=ROOT, check=False)
    assert done.returncode == 0, done.stdout


def test_the_action_is_valid_and_annotates(repository, tmp_path):
    action = ROOT / "action.yml"
    validator = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "github-actions"]
    run(*validator, action, cwd=tmp_path)
    project = Folder(tmp_path / "project", {"my kernels/k.py": BAD, "other.py": BAD})
    script = yaml.safe_load(action.read_text())["runs"]["steps"][-1]["run"]
    inputs = {"INPUT_PATHS": "'my kernels'", "INPUT_ARGS": "--chip v6e", "INPUT_EXTRAS": ""}
    runner = {"PYTHON": sys.executable, "RUNNER_TEMP": str(tmp_path)}
    runner["GITHUB_ACTION_PATH"] = str(repository)
    done = run("bash", "-ec", script, cwd=project.path, check=False, **inputs, **runner)
    [annotation] = done.stdout.splitlines()
    assert annotation.startswith("::error ") and "file=my kernels/k.py,line=2" in annotation
    assert done.returncode == 1

    # The action's own environment has no jax, so this passes only with the project's `python`.
    project.write("fine.py", GOOD)
    inputs |= {"INPUT_PATHS": "fine.py", "INPUT_ARGS": "--trace --python python"}
    runner["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    run("bash", "-ec", script, cwd=project.path, **inputs, **runner)
