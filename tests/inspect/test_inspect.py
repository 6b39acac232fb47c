import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

from pallint.inspect.page import render_page
from pallint.inspect.terminal import render_terminal
from pallint.worker.description import describe
from tests.judge.test_fixtures_on_jax import require_compiler
from tests.worker.launches import capture
from tests.worker.pairs import copy, f32, rows

HOSTILE = "</script><img src=x onerror=alert(1)>[red]\x1b[2J"


def described(call, *arguments, **options):
    (launch,) = capture(lambda *values: call(*values), *arguments, **options)
    return json.loads(json.dumps(describe(launch)))


def copying(grid, index_map, size, block=(8, 128), **options):
    spec = pl.BlockSpec(block, index_map)
    call = pl.pallas_call(
        copy, f32(size, 128), grid=grid, in_specs=[spec], out_specs=spec, **options
    )
    return described(call, f32(size, 128))


def shown(launch, width=120):
    return [" ".join(line.split()) for line in render_terminal([launch], width, False).splitlines()]


def inspect(*arguments, cwd):
    shutil.copy(Path(__file__).with_name("matmul.py"), cwd)
    command = [sys.executable, "-m", "pallint", "inspect", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


def test_sizes_count_tile_padding_and_both_buffers():
    lines = shown(copying((2,), lambda i: (i, 0), 24, block=(12, 100)))
    assert "x_ref input float32[24, 128] (12, 100) VMEM (16, 128) 2 x 8 KiB 2 blocks x 1" in lines
    assert any("at least 32 KiB of 16 MiB (default limit of v5e)" in line for line in lines)


@pytest.mark.parametrize(("steps", "verdict"), [(64, "does not fit"), (2, "may not fit")])
def test_blocks_over_the_limit_surely_do_not_fit_only_if_their_arrays_cannot(steps, verdict):
    launch = copying((steps,), lambda i: (i, 0), steps * 16384, block=(16384, 128))
    assert any(line.endswith(f"200.0%: {verdict}") for line in shown(launch))


def test_the_compiler_tells_its_use_of_memory(tmp_path):
    require_compiler("tpu")
    entry = "matmul:matmul(f32[8192,8192], f32[8192,8192], tile=256)"
    done = inspect("--compile", "--output-format", "json", "--entry", entry, cwd=tmp_path)
    vmem, smem = json.loads(done.stdout)[0]["memory"]
    assert vmem["bytes"] <= vmem["compiled_bytes"] <= 2 * vmem["bytes"]
    assert smem["compiled_bytes"] is None


def test_holes_overlaps_and_stray_steps_are_marked():
    lines = shown(copying((2, 2), lambda i, j: (j, 0), 24))
    assert lines[lines.index("y_ref (output)") + 2 :][:5] == [
        "0:8 0,2!",
        "8:16 1,3!",
        "16:24 hole",
        "1 hole: never written",
        "overlap: grid steps (0, 0) and (1, 0) write the same block",
    ]
    assert "grid step (1) lies outside the array" in shown(copying((2,), lambda i: (8 * i, 0), 16))


def test_element_windows_are_drawn_where_they_start():
    lines = shown(copying((2,), lambda i: (4 * i, 0), 16, block=(pl.Element(8), pl.Element(128))))
    assert lines[lines.index("y_ref (output)") + 2 :][:3] == ["0:8 0!", "4:12 1", "12:16 hole"]


def test_a_large_array_shows_its_ends_and_counts_all_holes():
    lines = shown(copying((9000,), lambda i: (i, 0), 80_000))
    assert {"0:8 0", "... ...", "79992:80000 hole", "1000 holes: never written"} <= set(lines)


def test_launches_without_known_blocks_are_listed():
    spec = pl.BlockSpec((8, 128), lambda i, table: (table[i], 0))
    grid = pltpu.PrefetchScalarGridSpec(1, grid=(2,), in_specs=[spec], out_specs=rows())
    call = pl.pallas_call(lambda _, x, y: copy(x, y), f32(16, 128), grid_spec=grid)
    table = f32(2).update(dtype="int32")
    assert any(
        line.endswith("depends on data") for line in shown(described(call, table, f32(16, 128)))
    )
    call = plgpu.kernel(
        lambda x, y, _: copy(x, y), out_type=f32(128), scratch_types=[plgpu.SMEM((256,), "float32")]
    )
    assert any(
        "1 KiB of 227 KiB (h100)" in line
        for line in shown(described(call, f32(128), target="mosaic-gpu"))
    )


def test_names_stay_text_in_a_terminal():
    text = render_terminal([copying((1,), lambda i: (i, 0), 8, name=HOSTILE)], 120, False)
    assert "[red]\\x1b[2J" in text and "\x1b" not in text


def test_a_script_as_a_page_is_not_overwritten(tmp_path):
    done = inspect("--html", "matmul.py", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.startswith("<!doctype html>")
    assert "grid-coverage" in done.stderr
    assert (tmp_path / "matmul.py").read_text().startswith('"""A matmul')


def test_an_entry_as_json_in_a_file(tmp_path):
    entry = "matmul:matmul(f32[256,256], f32[256,128], tile=128)"
    done = inspect("--entry", entry, "--output-format", "json", "-o", "launches.json", cwd=tmp_path)
    (launch,) = json.loads((tmp_path / "launches.json").read_text())
    assert (done.returncode, launch["kernel"], launch["grid"]) == (0, "matmul_kernel", [2, 1, 2])
    assert [operand["blocks"]["fetches"] for operand in launch["operands"]] == [4, 4, 2]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "either a script or --entry"),
        (["absent.py"], "there is no file absent.py"),
        (["matmul.py", "-o", "matmul.py"], "is a source file"),
    ],
)
def test_wrong_usage_is_explained(arguments, complaint, tmp_path):
    done = inspect(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and complaint in done.stderr


def test_the_page_in_a_browser(visit):
    page = visit(render_page([copying((2, 2), lambda i, j: (j, 0), 24, name=HOSTILE)]))
    assert page.locator("h1").inner_text().startswith("</script><img src=x onerror=alert(1)>")
    counts = [page.locator(f"main {part}").count() for part in ("img", ".hole", ".overlap")]
    assert counts == [0, 1, 2]
    assert page.locator("main .current").all_inner_texts() == ["0,2", "0,2"]
    page.get_by_role("slider").press("End")
    assert "(1, 1)" in page.locator("output").inner_text()
    assert page.locator("main .current").all_inner_texts() == ["1,3", "1,3"]
    assert page.locator(".window").last.inner_text() == "writes [8:16, 0:128]"
    page.get_by_text("0,2").first.click()
    assert page.get_by_role("slider").input_value() == "0"
