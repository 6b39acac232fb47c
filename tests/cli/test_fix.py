import json
import subprocess

import pytest

from tests.command_line import BAD, BAD_LINE, GOOD, HEADER, Folder, notebook

LATIN = "# coding: latin-1\n# caf\xe9\n" + BAD
SAVED_AS = {
    "plain.py": BAD.encode(),
    "crlf.py": BAD.replace("\n", "\r\n").encode(),
    "cr.py": BAD.replace("\n", "\r").encode(),
    "mixed.py": BAD.replace("\n", "\r\n", 1).encode(),
    "bom.py": b"\xef\xbb\xbf" + BAD.encode(),
    "latin.py": LATIN.encode("latin-1"),
    "unended.py": BAD.rstrip().encode(),
    "a dir/two words.py": BAD.encode(),
    'é "quoted".py': BAD.encode(),
    "feed.py": f"{HEADER}\f\n# \u2028 \x85\ns = '😀'; {BAD_LINE}  # kept\n".encode(),
    "newer.py": (BAD + "type Pair[T = int] = tuple[T, T]\n").encode(),
}


def assert_only_the_operator_changed(root):
    for name, data in SAVED_AS.items():
        assert (root / name).read_bytes() == data.replace(b"/", b"//"), name


def test_git_applies_the_patch_however_the_files_are_saved(tmp_path):
    folder = Folder(tmp_path, SAVED_AS)
    result = folder.run("fix")
    assert result.exit_code == 1
    assert (tmp_path / "plain.py").read_text() == BAD
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "apply"], input=result.stdout_bytes, cwd=tmp_path, check=True)
    assert_only_the_operator_changed(tmp_path)
    again = folder.run("fix")
    assert (again.exit_code, again.stdout) == (0, "")


@pytest.mark.parametrize("command", [["fix", "--apply"], ["check", "--fix"]])
def test_applying_changes_only_the_fixed_bytes(tmp_path, command):
    result = Folder(tmp_path, SAVED_AS).run(*command)
    assert result.exit_code == 0
    assert f"Fixed {len(SAVED_AS)} findings in {len(SAVED_AS)} files." in result.stdout
    assert_only_the_operator_changed(tmp_path)


def test_what_remains_is_reported_at_its_new_place(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD.replace("0))", "i > 1))")})
    result = folder.run("fix", "--apply", "--output-format", "json")
    assert result.exit_code == 1
    assert [f["location"]["column"] for f in json.loads(result.stdout)] == [50]


def test_unsafe_fixes_wait_for_the_flag(tmp_path):
    text = f"{HEADER}{BAD_LINE}  # pallint: ignore[index-map-non-intger]\n"
    folder = Folder(tmp_path, {"k.py": text})
    arguments = ("fix", "--apply", "--select", "PAL010")
    assert folder.run(*arguments).exit_code == 1
    assert folder.read("k.py") == text
    assert folder.run(*arguments, "--unsafe").exit_code == 0
    assert folder.read("k.py") == text.replace("intger", "integer")


def test_suppressed_findings_are_not_fixed(tmp_path):
    folder = Folder(tmp_path, {"k.py": f"{HEADER}{BAD_LINE}  # pallint: ignore[PAL101]\n"})
    assert folder.run("fix", "--unsafe").stdout == ""


def test_stdin_comes_back_fixed_or_as_it_was(tmp_path):
    folder = Folder(tmp_path)
    arguments = ("fix", "--apply", "-", "--stdin-filename", "k.py")
    assert folder.run(*arguments, input=BAD).stdout == GOOD
    assert folder.run(*arguments, input="def f(:").stdout == "def f(:"
    assert folder.run(*arguments, "--exclude", "k.py", "--force-exclude", input=BAD).stdout == BAD
    assert not (tmp_path / "k.py").exists()


def test_mode_and_symlink_survive(tmp_path):
    folder = Folder(tmp_path, {"real/k.py": BAD})
    (tmp_path / "real/k.py").chmod(0o751)
    (tmp_path / "link.py").symlink_to("real/k.py")
    assert folder.run("fix", "link.py").stdout.startswith("--- a/real/k.py\n")
    assert folder.run("fix", "--apply", "link.py").exit_code == 0
    assert (tmp_path / "link.py").is_symlink()
    assert folder.read("real/k.py") == GOOD
    assert (tmp_path / "real/k.py").stat().st_mode & 0o777 == 0o751


def test_a_read_only_file_is_left_and_the_others_are_fixed(tmp_path):
    folder = Folder(tmp_path, {"a.py": BAD, "b.py": BAD})
    (tmp_path / "a.py").chmod(0o444)
    result = folder.run("fix", "--apply")
    assert result.exit_code == 2
    assert "a.py was left as it is: it is read-only" in result.stderr
    assert (folder.read("a.py"), folder.read("b.py")) == (BAD, GOOD)


def test_a_full_disk_loses_nothing(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    tiny_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))"
    done = folder.spawn_with(
        f"import sys; sys.dont_write_bytecode = True; {tiny_disk}", "fix", "--apply", "--no-cache"
    )
    assert done.returncode == 2
    assert "k.py was left as it is: File too large" in done.stderr
    assert folder.read("k.py") == BAD
    assert sorted(path.name for path in tmp_path.iterdir()) == [".git", "k.py"]


def test_a_kill_in_the_middle_of_writing_loses_nothing(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    done = folder.spawn_with(
        "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)", "check", "--fix"
    )
    assert done.returncode == -9
    assert folder.read("k.py") == BAD
    assert folder.found() == ["k.py:2:PAL101"]


def test_a_patch_for_files_outside_the_working_folder_counts_from_the_top(tmp_path):
    folder = Folder(tmp_path, {"src/k.py": BAD, "docs/k.py": BAD})
    assert folder.run("fix", cwd="docs").stdout.startswith("--- a/k.py\n")
    result = folder.run("fix", "../src", cwd="docs")
    assert result.stdout.startswith("--- a/src/k.py\n")
    assert f"the patch applies in {tmp_path}" in result.stderr


def test_a_hard_link_is_not_broken(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    (tmp_path / "twin.txt").hardlink_to(tmp_path / "k.py")
    result = folder.run("fix", "--apply")
    assert result.exit_code == 2 and "another hard link" in result.stderr
    assert (tmp_path / "k.py").samefile(tmp_path / "twin.txt") and folder.read("k.py") == BAD


def test_mixed_line_ends_in_a_cell_stay_as_they_are(tmp_path):
    shape, index_map = "(8,\r\n 128)", "lambda i: (i,\n 0)"
    before, after = (
        notebook(f"{HEADER[:-1]}\r\na = 1\rpl.BlockSpec({first}, {second})\n")
        for first, second in [(index_map, shape), (shape, index_map)]
    )
    folder = Folder(tmp_path, {"k.ipynb": before})
    folder.run("fix", "--apply")
    assert folder.read("k.ipynb") == after


def test_check_and_fix_count_alike(tmp_path):
    folder = Folder(tmp_path, {"k.py": f"{HEADER}pl.BlockSpec(lambda i: (i / 2, 0), (8, 128))\n"})
    assert "1 fixable" in folder.run("check").stdout
    assert "Would fix 1 finding " in folder.run("fix").stderr
    assert "Fixed 1 finding " in folder.run("fix", "--apply").stdout
    assert folder.read("k.py") == f"{HEADER}pl.BlockSpec((8, 128), lambda i: (i // 2, 0))\n"
