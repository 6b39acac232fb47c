import json
import os
import signal
import subprocess
import sys

import jsonschema
import pytest

import pallint
from tests.command_line import BAD, COMMAND, GOOD, HEADER, Folder, clean_environment


def test_json_holds_the_finding_its_place_and_its_fix(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    result = folder.run("check", "--output-format", "json")
    [finding] = json.loads(result.stdout)
    assert result.exit_code == 1
    assert (finding["code"], finding["name"]) == ("PAL101", "index-map-non-integer")
    assert finding["filename"] == str(tmp_path / "k.py")
    assert finding["location"] == {"row": 2, "column": 42}
    assert finding["end_location"] == {"row": 2, "column": 47}
    assert finding["fix"]["applicability"] == "safe"
    jsonschema.validate([finding], json.loads(folder.run("schema", "output").stdout))


def test_a_clean_project_and_an_empty_one_pass(tmp_path):
    folder = Folder(tmp_path)
    assert folder.run("check").exit_code == 0
    folder.write("k.py", GOOD)
    result = folder.run("check")
    assert (result.exit_code, result.output) == (0, "All checks passed!\n")
    assert folder.findings() == []


def test_notes_and_exit_zero_do_not_fail_the_check(tmp_path):
    folder = Folder(tmp_path, {"note.py": GOOD + "x = 1  # pallint: ignore[PAL101]\n", "k.py": BAD})
    assert folder.found("note.py") == ["note.py:3:PAL009"]
    assert folder.run("check", "note.py").exit_code == 0
    assert folder.run("check", "--exit-zero").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "missing.py"], "missing.py does not exist"),
        (["check", "--select", "index-map-non-intger"], "did you mean `index-map-non-integer`"),
        (["check", "--select", ""], "--select names no rule"),
        (["check", "--ignore", "PAL99"], "unknown rule `PAL99`"),
        (["check", "--jax-version", "new"], "'new' is not a JAX version"),
        (["check", "--config", "none.toml"], "none.toml"),
        (["check", "--config", "a.toml", "--isolated"], "cannot be used together"),
        (["check", "--fix", "--add-ignore"], "cannot be used together"),
        (["check", "--watch", "--write-baseline"], "--watch cannot be used with"),
        (["check", "--statistics", "--output-format", "sarif"], "no sarif format"),
        (["check", "--chip", "v9"], "v9"),
        (["check", "-", "k.py"], "cannot be mixed"),
        (["check", "--trace", "-"], "cannot read standard input"),
        (["check", "--output-file", "k.py/report"], "cannot write k.py/report"),
        (["run", "missing.py"], "missing.py does not exist"),
        (["explain", "PAL999"], "unknown rule `PAL999`"),
        (["explain", "the cat sat on the mat"], "no rule explains"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(tmp_path, arguments, cause):
    result = Folder(tmp_path, {"k.py": BAD}).run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_jax_version_that_pallint_does_not_know_gets_a_warning(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    assert "knows jax 0.4.35 to" in folder.run("check", "--jax-version", "0.3.1").stderr
    assert "knows jax" not in folder.run("check", "--jax-version", "0.4.35").stderr


def test_an_unreadable_file_is_a_finding_and_the_rest_are_checked(tmp_path):
    files = {"a.py": HEADER + "def f(:\n", "b.py": HEADER.encode() + b"# \xe9\n", "k.py": BAD}
    folder = Folder(tmp_path, files)
    expected = ["a.py:2:PAL001", "b.py:2:PAL001", "k.py:2:PAL101"]
    assert folder.found() == folder.found("--select", "PAL1") == expected


def test_a_file_without_pallas_is_read_only_when_named(tmp_path):
    folder = Folder(tmp_path, {"other.py": "def f(:\n"})
    assert folder.found() == []
    assert folder.found("other.py") == folder.found(".", "other.py") == ["other.py:1:PAL001"]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + BAD.encode(),
        BAD.replace("\n", "\r\n").encode(),
        BAD.replace("\n", "\r").encode(),
        BAD.rstrip().encode(),
        BAD.replace("\n", "  # coding: latin-1\n", 1).encode(),
        BAD.replace("from", "lazy from").encode(),
        BAD.replace("\n", "  # \f \u2028\n", 1).encode(),
        (BAD + "type Pair[T = int] = tuple[T, T]\n").encode(),
    ],
)
def test_how_a_file_is_saved_changes_no_finding(tmp_path, data):
    folder = Folder(tmp_path, {"naïve kernel.py": data})
    assert [f["location"] for f in folder.findings()] == [{"row": 2, "column": 42}]


