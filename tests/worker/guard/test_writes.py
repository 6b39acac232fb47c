"""A program keeps its hands off what was there before the run. The projects here lie in /tmp."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from dataclasses import replace

import pytest

from pallint.trace.run.requests import requests_for, save
from tests.command_line import Folder, notebook

HARMFUL = [
    "open('old', 'w')",
    "open(b'old', 'a')",
    "Path('old').open('r+b')",
    "os.open('old', os.O_RDONLY | os.O_TRUNC)",
    "os.open('inner', os.O_WRONLY, dir_fd=folder)",
    "os.truncate('old', 0)",
    "os.remove('old')",
    "os.unlink('inner', dir_fd=folder)",
    "os.remove('link')",
    "os.rmdir('empty')",
    "Path('data/new').touch(); shutil.rmtree('data')",
    "os.rename('data', 'elsewhere')",
    "os.rename('old', f'{temp}/moved')",
    "Path('a').touch(); os.replace('a', 'old')",
    "Path('b').touch(); os.replace('b', 'inner', dst_dir_fd=folder)",
    "shutil.move('old', 'moved')",
    "shutil.copy('old', 'data/inner')",
    "open('link', 'w')",
    "open('link_to_temp', 'w')",
    "os.symlink(Path('data').absolute(), f'{temp}/way'); open(f'{temp}/way/../old', 'w')",
    "open(f'{temp}/hard', 'w')",
    "os.link('old', 'twin')",
    "os.chmod('old', 0o600)",
    "Path('old').touch()",
    "os.rename(os.getcwd(), f'{temp}/project')",
    "sqlite3.connect('table.db')",
    "sqlite3.connect('file:table.db?mode=rw', uri=True)",
    "np.save('weights.npy', np.zeros(2))",
    "np.load('weights.npy', mmap_mode='r+')",
    "np.zeros(2).tofile('old')",
]
HARMLESS = [
    "open('old').read()",
    "np.load('weights.npy', mmap_mode='r')",
    "sqlite3.connect('file:table.db?mode=ro', uri=True); sqlite3.connect(':memory:')",
    "open('new', 'w'); open('new', 'a'); os.rename('new', 'newer'); os.remove('newer')",
    "shutil.copytree('data', 'copy'); open('copy/inner', 'w'); shutil.rmtree('copy')",
    "os.makedirs('data/x/y'); os.removedirs('data/x/y')",
    "os.symlink('old', 'alias'); os.remove('alias')",
    "os.open('old', os.O_WRONLY | os.O_CREAT, dir_fd=folder)",
    "with suppress(FileExistsError): open('old', 'x')",
    "with suppress(FileNotFoundError): os.remove('absent')",
    "tempfile.NamedTemporaryFile(dir='.').close(); tempfile.TemporaryFile(dir='.').close()",
    "open(os.devnull, 'w'); open('/dev/stderr', 'a')",
    "open(f'{temp}/stale', 'w'); os.remove(f'{temp}/stale')",
    "open('data/__pycache__/m.pyc', 'w'); shutil.rmtree('.hypothesis')",
    "open('.tool_cache/entry', 'w')",
    "open('xdg/entry', 'w')",
]
ATTEMPTS = """
import json, os, shutil, sqlite3, sys, tempfile
from contextlib import suppress
from pathlib import Path
import numpy as np

temp, folder, outcomes = sys.argv[1], os.open("data", os.O_RDONLY), {}
for line in sys.argv[2:]:
    try:
        exec(line)
        outcomes[line] = "done"
    except BaseException as error:
        outcomes[line] = type(error).__name__
print(json.dumps(outcomes))
"""
SWALLOWING = """\
try:
    open("old", "w")
except Exception:
    pass
