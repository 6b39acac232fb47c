"""The evaluator's state, and the tables through which its parts reach one another."""

from collections.abc import Callable, Hashable, Iterable, Set
from enum import Enum
from typing import Any, TypeVar

import libcst as cst

from pallint.model.choices import choose, collapse, resolve
from pallint.model.definitions import Class, Instance
from pallint.model.evaluate.budget import LONGEST_BYSTANDER, StepBudget
from pallint.model.graph import Array, Call, Event, Frame, Function, Module, Ref, Surroundings
from pallint.model.model import Model
from pallint.model.project import ProjectModules
from pallint.model.reach import Relevance, names_launcher
from pallint.model.values import (
    Arguments,
    Choice,
    Conditions,
    Guard,
    GuardKind,
    Item,
    Symbol,
    Unknown,
    Value,
)
from pallint.source.site import Site
from pallint.source.syntax import Chunk, SyntaxTree


class Flow(Enum):
    """How a statement ends."""

    NEXT = 0
    LOOP_EXIT = 1
    RETURN = 2
    RAISE = 3


_NOT_SORTED_BY_TYPE = (Unknown, Symbol, Module, Class, Instance)  # `hasattr` asks what they have
_new = tuple.__new__  # a named tuple's own constructor is three times slower
Handler = TypeVar("Handler", bound=Callable[..., Any])


class Handlers(dict[Any, Handler]):
    def on(self, *keys: object) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(keys, handler))
            return handler

        return register


EXPRESSIONS: Handlers[Callable[["Machine", Any], Value]] = Handlers()
STATEMENTS: Handlers[Callable[["Machine", Any], Flow]] = Handlers()
CALLABLES: Handlers[Callable[["Machine", Any, Arguments, Site], Value]] = Handlers()
# By canonical name. A handler that returns None leaves the call to the general treatment.
LIBRARY: Handlers[Callable[["Machine", Call], Value | None]] = Handlers()


