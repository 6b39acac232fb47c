import pytest

from pallint.catalog.rules import rule
from pallint.findings import Edit, Fix, Place, Position, Span
from pallint.fix.fixer import FileChange, Refusal, apply_fixes, plan_fixes
from pallint.fix.write import write_changes
from pallint.lint.jobs import FileResult, run_job
from pallint.lint.outcome import check_inputs
from pallint.project.discovery import Input
from pallint.project.project import Choices, Project
from tests.command_line import BAD, Folder


def edit(start, end, content):
    return Edit(Span(Position(1, start), Position(1, end)), content)


def fixing(*edits, filename="k.py"):
    place = Place(filename, edits[-1].span)
    return rule("index-map-non-integer").finding(place, "", fix=Fix("safe", "", edits))


def one_pass(data, *findings):
    return apply_fixes(FileChange("k.py", data, data), findings)


def in_process(jobs):
    return [run_job(job) for job in jobs]


def test_a_shared_edit_lands_once_with_the_files_line_ends():
    shared = edit(1, 1, "import m\n")
    change = one_pass(
        b"f(a, b)\r\n", fixing(shared, edit(3, 4, "m.a")), fixing(shared, edit(6, 7, "m.b"))
    )
    assert (change.after, change.fixes) == (b"import m\r\nf(m.a, m.b)\r\n", 2)


def test_a_fix_that_touches_an_earlier_one_waits_whole():
    change = one_pass(b"f(a, b)", fixing(edit(3, 4, "c")), fixing(edit(1, 2, "g"), edit(3, 7, "d")))
    assert (change.after, change.fixes) == (b"f(c, b)", 1)


@pytest.mark.parametrize(
    ("data", "content", "cause"),
    [
        (b"f(a, b=1)", "b=2", "would not compile"),
        (b"f(a, b=1)\n", "(", "would not compile"),
    ],
)
def test_a_fix_that_breaks_the_file_is_refused(data, content, cause):
    with pytest.raises(Refusal, match=cause):
        one_pass(data, fixing(edit(3, 4, content)))


def test_a_fix_that_the_encoding_cannot_hold_is_refused():
    with pytest.raises(Refusal, match="encoding"):
        one_pass(b"# coding: ascii\n", fixing(edit(2, 2, "é")))


def planned(tmp_path, runner, data=b"x = 1\n"):
    project = Project(Choices(no_cache=True), str(tmp_path))
    inputs = [Input(str(tmp_path / "k.py"), data=data)]
    return plan_fixes(project, inputs, check_inputs(project, inputs, runner), runner=runner)


def test_fixes_that_never_settle_change_nothing(tmp_path):
    def restless(jobs):
        return [FileResult((fixing(edit(1, 1, "x"), filename=job.filename),)) for job in jobs]

    plan = planned(tmp_path, restless)
    assert plan.changes == []
    assert "did not settle" in plan.refusals[str(tmp_path / "k.py")]


def test_libcst_judges_a_file_that_this_python_cannot_compile(tmp_path):
    data = b"x = t'{a}'\n"

    def breaking(jobs):
        broken = FileResult((fixing(edit(1, 2, "("), filename=str(tmp_path / "k.py")),))
        return [broken if job.data == data else run_job(job) for job in jobs]

    plan = planned(tmp_path, breaking, data)
    assert (plan.changes, len(plan.refusals)) == ([], 1)


@pytest.mark.parametrize("moment", ["while it was being checked", "after it was read"])
def test_an_edit_made_meanwhile_is_never_overwritten(tmp_path, moment):
    folder, theirs = Folder(tmp_path, {"k.py": BAD}), "# saved meanwhile\n" + BAD
    project, inputs = Project(folder=str(tmp_path)), [Input(str(tmp_path / "k.py"))]
    outcome = check_inputs(project, inputs, in_process)
    if "checked" in moment:
        folder.write("k.py", theirs)
    plan = plan_fixes(project, inputs, outcome, runner=in_process)
    folder.write("k.py", theirs)
    assert write_changes(plan) == ([], {str(tmp_path / "k.py"): f"it changed {moment}"})
    assert folder.read("k.py") == theirs
