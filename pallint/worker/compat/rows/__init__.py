"""What each of JAX's primitives means: one row for each, which emits ops."""

from ..decoder import Row
from . import control, inline, memory, mosaic_gpu, pure, tpu
from .pure import otherwise

ROWS: dict[str, Row] = {
    **control.ROWS,
    **memory.ROWS,
    **tpu.ROWS,
    **mosaic_gpu.ROWS,
    **inline.ROWS,
    **pure.ROWS,
}

__all__ = ["ROWS", "otherwise"]
