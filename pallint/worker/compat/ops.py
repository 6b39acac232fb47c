"""A kernel's body in pallint's own terms. Nothing here depends on the release of JAX.

Calls are inlined, so each variable has one slot in one flat frame, and each access names its ref.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..protocol import Anchor, Location

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]
AxisKey = Hashable  # the name of an axis of the grid or of a mesh, or else its position
Contraction = tuple[tuple[Shape, Shape], tuple[Shape, Shape]]  # the summed axes, and the batch's
Role = Literal["prefetch", "input", "output", "scratch"]
# What a GPU thread has started and can wait for by count, oldest first.
Queue = Literal["copies out", "copies in", "wgmma", "tensor core", "tmem loads", "tmem stores"]
# How a write joins its value with what is there. "compare" is a compare-and-swap.
Combiner = Literal["add", "max", "min", "and", "or", "xor", "inc", "dec", "compare"]
# What an operand of the tensor cores is. One of the last three alone is copied into TMEM.
Factor = Literal["left", "right", "left scales", "right scales", "sparsity", "scales", "tile"]
# "lanes" is a barrier among those of a warpgroup, which the commits and most waits end with.
FenceKind = Literal["proxy", "before sync", "after sync", "lanes"]
GLOBAL_SPACES = ("any", "hbm", "gmem", "host")


@dataclass(eq=False, slots=True)
class Var:
    slot: int
    shape: Shape
    dtype: DType | None  # None for keys and other types that NumPy lacks
    constant: int | Array | None = None  # a scalar integer or boolean is an `int`
    maker: "Op | None" = field(default=None, repr=False)
    storage: DType | None = None  # what holds an element: the dtype, or for a key its bytes

    @property
    def is_integer(self) -> bool:
        return self.dtype is not None and self.dtype.kind in "biu"


class BarrierKind(NamedTuple):
    arrivals: int
    cluster_axes: tuple[tuple[AxisKey, ...], ...] = ()
    is_leader_tracked: bool = False
    orders_tensor_core: bool = False


@dataclass(eq=False)
class Ref:
    """A kernel parameter or a scoped allocation, over all the buffers that it stands for."""

    slot: int
    name: str
    role: Role
    shape: Shape  # as the kernel sees it
    dtype: DType | None
    type_name: str
    bits: int  # of an element; 0 for a semaphore or a barrier
    space: str
    counts: Literal["signals", "bytes"] | BarrierKind | None = None
    owners: tuple[AxisKey, ...] | None = None  # the axes along which it has copies; None: all
    declared: tuple[Anchor, ...] = ()
    scope: "Op | None" = field(default=None, repr=False)  # that allocates it
    is_value: bool = False  # it holds a value for a while, so each thread has its own
    is_internal: bool = False  # one of JAX's helpers allocates it, as a pipeline does its blocks
    storage: DType = field(default=np.dtype(np.uint8))  # as of a variable; a counter's is int32
    # Of a union's member: the same for those that lay their elements out alike. None: row by row.
    layout: Hashable = None
    spacing: int = 1  # of a member in TMEM: how many elements would fit in the room that one takes

    @property
    def is_global(self) -> bool:
        return self.space in GLOBAL_SPACES

    @property
    def is_integer(self) -> bool:
        return self.dtype is not None and self.dtype.kind in "biu"


class Span(NamedTuple):
    start: Var
    size: Var
    stride: int


class Listed(NamedTuple):
    """The indices of a SparseCore gather or scatter."""

    indices: "Var | Path"
    ignored: int | None


class Index(NamedTuple):
    parts: tuple[Var | Span | Listed, ...]


class Reshape(NamedTuple):
    shape: Shape


class Bitcast(NamedTuple):
    bits: int
    dtype: DType


class Transpose(NamedTuple):
    order: tuple[int, ...]


class Peer(NamedTuple):
    """Another device, core or block: a position along some axes, several of which count as one."""

    positions: tuple[tuple[tuple[AxisKey, ...], Var], ...]


class Everyone(NamedTuple):
    """All devices along some axes."""

    axes: tuple[AxisKey, ...]


class Member(NamedTuple):
    """One of the refs of a union. It starts this many bytes or TMEM columns in."""

    ref: Ref
    start: int


class Unmodelled(NamedTuple):
    name: str


Transform = Index | Reshape | Bitcast | Transpose | Peer | Everyone | Member | Unmodelled


@dataclass(eq=False)
class Path:
    """A ref, seen through indices and other transforms."""

    ref: Ref
    transforms: tuple[Transform, ...] = ()
    choice: "tuple[Var, tuple[Path, ...]] | None" = None  # the transforms apply to one of these

    def then(self, *transforms: Transform) -> "Path":
        return Path(self.ref, (*self.transforms, *transforms), self.choice)

    @property
    def refs(self) -> list[Ref]:
        return [ref for each in self.choice[1] for ref in each.refs] if self.choice else [self.ref]

    @cached_property
    def detours(self) -> list[Transform]:
        """The transforms that lead to another buffer."""
        return [each for each in self.transforms if type(each) in (Peer, Everyone, Member)]

    @cached_property
    def fixed_prefix(self) -> int:
        """How many of its transforms come before the first that a variable decides."""
        alone = (Path(self.ref, (each,)) for each in self.transforms)
        return next((at for at, path in enumerate(alone) if path.variables or path.lists), 0)

    @cached_property
    def lists(self) -> "list[Path]":
        """The refs that hold its indices."""
        parts = (part for each in self.transforms if type(each) is Index for part in each.parts)
        return [p.indices for p in parts if type(p) is Listed and isinstance(p.indices, Path)]

    @cached_property
    def is_gather(self) -> bool:
        """Whether an array of indices decides where it leads."""
        parts = (part for each in self.transforms if type(each) is Index for part in each.parts)
        return any(type(part) is Listed or (type(part) is Var and part.shape) for part in parts)

    @cached_property
    def variables(self) -> list[Var]:
        """Those that decide where it leads."""
        found = [self.choice[0]] if self.choice else []
        others = (*self.lists, *(self.choice[1] if self.choice else ()))
        found += [var for path in others for var in path.variables]
        for each in self.transforms:
            if type(each) is Peer:
                found += [var for _, var in each.positions]
            for part in each.parts if type(each) is Index else ():
                inner = part[:2] if isinstance(part, Span | Listed) else (part,)
                found += [var for var in inner if isinstance(var, Var)]
        return [var for var in found if var.constant is None]


class Body(NamedTuple):
    parameters: tuple[Var, ...]  # only those that change from one run of it to the next
    ops: "tuple[Op, ...]"
    results: tuple[Var, ...]

    def walk(self) -> "Iterator[Op]":
        for op in self.ops:
            yield op
            for body in op.bodies:
                yield from body.walk()


# The actions. Each is the meaning of one or more of JAX's primitives.


class Compute(NamedTuple):
    name: str
    operands: tuple[Var, ...]
    numbers: tuple[int, ...] = ()  # its axes, or whatever else it is parameterised by
    window: tuple[slice, ...] = ()
    contraction: Contraction | None = None
    parameters: Mapping[str, Any] = MappingProxyType({})  # all that bear on its results
    bind: Callable[..., Sequence[Array]] | None = None  # computes it: JAX, or its row's data


class Position(NamedTuple):
    axis: AxisKey
    is_size: bool = False


class Load(NamedTuple):
    source: Path
    mask: Var | None = None
    other: Var | None = None
    queue: Queue | None = None
    combiner: Combiner | None = None  # of what several devices hold


class Store(NamedTuple):
    target: Path
    value: Var
    mask: Var | None = None
    combiner: Combiner | None = None
    is_atomic: bool = False
    queue: Queue | None = None
    arrival: Path | None = None  # the barrier that tells when it has landed
    expected: Var | None = None  # of a compare-and-swap


class Dma(NamedTuple):
    source: Path
    target: Path
    arrival: Path | None
    departure: Path | None
    combiner: Combiner | None


class CopyIn(NamedTuple):
    """From GMEM to SMEM. Without a barrier it is awaited by count."""

    source: Path
    target: Path
    barrier: Path | None
    beyond: Literal["zeros", "undefined", "promised"]  # what lies outside the source
    cluster_axes: tuple[AxisKey, ...]
    is_leader_tracked: bool
    split_axis: int | None


class CopyOut(NamedTuple):
    source: Path
    target: Path
    combiner: Combiner | None


class Product(NamedTuple):
    """Work for the tensor cores: a product, or with one factor a copy into TMEM."""

    total: Path
    factors: tuple[Path | Var, ...]
    accumulates: Var
    queue: Queue
    pair: tuple[AxisKey, ...] = ()  # the axes along which two blocks act as one
    roles: tuple[Factor, ...] = ("left", "right")  # of the factors


class CloseGroup(NamedTuple):
    queue: Queue


class Drain(NamedTuple):
    queue: Queue
    left: Var  # how many groups may go on
    reads_only: bool = False
    is_promised: bool = True  # False if the generated code has no such wait


class Fence(NamedTuple):
    """`commit_smem`, or what keeps the tensor core's work on its side of a barrier."""

    kind: FenceKind = "proxy"


