"""What hid a finding in pallint 0.1.0 still hides it, and hides nothing more.

That release wrote `released/` with `--add-ignore` and `--write-baseline`. Do not write it again.
"""

import json
import os
import re
from functools import partial
from pathlib import Path

import pytest

from pallint.catalog.rules import all_rules, rule
from pallint.findings import Place, Position, Related, Span
from pallint.lint.baseline import without_baseline
from pallint.lint.sifting import sift
from pallint.project.project import Project
from pallint.source.loading import Documents
from tests.command_line import Folder

RELEASED = Path(__file__).parent / "released"
COMMENTED = (RELEASED / "commented.py").read_text()
PLAIN = re.sub(r" *# pallint: ignore.*", "", COMMENTED)
RESHAPE, SIDE_EFFECT, RACE, ALIGNMENT = 11, 21, 30, 42  # the first two were `kernel-rejected`
SETTINGS = """
[tool.pallint]
target = "tpu"
per-file-ignores."by_name.py" = ["kernel-rejected", "dma-unpaired"]
per-file-ignores."by_code.py" = ["{code}", "PAL509"]
per-file-ignores."by_prefix.py" = ["PAL0", "PAL5"]
overrides = [
  {{ paths = ["old_selected.py"], select = ["kernel-rejected", "dma-unpaired"] }},
  {{ paths = ["new_selected.py"], select = ["invalid-ref-view"] }},
]
""".format(code=rule("kernel-rejected").code)
ROWS_LEFT = {
    "commented.py": [],
    "accepted.py": [],
    "whole_file.py": [RACE, ALIGNMENT],
    "wrong_comments.py": [RACE],  # on its line, the vague name hides any error of JAX's,
    "by_name.py": [ALIGNMENT],
    "by_code.py": [ALIGNMENT],
    "by_prefix.py": [ALIGNMENT],
    "old_selected.py": [RESHAPE, SIDE_EFFECT, RACE],
    "new_selected.py": [RESHAPE],
}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    files = dict.fromkeys(ROWS_LEFT, PLAIN) | {
        "commented.py": COMMENTED,
        "whole_file.py": PLAIN + "# pallint: ignore-file[kernel-rejected]\n",
        "wrong_comments.py": re.sub(r"ignore\[.*\]", "ignore[kernel-rejected]", COMMENTED),
        "pallint-baseline.json": (RELEASED / "pallint-baseline.json").read_bytes(),
        "pyproject.toml": SETTINGS,
    }
    return Folder(tmp_path_factory.mktemp("released"), files).findings("--trace")


@pytest.mark.parametrize("name", ROWS_LEFT)
def test_the_old_names_reach_as_far_as_they_did(findings, name):
    here = [each for each in findings if os.path.basename(each["filename"]) == name]
    assert [each["location"]["row"] for each in here] == ROWS_LEFT[name]
    assert "kernel-rejected" not in [each["name"] for each in here]


def test_reading_alone_heeds_the_old_names_too(tmp_path):
    folder = Folder(tmp_path, {"k.py": PLAIN})
    assert folder.found("--select", "kernel-rejected") == [f"k.py:{SIDE_EFFECT}:PAL216"]
    assert folder.found("--ignore", "kernel-rejected,PAL5") == []


def test_every_former_name_is_a_rule():
    former = {
        name for each in all_rules() for part in (each, *each.causes) for name in part.formerly
    }
    assert former and former <= {each.name for each in all_rules()}


def test_a_finding_answers_only_to_a_former_rule_of_its_backend():
    race = rule("data-race")._replace(formerly=("dma-unpaired",))
    finding = partial(race.finding, on_row("k.py", 1), "")
    assert finding(backend="tpu").formerly == ("dma-unpaired",)
    assert finding(backend="mosaic-gpu").formerly == ()


def on_row(path, row):
    return Place(str(path), Span(Position(row, 1), Position(row, 2)))


def moved(path, row, evidence="traced"):
    """A finding that once stood on the first row."""
    related = (Related("the launch", on_row(path, 1)),)
    return rule("grid-coverage").finding(on_row(path, row), "", evidence=evidence, related=related)


def test_a_comment_follows_one_traced_finding_to_another_end(tmp_path):
    path = Folder(tmp_path).write("k.py", "a  # pallint: ignore[grid-coverage]\nb\nc\n")

    def rows_left(*findings):
        return [each.place.span.start.row for each in sift(Project(), findings, {}, [str(path)])]

    assert rows_left(moved(path, 2), moved(path, 3)) == [3]
    assert rows_left(moved(path, 2), moved(path, 1)) == [2]
    assert rows_left(moved(path, 2, "static")) == [2]


def test_a_baseline_entry_follows_one_finding_to_another_end(tmp_path):
    entry = {"file": "k.py", "rule": "grid-coverage", "code": "a", "line": "a", "count": 1}
    folder = Folder(tmp_path, {"k.py": "a\nb\nc\n"})
    baseline = str(folder.write("old.json", json.dumps({"version": 1, "findings": [entry]})))
    first, second, third = (moved(tmp_path / "k.py", row) for row in (1, 2, 3))
    assert without_baseline([second, third], baseline, Documents()) == [third]
    assert without_baseline([second, first], baseline, Documents()) == [second]
