"""A file that is checked alone gets the findings that a check of its project places in it."""

import time

import pytest

import pallint
from pallint.source.scan import imported_names, launches_its_kernels
from tests.command_line import HEADER, Folder, notebook

KERNEL = "import jax\n\n\ndef add(a, b, out):\n    out[...] = a[...] + b[...]\n"
PRINTING = KERNEL.replace("    out", '    jax.debug.print("{} {}", a[...], b[...])\n    out')


def launching(imports, kernel="add"):
    return (
        f"{HEADER}from jax.experimental.pallas import tpu as pltpu\nimport jax.numpy as jnp\n"
        f"{imports}\nx = jnp.ones((8, 128))\n"
        f"pl.pallas_call({kernel}, x, compiler_params=pltpu.CompilerParams())(x, x)\n"
    )


@pytest.fixture
def folder(tmp_path):
    files = {"kernels.py": PRINTING, "ops.py": launching("from kernels import add")}
    folder = Folder(tmp_path, files | {"other.py": launching("from elsewhere import add")})
    time.sleep(0.05)  # a file that has only just been written is not cached
    return folder


@pytest.mark.parametrize(
    ("module", "others"),
    [
        ("kernels.py", {"ops.py": launching("import kernels as k", "k.add")}),
        ("kernels.py", {"deep/er/ops.py": launching("from kernels import *")}),
        ("kernels.py", {"ops.ipynb": notebook("%time 1", launching("from kernels import add"))}),
        ("a/kernels.py", {"a/b/ops.py": launching("from ..kernels import (\n  # (x)\n  add,\n)")}),
        (
            "a/kernels.py",
            {"a/__init__.py": "", "a/ops.py": launching("from . import kernels", "kernels.add")},
        ),
        ("a/__init__.py", {"a/ops.py": launching("from . import add")}),
        ("src/a/kernels.py", {"tests/ops.py": launching("import a.kernels", "a.kernels.add")}),
        (
            "a/impl.py",
            {"a/__init__.py": "from .impl import add", "ops.py": launching("from a import add")},
        ),
    ],
)
@pytest.mark.parametrize("is_a_repository", [True, False])
def test_it_gets_what_the_whole_project_finds_in_it(tmp_path, module, others, is_a_repository):
    folder = Folder(tmp_path, {module: PRINTING, **others})
    if not is_a_repository:
        (tmp_path / ".git").rmdir()
    whole = folder.findings("--no-cache")
    assert folder.findings(module) == whole
    assert len(whole) == 1 or (module.startswith("src") and not is_a_repository)


def test_only_its_importers_are_read_and_only_once(folder):
    assert len(folder.found("kernels.py")) == 1
    assert sorted(folder.checked) == ["kernels.py", "ops.py"]
    assert (len(folder.found("kernels.py")), folder.checked) == (1, [])
    folder.write("ops.py", HEADER)
    assert folder.found("kernels.py") == []
    folder.write("new.py", launching("from kernels import add"))
    assert len(folder.found("kernels.py")) == 1


def test_the_findings_of_an_importer_itself_stay_out(folder):
    folder.write("ops.py", folder.read("ops.py") + "pl.BlockSpec((8,), lambda i: (i / 2,))\n")
    assert [found.partition(":")[0] for found in folder.found("kernels.py")] == ["kernels.py"]


def test_an_excluded_importer_does_not_count(folder):
    assert folder.found("kernels.py", "--exclude", "ops.py") == []


def test_bad_settings_in_another_folder_do_not_stop_the_check(folder):
    folder.write("samples/pyproject.toml", "[tool.pallint]\nchip = 9\n")
    assert len(folder.found("kernels.py")) == 1
    assert folder.run("check").exit_code == 2


def test_a_file_that_launches_its_own_kernels_pays_nothing(folder, monkeypatch):
    folder.write("kernels.py", launching(PRINTING + "def pad(x):\n    return x"))
    monkeypatch.delattr("pallint.lint.importers.files_around")
    assert (len(folder.found("kernels.py")), folder.checked) == (1, ["kernels.py"])


def test_importers_see_unsaved_text_and_the_cache_does_not_keep_it(folder):
    assert len(folder.found("kernels.py")) == 1
    assert folder.found("--stdin-filename", "kernels.py", input=KERNEL) == []
    [moved] = pallint.check_source("\n" + PRINTING, folder.path / "kernels.py")
    assert moved.place.span.start.row == 6
    assert len(folder.found("kernels.py")) == 1


def test_a_suppression_of_what_an_importer_finds_is_in_use(folder):
    folder.run("check", "--add-ignore", "kernels.py")
    assert "pallint: ignore" in folder.read("kernels.py")
    assert folder.found("kernels.py") == []


def test_it_is_fixed_as_the_whole_project_would_be(folder):
    patch = folder.run("fix", "--unsafe", "kernels.py").stdout
    assert "+++ b/kernels.py" in patch
    assert patch == folder.run("fix", "--unsafe").stdout


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        (KERNEL, False),
        (KERNEL + "# pl.pallas_call(add)\n", False),
        (launching(KERNEL), True),
        (launching(KERNEL + "def make():\n    return add", "make()"), True),
        (launching(KERNEL, "other"), False),
        (launching(KERNEL + "def show(x_ref):\n    print(x_ref[0])"), False),
    ],
)
def test_the_scan_tells_whether_a_kernel_is_left_over(text, launches):
    assert launches_its_kernels(text) is launches


def test_the_scan_finds_imports_in_every_style():
    text = (
        "import a.b as c, d\nif x: from .e import f as g, \\\r\n h; lazy from .. import i  # j, k"
    )
    assert set(imported_names(text)) == {"a", "a.b", "d", ".e.f", ".e.h", "..i"}