class Signal(NamedTuple):
    semaphore: Path
    amount: Var


class Wait(NamedTuple):
    semaphore: Path
    amount: Var | Path  # a ref stands for its size
    decrements: Var


class Arrive(NamedTuple):
    barrier: Path
    after: Queue | None = None  # it arrives once this queue has drained
    pair: tuple[AxisKey, ...] = ()  # the axes along which two blocks act as one
    is_for_left: bool = False  # it arrives once the left factors have been read from SMEM


class AwaitPhase(NamedTuple):
    barrier: Path


class Poll(NamedTuple):
    """Reads a semaphore, or passes a barrier's phase if it is complete, without waiting."""

    counter: Path


class Print(NamedTuple):
    text: str  # with a `{}` for each value, or with none
    values: tuple[Var, ...]


class Rendezvous(NamedTuple):
    """The subcores of a SparseCore wait for one another."""


class Meet(NamedTuple):
    """An arrival at one of a GPU block's named barriers, which completes after so many lanes."""

    name: Var | None  # None for the warpgroup's own
    lanes: int  # 0 for all
    waits: bool


class SetRegisters(NamedTuple):
    registers: Var


class Steal(NamedTuple):
    """Cluster launch control: asks for the work of a cluster that has not started."""

    answer: Path
    barrier: Path
    axes: tuple[AxisKey, ...] | None  # along which only the first asks, for all. None: every one


