import json
import sys

import pytest

from tests.command_line import BAD, BAD_LINE, GOOD, HEADER, Folder, clean_environment

NAME = "pallint-baseline.json"


def test_only_new_findings_fail_however_the_old_ones_move(tmp_path):
    folder = Folder(tmp_path, {"src/k.py": BAD})
    assert folder.run("check", "--write-baseline").exit_code == 0
    assert json.loads(folder.read(NAME))["version"] == 1
    folder.write(
        "src/k.py", f"{HEADER}\nif True:\n    {BAD_LINE.replace('lambda', chr(10) + 'lambda')}\n"
    )
    assert folder.found() == folder.found(cwd="src") == []
    assert "The baseline hides 1 finding." in folder.run("check").stdout
    assert folder.found("--no-baseline") == ["src/k.py:5:PAL101"]
    folder.write("src/k.py", f"{HEADER}new_{BAD_LINE}\n{BAD_LINE}\n")
    assert folder.found() == ["src/k.py:2:PAL101"]


def test_writing_for_some_files_keeps_the_entries_of_the_others(tmp_path):
    folder = Folder(tmp_path, {"a.py": BAD, "b.py": BAD})
    folder.run("check", "--write-baseline", "--baseline", "ci/old.json")
    folder.write("a.py", GOOD)
    folder.run("check", "a.py", "--write-baseline", "--baseline", "ci/old.json")
    assert [each["file"] for each in json.loads(folder.read("ci/old.json"))["findings"]] == [
        "../b.py"
    ]


def test_entries_of_rules_that_are_off_are_kept(tmp_path):
    folder = Folder(tmp_path, {"k.py": BAD})
    folder.run("check", "--write-baseline")
    folder.run("check", "--select", "PAL5", "--write-baseline")
    assert folder.found() == []


def test_an_unchecked_file_is_never_accepted(tmp_path):
    assert Folder(tmp_path, {"k.py": HEADER + "("}).run("check", "--write-baseline").exit_code == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ("[]", "no `version`"),
        ('{"version": 2}', "it has version 2"),
        ('{"version": 1}', "no list of `findings`"),
        ('{"version": 1, "findings": [{"file": 1}]}', "entry 1 needs"),
        (b"\xff\xff\xff", "can't decode"),
    ],
)
def test_a_corrupt_baseline_is_named_with_the_cause(tmp_path, content, cause):
    result = Folder(tmp_path, {"k.py": BAD, NAME: content}).run("check")
    assert result.exit_code == 2
    assert NAME in result.stderr and cause in result.stderr


ROWS = """\
import jax
from jax.experimental import pallas as pl

def kernel(x_ref, o_ref):
    o_ref[...] = x_ref[...] * 2

# pallint: trace f32[40,128]
def double(x):
    spec = pl.BlockSpec((16, 128), lambda i: (i, 0))
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    grid = (x.shape[0] // 16,)
    return pl.pallas_call(kernel, out, grid=grid, in_specs=[spec], out_specs=spec)(x)
"""
CALL = "import jax, rows\ndef test_it():\n    rows.double(jax.numpy.ones(({}, 128)))\n"
FLAGGED_BY_READING = f"{HEADER}SIZE = 1.5\npl.CostEstimate(SIZE, 0, 0)\n"


def entries(folder):
    listed = json.loads(folder.read(NAME))["findings"]
    return [(each["rule"], *each["found_by"]) for each in listed]


def test_a_traced_entry_stays_until_tracing_shows_it_mended(tmp_path):
    folder = Folder(tmp_path, {"rows.py": ROWS})
    assert folder.run("check", "--trace", "--write-baseline").exit_code == 0
    accepted = [("grid-coverage", "check --trace")]
    assert entries(folder) == accepted
    states = [(ROWS,), ("(",), (f"{ROWS}(",), (f"import absent\n{ROWS}", "--trace")]
    for text, *options in states:
        folder.write("rows.py", text)
        folder.run("check", *options, "--write-baseline")
        assert [each for each in entries(folder) if each[0] != "launch-not-reached"] == accepted
    folder.write("rows.py", ROWS.replace("40", "48"))
    folder.run("check", "--trace", "--write-baseline")
    assert entries(folder) == []


def test_run_and_the_plugin_write_a_baseline_and_keep_each_others_entries(tmp_path):
    files = {"rows.py": ROWS, "test_rows.py": CALL.format(48)}
    folder = Folder(tmp_path, files | {"main.py": CALL.format(40) + "test_it()\n"})
    assert folder.run("run", "--write-baseline", "main.py").exit_code == 0
    plugin = [sys.executable, "-B", "-m", "pytest", "-p", "pallint.pytest_plugin"]
    options = {"command": plugin, "env": clean_environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")}
    assert "Wrote 1 finding" in folder.spawn("--pallint-write-baseline", **options).stdout
    assert entries(folder) == [("grid-coverage", "run main.py")]
    folder.write("test_rows.py", CALL.format(56))
    written = folder.spawn("--pallint-write-baseline", **options)
    assert written.returncode == 0 and "The baseline hides 1 finding." in written.stdout
    [(_, first, second)] = entries(folder)
    assert (first.split()[0], second) == ("pytest", "run main.py")


def test_a_comment_for_a_traced_finding_is_not_called_unused(tmp_path):
    folder = Folder(tmp_path, {"rows.py": ROWS})
    assert folder.run("check", "--trace", "--add-ignore").exit_code == 0
    assert "ignore[grid-coverage" in folder.read("rows.py") and folder.found() == []


def test_only_the_check_that_made_an_entry_drops_it(tmp_path):
    folder = Folder(tmp_path, {"k.py": FLAGGED_BY_READING})
    folder.run("check", "--chip", "v6e", "--write-baseline")
    folder.write("k.py", FLAGGED_BY_READING.replace("1.5", "1"))
    folder.run("check", "--write-baseline")
    assert entries(folder) == [("non-integer-size", "check --chip v6e")]
    folder.run("check", "--chip", "v6e", "--write-baseline")
    assert entries(folder) == []


def test_an_entry_of_an_old_release_stays_while_its_code_does(tmp_path):
    entry = {"file": "k.py", "rule": "grid-coverage", "code": "(8,128)", "line": "?", "count": 1}
    folder = Folder(tmp_path, {"k.py": GOOD, NAME: json.dumps({"version": 1, "findings": [entry]})})
    folder.run("check", "--write-baseline")
    assert entries(folder) == [("grid-coverage",)]
    folder.write("k.py", HEADER)
    folder.run("check", "--write-baseline")
    assert entries(folder) == []


def test_a_member_uses_the_baseline_of_its_repository(tmp_path):
    folder = Folder(tmp_path, {"member/pyproject.toml": "", "member/k.py": BAD, "other.py": BAD})
    folder.run("check", "--write-baseline")
    assert folder.found(cwd="member") == []
    folder.run("check", "--write-baseline", cwd="member")
    assert len(entries(folder)) == 2 and not (tmp_path / "member" / NAME).exists()
