"""The types that refer to one another.

A launch holds what its kernel did, those events hold arrays, refs and functions, and each of
these remembers the launch and the conditions that it was made under.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import libcst as cst

from pallint.catalog.pallas import PIPELINES
from pallint.model.signatures import parameters_of
from pallint.model.values import (
    Arguments,
    Guard,
    GuardKind,
    Item,
    Kind,
    Shape,
    Symbol,
    Unknown,
    Value,
    is_const,
    same,
)
from pallint.names.changes import Changes, changes_in
from pallint.source.site import Site
from pallint.source.syntax import Chunk, SyntaxTree
from pallint.target import Backend

Role = Literal["prefetch", "input", "output", "scratch", "semaphore", "unknown"]
UNSEEN = "op.unseen-launch"  # the launcher of a function that is evidently a kernel


class Surroundings(NamedTuple):
    launch: Launch | None = None  # the innermost whose kernel is being traced
    index_map: IndexMap | None = None
    guards: tuple[Guard, ...] = ()
    call_depth: int = 0
    muted: bool = False  # nothing here is to be reported, as under `pytest.raises`
    detached: bool = False  # in a function that unknown code calls, at an unknown time
    transforms: tuple[Call, ...] = ()  # the enclosing `jax.jit`, `jax.grad` and so on

    @property
    def home(self) -> IndexMap | Launch | None:
        """The trace that is under way."""
        return self.index_map or self.launch

    @property
    def certain(self) -> bool:
        """Whether it is reached whatever the unknown Python conditions are.

        Such a condition may be the very test that keeps a known shape or dtype away.
        """
        return not self.detached and all(g.kind not in ("if", "exit") for g in self.guards)

    @property
    def tracing_guards(self) -> list[Guard]:
        """Those whose body JAX certainly traces on its own."""
        return [
            guard
            for guard in self.guards
            if guard.kind == "loop" or (guard.kind == "when" and type(guard.condition) is Array)
        ]

    def under(self, *guards: Guard) -> Surroundings:
        return Surroundings(self.launch, self.index_map, self.guards + guards, *self[3:])

    def traced_guards(self, *kinds: GuardKind) -> list[Guard]:
        return [guard for guard in self.guards if guard.kind in (kinds or ("when", "loop"))]


@dataclass(eq=False)
class Array(Value):
    """A JAX or NumPy array, or a scalar one. A weakly typed array has a kind and no dtype."""

    shape: Shape | None = None
    dtype: str | None = None
    kind: Kind | None = None
    home: object = None  # the launch or index map whose trace made it; None on the host
    traced: bool = False  # it depends on a ref or a grid index, so it has no Python value
    bulk: bool = False  # its rank is unknown, but ordinarily not 0
    certain: bool = True  # if not, it may also be None or a pytree of arrays
    numpy: bool = False
    fragment: bool = False  # a FragmentedArray, inside `inline_mgpu`
    reads: frozenset[Access] = frozenset()  # loads whose garbage would spoil it
    layout: Value | None = None
    confined_to: tuple[Guard, Site] | None = None  # a body that it left through `nonlocal`
    unknown_parts: Unknown | None = None

    @property
    def is_vector(self) -> bool:
        return self.bulk if self.shape is None else bool(self.shape)


@dataclass(eq=False)
class Ref(Value):
    """A kernel's reference to a buffer, or a view of one."""

    buffer: Buffer
    shape: Shape | None
    dtype: str | None
    certain: bool = True  # if not, it may also be None or a pytree of refs
    index: tuple[Item, ...] | None = ()  # of a view; None once reshaped or indexed again
    unknown_parts: Unknown | None = None


@dataclass(eq=False)
class Record(Value):
    """What a library constructor returned: a spec, a scratch type, a copy descriptor."""

    call: Call


def name_of(value: Value | None) -> str:
    """The library name that `value` is, or was constructed by; else the empty string."""
    if type(value) is Symbol:
        return value.name
    return value.call.name if type(value) is Record else ""


@dataclass(eq=False)
class Function(Value):
    node: cst.FunctionDef | cst.Lambda
    site: Site
    closure: Frame
    defaults: dict[str, Value]
    made_in: Surroundings
    iterations: tuple[Iteration, ...] = ()  # the passes of Python loops that it was made in
    called: bool = False
    is_exposed: bool = False  # its code or its defaults may have been replaced
    is_cached: bool = False  # its callers share one result


RunningFunction = tuple[Function, dict[str, Value]]  # with its arguments


@dataclass(eq=False)
class Iteration:
    """One pass of a Python loop or a comprehension."""

    target: Site
    superseded: bool = False  # a later pass has rebound the target


