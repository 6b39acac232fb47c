"""Where a result differs from its reference, from `run_entries` to each view."""

import contextlib
import json

import pytest

import pallint
from pallint.inspect.data import render_json
from pallint.inspect.page import render_page
from pallint.inspect.terminal import render_terminal

HOSTILE = "<img src=x onerror=alert(1)>"
KERNEL = f"""
import jax
from jax.experimental import pallas as pl

def copy(x):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] + pl.program_id(0) * pl.program_id(1)
    assert len(x) > 8
    spec = pl.BlockSpec((8, 128), lambda i, j: (i, j))
    call = pl.pallas_call(kernel, x, grid=(len(x) // 8, 2), in_specs=[spec], out_specs=spec)
    return {{"{HOSTILE}": call(x)}}
"""


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "k.py").write_text(KERNEL)
    entries = [
        "k:copy(f32[n,256]) for n in (8, 16, 24)",
        {"call": "k:copy(f32[16,256])", "equals": "copy"},
    ]
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.delenv("VIRTUAL_ENV", raising=False)
        return pallint.run_entries(entries, equals=f"lambda x: {{'{HOSTILE}': x}}").rows


def test_a_row_maps_the_wrong_elements(rows):
    by_size = {row.variables.get("n"): row.comparison for row in rows}
    statuses = {n: each.status for n, each in by_size.items()}
    assert statuses == {None: "equal", "8": "not compared", "16": "differs", "24": "differs"}
    wrong = by_size["16"].wrong
    assert (wrong.shape, wrong.cell) == ((16, 256), (1, 8))
    assert wrong.counts == ((0,) * 32,) * 8 + ((0,) * 16 + (8,) * 16,) * 8
    assert by_size["16"].is_smallest and not by_size["24"].is_smallest


def test_the_table_and_the_json_have_the_comparison(rows):
    assert render_terminal([], 160, False, rows).count(" differs ") == 2
    variants = [each["variant"] for each in json.loads(render_json([], rows))]
    assert [each["comparison"]["wrong"]["shape"] for each in variants[:2]] == [[16, 256], [24, 256]]


def test_the_page_draws_the_smallest_witness_and_the_chosen_variant(rows, visit):
    page = visit(render_page([], rows))
    witness = page.locator("section").first
    assert HOSTILE in witness.locator("h2").inner_text()
    assert witness.locator("rect.bad").count() == 8 * 16
    title = witness.locator("rect.bad title").first.text_content()
    assert title == "rows [8] to [8], columns 128:136: 8 of 8 wrong"
    page.locator("tbody tr").nth(1).click()
    assert page.locator(".detail rect.bad").count() == 16 * 16
