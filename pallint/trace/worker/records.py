"""What the parts of the worker hand to one another, and in the end to pallint."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Location:
    """As in a code object: rows count from 1, columns are UTF-8 offsets from 0, if known."""

    filename: str
    row: int
    end_row: int | None = None
    column: int | None = None
    end_column: int | None = None


@dataclass(frozen=True)
class Problem:
    """A mistake whose rule the worker knows."""

    rule: str
    message: str
    location: Location | None  # None: at the launch
    related: tuple[tuple[str, Location], ...] = ()
    evidence: str = "traced"


@dataclass
class CapturedLaunch:
    """One `pallas_call` or `mpmd_map` equation, traced for one chip."""

    primitive: Any
    params: dict[str, Any]
    in_avals: list[Any]
    backend: str  # "tpu", "triton" or "mosaic-gpu"
    chip: dict[str, Any]  # the chip's table in rules/chips.toml, and its "name"
    location: Location
    values: list[Any] = field(default_factory=list)  # per operand: a NumPy array, or None
    mesh: Any = None  # of the enclosing shard_map
