import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pallint.catalog.rules import rule
from pallint.findings import Place, Position, Span
from pallint.lint.sifting import sift
from pallint.lint.stale import invalid_findings, unused_findings
from pallint.lint.suppressions import find_suppressions
from pallint.project.project import Project
from pallint.source.document import Document
from pallint.source.text import Source
from tests.command_line import BAD, BAD_LINE, GOOD, HEADER, Folder

IGNORE = "# pallint: ignore[PAL101]"
SPEC = BAD_LINE.removeprefix("spec = ")


@pytest.mark.parametrize(
    "code",
    [
        f"{BAD_LINE}  {IGNORE}",
        f"{BAD_LINE}  #pallint:ignore[ syntax-error , index-map-non-integer, PAL009] known",
        f"{BAD_LINE}  # noqa: E501  # pallint: ignore[pal1]",
        f"{IGNORE} a reason\n# that goes on\n{BAD_LINE}",
        f"{IGNORE}\nspecs = [\n  {SPEC},\n]",
        f"specs = [  {IGNORE}\n  {SPEC},\n]",
        f"specs = [\n  {SPEC},\n]  {IGNORE}",
        f"spec = pl.BlockSpec((8,), lambda i: (i /\n  2,))  {IGNORE}",
        f"specs = {SPEC}, \\\n  None  {IGNORE}",
        f"{BAD_LINE}\n# pallint: ignore-file[PAL101]",
    ],
)
def test_a_comment_hides_the_finding(tmp_path, code):
    assert Folder(tmp_path, {"k.py": f"{HEADER}{code}\n"}).found() == []


@pytest.mark.parametrize(
    ("code", "row"),
    [
        (f"{BAD_LINE}; text = '{IGNORE}'", 2),
        (f'"""\n# pallint: ignore-file[PAL101]\n"""\n{BAD_LINE}', 5),
        (f"{BAD_LINE}  # pallint: ignore[PAL102]", 2),
        (f"{BAD_LINE}  {IGNORE}\n{BAD_LINE}", 3),
        (f"specs = [{SPEC},  {IGNORE}\n  {SPEC}]", 3),
        (f"specs = [{SPEC},\n  {SPEC}]  {IGNORE}", 2),
        (f"def f():  {IGNORE}\n  return {SPEC}", 3),
        (f"{BAD_LINE}\n{IGNORE}", 2),
    ],
)
def test_a_comment_reaches_no_further(tmp_path, code, row):
    folder = Folder(tmp_path, {"k.py": f"{HEADER}{code}\n"})
    assert folder.found("--select", "PAL101") == [f"k.py:{row}:PAL101"]


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("ignore[index-map-noninteger]", "did you mean `index-map-non-integer`?"),
        ("ignore[PAL998]", "there is no rule `PAL998`"),
        ("ignore", "this names no rule"),
        ("ignore[PAL101", "this names no rule"),
        ("ingore[PAL101]", "did you mean `ignore`?"),
        ("disable=PAL101", "`disable` is not a pallint directive"),
    ],
)
def test_a_misspelt_comment_is_reported_and_hides_nothing(tmp_path, comment, message):
    folder = Folder(tmp_path, {"k.py": f"{HEADER}{BAD_LINE}  # pallint: {comment}\n"})
    original, invalid = folder.findings()
    assert (original["code"], invalid["code"]) == ("PAL101", "PAL010")
    assert message in invalid["message"]


def test_entries_and_prose_are_not_suppressions(tmp_path):
    text = f"{GOOD}# pallint: trace f32[8]\n# pallint: this is why\n"
    assert Folder(tmp_path, {"k.py": text}).found() == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"x = 1  {IGNORE} why\n", "x = 1\n"),
        (f"{IGNORE}\nx = 1\n", "x = 1\n"),
        (f"x = 1  {IGNORE}  # noqa\n", "x = 1  # noqa\n"),
        (f"x = 1  # noqa  {IGNORE}\n", "x = 1  # noqa\n"),
        (f"{BAD_LINE}  # pallint: ignore[PAL004, PAL101] why\n", f"{BAD_LINE}  {IGNORE} why\n"),
    ],
)
def test_an_unused_suppression_is_removed(tmp_path, before, after):
    folder = Folder(tmp_path, {"k.py": HEADER + before})
    assert folder.found() == ["k.py:2:PAL009"]
    folder.run("fix", "--apply", "--unsafe")
    assert folder.read("k.py") == HEADER + after


