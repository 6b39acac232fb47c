"""A launch of a kernel, with its buffers and its index maps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pallint.catalog.pallas import PIPELINES
from pallint.model.events import Access, Call, Context, Event
from pallint.model.values import Arguments, Function, Item, Record, Shape, Value, is_const, name_of
from pallint.source.site import Site
from pallint.target import Backend

Role = Literal["prefetch", "input", "output", "scratch", "semaphore", "unknown"]
Caller = tuple[Function, dict[str, Value]]  # with its arguments
UNSEEN = "op.unseen-launch"  # the launcher of a function that is evidently a kernel


class Mismatch(NamedTuple):
    """Why a function cannot take its arguments. The counts leave out what a partial bound."""

    fewest: int
    most: int | None
    given: int
    bound_twice: str | None = None


@dataclass(eq=False)
class Buffer:
    """The memory behind one kernel parameter, or one `run_scoped` allocation."""

    role: Role
    launch: Launch | None
    declared: Item | None = None  # the operand, or the entry of `out_shape` or of the scratch
    array_shape: Shape | None = None
    shape: Shape | None = None  # as the kernel sees it
    dtype: str | None = None
    space: str | None = None  # VMEM, SMEM, ANY, GMEM, ACC, TMEM, Barrier, or a semaphore's type
    spec: Call | None = None
    index_map: IndexMap | None = None
    parameter: Site | None = None
    escaped: bool = False  # code out of sight may read or write it
    accesses: list[Access] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.parameter.text if self.parameter else "the ref"


@dataclass(eq=False)
class IndexMap:
    """One evaluation of a BlockSpec's map: for a launch, or on its own."""

    spec: Call
    launch: Launch | None
    context: Context
    block: Value | None
    grid: Shape | None = None
    function: Function | None = None
    indices: list[Value] = field(default_factory=list)
    mismatch: Mismatch | None = None
    results: list[Item] = field(default_factory=list)  # one for each branch that returns
    stale_names: dict[str, Site] = field(default_factory=dict)  # rebound by a loop since made


@dataclass(eq=False)
class Launch:
    """One call of what a launcher returned. `operands` is None if that call is out of sight."""

    call: Call
    context: Context
    operands: Arguments | None
    settings: dict[str, Item]  # the launcher's arguments, with those of `grid_spec=` merged in
    settled: bool  # no other setting can have been passed
    backends: frozenset[Backend] = frozenset()  # those that it may be meant for
    sparse_core: bool = False  # it runs, or may run, on a TPU's SparseCore
    grid: Shape | None = None
    prefetch: int | None = 0
    counts: dict[Role, int] = field(default_factory=dict)  # top-level items, where known
    kernel: Function | None = None
    mismatch: Mismatch | None = None
    returns: list[Item] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    index_maps: list[IndexMap] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)  # in order; inner pipelines' too
    complete: bool = True  # every call in the kernel that could touch its refs was followed
    callers: tuple[Caller, ...] = ()  # innermost first

    @property
    def launcher(self) -> str:
        return self.call.name

    @property
    def is_pipeline(self) -> bool:
        return self.call.name in PIPELINES

    @property
    def backend(self) -> Backend | None:
        return next(iter(self.backends)) if len(self.backends) == 1 else None

    @property
    def on_tensor_core(self) -> bool:
        return self.backend == "tpu" and not self.sparse_core

    @property
    def on_sparse_core(self) -> bool:
        return name_of(self.lineage[-1].value("mesh")).startswith("plsc.")

    @property
    def is_unseen(self) -> bool:
        """Whether this only stands in for a launch that is out of sight."""
        return self.call.name == UNSEEN

    @property
    def counts_are_known(self) -> bool:
        return self.counts.keys() >= {"prefetch", "input", "output", "scratch"}

    @property
    def is_transparent(self) -> bool:
        """Whether every call that the kernel makes is in sight."""
        calls = [event for event in self.events if type(event) is Call]
        return self.complete and all(call.name != "op.unknown-call" for call in calls)

    @property
    def lineage(self) -> list[Launch]:
        """This launch and those whose kernels it lies in."""
        outer = self.context.launch
        return [self, *(outer.lineage if outer else ())]

    @property
    def site(self) -> Site:
        """The launcher's name at its call: short enough to point at."""
        site = self.call.site
        return site.at(getattr(site.node, "func", site.node))

    def value(self, name: str) -> Value | None:
        item = self.settings.get(name)
        return item.value if item else None

    def site_of(self, name: str) -> Site:
        item = self.settings.get(name)
        return item.site if item and item.site else self.site

    def lacks(self, name: str) -> bool:
        value = self.value(name)
        return self.settled if value is None else is_const(value, None)

    def compiler_option(self, name: str) -> Item | None:
        """A field of `compiler_params`, if it is in sight."""
        parameters = self.lineage[-1].value("compiler_params")
        return parameters.call.item(name) if type(parameters) is Record else None

    def lacks_compiler_option(self, name: str) -> bool:
        outermost = self.lineage[-1]
        parameters = outermost.value("compiler_params")
        if type(parameters) is Record:
            return parameters.call.lacks(name)
        return not outermost.is_pipeline and outermost.call.lacks("compiler_params")

    def with_role(self, *roles: Role) -> list[Buffer]:
        return [buffer for buffer in self.buffers if buffer.role in roles]
