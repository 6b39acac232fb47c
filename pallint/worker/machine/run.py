"""One execution of a launch: its memory, and all that the machine has observed."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from ..compat.launch import Launch
from ..compat.ops import Array, Arrive, Load, Op, Ref, Store, Var
from .actors import Actor, Counter, Running
from .blocks import Grid
from .buffers import Buffer
from .cells import Tiles
from .dataflow import Dataflow
from .events import Access, Lost, Observation
from .taint import Origins
from .topology import Topology
from .views import View

MOST_WORK = 32_000_000  # a unit is about one operation on scalars; beyond that, a note
_QUIET_WORK = 50_000
UNLESS_ASKED = "without `--prove-all`"
_Kind = TypeVar("_Kind", bound=Observation)


class OutOfWork(Exception):
    """The machine has done as much as it may."""


class Halted(Exception):
    """What the actors would do next is undefined."""


class Team:
    """Actors that run at the same time and may wait for one another."""

    def __init__(self, loot: Sequence[tuple[int, ...]] = ()) -> None:
        self.actors: list[Actor] = []
        self.ready: deque[Running] = deque()
        self.counters: dict[Hashable, Counter] = {}  # those that the hardware provides
        self.has_lost_order = False
        self.unstarted = deque(loot)  # the programs whose work it may steal
        self.requests: dict[int, int] = defaultdict(int)  # for work, by each block that asks
        self.answers: dict[Hashable, tuple[int, ...] | None] = {}


class Run(Topology):
    def __init__(self, launch: Launch, passes_hangs: bool = False) -> None:
        super().__init__(launch)
        self.passes_hangs = passes_hangs  # to see what else is wrong
        self.grids: dict[int, Grid] = {}  # for each device that is run
        self.events: list[Observation] = []
        self.origins, self.flow = Origins(), Dataflow()
        self.team = Team()  # the one that is running
        self.teams: dict[Actor, Team] = {}
        self.buffers: dict[Hashable, Buffer] = {}
        self.counters: list[Counter] = []
        self.views: dict[Hashable, View] = {}
        self.work = self.budget(MOST_WORK)
        self._quiet_for = _QUIET_WORK
        self.is_blind = False  # steps were left out, and may have written or signalled anything
        self.is_finished = False  # every actor has come to its end
        self.has_hidden_order = False  # locks or inline code may order what seems unordered
        self.has_skipped_steps = False
        self.has_skipped_rounds = False  # or programs, which the survey has checked instead
        self.covered: dict[tuple[Ref, int], Tiles] = {}  # of each device's outputs, by the survey
        self.repeated: set[Access] = set()  # to arrays. The survey chose others to stand for them
        self.spans: list[Callable[[Ref, int], set[range]]] = []  # of each survey
        self.masks: set[Var] = set()  # that are computed only once they meet undefined elements
        self.taints = 0  # how often undefined elements were stored, or met a mask that varies
        self.error: Exception | None = None  # pallint's own, which ended the run
        self.taken: set[tuple[Op, int]] = set()  # conditions, and the cases that they chose
        # The conditions, loops and stores that an operand's values have decided.
        self.steered: set[Op] = set()
        # If holes are followed: each block of an output, its marks, and its device.
        self.released: list[tuple[Buffer, Array | None, int]] = []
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
        self._quiet_for -= work
        if self.work < 0:
            raise OutOfWork
        if self._quiet_for < 0:
            self._quiet_for = _QUIET_WORK
            self.launch.on_work()

    def budget(self, usual: int) -> int:
        return sys.maxsize if self.launch.proves_all else usual

    def is_sure(self, actor: Actor) -> bool:
        """Whether the actor is where it is whatever the data and the schedule are."""
        return actor.unknown_condition is None and not self.team.has_lost_order

    def lose(self, lost: Lost, actor: Actor | None = None) -> None:
        """Under an unknown condition, that condition is the cause."""
        if actor is not None and actor.unknown_condition is not None:
            lost = Lost(
                actor.unknown_condition.op, lost.unchecked, source=actor.unknown_condition.source
            )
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
    def commits_left_factors(self) -> bool:
        """Whether some barrier tells only that the tensor core has read its left factors."""
        return any(type(op.action) is Arrive and op.action.is_for_left for op in self.launch.ops)

    @cached_property
    def awaited_loads(self) -> dict[Op, list[Op]]:
        """For each store, the asynchronous loads that its value is computed from."""
        loads = {op for op in self.launch.ops if type(op.action) is Load and op.action.queue}
        stores = (op for op in self.launch.ops if loads and type(op.action) is Store)
        return {op: [each for each in _sources(op) if each in loads] for op in stores}

    @cached_property
    def distinct_grids(self) -> list[Grid]:
        return list(dict.fromkeys(self.grids.values()))

    @cached_property
    def consumed(self) -> set[Var]:
        """The variables that some op takes, other than as a case of a `where`."""
        taken = (op.inputs[: 1 if op.name == "select_n" else None] for op in self.launch.ops)
        return {var for inputs in taken for var in inputs}


def _sources(op: Op) -> list[Op]:
    """Returns the ops that its inputs are computed by, also inside conditions and loops."""
    found, seen = [op], {op}
    for each in found:
        for var in (*each.inputs, *(var for body in each.bodies for var in body.results)):
            if var.maker and var.maker not in seen:
                seen.add(var.maker)
                found.append(var.maker)
    return found
