import json
import os

import pytest
from sarif_pydantic import Sarif

from pallint.findings import Edit, Finding, Fix, Place, Position, Related, Span
from pallint.report import render
from pallint.source.loading import Documents

TEXT = "def f(i):\n\ts = '世界'; return (i / STEP, 0)\n\n\n\nspec = g(\n    f,\n)\n"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def span(row, column, end_row, end_column):
    return Span(Position(row, column), Position(end_row, end_column))


def rendered(output_format, name="k.py", text=TEXT, color=False, **changes):
    here, other = os.path.abspath(name), os.path.abspath("sizes.py")
    related = (
        Related("the spec", Place(here, span(6, 8, 8, 2))),
        Related("a float", Place(other, span(1, 8, 1, 11))),
    )
    fix = Fix("safe", "Use `//`", (Edit(span(2, 22, 2, 23), "//"),))
    facts = ("PAL101", "index-map-non-integer", "error", "traced", "not an integer", "Divide.")
    finding = Finding(*facts, Place(here, span(2, 20, 2, 28)), related, fix)._replace(**changes)
    documents = Documents({here: text.encode(), other: b"STEP = 2.0\n"})
    return render([finding], output_format, documents, color=color)


def test_full_shows_the_code_the_related_places_and_the_fix():
    assert rendered("full") == (
        "error[PAL101] index-map-non-integer: not an integer\n"
        " --> k.py:2:20\n"
        "  |\n"
        "1 | def f(i):\n"
        "2 |     s = '世界'; return (i / STEP, 0)\n"
        "  |                         ^^^^^^^^\n"
        "...\n"
        "6 | spec = g(\n"
        "  |        -- the spec\n"
        "  |\n"
        " ::: sizes.py:1:8\n"
        "  |\n"
        "1 | STEP = 2.0\n"
        "  |        --- a float\n"
        "  |\n"
        "  = note: found by tracing\n"
        "  = help: Divide.\n"
        "  = fix: Use `//`\n"
        "2 -     s = '世界'; return (i / STEP, 0)\n"
        "2 +     s = '世界'; return (i // STEP, 0)\n"
        "\n"
    )


def test_full_shows_a_very_long_line_around_the_finding():
    place = Place(os.path.abspath("k.py"), span(1, 5001, 1, 5005))
    text = "x" * 5000 + "HERE" + "x" * 5000
    code, marks = rendered("full", text=text, place=place, related=(), fix=None).split("\n")[3:5]
    assert len(code) < 200
    assert code.index("HERE") == marks.index("^^^^")


def test_concise_keeps_a_finding_on_one_line():
    line = "k.py:2:20: error[PAL101] index-map-non-integer: one two\n"
    assert rendered("concise", message="one\n  two") == line


@pytest.mark.parametrize("output_format", ["full", "concise", "github"])
@pytest.mark.parametrize("color", [False, True])
def test_users_text_stays_text(output_format, color):
    hostile = "[bold]:smile:[/]\x1b]0;title\x07\x9b\u202e"
    text = TEXT.replace("\n", f"  # {hostile}\n")
    report = rendered(
        output_format, f"{hostile}\n.py".replace("/", ""), text, color, message=hostile
    )
    assert r"[bold]:smile:[/]\x1b]0;title\x07\x9b\u202e" in report
    assert not any(control in report for control in ("\x1b]", "\x07", "\x9b", "\u202e", "\n.py"))


def test_github_escapes_properties_and_messages():
    report = rendered("github", "a,b::c\n.py", message="100%\n::error::x", related=())
    assert report == (
        "::error title=pallint (PAL101 index-map-non-integer),file=a%2Cb%3A%3Ac%0A.py,"
        "line=2,endLine=2,col=20,endColumn=28"
        "::a,b::c\\n.py:2:20: PAL101 100%25%0A::error::x%0Ahelp: Divide.\n"
    )


def test_github_names_files_from_the_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    report = rendered("github", severity="note")
    assert report.startswith("::notice ") and f"file={tmp_path.name}/k.py," in report


def test_sarif_is_valid_and_carries_help_related_places_and_fixes():
    report = rendered("sarif", "é k.py")
    assert Sarif.model_validate_json(report).version == "2.1.0"
    [run] = json.loads(report)["runs"]
    [result], [described] = run["results"], run["tool"]["driver"]["rules"]
    assert result["ruleId"] == described["id"] == "PAL101"
    assert "## Remedy" in described["help"]["markdown"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "%C3%A9%20k.py", "uriBaseId": "SRCROOT"},
        "region": {"startLine": 2, "startColumn": 20, "endLine": 2, "endColumn": 28},
    }
    assert [each["message"]["text"] for each in result["relatedLocations"]] == [
        "the spec",
        "a float",
    ]
    [replacement] = result["fixes"][0]["artifactChanges"][0]["replacements"]
    assert replacement["insertedContent"] == {"text": "//"}


def test_sarif_links_related_places_doubles_braces_and_sees_through_links(tmp_path, monkeypatch):
    (tmp_path / "real/.git").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path / "link")
    place = Place(str(tmp_path / "link/k.py"), Span(Position(1, 1), Position(1, 2)))
    related = (Related("`x[0]` is set here", place),)
    found = Finding(
        "PAL101", "index-map-non-integer", "error", "static", "a {}", "", place, related
    )
    [result] = json.loads(render([found], "sarif", Documents()))["runs"][0]["results"]
    assert result["message"]["text"] == "a {{}}\n[`x\\[0\\]` is set here](1)"
    assert result["relatedLocations"][0]["id"] == 1
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "k.py"