class Stolen(NamedTuple):
    answer: Path
    axes: tuple[AxisKey, ...]


class Opaque(NamedTuple):
    """Code that pallint has no model of."""

    paths: tuple[Path, ...]
    operands: tuple[Var, ...]
    may_order: bool = False  # it may fence, wait or lock unseen


class Branch(NamedTuple):
    which: Var
    cases: tuple[Body, ...]


class Repeat(NamedTuple):
    """A counted loop. The body's first parameter is the index, and the others are carried."""

    bounds: tuple[Var, Var, Var]
    body: Body
    initial: tuple[Var, ...]
    is_unrolled: bool = False
    is_parallel: bool = False  # the compiler may reorder its iterations


class While(NamedTuple):
    test: Body
    body: Body
    initial: tuple[Var, ...]


class Scope(NamedTuple):
    refs: tuple[Ref, ...]
    body: Body


class Warps(NamedTuple):
    axis: AxisKey
    body: Body


Action = (
    Compute
    | Position
    | Load
    | Store
    | Dma
    | CopyIn
    | CopyOut
    | Product
    | CloseGroup
    | Drain
    | Fence
    | Signal
    | Wait
    | Arrive
    | AwaitPhase
    | Poll
    | Print
    | Rendezvous
    | Meet
    | SetRegisters
    | Steal
    | Stolen
    | Opaque
    | Branch
    | Repeat
    | While
    | Scope
    | Warps
)


