"""What the survey's walk leaves behind. Its clock counts the records."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...compat.ops import Array, Op, Path, Var
from .numbers import Number, digests
from .tables import Change


@dataclass(eq=False, slots=True)
class Loop:
    """One visit to a loop, to the steps of the grid, or to the four warps of a warpgroup."""

    clocks: list[int] = field(default_factory=list)  # at which each round begins, and the last ends
    states: list[list[Number]] = field(default_factory=list)  # what each round is handed


@dataclass(eq=False)
class Records:
    """Each time that the walk has come to an op: the clock, and the values of the columns."""

    columns: list[Var | Path]  # a path stands for the indices that it holds
    clocks: list[int] = field(default_factory=list)
    rows: list[Sequence[Any]] = field(default_factory=list)
    is_uncertain: bool = False  # it has been under a condition that is not known


class Log:
    def __init__(self, members: int) -> None:
        self.members = members
        self.masks: list[Array] = []  # the sets of members that have been active together
        self.active: list[int] = []  # for each record, one of those
        self.records: dict[Op, Records] = {}
        self.loops: dict[Op | None, list[Loop]] = defaultdict(list)
        self.changes: list[Change] = []
        self.kinds: list[tuple[Array, Array]] = []  # clocks, and what tells their members apart
        self._numbers: dict[bytes, int] = {}

    def note(self, number: Number, mask: int) -> None:
        """Records something that tells members or rounds apart."""
        self.kinds.append((np.array([len(self.active)]), digests(number)[None]))
        self.active.append(mask)

    def mask_number(self, mask: Array) -> int:
        number = self._numbers.setdefault(np.packbits(mask).tobytes(), len(self.masks))
        self.masks += [mask] * (number == len(self.masks))
        return number
