"""How fast a chip moves bytes and multiplies matrices, at best."""

from typing import NamedTuple

from jax.experimental.pallas import tpu as pltpu

from ..protocol import ChipFacts
from .ops import DType


class Rates(NamedTuple):
    """Of one device, for each second."""

    bandwidth: float
    wide: float  # FLOPs on bfloat16, which nothing wider exceeds
    narrow: dict[str, float]  # by how a dtype's name starts

    def peak(self, left: DType | None, right: DType | None) -> float:
        """Returns the rate for the wider factor. A chip widens what it has no unit for."""
        names = (str(each).removeprefix("u") for each in (left, right))
        return min(
            max([self.wide, *(rate for kind, rate in self.narrow.items() if name.startswith(kind))])
            for name in names
        )


def rates_of(chip: ChipFacts) -> Rates | None:
    """Returns a chip's rates, or None if neither its table nor this JAX has them."""
    if chip["family"] == "gpu":
        wide = chip["flops"]
        narrow = {"int8": 2 * wide, "float8": 2 * wide, "int4": 4 * wide, "float4": 4 * wide}
        return Rates(chip["bandwidth"], wide, narrow) if wide else None
    try:
        core = pltpu.get_tpu_info_for_chip(pltpu.ChipVersion(chip["name"]), chip["cores"])
    except (AttributeError, ValueError):
        return None
    cores = chip["cores"]
    narrow = {
        "int8": cores * core.int8_ops_per_second,
        "int4": cores * core.int4_ops_per_second,
        **dict.fromkeys(("float8", "float4"), cores * core.fp8_ops_per_second),
    }
    return Rates(cores * core.mem_bw_bytes_per_second, cores * core.bf16_ops_per_second, narrow)