@dataclass(eq=False)
class Module(Value):
    """A module of the project. A namespace package has no tree."""

    path: str
    tree: SyntaxTree | None
    is_main: bool = False
    frame: Frame | None = None
    star_imports: list[Value] = field(default_factory=list)
    is_loaded: bool = False  # all of its statements have run
    is_exposed: bool = False  # code out of sight may set its variables
    redefined: dict[str, int] = field(default_factory=dict)  # the last row that binds a name anew

    @cached_property
    def changes(self) -> Changes:
        return changes_in(self.tree.source.text if self.tree else "")


@dataclass(eq=False)
class Frame:
    module: Module
    parent: Frame | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    entered_in: Surroundings = field(default_factory=Surroundings)
    function: Function | None = None
    arguments: dict[str, Value] = field(default_factory=dict)
    outer_names: frozenset[str] = frozenset()  # declared nonlocal or global
    iterations: tuple[Iteration, ...] = ()
    returns: list[tuple[Item, tuple[Guard, ...]]] = field(default_factory=list)
    exits: int = 0  # how many returns, breaks and continues have been met
    is_generator: bool = False
    is_class_body: bool = False

    def bind(self, name: str, value: Value, chunk: Chunk) -> None:
        before = self.variables.get(name) if self.parent is None else None
        if before is not None and not same(before, value):
            self.module.redefined[name] = max(chunk.first_row, self.module.redefined.get(name, 0))
        self.variables[name] = value

    def owner_of(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame is not None and name not in frame.variables:
            frame = frame.parent
        return frame


@dataclass(eq=False)
class Call:
    """A call of a library function, by canonical name.

    Array methods go by their function (`x.sum()` is `jnp.sum`), methods of a library object by
    `constructor().method`, and syntax by `op.` and a word, such as `op.getitem`.
    """

    name: str
    arguments: Arguments
    site: Site
    context: Surroundings
    result: Value | None = None

    def item(self, parameter: str | int) -> Item | None:
        """The argument for a parameter, or at a position."""
        names = parameters_of(self.name)
        positional = self.arguments.positional
        if isinstance(parameter, int):
            position, keyword = parameter, names[parameter] if parameter < len(names) else ""
        else:
            position, keyword = names.index(parameter) if parameter in names else -1, parameter
        if 0 <= position < len(positional):
            return positional[position]
        return self.arguments.keywords.get(keyword)

    def value(self, parameter: str | int) -> Value | None:
        item = self.item(parameter)
        return item.value if item else None

    def site_of(self, parameter: str | int) -> Site:
        item = self.item(parameter)
        return item.site if item and item.site else self.site

    def lacks(self, parameter: str) -> bool:
        """Whether a parameter is certainly left out, or None."""
        value = self.value(parameter)
        if value is not None:
            return is_const(value, None)
        by_position = self.arguments.more_positional and parameter in parameters_of(self.name)
        return not (self.arguments.more_keywords or by_position)


@dataclass(eq=False)
class Access:
    """A read or a write of a ref: by indexing, or as the operand of the call `via`."""

    writes: bool
    ref: Ref
    index: tuple[Item, ...] | None
    shape: Shape | None  # of the part that is touched
    bulk: bool  # that part is ordinarily not a scalar
    site: Site
    context: Surroundings
    stored: Item | None = None
    via: Call | None = None


Event = Call | Access


class ArityMismatch(NamedTuple):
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
    context: Surroundings
    block: Value | None
    grid: Shape | None = None
    function: Function | None = None
    indices: list[Value] = field(default_factory=list)
    mismatch: ArityMismatch | None = None
    results: list[Item] = field(default_factory=list)  # one for each branch that returns
    stale_names: dict[str, Site] = field(default_factory=dict)  # rebound by a loop since made


@dataclass(eq=False)
class Launch:
    """One call of what a launcher returned. `operands` is None if that call is out of sight."""

    call: Call
    context: Surroundings
    operands: Arguments | None
    settings: dict[str, Item]  # the launcher's arguments, with those of `grid_spec=` merged in
    settled: bool  # no other setting can have been passed
    backends: frozenset[Backend] = frozenset()  # those that it may be meant for
    sparse_core: bool = False  # it runs, or may run, on a TPU's SparseCore
    grid: Shape | None = None
    prefetch: int | None = 0
    counts: dict[Role, int] = field(default_factory=dict)  # top-level items, where known
    kernel: Function | None = None
    mismatch: ArityMismatch | None = None
    returns: list[Item] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    index_maps: list[IndexMap] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)  # in order; inner pipelines' too
    complete: bool = True  # every call in the kernel that could touch its refs was followed
    callers: tuple[RunningFunction, ...] = ()  # innermost first

    @property
    def stray_keywords(self) -> dict[str, Item]:
        """Those that are passed to what `pallas_call` returns, which takes none."""
        return self.operands.keywords if self.operands and self.launcher == "pl.pallas_call" else {}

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

    @property
    def lacks_outputs(self) -> bool:
        """Returns whether it declares no outputs, although its launcher needs them."""
        is_required = self.launcher == "pl.pallas_call"
        return is_required and self.call.arguments.exact and "out_shape" not in self.settings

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
