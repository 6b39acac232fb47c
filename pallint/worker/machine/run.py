"""One execution of a launch: its memory, and all that the machine has observed."""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from ..compat import ops
from ..compat.launch import Launch, Operand
from ..compat.ops import AxisKey, Op, Path, Ref, Var
from .actors import Actor, Counter, Running
from .blocks import Grid
from .buffers import Buffer
from .dataflow import Dataflow
from .events import Lost, Observation
from .taint import Origins
from .views import View

MOST_WORK = 8_000_000  # a unit is about one operation on scalars
SECOND_CORE = "megacore"  # the axis that a TPU with two cores splits a parallel grid along
_Kind = TypeVar("_Kind", bound=Observation)


class OutOfWork(Exception):
    """The machine has done as much as it may."""


class Halted(Exception):
    """What the actors would do next is undefined."""


class Team:
    """Actors that run at the same time and may wait for one another."""

    def __init__(self, unstarted: deque[tuple[int, ...]] | None = None) -> None:
        self.actors: list[Actor] = []
        self.ready: deque[Running] = deque()
        self.counters: dict[Hashable, Counter] = {}  # those that the hardware provides
        self.has_lost_order = False
        self.unstarted = unstarted  # the programs whose work it may steal
        self.stolen: list[tuple[int, ...] | None] = []
        self.answers: dict[Hashable, tuple[int, ...] | None] = {}


class Run:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.operands: dict[Ref, Operand] = {each.ref: each for each in launch.operands}
        self.grids: dict[int, Grid] = {}  # for each device that is run
        self.events: list[Observation] = []
        self.origins, self.flow = Origins(), Dataflow()
        self.team = Team()  # the one that is running
        self.teams: dict[Actor, Team] = {}
        self.buffers: dict[Hashable, Buffer] = {}
        self.counters: list[Counter] = []
        self.views: dict[Hashable, View] = {}
        self.owners: dict[Ref, tuple[AxisKey, ...]] = {}
        self.work = MOST_WORK
        self.is_blind = False  # steps were left out, and may have written or signalled anything
        self.is_finished = False  # every actor has come to its end
        self.has_hidden_order = False  # locks or inline code may order what seems unordered
        self.has_skipped_steps = False
        self.error: Exception | None = None  # pallint's own, which ended the run
        self.taken: set[tuple[Op, int]] = set()  # conditions, and the cases that they chose
        self.steered: set[Op] = (
            set()
        )  # conditions, loops and stores that an operand's values decided
        self.untracked: set[Ref] = set()
        self._by_type: dict[type, list[Any]] = {}
        self._sorted = 0
        self._lost: set[Hashable] = set()

    def all(self, kind: type[_Kind]) -> list[_Kind]:
        """The observations of one type, in order."""
        for event in self.events[self._sorted :]:
            self._by_type.setdefault(type(event), []).append(event)
        self._sorted = len(self.events)
        return self._by_type.get(kind, [])

    def enlist(self, actors: Sequence[Actor]) -> None:
        self.team.actors += actors
        self.teams.update(dict.fromkeys(actors, self.team))

    def spend(self, work: int) -> None:
        self.work -= work
        if self.work < 0:
            raise OutOfWork

    def is_sure(self, actor: Actor) -> bool:
        """Whether the actor is where it is whatever the data and the schedule are."""
        return actor.doubt is None and not self.team.has_lost_order

    def lose(self, lost: Lost, actor: Actor | None = None) -> None:
        """Under an unknown condition, that condition is the cause."""
        if actor is not None and actor.doubt is not None:
            lost = Lost(actor.doubt.op, lost.unchecked, source=actor.doubt.source)
        is_news = not self.is_blind and not self.team.has_lost_order
        if is_news and (key := lost.op or lost) not in self._lost:
            self._lost.add(key)
            self.events.append(lost)

    def untrack(self, buffer: Buffer) -> None:
        """From now on it is neither tainted nor out of balance."""
        buffer.is_tracked = False
        self.untracked.add(buffer.ref)
        buffer.cells.fill(0)
        buffer.numbers.forget()
        self.flow.used.add(buffer.parts.everything.source)
        for counter in buffer.counters.values():
            counter.is_lost = True
            self.team.ready.extend(counter.sleepers)
            counter.sleepers.clear()
        self.team.has_lost_order |= buffer.ref.counts is not None and self.is_shared(buffer.ref)

    def is_shared(self, ref: Ref) -> bool:
        """Whether an actor may signal another by this semaphore or barrier."""
        if len(self.team.actors) < 2 or self.launch.backend != "tpu":
            return len(self.team.actors) > 1
        return any(ref in path.refs for path in self.remote_paths)

    @cached_property
    def distinct_grids(self) -> list[Grid]:
        return list(dict.fromkeys(self.grids.values()))

    @cached_property
    def remote_paths(self) -> list[Path]:
        paths = (path for op in self.launch.ops for path in op.paths)
        return [p for p in paths if any(type(t) in (ops.Peer, ops.Everyone) for t in p.transforms)]

    @cached_property
    def consumed(self) -> set[Var]:
        """The variables that some op takes."""
        return {var for op in self.launch.ops for var in op.inputs}

    @cached_property
    def sizes(self) -> dict[AxisKey, int]:
        """Of the axes of devices, cores, clusters and threads."""
        axes = (axis for program in self.launch.programs for axis in program.axes)
        return self.launch.devices | {a.key: a.size for a in axes if a.size is not None}

    def axes_of_kind(self, *kinds: str) -> tuple[AxisKey, ...]:
        axes = (axis for program in self.launch.programs for axis in program.axes)
        return tuple(dict.fromkeys(axis.key for axis in axes if axis.kind in kinds))

    @cached_property
    def arrival(self) -> int:
        """One arrival on a barrier, as an amount that the blocks of a cluster can share evenly."""
        return math.prod(self.sizes[axis] for axis in self.axes_of_kind("cluster"))

    def number(self, position: dict[AxisKey, int], axes: Sequence[AxisKey]) -> int:
        """The position along several axes that count as one."""
        number = 0
        for axis in axes:
            number = number * self.sizes[axis] + position[axis]
        return number