@pytest.mark.parametrize("comment", ["# -*- coding: utf-8-unix -*-", "# vim: fileencoding=latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_a_coding_comment_is_read_as_python_reads_it(tmp_path, comment, newline):
    text = f"{comment}\n{BAD}name = 'é'\n".replace("\n", newline)
    data = text.encode("latin-1" if "latin" in comment else "utf-8")
    assert Folder(tmp_path, {"k.py": data}).found() == ["k.py:3:PAL101"]


def test_sarif_paths_count_from_the_top_of_the_repository(tmp_path):
    folder = Folder(tmp_path, {"sub/pyproject.toml": "", "sub/k.py": BAD})
    [run] = json.loads(folder.run("check", "--output-format", "sarif", cwd="sub").stdout)["runs"]
    [location] = run["results"][0]["locations"]
    assert location["physicalLocation"]["artifactLocation"]["uri"] == "sub/k.py"
    assert run["originalUriBaseIds"]["SRCROOT"]["uri"] == f"{tmp_path.as_uri()}/"


def test_chips_are_taken_in_any_spelling_and_reported_in_one(tmp_path):
    shown = Folder(tmp_path).run("check", "--show-settings", "--chip", "TPU7x,H200", "--chip", "v4")
    assert 'chip = ["7x", "v4", "h200"]' in shown.stdout


def test_stdin_stands_for_the_named_file_and_takes_its_settings(tmp_path):
    settings = '[tool.pallint]\nper-file-ignores = {"old/*" = ["PAL1"]}\nexclude = ["gen"]\n'
    folder = Folder(tmp_path, {"k.py": GOOD, "pyproject.toml": settings})
    assert folder.found("-", "--stdin-filename", "k.py", input=BAD) == ["k.py:2:PAL101"]
    assert folder.found("--stdin-filename", "old/k.py", input=BAD) == []
    assert folder.found("--stdin-filename", "gen/k.py", "--force-exclude", input=BAD) == []
    assert "(i / 2, 0)" in folder.run("check", "-", input=BAD).stdout


def test_output_file_takes_the_report(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    result = folder.run("check", "--output-format", "json", "--output-file", "out/report.json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert len(json.loads(folder.read("out/report.json"))) == 1


def test_colour_is_for_terminals_and_yields_to_no_color(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    assert "\x1b" not in folder.run("check").stdout
    assert "\x1b[" in folder.run("check", env={"FORCE_COLOR": "1"}).stdout
    assert "\x1b" not in folder.run("check", env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout


def test_statistics_count_each_rule(tmp_path):
    folder = Folder(tmp_path, {"a.py": BAD, "b.py": BAD, "c.py": HEADER + "("})
    lines = folder.run("check", "--statistics", "--quiet").stdout.splitlines()
    assert lines == ["2\tPAL101\t[*] index-map-non-integer", "1\tPAL001\t[ ] syntax-error"]
    assert [row["count"] for row in folder.findings("--statistics")] == [2, 1]


def test_show_settings_says_where_the_jax_version_came_from(tmp_path):
    result = Folder(tmp_path, {"requirements.txt": "jax==0.6.2\n"}).run("check", "--show-settings")
    assert 'jax-version = "0.6.2"' in result.stdout
    assert f"pinned in {tmp_path / 'requirements.txt'}" in result.stdout


def test_explain_shows_a_page_a_list_or_the_rule_behind_an_error(tmp_path):
    folder = Folder(tmp_path)
    page = folder.run("explain", "pal101").stdout
    assert page.startswith("# index-map-non-integer (PAL101)") and "## Remedy" in page
    assert folder.run("explain", "index-map-non-integer").stdout == page
    assert "PAL001  syntax-error" in folder.run("explain").stdout
    error = "ValueError: Index map must return integer scalars. Output[0] has type float32[]."
    assert page in folder.run("explain", "-", input=error).stdout
    known = folder.run("explain", "--output-format", "json", "Only 2D copies implemented").stdout
    assert json.loads(known)[0]["cause"] == "rank-before-hopper"
    unknown = folder.run("explain", "KeyError: 'batch'")
    assert unknown.exit_code == 2 and "`pallint run SCRIPT` finds its line" in unknown.stderr
    assert "Remedy" in folder.run("explain", "PAL101", env={"FORCE_COLOR": "1"}).stdout


def test_version_help_and_completion(tmp_path):
    folder = Folder(tmp_path)
    assert folder.spawn("--version").stdout == f"pallint {pallint.__version__}\n"
    assert "inspect" in folder.run("--help").stdout
    assert "_PALLINT_COMPLETE=zsh_complete" in folder.run("completion", "zsh").stdout
    words = {"COMP_WORDS": "pallint check --select index-map-non-i", "COMP_CWORD": "3"}
    done = folder.spawn(env=clean_environment(_PALLINT_COMPLETE="bash_complete", **words))
    assert done.stdout == "plain,index-map-non-integer\n"


def test_reading_imports_neither_jax_nor_the_users_code(tmp_path):
    trap = "open('imported', 'w')\n"
    folder = Folder(tmp_path, {"k.py": trap + BAD, "jax.py": trap, "libcst.py": trap})
    done = folder.spawn("check", "--output-format", "concise", "k.py")
    assert done.stdout.startswith("k.py:3:42: error[PAL101] index-map-non-integer: ")
    assert not (tmp_path / "imported").exists()


def test_a_closed_pipe_is_harmless(tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    done = Folder(tmp_path, {"k.py": HEADER + "("}).spawn("check", stdout=write_end)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_the_output_is_an_error(tmp_path):
    with open("/dev/full", "w") as full:
        done = Folder(tmp_path).spawn("explain", stdout=full)
    assert done.returncode == 2
    assert done.stderr == "error: cannot write the output: No space left on device\n"


def test_watch_checks_again_after_a_change(tmp_path):
    folder = Folder(tmp_path, {"k.py": GOOD})
    command = [*COMMAND, "check", "--watch", "--output-format", "concise"]
    with subprocess.Popen(
        ["timeout", "60", *command], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as watcher:
        try:
            assert watcher.stdout.readline() == "All checks passed!\n"
            folder.write("k.py", BAD)
            assert any("PAL101" in line for line in watcher.stdout)
        finally:
            watcher.send_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    "command",
    [
        ("check", "-o", "other.py", "k.py"),
        ("check", "-o", "link.txt"),
        ("check", "-o", "script", "script"),
        ("fix", "--apply", "-o", "k.py"),
        ("run", "-o", "script", "script"),
        ("inspect", "-o", "other.py", "k.py"),
    ],
)
def test_the_output_never_takes_the_place_of_source(tmp_path, command):
    files = dict.fromkeys(["k.py", "other.py", "script"], BAD)
    folder = Folder(tmp_path, files)
    (tmp_path / "link.txt").symlink_to("k.py")
    result = folder.run(*command)
    assert result.exit_code == 2 and "is a source file" in result.stderr
    assert {name: folder.read(name) for name in files} == files


def test_no_file_is_no_pass(tmp_path):
    assert Folder(tmp_path).run("check").stdout == "No file was checked.\n"
