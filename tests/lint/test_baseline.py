import json

import pytest

from tests.command_line import BAD, BAD_LINE, GOOD, HEADER, Folder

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
