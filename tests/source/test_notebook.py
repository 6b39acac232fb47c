import json

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pallint.catalog.rules import rule
from pallint.findings import Edit, Fix, Position, Span
from pallint.source.loading import load_document
from pallint.source.text import SourceError
from tests.command_line import BAD_LINE, HEADER, Folder, notebook

CELLS = ["md:# Café 1/2", f"!pip install jax\n{HEADER}", "%%bash\nls (", f"%%time\n# é\n{BAD_LINE}"]
SAVED_AS = {
    "jupyter": notebook(*CELLS),
    "ascii": notebook(*CELLS, indent=2, ensure_ascii=True),
    "one line": notebook(*CELLS, indent=None, separators=(",", ":")).rstrip(),
    "windows": "\ufeff" + notebook(*CELLS).replace("\n", "\r\n"),
}


def test_names_flow_across_cells_and_findings_name_theirs(tmp_path):
    folder = Folder(tmp_path, {"k.ipynb": notebook(*CELLS)})
    [finding] = folder.findings()
    assert (finding["cell"], finding["location"]) == (4, {"row": 3, "column": 42})
    assert finding["fix"]["edits"][0]["location"]["row"] == 3
    report = folder.run("check").stdout
    assert "k.ipynb:cell 4:3:42" in report and f"3 | {BAD_LINE}" in report


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_fix_changes_nothing_but_its_line(tmp_path, style):
    folder = Folder(tmp_path, {"k.ipynb": SAVED_AS[style]})
    assert folder.run("fix", "--apply").exit_code == 0
    fixed = folder.read("k.ipynb")
    assert fixed == SAVED_AS[style].replace("i / 2", "i // 2")
    nbformat.validate(nbformat.reads(fixed.lstrip("\ufeff"), as_version=4))


def test_a_suppression_holds_for_its_own_cell(tmp_path):
    folder = Folder(
        tmp_path, {"k.ipynb": notebook(HEADER, BAD_LINE + "  # pallint: ignore[PAL101]", BAD_LINE)}
    )
    assert [finding["cell"] for finding in folder.findings()] == [3]
    assert folder.run("check", "--add-ignore").exit_code == 0


def test_a_syntax_error_names_its_cell_and_an_indented_cell_is_none(tmp_path):
    folder = Folder(tmp_path, {"k.ipynb": notebook(HEADER, "  y = 1", "x = 1\ndef f(:", "z = 1")})
    assert [(f["code"], f["cell"], f["location"]["row"]) for f in folder.findings()] == [
        ("PAL001", 3, 2)
    ]


def test_an_import_that_a_fix_needs_goes_to_the_top_of_its_cell():
    document = load_document("k.ipynb", notebook("import a", "%%time\nx = 1").encode())
    after_import, one = Position(3, 1), Span(Position(5, 5), Position(5, 6))
    edits = Edit(Span(after_import, after_import), "import b\n"), Edit(one, "b.one")
    found = rule("syntax-error").finding(document.source.place(one), "", fix=Fix("safe", "", edits))
    top = Position(2, 1)
    assert document.localize(found).fix.edits == (
        Edit(Span(top, top), "import b\n"),
        Edit(Span(Position(2, 5), Position(2, 6)), "b.one"),
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (notebook(*CELLS)[:-30], "line"),
        ("text", "Expecting value"),
        ('{"worksheets": []}', "no list of `cells`"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 needs"),
        ("[" * 100_000, "recursion"),
    ],
    ids=range(5),
)
def test_a_corrupt_notebook_is_a_finding_with_the_cause(tmp_path, content, cause):
    [finding] = Folder(tmp_path, {"k.ipynb": content}).findings()
    assert finding["code"] == "PAL001"
    assert "not a valid notebook" in finding["message"] and cause in finding["message"]


def test_an_emoji_cut_in_half_is_a_syntax_error(tmp_path):
    text = notebook(HEADER, "x = '\ud83d'", ensure_ascii=True)
    [finding] = Folder(tmp_path, {"k.ipynb": text}).findings()
    assert (finding["code"], finding["cell"]) == ("PAL001", 2)


def test_an_added_import_goes_below_the_future_imports(tmp_path):
    future = "from __future__ import (\n    annotations,\n)\n"
    cells = "from jax.experimental.pallas import tpu as pltpu", f"{future}pltpu.delay(1)"
    folder = Folder(tmp_path, {"k.ipynb": notebook(*cells)})
    assert folder.run("fix", "--apply", "--jax-version", "0.12.1").exit_code == 0
    fixed = load_document(str(tmp_path / "k.ipynb")).cells[2].text
    assert fixed == f"{future}from jax.experimental import pallas as pl\npl.delay(1)"


def test_a_notebook_in_another_language_is_left_alone(tmp_path):
    document = json.loads(notebook("x <- c(1"))
    document["metadata"] = {"kernelspec": {"language": "R"}}
    assert Folder(tmp_path, {"k.ipynb": json.dumps(document)}).found("k.ipynb") == []


PIECES = [*"%!?()'\"\\\n\r é😀\ud800#=x,", "%%", "%time ", '"""', "\r\n", "ls "]
TEXT = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
FUZZ = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@FUZZ
@given(st.lists(TEXT, min_size=1, max_size=3), TEXT)
def test_any_cells_keep_their_rows_and_can_be_rewritten(cells, replacement):
    data = notebook(*cells, ensure_ascii=True).encode()
    document = load_document("k.ipynb", data)
    for number, cell in document.cells.items():
        assert len(document.python_cells[number].line_starts) == len(cell.line_starts)
    assert document.rewritten({1: cells[0]}) == data
    rewritten = load_document("k.ipynb", document.rewritten({1: replacement}))
    assert [cell.text for cell in rewritten.cells.values()] == [replacement, *cells[1:]]


KEYS = st.sampled_from(["cells", "cell_type", "source", "metadata", "kernelspec", "language"])
JSON = st.recursive(
    st.sampled_from([None, 1, "code", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@FUZZ
@given(JSON, JSON)
def test_any_json_is_a_notebook_or_a_clear_error(cell, metadata):
    data = json.dumps({"cells": [cell], "metadata": metadata}).encode()
    try:
        assert set(load_document("k.ipynb", data).cells) <= {1}
    except SourceError as error:
        assert "cell 1 needs" in error.message
