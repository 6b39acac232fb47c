"""The actors of a launch, what they start, and the counters by which they wait for each other."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..compat.ops import AxisKey, FenceKind, Op, Queue, Ref
from .cells import Box

# The orders that kernels lean on and nothing promises. Each is a cause of `unpromised-order`.
Assumption = Literal[
    "wgmma",
    "partial-signal",
    "remote-copies",
    "sparse-core",
    "unfenced-release",
    "tensor-core",
    "tmem-load",
    "relaxed-barrier",
    "one-lane",
]


class LoopPosition(NamedTuple):
    """How far an actor has come."""

    step: int  # counts the steps of the grid and of pipelines
    iteration: int  # counts those and the iterations of all other loops
    point: tuple[int, ...]  # in the grid
    loop: Op | None = None
    round: int = 0  # of that loop
    # For each parallel loop around it: the iteration at which that began, and its round.
    parallel: tuple[tuple[int, int], ...] = ()


class UnknownCondition(NamedTuple):
    """A condition or a loop bound that is not known, and the dataflow's node for it."""

    op: Op
    source: int


@dataclass(eq=False, slots=True)
class Actor:
    """A core, a subcore, a Triton program, a warpgroup or a warp, on one device."""

    position: dict[AxisKey, int]
    frame: list[Any]  # a value or a buffer in each slot
    parent: "Actor | None" = None  # the warpgroup of a warp
    loop_position: LoopPosition = field(default=LoopPosition(0, 0, ()))
    unknown_condition: UnknownCondition | None = None  # the code that it is in may or may not run
    time: int = 0  # counts its events
    last_wait: "Waited | None" = None
    trace: "list[Signalled | Waited]" = field(default_factory=list)
    fences: "dict[FenceKind, list[Event]]" = field(default_factory=dict)
    warps: "list[Actor]" = field(default_factory=list)
    phases: "dict[Counter, int]" = field(default_factory=dict)  # how often it has waited
    queues: "dict[Queue, list[list[Task]]]" = field(default_factory=dict)  # the last group is open
    drains: list[tuple[Queue, int, Op]] = field(default_factory=list)  # waits by count, and when
    latest: "dict[Hashable, Task]" = field(default_factory=dict)  # of each stream that it feeds
    pipelines: list[int] = field(default_factory=list)  # the times at which one has begun
    visits: dict[Op, int] = field(default_factory=dict)  # to each scope

    @property
    def root(self) -> "Actor":
        return self.parent or self

    @property
    def issuer(self) -> "Actor":
        """Whose work the tensor core keeps in order. A warpgroup issues it from its first warp."""
        return self.root if self.parent and self is self.parent.warps[0] else self

    def stamp(self, op: Op) -> "tuple[Actor, int, Waited | None, Op, LoopPosition]":
        """The fields of its next event."""
        self.time += 1
        return self, self.time, self.last_wait, op, self.loop_position

    def fence(self, op: Op, kind: FenceKind) -> None:
        self.fences.setdefault(kind, []).append(Event(*self.stamp(op)))


@dataclass(eq=False, slots=True)
class Event:
    actor: Actor
    time: int
    after: "Waited | None"  # the actor's wait before it, whose clock it shares
    op: Op
    loop_position: LoopPosition

    def follows(self, actor: Actor, time: int) -> bool:
        """Whether that event of an actor happens before this one, in every schedule."""
        if actor is self.actor:
            return time <= self.time
        return self.after is not None and self.after.clock.get(actor, 0) >= time


@dataclass(eq=False, slots=True)
class Task:
    """An operation in flight. Its accesses last until a wait that must have seen its end."""

    op: Op
    implies: "Task | None" = None  # which has ended when this one has
    stream: Hashable = None  # the tasks of one stream signal in order
    queue: Queue | None = None
    signal: "Signalled | None" = None
    is_lost: bool = False
    seen: dict[Actor, int] = field(default_factory=dict)  # by whom, and at what time
    promised: dict[Actor, int] = field(default_factory=dict)  # the same, with nothing assumed
    assumption: Assumption | None = None  # on which the two differ
    whole: "Task | None" = None  # that it is a part of

    def end(self, actor: Actor, time: int, assumption: Assumption | None = None) -> None:
        task: Task | None = self
        while task is not None and actor not in (task.seen if assumption else task.promised):
            task.seen.setdefault(actor, time)
            if assumption is None:
                task.promised[actor] = time
            task.assumption, task = task.assumption or assumption, task.implies

    def lose(self) -> None:
        task: Task | None = self
        while task is not None and not task.is_lost:
            task.is_lost, task = True, task.implies

    def precedes(self, event: Event) -> bool:
        is_over = self.is_lost or any(map(event.follows, self.seen, self.seen.values()))
        return is_over or (self.whole is not None and self.whole.precedes(event))

    def assumed_for(self, event: Event) -> Assumption | None:
        """Returns what must be assumed for it to precede an event that it does precede."""
        if self.assumption is None or self.is_lost:
            return None
        is_promised = any(event.follows(*seen) for seen in self.promised.items())
        return None if is_promised else self.assumption


@dataclass(eq=False, slots=True)
class Counter:
    """One semaphore or barrier. Without a ref, it is one that the hardware provides."""

    identity: Hashable  # the same in each visit to its scope, and for each use of a named barrier
    ref: Ref | None = None
    box: Box = ()
    phase: int = 0  # what completes a barrier; 0 for a semaphore
    visit: int = 0  # to the scope that allocates it
    # Each completion of a named barrier has a counter of its own.
    name: int | None = None
    previous: "Counter | None" = None
    total: int = 0
    consumed: int = 0
    is_lost: bool = False
    signals: "list[Signalled]" = field(default_factory=list)
    waits: "list[Waited]" = field(default_factory=list)
    sleepers: "list[Running]" = field(default_factory=list)

    @property
    def is_visible(self) -> bool:
        """Whether the kernel's author knows it by a name."""
        return self.ref is not None or self.name is not None


@dataclass(eq=False, slots=True)
class Signalled(Event):
    counter: Counter
    amount: int
    total: int  # of the counter after it, in the schedule that was run
    task: Task | None  # if the signal comes only with that task's end


@dataclass(eq=False, slots=True)
class Waited(Event):
    counter: Counter
    amount: int
    threshold: int = 0  # it ends once the counter's total is this
    is_idle: bool = False  # nothing that its actor does depends on it
    # For each other actor, the time of its last event that must come before this wait's end.
    clock: dict[Actor, int] = field(default_factory=dict)


Running = Iterator[Waited]  # an actor's work, which yields the waits that block it
