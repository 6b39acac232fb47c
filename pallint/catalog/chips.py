"""The chips of `rules/chips.toml`."""

import tomllib
from functools import cache
from typing import NamedTuple

from pallint.catalog import RULES_FOLDER


class Chip(NamedTuple):
    name: str
    kind: str
    cores: int
    vmem: int = 0
    shared_memory: int = 0


@cache
def chip(name: str) -> Chip:
    table = tomllib.loads((RULES_FOLDER / "chips.toml").read_text(encoding="utf-8"))
    return Chip(name, **table[name])
