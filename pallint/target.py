"""What a kernel is checked against: a backend, chips and a JAX version."""

import re
from typing import Literal, NamedTuple

from pallint.errors import PallintError

Backend = Literal["tpu", "triton", "mosaic-gpu"]
BACKENDS: tuple[Backend, ...] = ("tpu", "triton", "mosaic-gpu")

Version = tuple[int, int, int]
OLDEST_JAX: Version = (0, 4, 35)
NEWEST_JAX: Version = (0, 12, 2)


def parse_version(text: str) -> Version:
    """The release that `0.12`, `0.9.0.1` or `0.12.1.dev20261101` belongs to."""
    match = re.fullmatch(
        r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-+.a-z][\w.+]*)?", text.strip()
    )
    if not match:
        raise PallintError(f"{text!r} is not a JAX version; write it like 0.12.1")
    return int(match[1]), int(match[2]), int(match[3] or 0)


def format_version(version: Version) -> str:
    return ".".join(map(str, version))


def in_range(version: Version, bounds: str) -> bool:
    """Whether `version` lies in a range such as `>=0.11.0 <0.12.1`. An empty one holds all."""
    pairs = re.findall(r"(>=|<)\s*([\d.]+)", bounds)
    return all((version >= parse_version(bound)) == (sign == ">=") for sign, bound in pairs)


class Target(NamedTuple):
    """`backend` and `chips` hold only what the user asked for."""

    backend: Backend | None = None
    chips: tuple[str, ...] = ()
    jax_version: Version = NEWEST_JAX
