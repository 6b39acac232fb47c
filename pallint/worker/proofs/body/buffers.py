"""The memory behind refs."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...protocol import Problem
from .. import jaxprs
from ..arithmetic import Array
from ..kernel import GLOBAL_SPACES, Role
from ..places import Related
from ..wording import region_text
from .cells import Box, Cells
from .ops import Op

if TYPE_CHECKING:
    from .ledger import Entry

_LARGEST_TABLE = 1024


@dataclass(eq=False)
class Ref:
    """A kernel parameter or a scoped allocation, over all the buffers that it stands for."""

    name: str
    role: Role
    aval: Any
    places: Callable[[], list[Related]]  # where it is declared
    aliased: bool = False
    in_pipeline: bool = False
    is_read: bool = False
    is_read_back: bool = False
    is_lost: bool = False  # some of its buffers were handed to code that cannot be followed
    changes: dict[Op, None] = field(default_factory=dict)  # stores, signals and waits, in order
    skipped: dict[Op, None] = field(default_factory=dict)  # conditions that held such ops back
    loads: dict[Op, set[Box | None]] = field(default_factory=dict)  # None: an unknown part
    block_shape: tuple[int, ...] = ()
    unread_stores: dict[Op, None] = field(default_factory=dict)

    @property
    def space(self) -> str:
        return jaxprs.space_name(self.aval)

    @property
    def is_global(self) -> bool:
        return self.space in GLOBAL_SPACES

    def history(self, label: str) -> list[Related]:
        """The conditions that skipped a change, and the changes that ran."""
        skipped = [op for op in self.skipped if not op.in_pipeline]
        changes = [op for op in self.changes if not op.in_pipeline]
        return [
            *((f"this condition skips what changes `{self.name}`", op.location) for op in skipped),
            *(place for op in changes for place in op.at(label)),
            *(place for op in [*skipped, *changes] for place in op.context()),
        ]


class Write(NamedTuple):
    """One program's store, as another program might collide with it."""

    program: tuple[int, ...]
    op: Op
    content: Hashable
    atomic: bool


class Buffer:
    """One block of an operand, or one allocation."""

    def __init__(self, ref: Ref, shape: tuple[int, ...], mark: int = 0) -> None:
        self.ref, self.shape = ref, shape
        self.whole: Box = tuple(map(range, shape))
        self.valid = self.whole  # without the padding of a ragged block
        self.offset = (0,) * len(shape)  # in the whole array
        self.array_shape = shape
        self.squeezed = (False,) * len(shape)
        self.in_place = False  # padding is then other data, or no memory at all
        self.outside: Callable[[], Problem] | None = None  # for a block that misses its array
        self.tracked = True
        self.is_changed = False
        self.cells = Cells(shape, mark)
        self.entries: dict[Box, Entry] = {}
        self.writes: dict[Box, Write] = {}
        self.sent: dict[Box, None] = {}  # the blocks that a pipeline has copied out of it
        self._numbers: tuple[Array, Array] | None = None  # the values, and which are known

    def region(self, box: Box) -> str:
        """A box in terms of the whole array."""
        moved = [range(s.start + at, s.stop + at) for s, at in zip(box, self.offset, strict=True)]
        return region_text(self.ref.name, moved, self.array_shape)

    def _index(self, box: Box) -> tuple[Any, ...]:
        return (*(slice(span.start, span.stop, span.step) for span in box), ...)

    def hold(self, table: Array) -> None:
        self._numbers = table.copy(), np.ones(self.shape, bool)

    def numbers(self, box: Box) -> Array | None:
        if self._numbers is None:
            return None
        values, known = (array[self._index(box)] for array in self._numbers)
        return values.copy() if known.all() else None

    def set_numbers(self, box: Box, values: Array | None) -> None:
        """Small integer buffers keep their values: kernels count slots and steps in them."""
        dtype = self.ref.aval.dtype
        is_table = getattr(dtype, "kind", "") in ("b", "i", "u")
        is_small = self._numbers is None and is_table and math.prod(self.shape) <= _LARGEST_TABLE
        if is_small and values is not None:
            self._numbers = np.zeros(self.shape, dtype), np.zeros(self.shape, bool)
        if self._numbers is not None:
            self._numbers[1][self._index(box)] = values is not None
            if values is not None:
                self._numbers[0][self._index(box)] = values

    def forget_numbers(self) -> None:
        self._numbers = None
