"""Sweeps of kernels that ship with jax are quiet, and find a bug that only some sizes meet."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

import pytest

from pallint.trace.session import trace_files
from tests.trace.sweep import shipped_references

OPS = Path(importlib.util.find_spec("jax").origin).parent / "experimental/pallas/ops"
BUDGET = 16


class Kernel(NamedTuple):
    path: str
    chip: str
    sweep: str
    right: str
    wrong: str
    smallest: str


KERNELS = {
    "flash": Kernel(
        "tpu/flash_attention.py",
        "v5e",
        "flash_attention(bf16[1,1,q,128], bf16[1,1,kv,128], bf16[1,1,kv,128], causal=causal)"
        " for q in range(1, 1025) for kv in range(128, 1025, 128) for causal in (False, True)",
        "pl.cdiv(q_seq_len, block_q),",
        "q_seq_len // block_q,",
        "q=129, kv=128, causal=False",
    ),
    "gmm": Kernel(
        "tpu/megablox/gmm.py",
        "v5e",
        "gmm(bf16[256,k], bf16[2,k,128], np.array([a, 256 - a], np.int32))"
        " for k in range(128, 513) for a in range(257)",
        "if k_rem == 0:",
        "if k_rem <= 1:",
        "k=129, a=0",
    ),
    "hopper": Kernel(
        "gpu/hopper_matmul_mgpu.py",
        "h100",
        "matmul(f16[m,128], f16[128,n], None, TuningConfig(64, 64, 64, 2))"
        " for m in range(64, 257, 64) for n in range(128, 513, 32)",
        "if n % cluster_tile_n != 0:",
        "if n % tile_n != 0:",
        "m=64, n=192",
    ),
}


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_a_shipped_kernel_fails_a_sweep_only_once_it_has_an_edge_bug(project, kernel):
    text = (OPS / kernel.path).read_text()
    sources = {"sound": text, "broken": text.replace(kernel.right, kernel.wrong, 1)}
    files = [project.write(f"{name}.py", source, "") for name, source in sources.items()]
    options = project.options(None, (kernel.chip,), variants=BUDGET)
    result = trace_files([], [f"{file}:{kernel.sweep}" for file in files], options)
    mistakes = [each for each in result.findings if each.severity != "note"]
    assert [Path(each.place.filename).stem for each in mistakes] == ["broken"], mistakes
    assert f"the smallest being {kernel.smallest}:" in mistakes[0].notes[-1]


def test_shipped_kernels_equal_their_references_on_all_data(project):
    entries = [
        (
            f"{project.write(f'{name}.py', each.source(), '')}:{each.call} {each.ordinary}",
            "reference",
        )
        for name, each in shipped_references.KERNELS.items()
    ]
    result = trace_files([], entries, project.options(None, inspect=True))
    assert [each for each in result.findings if each.severity != "note"] == []
    assert [row.comparison.status for row in result.rows] == ["equal"] * 4