class Machine:
    def __init__(self, model: Model, tree: SyntaxTree, calls: Set[str]) -> None:
        main = Module(tree.source.filename, tree, is_main=True)
        self.model = model
        self.project = ProjectModules(main, sketches=tree.is_sketch)
        self.budget = StepBudget()
        self.frame = Frame(main)
        self.chunk = tree.chunks[0]
        self.context = Surroundings()
        self.stack: list[Frame] = []
        self.closures: list[Function] = []  # made but perhaps not called
        self.deferred: list[Callable[[], None]] = []  # for when the current root ends
        self.reach = Relevance(tree, calls)
        self.used_specs: set[Call] = set()  # by a launch, or as the template of another
        self.patched: dict[str, Value] = {}  # what the code has put in a library's place

    def evaluate(self, node: cst.CSTNode) -> Value:
        """The value of an expression. It may be a Choice."""
        self.budget.steps += 1
        handler = EXPRESSIONS.get(type(node))
        return handler(self, node) if handler else Unknown()

    def plain(self, value: Value) -> Value:
        """`value` as anything but a Choice."""
        return collapse(resolve(value, self.context.guards)) if type(value) is Choice else value

    def operand(self, node: cst.CSTNode) -> Value:
        value = self.evaluate(node)
        return self.plain(value) if type(value) is Choice else value

    def plain_item(self, node: cst.CSTNode) -> Item:
        return _new(Item, (self.operand(node), _new(Site, (node, self.chunk))))

    def item(self, node: cst.CSTNode) -> Item:
        return _new(Item, (self.evaluate(node), _new(Site, (node, self.chunk))))

    def site(self, node: cst.CSTNode) -> Site:
        return _new(Site, (node, self.chunk))

    def execute(self, node: cst.CSTNode) -> Flow:
        handler = STATEMENTS.get(type(node))
        return handler(self, node) if handler else Flow.NEXT

    def call(self, callee: Value, arguments: Arguments, site: Site) -> Value:
        handler = CALLABLES.get(type(callee)) or CALLABLES[Unknown]
        return handler(self, callee, arguments, site)

    def apply(self, callee: Value, site: Site, *values: Value) -> Value:
        return self.call(callee, Arguments([Item(value) for value in values]), site)

    def bind(self, name: str, value: Value) -> None:
        self.frame.bind(name, value, self.chunk)

    def within(self, context: Surroundings) -> "_Visit":
        return _Visit(self, self.frame, self.chunk, context)

    def inside(self, frame: Frame, chunk: Chunk, context: Surroundings) -> "_Visit":
        return _Visit(self, frame, chunk, context)

    def guard(
        self,
        kind: GuardKind,
        site: Site | None = None,
        *,
        key: Hashable = None,
        truth: bool = True,
        condition: Value | None = None,
    ) -> Guard:
        """A guard; without a key, one whose condition is tested nowhere else."""
        key = object() if key is None else key
        return Guard(kind, key, truth, site, condition, self.context.call_depth)

    def for_each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """`action` on each alternative of `value`, under the conditions for it."""
        value = resolve(value, self.context.guards)
        if type(value) is not Choice:
            return action(value)
        results = []
        for truth, branch in ((True, value.if_true), (False, value.if_false)):
            with self.within(self.context.under(self.guard("if", key=value.key, truth=truth))):
                results.append(self.for_each(branch, action))
        return choose(value.key, *results)

    def doubts_since(self, made_in: Conditions | None) -> tuple[Guard, ...]:
        """The Python conditions that make a change to an object from `made_in` uncertain."""
        before = made_in or Surroundings()
        if self.context.guards is before.guards and not self.context.detached:
            return ()
        known = {guard[1:3] for guard in before.guards}
        doubts = tuple(
            guard
            for guard in self.context.guards
            if guard[1:3] not in known
            and (
                guard.kind in ("if", "for")
                or (guard.kind == "exit" and guard.call_depth > before.call_depth)
            )
        )
        return (*doubts, self.guard("if")) if self.context.detached > before.detached else doubts

    def inspect(self, values: Iterable[Value]) -> Unknown:
        """The result of a test of these values that is not understood, such as `hasattr`."""
        for value in values:
            if value.inspected_under is None and type(value) not in _NOT_SORTED_BY_TYPE:
                value.inspected_under = self.context.guards
        return Unknown()

    def may_inspect(self, arguments: Arguments) -> Unknown:
        """The result of a call out of sight, which may ask whether its arguments are traced."""
        return self.inspect(one for one in arguments.values if isinstance(one, Array | Ref))

    def is_in_doubt(self, value: Value) -> bool:
        """Whether a branch since `value` was inspected may be one that it never takes."""
        before = value.inspected_under
        return before is not None and any(
            guard.kind in ("if", "exit") and guard not in before for guard in self.context.guards
        )

    def record(self, event: Event) -> None:
        context = event.context
        if context.muted:
            return
        if isinstance(event, Call):
            self.model.calls_by_name[event.name].append(event)
        else:
            self.model.accesses.append(event)
            event.ref.buffer.accesses.append(event)
            event.ref.buffer.escaped |= context.detached
        launch = context.launch
        while launch:
            launch.events.append(event)
            launch = launch.context.launch

    def note(self, name: str, site: Site, *operands: Item) -> Call:
        """Record a piece of syntax as a call of `op.<name>`."""
        call = Call(f"op.{name}", Arguments(list(operands)), site, self.context)
        self.record(call)
        return call

    def is_bystander(self, chunk: Chunk) -> bool:
        """Whether a call from host code is not worth following into a definition.

        Long code that has nothing to do with Pallas is not, and neither is another file's
        launch, which that file's own check covers.
        """
        if chunk in self.reach.chunks or chunk.name is None:
            return False
        is_long = len(chunk.text) > LONGEST_BYSTANDER and "BlockSpec" not in chunk.text
        return is_long or names_launcher(chunk)

    def lose_track(self) -> None:
        """Notes that code which may touch any ref of the kernel is not being followed."""
        for launch in self.context.launch.lineage if self.context.launch else ():
            launch.complete = False


class _Visit:
    """Moves the machine for the length of a `with` block, more cheaply than a generator."""

    def __init__(self, machine: Machine, frame: Frame, chunk: Chunk, context: Surroundings) -> None:
        self._machine, self._saved = machine, (machine.frame, machine.chunk, machine.context)
        machine.frame, machine.chunk, machine.context = frame, chunk, context

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        machine = self._machine
        machine.frame, machine.chunk, machine.context = self._saved
