"""What a deeper check says of the launches that it has not checked in full."""

import json

import pytest

from pallint.report.summary import shortfall, summary_lines
from pallint.trace.options import LaunchCounts
from tests.command_line import GOOD, Folder

KERNEL = """\
import jax, jax.numpy as jnp
from jax.experimental import pallas as pl

def copy(x_ref, y_ref):
    y_ref[...] = x_ref[...]

def launch(x):
    return pl.pallas_call(copy, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
"""
CALLS = "for rows in (8, 16, 8, 24):\n    launch(jnp.ones((rows, 128)))\n"
UNREACHED = "".join(f"def unused{n}(x):\n    return pl.pallas_call(copy, x)(x)\n" for n in range(5))
CONCISE = ("--target", "tpu", "--output-format", "concise")


def test_a_site_counts_once_for_each_distinct_launch(tmp_path):
    done = Folder(tmp_path, {"k.py": KERNEL + CALLS}).run(
        "run", *CONCISE, "--fail-under", "100", "k.py"
    )
    assert done.stdout == "All checks passed!\n3 launches: 3 checked in full.\n"
    assert done.exit_code == 0


def test_unreached_launches_fold_unless_they_are_asked_for(tmp_path):
    folder = Folder(tmp_path, {"k.py": KERNEL + UNREACHED + CALLS})
    done = folder.run("run", *CONCISE, "--fail-under", "37.6", "k.py")
    fold, found, counts = done.stdout.splitlines()
    assert fold.startswith("5 launches in 1 file were not reached; `--extend-select launch-not")
    assert (found, counts) == ("Found 5 notes.", "8 launches: 3 checked in full, 5 not reached.")
    assert "37.5% of the launches were checked in full, and 37.6% must be" in done.stderr
    assert done.exit_code == 1
    asked = folder.run("run", *CONCISE, "--extend-select", "PAL007", "k.py")
    assert (asked.stdout.count("note[PAL007]"), asked.exit_code) == (5, 0)


def test_the_gate_names_a_launch_whose_arguments_were_guessed(tmp_path):
    options = ("--trace", "--fail-under", "1", "--output-format", "json")
    done = Folder(tmp_path, {"k.py": KERNEL}).run("check", *options)
    [note] = json.loads(done.stdout)
    assert (note["name"], note["location"]["row"], done.exit_code) == ("partial-check", 8, 1)
    assert "1 launch: 0 checked in full, 1 only lowered." in done.stderr


@pytest.mark.parametrize("command", ["check", "fix"])
def test_reading_alone_does_not_pass_the_gate(tmp_path, command):
    folder = Folder(tmp_path, {"k.py": GOOD})
    done = folder.run(command, "--fail-under", "1")
    assert (done.exit_code, "add --trace" in done.stderr) == (1, True)
    assert folder.run(command, "--fail-under", "0").exit_code == 0
    assert folder.run(command, "--fail-under", "101").exit_code == 2


@pytest.mark.parametrize("counts", [(), (9, 1), (9, 0, 1), (9, 0, 0, 1)], ids=str)
def test_nothing_has_passed_unless_each_launch_is_checked_in_full(counts):
    assert summary_lines([], LaunchCounts(*counts)) == ["Found nothing in what was checked."]
    assert shortfall(LaunchCounts(*counts), 90.1)
    assert (shortfall(LaunchCounts(*counts), 90) is None) == bool(counts)
