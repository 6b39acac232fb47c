"""What the evaluator saw the code do, and under which conditions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from pallint.model.signatures import PARAMETERS
from pallint.model.values import Arguments, Array, Item, Ref, Shape, Value, is_const
from pallint.source.site import Site

if TYPE_CHECKING:
    from pallint.model.launch import IndexMap, Launch

GuardKind = Literal[
    "if",  # a Python condition that is not known
    "exit",  # the other branch of one returned, or left the loop
    "checked",  # the other branch of one raised
    "for",  # a Python loop that was not unrolled
    "when",  # a traced condition
    "loop",  # a traced loop
]


class Guard(NamedTuple):
    kind: GuardKind
    key: Hashable  # the same for each test of one condition
    truth: bool = True
    site: Site | None = None
    condition: Value | None = None
    call_depth: int = 0


class Context(NamedTuple):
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

    def under(self, *guards: Guard) -> Context:
        return Context(self.launch, self.index_map, self.guards + guards, *self[3:])

    def traced_guards(self, *kinds: GuardKind) -> list[Guard]:
        return [guard for guard in self.guards if guard.kind in (kinds or ("when", "loop"))]


@dataclass(eq=False)
class Call:
    """A call of a library function, by canonical name.

    Array methods go by their function (`x.sum()` is `jnp.sum`), methods of a library object by
    `constructor().method`, and syntax by `op.` and a word, such as `op.getitem`.
    """

    name: str
    arguments: Arguments
    site: Site
    context: Context
    result: Value | None = None

    def item(self, parameter: str | int) -> Item | None:
        """The argument for a parameter, or at a position."""
        names = PARAMETERS.get(self.name, ())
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
        by_position = self.arguments.more_positional and parameter in PARAMETERS.get(self.name, ())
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
    context: Context
    stored: Item | None = None
    via: Call | None = None


Event = Call | Access