def test_a_suppression_is_not_unused_if_its_rule_did_not_run(tmp_path):
    files = {"off.py": f"{GOOD}x = 1  {IGNORE}\n", "broken.py": f"{HEADER}x = 1  {IGNORE}\n("}
    folder = Folder(tmp_path, files | {"deep.py": f"{GOOD}# pallint: ignore-file[PAL002]\n"})
    assert folder.found("off.py", "--ignore", "PAL101") == []
    assert folder.found("deep.py") == []
    assert folder.found("broken.py") == ["broken.py:3:PAL001"]


def test_add_ignore_writes_comments_that_hide_every_finding(tmp_path):
    lines = [f"{BAD_LINE}  # note", f"pair = {SPEC}, \\", "  None", f"{BAD_LINE}; '''", "'''"]
    lines.append(f"{BAD_LINE}  # pallint: ignore[PAL002] why")
    folder = Folder(tmp_path, {"k.py": "\r\n".join([HEADER.strip(), *lines, ""])})
    assert folder.run("check", "--add-ignore").exit_code == 0
    for index in (0, 2, 4):
        lines[index] += "  # pallint: ignore[index-map-non-integer]"
    lines[5] = lines[5].replace("PAL002", "PAL002, index-map-non-integer")
    assert folder.read("k.py") == "\r\n".join([HEADER.strip(), *lines, ""])


def test_a_finding_in_an_imported_module_obeys_that_modules_comments_and_exclusion(tmp_path):
    user = f"{HEADER}from maps import half\nspec = pl.BlockSpec((8,), half)\n"
    helper = "def half(i):\n    return (i / 2,)"
    folder = Folder(tmp_path, {"a.py": user, "b.py": user, "maps.py": helper + "\n", "k.py": BAD})
    assert folder.found("a.py", "b.py") == ["maps.py:2:PAL101"]
    assert folder.found("a.py", "--exclude", "maps.py") == []
    assert folder.run("fix", "a.py").stdout == ""
    assert "+    return (i // 2,)" in folder.run("fix", "a.py", "maps.py").stdout
    folder.write("maps.py", f"{helper}  {IGNORE}\n")
    assert folder.found("a.py") == folder.found("a.py", "maps.py") == []


PIECES = ["# pallint:", " ignore", "-file", "[", "]", "PAL101", ",", "x", "(", ")", "#", "'", '"""']
PIECES += ["\n", "\r", "\r\n", "\\", "\t", "\f", " ", "😀", "\0", "f'{", "\u2028"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_any_text_gives_suppressions_that_point_at_their_own_words(text):
    source = Source("k.py", text)
    for suppression in find_suppressions(Document(source)):
        assert source.slice(suppression.span).startswith("#")
        for selector in (suppression.verb, *suppression.selectors):
            assert source.slice(selector.span) == selector.text
        stale = [
            *invalid_findings("k.py", suppression),
            *unused_findings("k.py", suppression, (), ()),
        ]
        assert all(finding.place.span.start.row == suppression.span.start.row for finding in stale)


def test_the_same_mistake_twice_on_a_line_is_one_finding(tmp_path):
    def found(column, message):
        span = Span(Position(1, column), Position(1, column + 1))
        return rule("grid-coverage").finding(Place(str(tmp_path / "k.py"), span), message)

    given = [found(1, "`a` ends at 8"), found(3, "`b` ends at 16"), found(5, "`c` is skipped")]
    twice, other = sift(Project(), given, {}, [str(tmp_path / "k.py")])
    assert (twice.places, other) == ([given[0].place, given[1].place], given[2])
