"""What the machine observes. The proofs see a launch through these."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..compat.ops import Array, AxisKey, Op, Ref
from .actors import Actor, Assumption, Event, LoopPosition, Task, Waited
from .buffers import Buffer
from .cells import Box
from .taint import Origin, Region

Verb = Literal["reads", "writes", "uses"]


@dataclass(eq=False, slots=True)
class Access(Event):
    buffer: Buffer
    box: Box
    mask: Array | None  # over the box; None for all of it
    kind: Literal["read", "write", "atomic"]
    is_sure: bool  # that it touches these elements, as opposed to at most these
    is_placed: bool  # its indices are known
    is_steered: bool  # an operand's values have chosen them
    task: Task | None  # if it is asynchronous
    source: int  # the dataflow's node for what is read or written
    content: Hashable  # the same for the same values
    lanes: tuple[Hashable, ...] = ()  # accesses that share one are ordered by the hardware


@dataclass(eq=False, slots=True)
class Overrun(Event):
    """An access beyond the end of a ref, of a ragged block's array, or in a stray block."""

    buffer: Buffer
    region: Region
    verb: Verb
    kind: Literal["ref", "padding", "block"] = "ref"


@dataclass(eq=False, slots=True)
class StrayPeer(Event):
    axes: tuple[AxisKey, ...]
    position: int
    size: int


@dataclass(eq=False, slots=True)
class TaintUsed(Event):
    origin: Origin
    purpose: str


@dataclass(eq=False, slots=True)
class Assumed(Event):
    """A `pl.multiple_of`, and a value that belies it if there is one."""

    counterexample: tuple[int, int] | None


@dataclass(eq=False, slots=True)
class Wrapped(Event):
    """A cast has changed a known integer."""

    value: int
    result: int


@dataclass(eq=False, slots=True)
class RegistersSet(Event):
    count: int


class Delivered(NamedTuple):
    """Values have reached a part of an output for good."""

    source: int
    destination: Hashable


class TaintLeft(NamedTuple):
    """An output's buffer has had its last store, and a part of it that matters is tainted."""

    origin: Origin
    buffer: Buffer
    box: Box
    loop_position: LoopPosition | None  # None at the end of the launch


class Ended(NamedTuple):
    """An actor has come to the end of the kernel."""

    actor: Actor


class Hang(NamedTuple):
    """No actor can run."""

    waits: list[Waited]


class PhaseOverrun(NamedTuple):
    """A barrier may complete again before this wait has seen its last completion."""

    wait: Waited
    by: Event


class Race(NamedTuple):
    """Two accesses overlap, one of them writes, and nothing orders them."""

    first: Access
    second: Access
    box: Box  # in the array
    # "programs" share nothing but global memory, and "actors" could wait for one another.
    # A copy is "in flight" before its own actor's wait, and "ambiguous" after a wait that
    # another signal may have ended. "unfenced" is ordered but for `commit_smem`.
    # "iterations" are those of a parallel loop. "unpromised" is ordered by the assumption alone.
    kind: Literal[
        "programs", "actors", "in flight", "ambiguous", "unfenced", "iterations", "unpromised"
    ]
    is_sure: bool
    assumption: Assumption | None = None


class Lost(NamedTuple):
    """The machine has lost track of something."""

    op: Op | None
    unchecked: str  # a noun phrase
    reason: str | None = None  # a clause; None if it is for want of a value
    source: int = 0  # the dataflow's node for that value
    table: Ref | None = None  # or the operand that holds it
    is_limit: bool = False  # a smaller launch would be followed


Observation = Event | Delivered | TaintLeft | Ended | Hang | PhaseOverrun | Race | Lost
