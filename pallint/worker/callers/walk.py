"""Takes marks through a jaxpr: its calls, conditions, loops and devices."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from ..compat.computations import contents
from ..compat.constants import CALLS, Lazy, evaluate, given, item
from ..compat.jaxprs import bodies, is_literal, scan_split, with_constants
from ..compat.ops import Array
from ..machine.cells import unbroadcast
from .collectives import exchanged, is_collective
from .marks import VIEWS, Known, Unfollowed, spread, value_of

MOST_ELEMENTS = 2**28  # of an array with holes; beyond that, they are not followed
_MOST_ROUNDS = 128  # of a loop, likewise

Shards = list[Known]  # one for each device


class Guide(Protocol):
    """Knows the launches, and the hole that is followed."""

    def is_source(self, equation: Any) -> bool: ...
    def is_computable(self, equation: Any) -> bool: ...
    def launched(
        self, equation: Any, operands: list[Shards], devices: int
    ) -> list[Shards] | None: ...
    def mixed(self, equation: Any) -> None: ...


class CallerWalk(NamedTuple):
    guide: Guide
    trail: list[Any]  # the equations that it is in
    dropped: list[Lazy]  # the marks of equations whose results are all ignored
    positions: Sequence[dict[Any, int]] = ({},)  # of each device, on the axes of its mesh

    def through(self, body: Any, inputs: Sequence[Shards]) -> list[Shards]:
        """Returns what is known of a jaxpr's results."""
        jaxpr, constants = with_constants(body)
        known = dict(zip(jaxpr.invars, inputs, strict=True))
        known.update(zip(jaxpr.constvars, map(self._constant, constants), strict=False))

        def read(atom: Any) -> Shards:
            return self._constant(atom.val) if is_literal(atom) else known.get(atom, self._unknown)

        atoms = (*jaxpr.outvars, *(atom for each in jaxpr.eqns for atom in each.invars))
        used = {atom for atom in atoms if not is_literal(atom)}
        for equation in jaxpr.eqns:
            self.trail.append(equation)
            results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=False))
            if used.isdisjoint(equation.outvars):
                self.dropped.extend(k.marks for shards in results for k in shards if k.marks)
            self.trail.pop()
        return list(map(read, jaxpr.outvars))

    @property
    def _unknown(self) -> Shards:
        return [Known()] * len(self.positions)

    def _constant(self, value: Any) -> Shards:
        return [Known(given(value))] * len(self.positions)

    def _apply(self, equation: Any, operands: list[Shards]) -> list[Shards]:
        name, params, inner = equation.primitive.name, equation.params, bodies(equation)
        if (results := self.guide.launched(equation, operands, len(self.positions))) is not None:
            return results
        if name in CALLS:
            return self.through(inner[0], operands)
        if name == "shard_map":
            return self._on_each_device(equation, operands)
        if name == "axis_index":
            axes = jax.tree.leaves(params["axis_name"])
            if len(axes) == 1 and axes[0] in self.positions[0]:
                return [[Known(given(np.int32(at[axes[0]]))) for at in self.positions]]
        if is_collective(equation, self.positions[0]):
            shards = exchanged(equation, operands[0], self.positions)
            if _highest(operands[0]) < _highest(shards):
                self.guide.mixed(equation)
            return [shards]
        within = [each for body in inner for each in contents(body)[0]]
        has_holes = any(each.marks for shards in operands for each in shards)
        if name in _CONTROL and (has_holes or any(map(self.guide.is_source, within))):
            return _CONTROL[name](self, params, operands)
        is_computable = all(map(self.guide.is_computable, (equation, *within)))
        each_device = [
            self._on_one_device(equation, [shards[device] for shards in operands], is_computable)
            for device in range(len(self.positions))
        ]
        return list(map(list, zip(*each_device, strict=True)))

    def _on_one_device(self, equation: Any, operands: Shards, is_computable: bool) -> Shards:
        values: list[Lazy | None] = [None] * len(equation.outvars)
        if equation.primitive.name in ("pvary", "pbroadcast", "sharding_constraint", "reshard"):
            return operands
        if is_computable and not equation.effects and all(each.value for each in operands):
            results = functools.cache(lambda: evaluate(equation, [each.value for each in operands]))
            values = [functools.partial(item, results, at) for at in range(len(values))]
        if not values or not any(each.marks for each in operands):
            return list(map(Known, values))
        sizes = (math.prod(getattr(var.aval, "shape", ())) for var in equation.outvars)
        if max(sizes) > MOST_ELEMENTS and equation.primitive.name not in VIEWS:
            raise Unfollowed("the array is too large")
        marks, is_mixed = spread(equation, operands)
        if is_mixed:
            self.guide.mixed(equation)
        return [Known(value, lazy(own)) for value, own in zip(values, marks, strict=True)]

    def _decide(self, shards: Shards) -> int:
        if any(each.marks and each.marks().any() for each in shards):
            raise Unfollowed("they decide a condition")
        first, *others = {int(value_of(each, "a condition")) for each in shards}
        if others:
            raise Unfollowed("the devices take different branches")
        return first

    def _cond(self, params: Any, operands: list[Shards]) -> list[Shards]:
        which = np.clip(self._decide(operands[0]), 0, len(params["branches"]) - 1)
        return self.through(params["branches"][which], operands[1:])

    def _while(self, params: Any, operands: list[Shards]) -> list[Shards]:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carried = operands[second:]
        for _ in range(_MOST_ROUNDS):
            if not self._decide(*self.through(params["cond_jaxpr"], operands[:first] + carried)):
                return carried
            carried = self.through(params["body_jaxpr"], operands[first:second] + carried)
        raise Unfollowed("a loop is too long")

    def _scan(self, params: Any, operands: list[Shards]) -> list[Shards]:
        if params["length"] > _MOST_ROUNDS:
            raise Unfollowed("a loop is too long")
        fixed, count = scan_split(params)
        carried, step, rounds = operands[fixed : fixed + count], -1 if params["reverse"] else 1, []
        for at in range(params["length"])[::step]:
            rows = [[_part(each, at) for each in shards] for shards in operands[fixed + count :]]
            results = self.through(params["jaxpr"], operands[:fixed] + carried + rows)
            carried = results[:count]
            rounds.append(results[count:])
        shapes = (var.aval.shape for var in with_constants(params["jaxpr"])[0].outvars[count:])
        return carried + [
            [
                _joined((params["length"], *shape), list(enumerate(parts)))
                for parts in zip(*stacked, strict=True)
            ]
            for shape, stacked in zip(shapes, zip(*rounds[::step], strict=True), strict=False)
        ]

    def _on_each_device(self, equation: Any, operands: list[Shards]) -> list[Shards]:
        params, sizes = equation.params, dict(equation.params["mesh"].shape)
        if len(self.positions) > 1 or set(params.get("manual_axes", sizes)) != set(sizes):
            raise Unfollowed("a `shard_map` covers only a part of its mesh")
        points = itertools.product(*map(range, sizes.values()))
        positions = [dict(zip(sizes, point, strict=True)) for point in points]

        def windows(var: Any, spec: Any) -> list[tuple[slice, ...]]:
            return [_window(var.aval.shape, spec, sizes, position) for position in positions]

        inputs = [
            [_part(whole, window) for window in windows(atom, spec)]
            for (whole,), atom, spec in zip(
                operands, equation.invars, params["in_specs"], strict=True
            )
        ]
        results = self._replace(positions=positions).through(params["jaxpr"], inputs)
        # Of the devices that share a window, the first gives the result.
        return [
            [_joined(var.aval.shape, list(zip(windows(var, spec), shards, strict=True))[::-1])]
            for shards, var, spec in zip(
                results, equation.outvars, params["out_specs"], strict=True
            )
        ]