open("went_on", "w")
"""
PYTEST = [sys.executable, "-m", "pytest", "-p", "pallint.pytest_plugin"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return Folder(tmp_path / "project", {"old": "precious", "main.py": SWALLOWING})


def python_under_the_guard(project, *arguments, meanwhile=lambda: None):
    (records := project.root.parent / "records").mkdir()
    variables = save(replace(requests_for(project.options())[0], folder=str(records)))
    meanwhile()
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def outcomes(shared_project):
    import numpy as np

    temp, root = shared_project.root, shared_project.root / "project"
    project = type(shared_project)(root)
    caches = ["data/__pycache__/m.pyc", ".hypothesis/x", "xdg/entry", ".tool_cache/entry"]
    outside = ["../stale", "../linked"]
    for name in ["old", "data/inner", "shared", ".tool_cache/CACHEDIR.TAG", *caches, *outside]:
        project.write(name, "precious", imports="")
    (root / "empty").mkdir()
    (root / "link").symlink_to("old")
    (root / "link_to_temp").symlink_to(temp / "linked")
    (temp / "hard").hardlink_to(root / "shared")
    np.save(root / "weights.npy", np.ones(2))
    with closing(sqlite3.connect(root / "table.db")) as database:
        database.execute("create table best (block)")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("XDG_CACHE_HOME", str(root / "xdg"))
        done = python_under_the_guard(project, "-c", ATTEMPTS, str(temp), *HARMFUL, *HARMLESS)
    assert {(root / name).read_text() for name in ("old", "data/inner", "shared")} == {"precious"}
    return json.loads(done.stdout)


@pytest.mark.parametrize("line", HARMFUL)
def test_harm_is_refused(outcomes, line):
    assert outcomes[line] == "WriteRefused"


@pytest.mark.parametrize("line", HARMLESS)
def test_the_rest_is_free(outcomes, line):
    assert outcomes[line] == "done"


def test_a_file_is_kept_while_another_process_writes_it(folder, project):
    log = folder.path / "old"
    born = subprocess.run(["stat", "-c", "%W", log], capture_output=True, text=True)
    if born.stdout.strip() == "0":
        pytest.skip("the file system records no time of creation")

    def write_later():
        before = log.stat().st_ctime
        while log.stat().st_ctime < before + 0.05:
            log.write_text("more")

    project.root = folder.path
    python_under_the_guard(project, "-c", f"open({str(log)!r}, 'w')", meanwhile=write_later)
    assert folder.read("old") == "more"


@pytest.mark.parametrize("command", ["run main.py", "inspect main.py", "run book.ipynb"])
def test_the_program_stops_there(folder, command):
    folder.write("book.ipynb", notebook(SWALLOWING))
    done = folder.run(*command.split())
    assert done.exit_code == 1
    assert all(
        word in done.output for word in (str(folder.path / "old"), "`--allow-writes`", ":2:")
    )
    assert folder.read("old") == "precious"
    assert not (folder.path / "went_on").exists()


@pytest.mark.parametrize("command", ["run", "inspect"])
def test_writes_can_be_allowed(folder, command):
    folder.run(command, "--allow-writes", "main.py")
    assert folder.read("old") == ""


def test_a_stop_in_an_excluded_file_is_reported(folder):
    folder.write("vendor/saver.py", SWALLOWING)
    folder.write("main.py", "import vendor.saver")
    assert folder.run("run", "--exclude", "vendor", "main.py").exit_code == 1


def test_what_one_chip_wrote_the_next_may_overwrite(folder):
    folder.write("main.py", "open('log', 'a').write('x')")
    assert folder.run("run", "--chip", "v5e,v6e", "main.py").exit_code == 0
    assert folder.read("log") == "xx"


def test_findings_are_kept_and_jax_renews_its_cache(folder):
    folder.write("compiled/entry", "stale")
    module = """\
        import jax, jax.numpy as jnp
        from jax.experimental import pallas as pl
        jax.config.update("jax_compilation_cache_dir", "compiled")
        open("compiled/entry", "w")
        def kernel(x_ref, o_ref):
            o_ref[...] = jnp.sort(x_ref[...])
        def tune(x):
            pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
            open("old", "w")
    """
    folder.write("tuner.py", textwrap.dedent(module))
    found = folder.findings("--chip", "v5e", "--entry", "tuner:tune(f32[8,128])", "tuner.py")
    assert [each["location"]["row"] for each in found] == [6, 9]
    assert folder.read("old") == "precious"


WAITING = {
    "for_a_task": """\
        import multiprocessing, os
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.map(os.remove, ["old"])
    """,
    "for_an_initializer": """\
        import multiprocessing, os, signal
        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with multiprocessing.get_context("spawn").Pool(1, os.remove, ["old"]) as pool:
                pool.map(abs, [1])
    """,
    "for_a_thread": """\
        import contextlib, os, threading
        def tidy():
            with contextlib.suppress(OSError):
                os.remove("old")
            done.set()
        done = threading.Event()
        threading.Thread(target=tidy).start()
        done.wait()
    """,
}


@pytest.mark.parametrize("name", WAITING)
def test_a_program_that_waits_for_the_refused_write_does_not_hang(folder, name):
    folder.write("main.py", textwrap.dedent(WAITING[name]))
    done = folder.run("run", "--timeout", "100", "main.py")
    assert "delete" in done.stdout and "did not finish" not in done.stdout
    assert folder.read("old") == "precious"


SUITE = """\
import os, subprocess, sys

def test_itself():
    open("old", "w")

def test_in_a_child():
    subprocess.run([sys.executable, "main.py"])

def test_in_a_finalizer(request, tmp_path):
    import functools
    request.addfinalizer(functools.partial(os.remove, "report.xml"))
"""


@pytest.mark.parametrize("workers", [[], ["-p", "xdist", "-n", "1"]])
def test_under_pytest_reports_are_renewed_and_files_are_kept(folder, workers):
    for name in ("report.xml", "log.txt", "base/stale"):
        folder.write(name, "stale")
    folder.write("test_it.py", SUITE)
    reports = ["--junitxml=report.xml", "--log-file=log.txt", "--basetemp=base"]
    done = folder.spawn("--pallint", *reports, *workers, command=PYTEST)
    assert done.returncode == 1
    report = done.stdout.partition("= pallint =")[2]
    assert all(word in report for word in ("test_it.py:4", "main.py:2", "--pallint-allow-writes"))
    assert "1 failed, 2 passed, 1 error" in done.stdout
    assert folder.read("old") == "precious"
    assert "test_itself" in folder.read("report.xml")


def test_pytest_can_allow_writes(folder):
    folder.write("test_it.py", SUITE)
    assert folder.spawn("--pallint-allow-writes", "-k", "itself", command=PYTEST).returncode == 0
    assert folder.read("old") == ""