class Undecoded(NamedTuple):
    """An equation that is not as its row expects, or that has none."""

    op: "Op | None"  # None for the launch itself
    reason: str

    @property
    def is_pure(self) -> bool:
        """Whether it only computes values, so that the rest of the launch can be trusted."""
        return self.op is not None and isinstance(self.op.action, Compute)


class Provenance(NamedTuple):
    frames: tuple[Location, ...]  # the user's, innermost first
    helper: Literal["pipeline", "scheduler"] | None  # of JAX, if that wrote the op


@dataclass(eq=False)
class Op:
    name: str  # of the primitive
    action: Action
    results: tuple[Var, ...]
    find_provenance: Callable[[], Provenance] = field(repr=False)
    parent: "Op | None" = field(default=None, repr=False)

    @cached_property
    def _provenance(self) -> Provenance:
        return self.find_provenance()

    @property
    def frames(self) -> tuple[Location, ...]:
        return self._provenance.frames or (self.parent.frames if self.parent else ())

    @property
    def location(self) -> Location | None:
        return self.frames[0] if self.frames else None

    @property
    def _helper(self) -> str | None:
        """JAX keeps no frames from outside the body that an op is in."""
        frames, helper = self._provenance
        return helper if helper or frames or not self.parent else self.parent._helper

    @cached_property
    def in_pipeline(self) -> bool:
        """Whether an `emit_pipeline` made it, as opposed to the body that it runs."""
        return self._helper == "pipeline"

    @property
    def is_internal(self) -> bool:
        return self._helper is not None

    @cached_property
    def bodies(self) -> tuple[Body, ...]:
        if type(self.action) is Branch:
            return self.action.cases
        return tuple(each for each in self.action if type(each) is Body)

    @cached_property
    def _parts(self) -> list[object]:
        parts = (each if type(each) is tuple else (each,) for each in self.action)
        return [part for each in parts for part in each]

    @cached_property
    def paths(self) -> list[Path]:
        return [each for each in self._parts if isinstance(each, Path)]

    @cached_property
    def inputs(self) -> list[Var]:
        own = [each for each in self._parts if isinstance(each, Var)]
        return [*(var for path in self.paths for var in path.variables), *own]

    @cached_property
    def changed(self) -> set[Ref]:
        """The refs that it, or an op inside it, may write, signal or wait on."""
        match self.action:
            case Load() | Stolen() | Poll():
                paths = []
            case Dma() | CopyIn() | CopyOut():
                paths = self.paths[1:]
            case Product() | Wait():
                paths = self.paths[:1]
            case _:
                paths = self.paths
        inner = (ref for body in self.bodies for op in body.ops for ref in op.changed)
        return {*(ref for path in paths for ref in path.refs), *inner}

    @cached_property
    def loop(self) -> "Op | None":
        """The innermost loop around it."""
        parent = self.parent
        is_loop = parent is None or isinstance(parent.action, Repeat | While)
        return parent if is_loop or parent is None else parent.loop

    @cached_property
    def enclosing(self) -> "list[Op]":
        """The conditions, loops and scopes around it, the innermost first."""
        return [self.parent, *self.parent.enclosing] if self.parent else []

    @cached_property
    def is_update(self) -> bool:
        """Whether it stores a value that is computed from the same ref."""
        if isinstance(self.action, Product):
            return bool(self.action.accumulates.constant != 0)
        if not isinstance(self.action, Store):
            return False
        loads = (op.action for op in self.makers(lambda _: True) if isinstance(op.action, Load))
        target = self.action.target.ref
        return bool(self.action.combiner) or any(each.source.ref is target for each in loads)

    def makers(self, follows: Callable[[Var], bool]) -> "Iterator[Op]":
        """The ops that its inputs are computed by, the nearest first."""
        queue, seen = [self], {self}
        for op in queue:
            for var in op.inputs:
                if var.maker and var.maker not in seen and follows(var):
                    seen.add(var.maker)
                    queue.append(var.maker)
                    yield var.maker
