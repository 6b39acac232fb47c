"""Kernels that ship with jax, each with a reference, a sweep, and mistakes to plant in it."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

OPS = Path(importlib.util.find_spec("jax").origin).parent / "experimental/pallas/ops"


class Kernel(NamedTuple):
    path: str
    chip: str
    appendix: str  # defines `reference`
    call: str
    clauses: str
    ordinary: str  # clauses for one input, on which the mistakes do not show
    mistakes: dict[str, tuple[str, str]]  # the right text and the wrong one

    def source(self, mistake=None):
        text = (OPS / self.path).read_text()
        if mistake:
            right, wrong = self.mistakes[mistake]
            assert right in text
            text = text.replace(right, wrong, 1)
        return f"{text}\n\nimport numpy as np\n{self.appendix}"


_FLASH = """
def blocks(q, k):
    return BlockSizes(q, k, k, 1, *[128] * 7)

def reference(q, k, v, causal, sm_scale):
    q, k, v = (x.astype(jnp.float32) for x in (q, k, v))
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k) * sm_scale
    if causal:
        scores = jnp.where(jnp.tri(*scores.shape[2:], dtype=bool), scores, -jnp.inf)
    return jax.nn.softmax(scores) @ v
"""
_GMM = """
def reference(lhs, rhs, sizes):
    rows = jnp.split(lhs, np.cumsum(sizes)[:-1])
    products = [jnp.dot(a, b, preferred_element_type=jnp.float32) for a, b in zip(rows, rhs)]
    return jnp.concatenate(products)
"""
_PAGED = """
TABLE = np.random.default_rng(0).permutation(24).reshape(3, 8).astype(np.int32)

def reference(q, k_pages, v_pages, lengths, table):
    heads, _, _, depth = k_pages.shape
    k, v = (x[:, table].reshape(heads, len(q), -1, depth) for x in (k_pages, v_pages))
    grouped = q.reshape(len(q), heads, -1, depth).astype(jnp.float32)
    scores = jnp.einsum("bhgd,hbtd->bhgt", grouped, k)
    weights = jax.nn.softmax(scores, where=np.arange(k.shape[2]) < lengths[:, None, None, None])
    return jnp.einsum("bhgt,hbtd->bhgd", weights, v).reshape(q.shape)
"""
_HOPPER = """
def reference(a, b, c):
    return a @ b
"""
KERNELS = {
    "flash": Kernel(
        "tpu/flash_attention.py",
        "v5e",
        _FLASH,
        "flash_attention(dt[1,1,q,128], dt[1,1,kv,128], dt[1,1,kv,128], causal=causal,"
        " sm_scale=0.1, block_sizes=blocks(bq, bk))",
        "for q in range(128, 513, 128) for kv in range(128, 513, 128) for bq in (128, 256)"
        " for bk in (128, 256) for causal in (False, True) for dt in (f32, bf16)",
        "for q, kv, bq, bk, causal, dt in [(256, 256, 128, 128, True, f32)]",
        {
            "skips blocks by their numbers": (
                "((r + 1) * r_blk_size - 1) > (c * c_blk_size)",
                "r >= c",
            ),
            "counts rows in the keys' blocks": (
                "row_ids += q_seq_idx * block_q",
                "row_ids += q_seq_idx * block_k",
            ),
            "does not subtract the maximum": ("m = jnp.max(s, axis=1)[:, None]", "m = s[:, :1]"),
        },
    ),
    "gmm": Kernel(
        "tpu/megablox/gmm.py",
        "v5e",
        _GMM,
        "gmm(dt[256,k], dt[3,k,256], np.array([a, b, 256 - a - b], np.int32),"
        " tiling=(tm, 128, 128))",
        "for k in range(128, 513) for a in range(257) for b in range(257 - a)"
        " for tm in (64, 128) for dt in (f32, bf16)",
        "for k, a, b, tm, dt in [(256, 100, 100, 128, f32)]",
        {
            "drops the last of a remainder": ("iota < k_rem", "iota < k_rem - 1"),
            "counts rows in tiles of columns": (
                "m_tile_ids[grid_id] * tm",
                "m_tile_ids[grid_id] * tn",
            ),
            "gives an empty group a tile": (
                "jnp.where(group_sizes == 0, 0, rounded_group_sizes)",
                "rounded_group_sizes",
            ),
        },
    ),
    "paged": Kernel(
        "tpu/paged_attention/paged_attention_kernel.py",
        "v5e",
        _PAGED,
        "paged_attention(dt[3,heads,128], dt[2,24,16,128], dt[2,24,16,128],"
        " np.array([a, b, 128], np.int32), TABLE, pages_per_compute_block=pages)",
        "for a in range(129) for b in range(129) for pages in (1, 2, 4) for heads in (4, 16)"
        " for dt in (f32, bf16)",
        "for a, b, pages, heads, dt in [(64, 128, 1, 16, f32)]",
        {
            "attends to one token too many": (", 1) < length", ", 1) <= length"),
            "steps through the table by one": ("+ i * pages_per_compute_block", "+ i"),
            "starts the maximum at 0": (
                "\n  m_ref[...] = jnp.full_like(m_ref, -jnp.inf)",
                "\n  m_ref[...] = jnp.zeros_like(m_ref)",
            ),
        },
    ),
    "hopper": Kernel(
        "gpu/hopper_matmul_mgpu.py",
        "h100",
        _HOPPER,
        "matmul(dt[m,k], dt[k,n], None, config=TuningConfig(tm, 64, tk, 2))",
        "for m in range(128, 385, 128) for n in (128, 256) for k in range(128, 513, 128)"
        " for tm in (64, 128) for tk in (64, 128) for dt in (bf16, f16)",
        "for m, n, k, tm, tk, dt in [(128, 128, 256, 64, 64, bf16)]",
        {
            "counts steps in tiles of rows": ("k_iters = k // tile_k", "k_iters = k // tile_m"),
            "reads the first columns again": (
                "b_gmem.at[:, cta_n_slice]",
                "b_gmem.at[:, :cta_tile_n]",
            ),
            "stores the first rows of a tile again": (
                "out_smem[wg_idx, slot] = acc[epi_m_slice, epi_n_slice]",
                "out_smem[wg_idx, slot] = acc[:epi_tile_m, epi_n_slice]",
            ),
        },
    ),
}
