"""One view of `pallas_call` and `mpmd_map` launches: a grid, operands and bodies."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from ..protocol import Anchor, Argument, ChipFacts, Location, Returned
from .ops import Array, AxisKey, Body, Compute, Op, Ref, Role, Shape, Undecoded, Var

# Along a "core", "cluster" or "thread" axis, the positions run at the same time.
AxisKind = Literal["sequential", "parallel", "core", "cluster", "thread"]

Place = frozenset[tuple[AxisKey, int]]  # of an actor and its step
# The results that an op had in one run with data, each time that an actor came to it in a step.
Observed = dict[tuple[Op, Place], deque[list[Array]]]

# The marks of holes. Padding lies past a length that the data gives, and may be handed on.
PADDING, SPOILT = 1, 2
Given = Mapping[int, Sequence[Array | None]]  # the marks of some arguments, on each device


def place_of(position: Mapping[AxisKey, int]) -> Place:
    return frozenset(position.items())


class Axis(NamedTuple):
    key: AxisKey
    size: int | None  # None: an operand gives it
    kind: AxisKind


class Program(NamedTuple):
    """A body and the axes that it runs over. A launch has one for each kind of core."""

    body: Body
    axes: tuple[Axis, ...]


class BlockAxis(NamedTuple):
    size: int
    stride: int  # elements for each unit of the index map's result
    squeezed: bool = False
    padding: tuple[int, int] = (0, 0)


@dataclass(eq=False)
class Operand:
    ref: Ref
    shape: Shape  # of the whole array
    block: tuple[BlockAxis, ...]
    source: int | None = None  # its position among the arguments of the launch
    index_map: Body | None = None
    map_start: Location | None = None
    is_copied: bool = False  # the kernel works on a copy of each block, not on the array itself
    is_aliased: bool = False  # its contents outlive the launch, or come from before it
    twin: "Operand | None" = field(default=None, repr=False)  # of an aliased input and output
    is_read_back: bool = False  # a step that comes back to a block sees what was written to it
    is_transposed: bool = False  # its spec has a block lie in memory with its axes in another order
    buffer_count: int = 2

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def role(self) -> Role:
        return self.ref.role

    @cached_property
    def block_shape(self) -> Shape:
        return tuple(axis.size for axis in self.block)

    @property
    def is_whole(self) -> bool:
        return self.block_shape == self.shape

    @property
    def is_tiled(self) -> bool:
        """Whether any two of its blocks are either the same or disjoint."""
        return all(axis.size == axis.stride for axis in self.block)

    @property
    def places(self) -> list[tuple[str, Anchor]]:
        """Where its index map and its spec are written."""
        maps = [Returned(self.map_start)] if self.map_start else []
        return [
            *((f"the index map of `{self.name}`", each) for each in maps),
            *((f"the spec of `{self.name}`", each) for each in self.ref.declared),
        ]


@dataclass(eq=False)
class Launch:
    backend: str
    chip: ChipFacts
    site: Location
    name: str
    function: Location | None  # the first line of the kernel
    programs: list[Program]
    operands: list[Operand]
    variables: list[Var | Ref]  # by slot
    devices: dict[AxisKey, int]  # the axes of the enclosing `shard_map`
    values: Sequence[Sequence[Array | None]]  # of the arguments, for each device or for all
    withheld: Mapping[int, str]  # why an argument has no values
    repeats_an_operand: bool
    unknown: list[Undecoded]
    is_mesh: bool = False
    on_sparse_core: bool = False
    has_auto_barriers: bool = True  # that keep the lanes of a warpgroup together
    has_side_effects: bool = False
    vmem_limit: int | None = None
    previous: "Launch | None" = None  # the one before it that uses the same barrier semaphore
    proves_all: bool = False  # no budget of work applies
    on_work: Callable[[], object] = bool  # is called now and then during a long proof
    is_known_to_fit: bool = False  # the chip's compiler has accepted it
    observed: Observed | None = None
    given: Given | None = None  # if holes are followed through it, and so through each step

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Those of the grid."""
        return tuple(axis for axis in self.programs[0].axes if axis.kind != "thread")

    @property
    def is_sized_by_data(self) -> bool:
        return any(axis.size is None for axis in self.axes)

    @cached_property
    def ops(self) -> list[Op]:
        return [op for program in self.programs for op in program.body.walk()]

    @cached_property
    def fixed(self) -> set[Var]:
        """The constants, and the variables that are computed from nothing else."""
        fixed = {v for v in self.variables if isinstance(v, Var) and v.constant is not None}
        for op in self.ops:
            if isinstance(op.action, Compute) and fixed.issuperset(op.action.operands):
                fixed.update(op.results)
        return fixed

    @cached_property
    def _users(self) -> dict[Ref, list[Op]]:
        users: dict[Ref, list[Op]] = {}
        for op in self.ops:
            paths = (each for path in op.paths for each in (path, *path.lists))
            for ref in {ref for path in paths for ref in path.refs}:
                users.setdefault(ref, []).append(op)
        return users

    def users(self, ref: Ref) -> list[Op]:
        return self._users.get(ref, [])

    def changers(self, ref: Ref) -> list[Op]:
        """The ops that may write it, signal it or wait on it."""
        return [op for op in self.users(ref) if ref in op.changed]

    def with_role(self, *roles: Role) -> list[Operand]:
        return [operand for operand in self.operands if operand.role in roles]

    @cached_property
    def results(self) -> list[Operand]:
        """For each output, the operand through which the kernel writes it.

        JAX makes of a ref an input that the kernel changes in place, and an output that aliases it.
        """

        def writer(output: Operand) -> Operand:
            twin = output.twin
            if twin is None or twin.is_copied or output.is_copied or self.changers(output.ref):
                return output
            return twin if self.changers(twin.ref) else output

        return list(map(writer, self.with_role("output")))

    @cached_property
    def result_refs(self) -> list[Ref]:
        return [each.ref for each in self.results]

    def argument(self, position: int | None, device: int) -> Array | None:
        given = self.values[device if len(self.values) > 1 else 0]
        return given[position] if position is not None and position < len(given) else None

    def holes_in(self, operand: Operand, device: int) -> Array | None:
        """Returns the marks that it starts with, unless stores through its twin may clear them."""
        shards = (self.given or {}).get(operand.source) if operand.source is not None else None
        twin = operand.twin
        is_shared = twin and not (twin.is_copied or operand.is_copied) and self.changers(twin.ref)
        return shards[device] if shards and not is_shared else None

    def setting(self, label: str, *keywords: str) -> list[tuple[str, Anchor]]:
        return [(label, Argument(self.site, keywords))]
