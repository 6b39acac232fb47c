import os
import pickle
import subprocess
import time

import pytest

from pallint.lint import cache
from pallint.project.stamps import is_settled
from tests.command_line import BAD, COMMAND, GOOD, HEADER, Folder

USER = f"{HEADER}from sizes import STEP\nspec = pl.BlockSpec((8,), lambda i: (i * STEP,))\n"
FOUND = ["k.py:2:PAL101"]


def warmed(root, files):
    folder = Folder(root, files)
    time.sleep(0.05)  # a file that has only just been written is not cached
    folder.run("check")
    return folder


@pytest.fixture
def folder(tmp_path):
    return warmed(tmp_path, {"k.py": BAD, "good.py": GOOD, "plain.py": "def f(:"})


def results_file(folder):
    [path] = (folder.path / ".pallint_cache").glob("results-*")
    return path


def test_a_second_run_checks_nothing_and_reports_the_same(folder):
    cached = folder.findings()
    assert folder.checked == []
    assert cached == folder.findings("--no-cache")
    assert folder.found("plain.py") == ["plain.py:1:PAL001"]


def test_a_cached_run_imports_no_parser_and_no_printer(folder):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    folder.spawn("check")
    done = folder.spawn_with(report, "check", "--output-format", "concise")
    assert "PAL101" in done.stdout
    slow = {"libcst", "rich", "jax", "packaging", "pallint.worker.protocol"}
    assert not slow & set(done.stderr.split())


def test_it_notices_an_edit_that_keeps_the_size_and_the_time(folder):
    before = (folder.path / "k.py").stat()
    path = folder.write("k.py", BAD.replace("/", "*"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (folder.found(), folder.checked) == ([], ["k.py"])


def test_it_notices_settings_the_jax_version_and_pallint_itself(folder, monkeypatch):
    def rechecks():
        folder.run("check")
        return "good.py" in folder.checked

    folder.write("pyproject.toml", '[tool.pallint]\ntarget = "triton"\n')
    assert rechecks() and not rechecks()
    folder.write("requirements.txt", "jax==0.6.0")
    assert rechecks()
    monkeypatch.setattr(cache, "_fingerprint", lambda: 0)
    assert rechecks()


def test_it_notices_a_module_that_the_file_leans_on(tmp_path):
    folder = warmed(tmp_path, {"k.py": USER})
    for content, count in [("STEP = 1.5\n", 1), ("STEP = 2\n", 0)]:
        folder.write("sizes.py", content)
        time.sleep(0.05)
        assert len(folder.found()) == count


def test_a_stamp_from_the_same_tick_is_not_trusted():
    second = 10**9
    assert not is_settled((1, 0, 5 * second + 1, 1), 5 * second + 1000)
    assert is_settled((1, 0, 5 * second + 1, 1), 6 * second)
    assert not is_settled((1, 0, 5 * second, 1), 6 * second)


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda d: d.replace(b"PAL101", b"PAL102")]
)
def test_a_corrupt_cache_is_ignored(folder, damage):
    results_file(folder).write_bytes(damage(results_file(folder).read_bytes()))
    assert folder.found() == FOUND


def test_a_cache_cannot_run_code(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder.path / "sprung"),)

    payload = pickle.dumps(Trap())
    results_file(folder).write_bytes(cache._seal(payload) + payload)
    assert folder.found() == FOUND
    assert not (folder.path / "sprung").exists()


def test_an_unwritable_cache_is_harmless(tmp_path):
    assert warmed(tmp_path, {"k.py": BAD, ".pallint_cache": "a file"}).found() == FOUND


def test_two_runs_at_once_agree(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD, "good.py": GOOD})
    runs = [
        subprocess.Popen([*COMMAND, "check"], cwd=tmp_path, stdout=subprocess.PIPE) for _ in "ab"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first == second and b"PAL101" in first
    assert folder.found() == FOUND


@pytest.mark.parametrize("marker", ["app/__init__.py", "app/inner/pyproject.toml"])
def test_it_notices_a_file_that_changes_where_modules_are_found(tmp_path, marker):
    folder = warmed(tmp_path, {"app/inner/k.py": USER, "app/sizes.py": "STEP = 1.5\n"})
    assert len(folder.found()) == 1
    path = folder.write(marker, "")
    assert folder.found() == []
    path.unlink()
    assert len(folder.found()) == 1


def test_it_notices_a_namespace_package_that_appears(tmp_path):
    folder = warmed(tmp_path, {"k.py": USER.replace("sizes", "shared.sizes")})
    folder.write("shared/sizes.py", "STEP = 1.5\n")
    assert len(folder.found()) == 1
