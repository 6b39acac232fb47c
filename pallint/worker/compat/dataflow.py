"""Follows a mark from the inputs of a computation to its launches and its results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jax._src import core
from jax._src.state.types import AccumEffect, WriteEffect

from .equations import is_ref
from .jaxprs import opened, scan_split

# These run their one jaxpr once, on their operands.
CALLS = frozenset(
    {"jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint", "compute_on"}
    | {"custom_jvp_call", "custom_vjp_call", "custom_vmap_call"}
)


def bodies(equation: Any) -> list[Any]:
    """The jaxprs of an equation, with their constants."""
    values = (each for value in equation.params.values() for each in _items(value))
    return [each for each in values if isinstance(opened(each), core.Jaxpr)]


def _items(value: Any) -> Sequence[Any]:
    return value if type(value) is tuple else (value,)


def with_constants(body: Any) -> tuple[Any, Sequence[Any]]:
    return opened(body), getattr(body, "consts", ())


def is_literal(atom: Any) -> bool:
    return isinstance(atom, core.Literal)


def _written(equation: Any) -> Iterator[int]:
    """The positions of the refs that an equation changes."""
    if equation.primitive.name == "pallas_call":  # it does not say which of them its kernel writes
        yield from (i for i, atom in enumerate(equation.invars) if is_ref(atom.aval))
    for effect in equation.effects:
        if isinstance(effect, WriteEffect | AccumEffect):
            (ref,) = vars(effect).values()  # its variable, or in older releases its position
            yield from (i for i, atom in enumerate(equation.invars) if ref is atom or ref == i)


@dataclass
class Dataflow:
    is_marked: Callable[[Any], bool]  # of a constant
    is_launch: Callable[[Any], bool]  # of an equation
    is_source: Callable[[Any], bool]  # of an equation: all that it makes is marked
    launches: list[tuple[Any, list[bool]]] = field(default_factory=list)  # with their operands

    def through(
        self, body: Any, inputs: Sequence[bool], is_steered: bool = False
    ) -> tuple[list[bool], list[bool]]:
        """The marks of the results, and of the inputs afterwards, since a ref may gain one.

        `is_steered`: a marked value decides whether the jaxpr runs at all.
        """
        jaxpr, constants = with_constants(body)
        marks = dict(zip(jaxpr.invars, inputs, strict=True))
        marks.update(zip(jaxpr.constvars, map(self.is_marked, constants), strict=False))

        def read(atom: Any) -> bool:
            mark = self.is_marked(atom.val) if is_literal(atom) else marks.get(atom, False)
            return mark or is_steered

        for equation in jaxpr.eqns:
            results, after = self._apply(equation, list(map(read, equation.invars)), is_steered)
            marks.update(zip(equation.outvars, results, strict=True))
            for position in _written(equation):
                marks[equation.invars[position]] = after[position]
        inputs_after = [marks[var] for var in (*jaxpr.constvars, *jaxpr.invars)]
        return list(map(read, jaxpr.outvars)), inputs_after

    def _apply(
        self, equation: Any, operands: list[bool], is_steered: bool
    ) -> tuple[list[bool], list[bool]]:
        """The marks of the results, and of the operands afterwards."""
        name, count = equation.primitive.name, len(equation.outvars)
        is_marked = any(operands) or is_steered or self.is_source(equation)
        if self.is_launch(equation):
            self.launches.append((equation, operands))
        elif (inner := bodies(equation)) and not self.is_source(equation):
            if name == "scan":
                return self._loop(inner[0], operands, *scan_split(equation.params), is_steered)
            if name == "while":
                return self._while(equation.params, operands, is_steered)
            if name == "cond":
                ways = [self._call(b, operands[1:], is_steered or operands[0]) for b in inner]
                results, after = (_either(*sides) for sides in zip(*ways, strict=True))
                return results, [operands[0], *after]
            if name in CALLS or name == "shard_map":
                return self._call(inner[0], operands, is_steered)
            if name == "run_state":
                return (self._call(inner[0], operands, is_steered)[1],) * 2
            is_marked = self._anyhow(inner, is_marked)
        return [is_marked] * count, [is_marked] * len(operands)

    def _call(
        self, body: Any, operands: list[bool], is_steered: bool
    ) -> tuple[list[bool], list[bool]]:
        results, after = self.through(body, operands, is_steered)
        return results, after[len(after) - len(operands) :]

    def _loop(
        self, body: Any, operands: list[bool], constant: int, carried: int, is_steered: bool
    ) -> tuple[list[bool], list[bool]]:
        while True:
            results, after = self._call(body, operands, is_steered)
            carry = _either(operands[constant : constant + carried], results[:carried])
            after[constant : constant + carried] = carry
            if after == operands:
                return [*carry, *results[carried:]], after
            operands = after

    def _while(
        self, params: dict[str, Any], operands: list[bool], is_steered: bool
    ) -> tuple[list[bool], list[bool]]:
        tested, own = operands[: params["cond_nconsts"]], operands[params["cond_nconsts"] :]
        layout = params["body_nconsts"], len(own) - params["body_nconsts"]
        carry, after = self._loop(params["body_jaxpr"], own, *layout, is_steered)
        if self._call(params["cond_jaxpr"], tested + carry, is_steered)[0] == [True]:
            carry, after = self._loop(params["body_jaxpr"], own, *layout, is_steered=True)
        return carry, tested + after

    def _anyhow(self, inner: list[Any], is_marked: bool) -> bool:
        """For a primitive that may run its jaxprs in any order, on anything that it holds."""
        ways = [self._call(b, [is_marked] * len(opened(b).invars), is_marked) for b in inner]
        gains_one = not is_marked and any(any(results + after) for results, after in ways)
        return self._anyhow(inner, True) if gains_one else is_marked


def _either(*ways: Sequence[bool]) -> list[bool]:
    return [any(marks) for marks in zip(*ways, strict=True)]


def closed_over_refs(body: Any) -> list[Any]:
    """The constants of a jaxpr that may change between its runs."""
    jaxpr, constants = with_constants(body)
    return [c for var, c in zip(jaxpr.constvars, constants, strict=False) if is_ref(var.aval)]
