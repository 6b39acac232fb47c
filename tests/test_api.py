import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import pallint
from tests.command_line import BAD, GOOD, Folder


def test_check_source_gives_findings_as_data():
    [finding] = pallint.check_source(BAD, target="tpu", chip=None)
    assert isinstance(finding, pallint.Finding)
    assert (finding.name, finding.place.span.start) == ("index-map-non-integer", (2, 42))
    assert "(i / 2, 0)" in pallint.render([finding], source=BAD)
    assert pallint.check_source(GOOD) == pallint.check_source(BAD, ignore=["PAL1"]) == []
    assert [finding.name for finding in pallint.check_source("(")] == ["syntax-error"]


def test_columns_count_the_characters_of_the_string_whatever_its_coding_comment():
    [finding] = pallint.check_source("# coding: latin-1\n" + BAD.replace("spec", "spéc"))
    assert finding.place.span.start == (3, 42)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda rows: pallint.check_source("\n" * rows + BAD), range(8))
    assert [finding.place.span.start.row for [finding] in results] == list(range(2, 10))


def test_paths_and_named_sources_take_their_projects_settings(tmp_path):
    settings = '[tool.pallint]\nper-file-ignores = {"old.py" = ["PAL101"]}\n'
    Folder(tmp_path, {"pyproject.toml": settings, "old.py": BAD, "new.py": BAD})
    assert [f.place.filename for f in pallint.check_paths(tmp_path)] == [str(tmp_path / "new.py")]
    assert pallint.check_source(BAD, tmp_path / "old.py") == []


@pytest.mark.parametrize("options", [{"select": ["nope"]}, {"chip": "v9"}, {"targt": "tpu"}])
def test_a_bad_option_raises(options):
    with pytest.raises(pallint.PallintError):
        pallint.check_source(GOOD, **options)


def test_importing_pallint_loads_nothing_else():
    program = "import sys, pallint; print([m for m in sys.modules if m.startswith('pallint.')])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_finding_unpacks_into_nine_fields():
    [(code, _, _, _, _, _, place, _, _)] = pallint.check_source(BAD)
    assert code.startswith("PAL") and place.span.start.row > 0


def test_dir_lists_the_api():
    assert set(pallint.__all__) <= set(dir(pallint))
