"""Whether a kernel's buffers fit in a TPU's VMEM. Reading and tracing both judge by this."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .sizes import size_text

STATED = "vmem_limit_bytes"
XLA_FLAG = "xla_tpu_scoped_vmem_limit_kib"  # replaces the chip's default limit
LANES, SUBLANES = 128, 8


class VmemLimit(NamedTuple):
    size: int
    name: str  # for a table
    clause: str  # for a message


class Holding(NamedTuple):
    """All the copies of one block, or one scratch buffer."""

    size: int
    array: tuple[int, ...] | None = None  # the shape that a block is cut from; () if not known
    item_bits: int = 0
    # Scratch whose stores the compiler may hand straight to the loads. It then needs no room,
    # but must still be no larger than the chip's VMEM.
    may_be_bypassed: bool = False


class Excess(NamedTuple):
    counted: list[int]  # positions among the holdings, the largest first
    size: int
    limit: VmemLimit
    is_certain: bool

    def message(self) -> str:
        needs = f"the kernel needs at least {size_text(self.size)} of VMEM, and {self.limit.clause}"
        return needs if self.is_certain else f"{needs}, unless XLA keeps whole arrays in VMEM"

    def remedy(self, capacity: VmemLimit) -> str:
        smaller = "se smaller blocks or scratch buffers"
        if self.size >= capacity.size:
            return f"U{smaller}: no limit gives more than the chip has."
        return (
            f"Set `{STATED}` in `pltpu.CompilerParams` above {size_text(self.size)}, up to "
            f"{size_text(capacity.size)}; or u{smaller}."
        )


def padded(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape in whole tiles. Mosaic has smaller tiles for arrays of fewer than 8 rows."""
    if len(shape) < 2:
        return tuple(_round_up(size, LANES) for size in shape)
    *leading, rows, columns = shape
    tile = min(1 << max(rows - 1, 0).bit_length(), SUBLANES)
    return (*leading, _round_up(rows, tile), _round_up(columns, LANES))


def capacity_of(chip: str, size: int) -> VmemLimit:
    return VmemLimit(size, chip, f"{chip} has {size_text(size)}")


def limit_in_force(capacity: VmemLimit, stated: int | None, default: int | None) -> VmemLimit:
    """Returns the limit that applies. `default` is None where it is not known."""
    if stated is not None:
        limit = VmemLimit(stated, STATED, f"`{STATED}` allows {size_text(stated)}")
    elif default:
        clause = f"{capacity.name} allows {size_text(default)} without `{STATED}`"
        limit = VmemLimit(default, f"default limit of {capacity.name}", clause)
    else:
        return capacity
    return limit if limit.size < capacity.size else capacity


def excess_of(holdings: Sequence[Holding], limit: VmemLimit, capacity: VmemLimit) -> Excess | None:
    """Returns by how much they exceed the limit, which spares arrays that XLA holds whole.

    It does so for the results of earlier operations, and for arrays that it has to lay out anew.
    """
    every = sorted(range(len(holdings)), key=lambda at: -holdings[at].size)
    every = [at for at in every if not _is_bypassed(holdings[at], capacity.size)]
    sure = [at for at in every if not _may_stay_in_vmem(holdings[at], capacity.size)]
    likely = [at for at in every if at in sure or _is_in_whole_tiles(holdings[at].array or ())]
    # An array that stays in VMEM whole takes at least its own size there.
    least = sum(min(holdings[at].size, _array_size(holdings[at]) or math.inf) for at in every)
    for counted, room, is_certain in (
        (sure, limit, True),
        (every if least > capacity.size else [], capacity, True),
        (likely, limit, False),
    ):
        if (size := sum(holdings[at].size for at in counted)) > room.size:
            return Excess(counted, size, room, is_certain)
    return None


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _array_size(holding: Holding) -> int:
    return math.prod(padded(holding.array)) * holding.item_bits // 8 if holding.array else 0


def _is_bypassed(holding: Holding, capacity: int) -> bool:
    return holding.may_be_bypassed and holding.size <= capacity


def _may_stay_in_vmem(holding: Holding, capacity: int) -> bool:
    return holding.array is not None and _array_size(holding) < capacity


def _is_in_whole_tiles(shape: tuple[int, ...]) -> bool:
    tiles = zip(reversed(shape), (LANES, SUBLANES), strict=False)
    return bool(shape) and all(size % tile == 0 for size, tile in tiles)
