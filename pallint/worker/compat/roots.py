"""Tells which arrays of a computation hold the same elements, and which ends it slices off them.

An array's roots are the arrays of its size that it is computed from, and that come from no other
such. They are numbered, the computation's inputs first.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .jaxprs import bodies, is_literal, opened, with_constants

MOST_ROOTS = 8  # of one array; to forget one can only cost an excuse
CONSTANT = ()  # in place of an end: the array is a broadcast scalar
Roots = tuple[int, ...]


class Cut(NamedTuple):
    roots: Roots
    end: tuple[int, ...]  # the array's shape, an axis, and the length: 0 for a broadcast
    start: int | None = None  # the input that says where the slice starts, if it is dynamic


class Rooted:
    def __init__(self, body: Any) -> None:
        self.held: dict[int, Any] = {}  # the arrays that it closes over
        self.cuts: list[Cut] = []
        self.launches: list[tuple[Any, list[Roots]]] = []  # equations, and their operands' roots
        self._inputs = {id(var): at for at, var in enumerate(opened(body).invars)}
        self._numbers = itertools.count(len(self._inputs))
        self.results = self._through(body, [(at,) for at in self._inputs.values()])
        operands = (roots for _, each in self.launches for roots in each)
        visible = set(self._inputs.values()).union(self.held, *self.results, *operands)
        self.cuts = [each for each in self.cuts if not visible.isdisjoint(each.roots)]

    def _through(self, body: Any, inputs: Sequence[Roots]) -> list[Roots]:
        jaxpr, constants = with_constants(body)
        known = dict(zip(jaxpr.invars, inputs, strict=True))
        known.update(zip(jaxpr.constvars, map(self._hold, constants), strict=False))

        def read(atom: Any) -> Roots:
            return self._hold(atom.val) if is_literal(atom) else known.get(atom, ())

        for equation in jaxpr.eqns:
            results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def _hold(self, value: Any) -> Roots:
        if not getattr(value, "shape", ()):
            return ()
        self.held[number := next(self._numbers)] = value
        return (number,)

    def _apply(self, equation: Any, operands: list[Roots]) -> list[Roots]:
        given, name = list(zip(equation.invars, operands, strict=True)), equation.primitive.name
        made = [self._from(given, var) for var in equation.outvars]
        if "interpret" in equation.params:
            self.launches.append((equation, operands))
        elif name == "broadcast_in_dim":
            self.cuts += [Cut(made[0], end) for end in _uniform_axes(equation)]
        elif name in ("slice", "dynamic_slice"):
            whole, part = equation.invars[0].aval.shape, equation.outvars[0].aval.shape
            limits = equation.params.get("limit_indices", whole)
            for axis in (at for at, n in enumerate(part) if n != whole[at] == limits[at]):
                start = self._inputs.get(id(equation.invars[1 + axis])) if given[1:] else None
                self.cuts.append(Cut(operands[0], (*whole, axis, part[axis]), start))
        for body in () if "interpret" in equation.params else bodies(equation):
            # A body takes the last operands, and gives the results.
            jaxpr = opened(body)
            own = ([None] * len(jaxpr.invars) + given)[len(given) :]
            inputs = [
                self._from([a] if a else [], v) for a, v in zip(own, jaxpr.invars, strict=True)
            ]
            results = list(zip(jaxpr.outvars, self._through(body, inputs), strict=True))
            if len(results) == len(made):
                made = [self._from([r], v) for r, v in zip(results, equation.outvars, strict=True)]
        return made

    def _from(self, sources: Sequence[tuple[Any, Roots]], var: Any) -> Roots:
        """Returns the roots of those that have the variable's size, or else a new one."""
        alike = (root for atom, roots in sources if _size(atom) == _size(var) for root in roots)
        return tuple(dict.fromkeys(alike))[:MOST_ROOTS] or (next(self._numbers),)


def _size(atom: Any) -> object:
    return getattr(atom.aval, "size", None)


def _uniform_axes(broadcast: Any) -> list[tuple[int, ...]]:
    given, made = broadcast.invars[0].aval, broadcast.outvars[0].aval.shape
    sizes = dict(zip(broadcast.params["broadcast_dimensions"], given.shape, strict=True))
    axes = [(*made, at, 0) for at, size in enumerate(made) if sizes.get(at, 1) == 1 != size]
    return [CONSTANT] if given.size == 1 else axes