_CONTROL: dict[str, Callable[[CallerWalk, Any, list[Shards]], list[Shards]]] = {
    "cond": CallerWalk._cond,
    "scan": CallerWalk._scan,
    "while": CallerWalk._while,
}


def lazy(marks: Array | None) -> Lazy | None:
    return given(marks) if marks is not None and unbroadcast(marks).any() else None


def _highest(shards: Shards) -> int:
    return max((int(each.marks().max(initial=0)) for each in shards if each.marks), default=0)


def _window(shape: tuple[int, ...], spec: Any, sizes: Any, position: Any) -> tuple[slice, ...]:
    window = []
    for length, axes in zip(shape, spec, strict=False):
        start = 0
        for axis in jax.tree.leaves(axes):
            length //= sizes[axis]
            start += length * position[axis]
        window.append(slice(start, start + length))
    return tuple(window)


def _part(whole: Known, index: Any) -> Known:
    def part(compute: Lazy | None) -> Lazy | None:
        return compute and (lambda: np.asarray(np.asarray(compute())[index]))

    return Known(part(whole.value), part(whole.marks))


def _joined(shape: tuple[int, ...], parts: Sequence[tuple[Any, Known]]) -> Known:
    def joined(computes: list[Lazy | None]) -> Lazy:
        @functools.cache
        def join() -> Array:
            arrays = [np.asarray(compute() if compute else np.int8(0)) for compute in computes]
            whole = np.zeros(shape, arrays[0].dtype)
            for index, array in zip(indices, arrays, strict=True):
                whole[index] = array
            return whole

        return join

    indices = [index for index, _ in parts]
    values, marks = [each.value for _, each in parts], [each.marks for _, each in parts]
    return Known(joined(values) if all(values) else None, joined(marks) if any(marks) else None)
