"""The state of one data run: its actors, its memory and the work that is left."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..compat import elements
from ..compat.launch import Launch
from ..compat.ops import Array, DType, Op, Ref, Shape
from ..machine.topology import Position, Topology
from .views import Coordinate, DataBuffer, DataView

Running = Iterator[None]  # an actor's work, which yields whenever it has to wait
Instruction = Callable[["DataActor", list[Any]], Running | None]


class NotComputed(Exception):
    """The run cannot go on and still be right. Its text completes "..., because"."""

    def __init__(
        self, reason: str, cause: str = "uncomputed", is_for_good: bool = True, op: Op | None = None
    ) -> None:
        super().__init__(reason)
        self.cause = cause  # on the page of `partial-check`
        self.is_for_good = is_for_good  # other operands would fare no better
        self.op = op


class Window:
    """What a ref stands for: a view, or a part of one that an index may reach beyond."""

    __slots__ = ("index", "known", "members", "view", "visit")

    def __init__(
        self, view: DataView, index: list[Coordinate] | None = None, visit: int = 0
    ) -> None:
        self.view, self.index, self.visit = view, index, visit
        self.known: dict[Hashable, DataView] = {}  # where paths with given indices lead
        self.members: dict[Ref, Window] = {}  # of a union


@dataclass(eq=False, slots=True)
class DataActor:
    """A core, a subcore, a Triton program, a warpgroup or a warp, on one device."""

    position: Position
    frame: list[Any]  # a value or a window in each slot
    windows: dict[Hashable, Window]  # the memory that ends with its program, or with the launch
    grid: dict[Hashable, int]  # the size of each axis
    visits: dict[Op, int] = field(default_factory=dict)  # to each scope
    phases: dict[Hashable, int] = field(default_factory=dict)  # that it has seen of each barrier
    loop: tuple[Op, int] | None = None  # the innermost, and its round


class Write(NamedTuple):
    op: Op
    position: Position
    loop: tuple[Op, int] | None


class Execution(Topology):
    def __init__(
        self,
        launch: Launch,
        spend: Callable[[float], None],
        *,
        is_poisoned: bool = True,
        keeps_writers: bool = False,
        prints: bool = False,
    ) -> None:
        super().__init__(launch)
        self.spend, self.is_poisoned, self.prints = spend, is_poisoned, prints
        self.arrays: dict[tuple[Ref, int], DataBuffer] = {}  # of each operand, on each device
        self.windows: dict[Hashable, Window] = {}  # the memory that lasts for the whole launch
        self.meetings: dict[Hashable, int] = {}  # the arrivals at each SparseCore's barrier
        # Of each named barrier: how often it has completed, and the lanes that have come since.
        self.named: dict[Hashable, tuple[int, int]] = {}
        self.signals = 0  # counts whatever may let a waiting actor go on
        self.is_polling = False  # an actor is in a loop that may be waiting for another
        # If they are kept: the writes, numbered from 1 in each buffer's `writers`.
        self.writes: list[Write] | None = [] if keeps_writers else None
        self.layouts: dict[Hashable, int] = {}  # numbers those of the unions' members

    def filler(self, dtype: DType) -> Array:
        """Returns what memory holds that nothing has written."""
        return elements.poison(dtype) if self.is_poisoned else np.zeros((), dtype)

    def unwritten(self, ref: Ref, shape: Shape) -> Array:
        """Returns new memory for a ref. Counters and accumulators in registers start at zero."""
        self.spend(np.prod(shape) * ref.storage.itemsize / 4)
        if ref.counts is not None or ref.space == "regs":
            return np.zeros(shape, ref.storage)
        return np.full(shape, self.filler(ref.storage))

    def device(self, position: Position) -> int:
        return self.number(position, tuple(self.launch.devices))
