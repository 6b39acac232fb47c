import json
import tomllib

import jsonschema
import pytest

from pallint.project.project import Choices, Project
from pallint.project.selection import Selection
from pallint.project.settings import Layer, settings_keys
from pallint.target import Target
from tests.command_line import BAD, Folder

RULE = "index-map-non-integer"
EVERY_KEY = """
[tool.pallint]
select = ["PAL1", "PAL0"]
extend-select = ["PAL2"]
ignore = ["unused-suppression"]
target = "tpu"
chip = "v6e"
jax-version = "0.9"
exclude = ["generated"]
extend-exclude = ["*_pb2.py"]
force-exclude = true
respect-gitignore = false
output-format = "concise"
baseline = "old.json"
entries = ["k:f(f32[8])"]
timeout = 1.5
devices = 2
variants = 50
per-file-ignores = { "tests/**" = ["PAL101"] }

[[tool.pallint.overrides]]
paths = ["gpu/"]
target = "triton"
chip = ["A100-80GB", "h100"]
"""


def test_overrides_apply_to_their_paths_and_the_caller_outranks_them(tmp_path):
    Folder(tmp_path, {"pyproject.toml": EVERY_KEY})
    project, on_gpu = Project(folder=str(tmp_path)), str(tmp_path / "gpu/ops/k.py")
    assert project.for_file(str(tmp_path / "k.py")).target == Target("tpu", ("v6e",), (0, 9, 0))
    assert project.for_file(on_gpu).target == Target("triton", ("a100", "h100"), (0, 9, 0))
    assert project.for_file(on_gpu).selection.is_on(RULE)
    chosen = Project(Choices(Layer(select=(RULE,), chip=("b200",))), str(tmp_path))
    assert chosen.for_file(on_gpu).target.chips == ("b200",)
    assert not chosen.for_file(str(tmp_path / "tests/k.py")).selection.is_on(RULE)


def test_the_schema_describes_every_key(tmp_path):
    schema = json.loads(Folder(tmp_path).run("schema", "settings").stdout)
    table = tomllib.loads(EVERY_KEY)["tool"]["pallint"]
    jsonschema.validate(table, schema)
    assert set(schema["properties"]) == set(settings_keys("")) == set(table)
    assert "gb200" in schema["definitions"]["chip-name"]["examples"]


def test_the_nearest_pyproject_with_a_table_counts(tmp_path):
    files = {"pyproject.toml": '[tool.pallint]\nignore = ["PAL101"]\n', "k.py": BAD}
    files |= {"a/pyproject.toml": "[project]\n", "b/pyproject.toml": "[tool.pallint]\n"}
    files |= {"a/k.py": BAD, "b/k.py": BAD, "c/pyproject.toml": "{{ template }}", "c/k.py": BAD}
    folder = Folder(tmp_path, files | {"ci/own.toml": 'exclude = ["b/k.py", "c"]\n'})
    assert folder.found() == ["b/k.py:2:PAL101"]
    assert folder.found(cwd="a") == []
    assert len(folder.found("--isolated")) == len(folder.found("--select", "PAL101")) == 4
    assert folder.found("--config", "ci/own.toml") == ["a/k.py:2:PAL101", "k.py:2:PAL101"]


def test_settings_may_have_a_bom_and_crlf(tmp_path):
    settings = b'\xef\xbb\xbf[tool.pallint]\r\nignore = ["PAL101"]\r\n'
    assert Folder(tmp_path, {"pyproject.toml": settings, "k.py": BAD}).found() == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("selct = []", "unknown key `selct`; did you mean `select`?"),
        ('select = "PAL1"', "`select`: expected a list of strings, found 'PAL1'"),
        ('ignore = ["nope"]', "`ignore`: unknown rule `nope`"),
        ("jax-version = 0.10", "`jax-version`: expected a string in quotes"),
        ('chip = "v9"', "`chip`: expected one of v2"),
        ("devices = 0", "`devices`: expected a number above 0"),
        ("devices = true", "`devices`: expected a whole number"),
        ("timeout = nan", "`timeout`: expected a number above 0"),
        ('exclude = ["!"]', "`exclude`: '!' is not a valid path pattern"),
        ('overrides = [{ ignore = ["PAL1"] }]', "each override needs `paths`"),
        ("trace = true", "only the option --trace can set it"),
        ('python = "./evil"', "only the option --python can set it"),
        ("select = [", "is not valid TOML"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, line, cause):
    result = Folder(tmp_path, {"pyproject.toml": f"[tool.pallint]\n{line}\n"}).run("check")
    assert result.exit_code == 2
    assert str(tmp_path / "pyproject.toml") in result.stderr
    assert cause in result.stderr


def test_the_more_specific_selector_wins():
    assert RULE not in Selection().then(["PAL101"], ignore=["PAL1"]).disabled
    assert RULE in Selection().then(["PAL1"], ignore=["PAL101"]).disabled
    assert RULE in Selection().then(["PAL101"], ignore=[RULE]).disabled
    assert (
        RULE not in Selection().then(None, ignore=[RULE]).then(None, extend_select=["ALL"]).disabled
    )
    assert "syntax-error" not in Selection().then([RULE]).disabled
