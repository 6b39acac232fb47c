"""The kernels that ship with jax compile cleanly, and a bug planted in each is located."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

import pytest

from pallint.trace.session import trace_files

OPS = Path(importlib.util.find_spec("jax").origin).parent / "experimental/pallas/ops"
HEADS = "bf16[1,2,256,128]"
SQUARE = "f16[512,512]"


class Kernel(NamedTuple):
    path: str
    chip: str
    call: str
    cast: str  # inside the kernel; the bug goes in front of it


KERNELS = {
    "flash": Kernel(
        "tpu/flash_attention.py",
        "v5e",
        f"flash_attention({HEADS}, {HEADS}, {HEADS}, causal=True)",
        "acc_scratch_ref[batch_idx].astype(o_tile_ref.dtype)",
    ),
    "splash": Kernel(
        "tpu/splash_attention/splash_attention_kernel.py",
        "v5e",
        "make_splash_mha(mask_lib.MultiHeadMask([mask_lib.CausalMask((256, 256))] * 2),"
        " head_shards=1, q_seq_shards=1)(bf16[2,256,128], bf16[2,256,128], bf16[2,256,128])",
        "l_inv).astype(o_ref.dtype)",
    ),
    "paged": Kernel(
        "tpu/paged_attention/paged_attention_kernel.py",
        "v5e",
        "paged_attention(bf16[2,8,128], bf16[1,16,16,128], bf16[1,16,16,128],"
        " np.int32([70, 128]), np.arange(16, dtype=np.int32).reshape(2, 8),"
        " pages_per_compute_block=4)",
        "q_ref[...].astype(jnp.float32)",
    ),
    "megablox": Kernel(
        "tpu/megablox/gmm.py",
        "v5e",
        "gmm(bf16[256,128], bf16[2,128,128], np.int32([100, 156]))",
        "out[...].astype(jnp.float32)",
    ),
    "hopper": Kernel(
        "gpu/hopper_matmul_mgpu.py",
        "h100",
        f"matmul({SQUARE}, {SQUARE}, None, TuningConfig(64, 64, 64, 2))",
        "acc_ref[...].astype(out_dtype)",
    ),
    "blackwell": Kernel(
        "gpu/blackwell_matmul_mgpu.py",
        "b200",
        f"matmul_kernel({SQUARE}, {SQUARE}, TuningConfig(128, 128, 64, 2, False))",
        ").astype(dtype)",
    ),
}
BUG = ".cumsum(0).astype"


@pytest.mark.parametrize("chip", ["v5e", "h100", "b200"])
def test_a_shipped_kernel_draws_a_finding_only_once_it_has_a_bug(project, has_compiler, chip):
    if not has_compiler("tpu" if chip == "v5e" else "mosaic-gpu"):
        pytest.skip(f"the compiler for {chip} is not installed")
    entries, planted = [], set()
    for name, kernel in KERNELS.items():
        if kernel.chip == chip:
            text = (OPS / kernel.path).read_text()
            broken = text.replace(kernel.cast, kernel.cast.replace(".astype", BUG), 1)
            for module, source in {name: text, f"broken_{name}": broken}.items():
                entries.append(f"{project.write(f'{module}.py', source, '')}:{kernel.call}")
            planted.add((f"broken_{name}", broken[: broken.index(BUG)].count("\n") + 1))
    result = trace_files([], entries, project.options(None, (chip,), compile=True))
    # proofs/test_shipped_kernels.py lists the orders that they lean on.
    mistakes = [each for each in result.findings if each.name != "unpromised-order"]
    found = {(Path(each.place.filename).stem, each.place.span.end.row) for each in mistakes}
    assert found == planted, result.findings
    assert result.counts.full + result.counts.partial == sum(result.counts) >= len(entries)
