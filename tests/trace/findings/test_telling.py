"""How a mistake is told: once, on what to change, with a remedy that mends it."""

import json
import re

import pytest

from tests.command_line import Folder
from tests.releases import needs_triton

HEAD = """import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
"""
ON_TPU = (
    HEAD
    + "from jax.experimental.pallas import tpu as pltpu\nHBM = pl.BlockSpec(memory_space=pl.ANY)\n"
)
PROGRAMS = {
    "race.py": """
def kernel(x_hbm, y_ref, tile, done):
    copy = pltpu.make_async_copy(x_hbm, tile, done)
    copy.start()
    y_ref[...] = tile[...]
    copy.wait()

# pallint: trace f32[8,128]
def f(x):
    scratch = [pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA]
    return pl.pallas_call(kernel, x, in_specs=[HBM], scratch_shapes=scratch)(x)
""",
    "group.py": """
ROWS = 8
def kernel(sizes, a_hbm, b_hbm, y_ref):
    steps = pl.cdiv(sizes[pl.program_id(0)], ROWS)
    at = (steps - 1) * ROWS
    pltpu.sync_copy(a_hbm.at[pl.ds(at, ROWS)], y_ref.at[0])
    pltpu.sync_copy(b_hbm.at[pl.ds(at, ROWS)], y_ref.at[1])

# pallint: trace np.array([9, 0], np.int32), f32[32,128]
def f(sizes, x):
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((4, ROWS, 128), x.dtype),
        grid=(2,),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), HBM, HBM],
        out_specs=pl.BlockSpec((2, ROWS, 128), lambda i: (i, 0, 0)),
    )(sizes, x, x)
""",
    "heads.py": """
def kernel(q_ref, k_ref, y_ref):
    y_ref[...] = q_ref[...] + k_ref[...]

# pallint: trace f32[4,8,128], f32[2,8,128]
def f(q, k):
    own = pl.BlockSpec((1, 8, 128), lambda h: (h, 0, 0))
    shared = pl.BlockSpec((1, 8, 128), lambda g: (g, 0, 0))
    return pl.pallas_call(kernel, q, grid=(len(q),), in_specs=[own, shared], out_specs=own)(q, k)
""",
    "order.py": """
def kernel(x_ref, y_ref):
    y_ref[...] = x_ref[...]

# pallint: trace f32[32,256]
def f(x):
    given = pl.BlockSpec((8, 128), lambda i, j: (i, j))
    result = pl.BlockSpec((8, 128), lambda i, j: (i, j))
    return pl.pallas_call(kernel, x, grid=(2, len(x) // 8), in_specs=[given], out_specs=result)(x)
""",
    "request.py": """
def kernel(sizes, x_hbm, y_ref, page, done):
    copy = pltpu.make_async_copy(x_hbm, page, done)
    copy.start()
    y_ref[...] = jnp.zeros_like(y_ref)
    @pl.when(sizes[pl.program_id(0)] > 0)
    def _():
        copy.wait()
        y_ref[...] = page[...]

# pallint: trace np.array([9, 0], np.int32), f32[8,128]
def f(sizes, x):
    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((16, 128), x.dtype),
        grid=(2,),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), HBM],
        out_specs=pl.BlockSpec((8, 128), lambda i: (i, 0)),
        scratch_shapes=[pltpu.VMEM(x.shape, x.dtype), pltpu.SemaphoreType.DMA],
    )(sizes, x)
""",
    "misfit.py": """
def kernel(x_ref, w_ref, y_ref):
    y_ref[...] = x_ref[...] + w_ref[...]

# pallint: trace f32[8,128], f32[8,256]
def f(x, w):
    narrow = pl.BlockSpec((8, 128), lambda i: (0, 0))
    wide = pl.BlockSpec((8, 256), lambda i: (0, 0))
    result = pl.BlockSpec((8, 128), lambda i: (0, 0))
    return pl.pallas_call(kernel, x, grid=(1,), in_specs=[narrow, wide], out_specs=result)(x, w)
""",
}
# The marked code, words of the remedy, and the edit that follows it.
REMEDIES = {
    "race.py": (
        "tile[...]",
        "Move the `.wait()` on `done` above",
        "y_ref[...] = tile[...]\n    copy.wait()",
        "copy.wait()\n    y_ref[...] = tile[...]",
    ),
    "group.py": (
        "steps - 1",
        "`jnp.maximum(steps - 1, 0)`",
        "(steps - 1)",
        "jnp.maximum(steps - 1, 0)",
    ),
    "heads.py": ("lambda g: (g, 0, 0)", "`index // 2` for dimension 0", "(g, 0", "(g // 2, 0"),
    "order.py": (
        "(2, len(x) // 8)",
        "Swap the grid's two sizes",
        "2, len(x) // 8",
        "len(x) // 8, 2",
    ),
    "request.py": (
        "pl.when(sizes[pl.program_id(0)] > 0)",
        "Move the wait above",
        "    @pl.when(sizes[pl.program_id(0)] > 0)\n    def _():\n        copy.wait()",
        "    copy.wait()\n    @pl.when(sizes[pl.program_id(0)] > 0)\n    def _():",
    ),
    "misfit.py": (
        "pl.BlockSpec((8, 256), lambda i: (0, 0))",
        "the 256 in this block's shape to 128",
        "(8, 256), l",
        "(8, 128), l",
    ),
}
UNNAMED = (
    HEAD
    + """
def kernel(x_ref, y_ref):
    @pl.when(pl.program_id(1) == 0)
    def _():
        y_ref[...] = jnp.zeros_like(y_ref)
    y_ref[...] += x_ref[...]

# pallint: trace f32[128,128]
def f(x):
    tile = pl.BlockSpec((64, 64), lambda i, k: (i, k))
    total = pl.BlockSpec((64, 64), lambda i, k: (i, 0))
    return pl.pallas_call(
        kernel, jax.ShapeDtypeStruct((128, 64), "float32"), grid=(2, 2),
        in_specs=[tile], out_specs=total,
    )(x)
"""
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = {name: ON_TPU + text for name, text in PROGRAMS.items()}
    for name, (_, _, old, new) in REMEDIES.items():
        assert old in files[name]
        files[f"mended_{name}"] = files[name].replace(old, new)
    return Folder(tmp_path_factory.mktemp("telling"), files)


@pytest.fixture(scope="module")
def findings(folder):
    return folder.findings("--trace")


def marked(finding):
    with open(finding["filename"]) as file:
        line = file.readlines()[finding["location"]["row"] - 1]
    return line[finding["location"]["column"] - 1 : finding["end_location"]["column"] - 1]


@pytest.mark.parametrize("name", REMEDIES)
def test_one_finding_marks_what_to_change_and_its_remedy_mends_it(findings, name):
    [found] = [each for each in findings if each["filename"].endswith(name)]
    code, remedy, *_ = REMEDIES[name]
    assert "mended" not in found["filename"]
    assert marked(found) == code and remedy in found["help"]


def test_a_race_is_a_timeline_with_the_missing_wait_in_its_place(folder):
    lines = re.search(
        r"timeline: (.*?)\n +=", folder.run("check", "--trace", "race.py").output, re.S
    )
    assert [" ".join(line.split()) for line in lines[1].split("\n")] == [
        "line 9 the kernel starts a copy",
        "line 9 the copy writes `tile`, until it is awaited",
        "MISSING the kernel calls `.wait()` on `done`",
        "line 10 the kernel reads `tile`",
        "line 11 the kernel waits on `done`",
    ]


def test_the_whole_chain_comes_on_request(folder, findings):
    [brief] = [each for each in findings if each["filename"].endswith("group.py")]
    [whole] = json.loads(
        folder.run("check", "--trace", "-v", "--output-format=json", "group.py").stdout
    )
    assert len(brief["related"]) == 4 < len(whole["related"])
    assert all(each in whole["related"] for each in brief["related"])
    assert brief["label"].startswith("grid step (1) reads rows -8:0")


@needs_triton
def test_a_launch_without_a_backend_is_judged_for_the_likelier_one(tmp_path):
    portable = UNNAMED.replace("(i, 0)", "(i, k)").replace("(128, 64)", "(128, 128)")
    portable = portable.replace("+=", "=")
    found = Folder(tmp_path, {"sums.py": UNNAMED, "copies.py": portable}).findings("--trace")
    told = [(each["name"], each["severity"], each["help"]) for each in found]
    assert [each[:2] for each in told] == [
        ("tpu-block-alignment", kind) for kind in ("note", "error")
    ]
    assert "judged for Triton" in told[0][2] and "judged for TPU" in told[1][2]
    assert all("`--target`" in each[2] for each in told)
