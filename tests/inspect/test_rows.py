"""The rows of a sweep, from `run_entries` to each view."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pallint
from pallint.inspect.data import render_json
from pallint.inspect.page import render_page
from pallint.inspect.terminal import render_terminal

SIZE = 6144
HOSTILE = "<img src=x onerror=alert(1)>"
KERNELS = f"""
import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from matmul import matmul

def tuned(a, tile):
    if tile == 8:
        raise ValueError("{HOSTILE}")
    return matmul(a, a, tile)

def estimated(x, flops):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] @ x_ref[...]
    estimate = pl.CostEstimate(flops=flops, bytes_accessed=8 * x.size, transcendentals=0)
    return pl.pallas_call(kernel, x, cost_estimate=estimate)(x)

def stuck(x):
    def kernel(x_ref, o_ref, semaphore):
        o_ref[...] = x_ref[...]
        pl.semaphore_signal(semaphore, 1)
        pl.semaphore_wait(semaphore, 2)
    return pl.pallas_call(kernel, x, scratch_shapes=[pltpu.SemaphoreType.REGULAR])(x)
"""
SWEEP = f"kernels:tuned(f32[{SIZE},{SIZE}], t) for t in (8, 96, 256, 512, 640, 3072)"
PLAIN = [
    "kernels:estimated(f32[128,128], 2 * 128**3)",
    "kernels:estimated(f32[128,128], 128**2)",
    "kernels:stuck(f32[8,128])",
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("matmul.py"), folder)
    (folder / "kernels.py").write_text(KERNELS)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as threads:
        patch.chdir(folder)
        patch.delenv("VIRTUAL_ENV", raising=False)
        return threads.submit(pallint.run_entries, [SWEEP, *PLAIN], chip=["v5e", "v6e"]).result()


@pytest.fixture(scope="module")
def swept(result):
    return [row for row in result.rows if row.variables]


def plain(result, call):
    return next(row for row in result.rows if row.entry.endswith(call) and row.chip == "v5e")


def test_usable_rows_come_first_by_their_least_time(swept):
    assert [(row.variables["t"], row.chip, row.status, row.fits) for row in swept] == [
        ("512", "v6e", "fits", True),
        ("256", "v6e", "fits", True),
        ("512", "v5e", "fits", True),
        ("256", "v5e", "fits", True),
        ("640", "v6e", "wrong", True),
        ("640", "v5e", "wrong", True),
        ("3072", "v6e", "does not fit", False),
        ("3072", "v5e", "does not fit", False),
        ("96", "v6e", "fails", False),
        ("96", "v5e", "fails", False),
        ("8", "v5e", "refused", False),
        ("8", "v6e", "refused", False),
    ]
    reasons = [row.reason and row.reason.partition(":")[0] for row in swept[2::2]]
    assert reasons == [
        None,
        "grid-coverage",
        "tpu-vmem-capacity",
        "tpu-block-alignment",
        "ValueError",
    ]


def test_a_row_holds_its_entry_its_memory_and_its_totals(swept):
    row = swept[2]
    moved = 4 * SIZE**2 * (2 * SIZE // 512 + 1)
    assert row.entry == f"kernels:tuned(f32[{SIZE}, {SIZE}], 512)"
    assert row.memory == ("VMEM", 6 * 2**20, 16 * 2**20, None)
    assert row.totals == (moved, 2 * SIZE**3, 0, moved / 820e9, "memory", True)
    assert swept[7].totals.bound == "compute"


def test_findings_come_once_and_the_summary_counts_the_variants(result):
    names = [each.name for each in result.findings]
    assert len(names) == len(set(names)) == 4
    assert "checked 5 of 6 variants of `tuned`, which refuses 1 more" in result.summary


@pytest.mark.parametrize("option", [{"variants": 0}, {"timeout": "1"}, {"chip": "v99"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(pallint.PallintError, match=next(iter(option))):
        pallint.run_entries(SWEEP, **option)


def test_the_terminal_has_a_line_for_each_row(swept):
    text = render_terminal([], 60, False, swept)
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[4] == "512 v5e fits 6 MiB of 16 MiB 3.52 GiB 464 G 0.0% 4.6 ms memory"
    assert "t=3072 on v6e: tpu-vmem-capacity: the kernel needs at least 216 MiB" in text
    assert "bounds, not predictions" in " ".join(lines)


def test_a_launch_shows_its_totals_and_a_note_on_a_poor_estimate(result):
    fair, poor = (
        render_terminal(plain(result, call).launches, 200, False) for call in ("**3)", "**2)")
    )
    assert "bytes moved 128 KiB, matrix FLOPs 4.19 M, padding 0.0%, least time 160 ns" in fair
    assert "cost_estimate" not in fair
    assert "`cost_estimate` is far from the count: FLOPs 16.4 k against 4.19 M\n" in poor


def test_json_has_an_object_for_each_variant(swept):
    objects = json.loads(render_json([], swept))
    assert [each["variant"]["status"] for each in objects] == [row.status for row in swept]
    assert objects[0]["grid"] == [12, 12, 12] and objects[0]["totals"]["flops"] == 2 * SIZE**3
    assert list(objects[-1]) == ["variant"]


def test_the_table_sorts_and_the_plot_follows_it(swept, visit):
    page = visit(render_page([], swept))

    def column(at):
        return page.locator(f"tbody td:nth-child({at})").all_inner_texts()

    page.get_by_role("button", name="t", exact=True).click()
    assert column(1)[::2] == ["8", "96", "256", "512", "640", "3072"]
    page.get_by_role("button", name="least time").dblclick()
    assert column(1)[0] == "96" and column(8)[-2:] == ["", ""]
    assert [page.locator(f".roofline {tag}").count() for tag in ("circle", "polyline")] == [10, 2]
    page.locator("circle", has_text="t=256 on v5e").click()
    assert page.locator("tr.chosen td").all_inner_texts()[:2] == ["256", "v5e"]
    page.locator("tr.refused").first.click()
    assert HOSTILE in page.locator(".detail").inner_text() and not page.locator("img").count()


def test_a_deadlock_is_drawn_as_a_timeline(result, visit):
    page = visit(render_page(plain(result, "stuck(f32[8,128])").launches))
    assert page.locator(".timeline th").count() == 1
    assert "pl.semaphore_wait(semaphore, 2)" in page.locator(".culprit").inner_text()


def test_a_row_holds_public_findings(result):
    assert {type(each) for row in result.rows for each in row.findings} == {pallint.Finding}
