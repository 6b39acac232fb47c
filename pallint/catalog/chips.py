"""The chips of `rules/chips.toml`, which says what the fields mean."""

import re
import tomllib
from functools import cache
from typing import Literal, NamedTuple

from pallint.catalog import RULES_FOLDER
from pallint.errors import PallintError
from pallint.target import Backend, Target
from pallint.worker.conventions import defaults_to_mosaic_gpu

Family = Literal["tpu", "gpu"]

_MAKE = re.compile(r"^(?:nvidia|geforce|tesla|tpu|v(?=\d))+")
# What follows a chip's name: a slice's size, as in v6e-8, or a board, as in H100 80GB HBM3.
_VARIANT = re.compile(r"\d+(?:gb)?|sxm\d?|[ap]c|pcie|nvl\d*|hbm\de?|blackwell|server|edition")


class Chip(NamedTuple):
    name: str
    family: Family
    kind: str
    cores: int
    hbm: int
    aliases: tuple[str, ...] = ()
    default: bool = False
    vmem: int = 0
    scoped_vmem: int = 0
    smem: int = 0
    sparse_cores: int = 0
    subcores: int = 0
    subcore_vmem: int = 0
    devices_per_chip: int = 1
    topology: str = ""
    torus: int = 0
    compute_capability: str = ""
    shared_memory: int = 0
    tmem_columns: int = 0
    bandwidth: float = 0
    flops: float = 0


@cache
def all_chips() -> tuple[Chip, ...]:
    table = tomllib.loads((RULES_FOLDER / "chips.toml").read_text(encoding="utf-8"))
    families: tuple[Family, ...] = ("tpu", "gpu")
    return tuple(
        Chip(name, family, aliases=tuple(fields.pop("aliases", ())), **fields)
        for family in families
        for name, fields in table[family].items()
    )


@cache
def chip(spelling: str) -> Chip:
    """The chip that people call `v7x`, `TPU v5 lite`, `v5litepod-8` or `A100-SXM4-80GB`."""
    known = {
        _key(_words(name)): each
        for each in reversed(all_chips())  # a shared kind names the first
        for name in (each.name, each.kind, *each.aliases)
    }
    words = _words(spelling)
    while words:
        if found := known.get(_key(words)):
            return found
        if not _VARIANT.fullmatch(words.pop()):
            break
    names = ", ".join(each.name for each in all_chips())
    raise PallintError(f"expected one of {names}, found {spelling!r}")


def _words(spelling: str) -> list[str]:
    return re.split(r"[-_\s]+", spelling.strip().lower())


def _key(words: list[str]) -> str:
    return _MAKE.sub("", "".join(words))


def family_of(backend: Backend) -> Family:
    return "tpu" if backend == "tpu" else "gpu"


def chips_for(target: Target, backend: Backend) -> tuple[Chip, ...]:
    """The chosen chips that run `backend`, or its default chip."""
    family = family_of(backend)
    chosen = tuple(each for each in map(chip, target.chips) if each.family == family)
    return chosen or tuple(each for each in all_chips() if each.family == family and each.default)


def fallback_backend(target: Target) -> Backend | None:
    """The backend of a `pallas_call` whose source does not show one, if the user chose."""
    if target.backend or not target.chips:
        return target.backend
    if chip(target.chips[0]).family == "tpu":
        return "tpu"
    return "mosaic-gpu" if defaults_to_mosaic_gpu(target.jax_version) else "triton"
