"""Works out the small operands of a computation's launches that none of its inputs affect."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .equations import is_ref
from .jaxprs import bodies, is_literal, opened, scan_split, with_constants

# These run their one jaxpr once, on their operands.
CALLS = frozenset(
    {"jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint", "compute_on"}
    | {"custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "eval_jaxpr", "xla_metadata_call"}
)
Lazy = Callable[[], Any]  # computes an array, and only if a launch needs it


class ConstantFolder(NamedTuple):
    is_launch: Callable[[Any], bool]
    is_source: Callable[[Any], bool]  # of an equation whose results are not known
    most_elements: int

    def launches(self, body: Any) -> Iterator[tuple[Any, dict[int, list[Lazy | None]]]]:
        """Each launch's equation, with its operands on each device."""
        found: dict[tuple[int, ...], tuple[Any, dict[int, list[Lazy | None]]]] = {}
        _Walk(self, found, (), 0, {}).through(body, [None] * len(opened(body).invars))
        return iter(found.values())


class _Walk(NamedTuple):
    rules: ConstantFolder
    found: dict[tuple[int, ...], tuple[Any, dict[int, list[Lazy | None]]]]
    path: tuple[int, ...]  # the positions of the equations around, and of their jaxprs
    device: int
    position: Mapping[Any, int]  # of the device, on each axis of its mesh

    def through(self, body: Any, inputs: Sequence[Lazy | None]) -> list[Lazy | None]:
        jaxpr, constants = with_constants(body)
        known = dict(zip(jaxpr.invars, inputs, strict=True))
        known.update(zip(jaxpr.constvars, map(given, constants), strict=False))

        def read(atom: Any) -> Lazy | None:
            if is_ref(atom.aval):
                return None
            return given(atom.val) if is_literal(atom) else known.get(atom)

        for index, equation in enumerate(jaxpr.eqns):
            walk = self._replace(path=(*self.path, index))
            results = walk.apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=False))
        return list(map(read, jaxpr.outvars))

    def apply(self, equation: Any, operands: list[Lazy | None]) -> Sequence[Lazy | None]:
        name, inner = equation.primitive.name, bodies(equation)
        if self.rules.is_launch(equation):
            self.found.setdefault(self.path, (equation, {}))[1][self.device] = operands
        elif self.rules.is_source(equation):
            pass
        elif name in CALLS:
            return self.through(inner[0], operands)
        elif name == "shard_map":
            self._on_each_device(equation.params, operands)
        elif name == "axis_index" and equation.params["axis_name"] in self.position:
            return [given(np.int32(self.position[equation.params["axis_name"]]))]
        elif name in ("pvary", "pbroadcast"):
            return operands
        elif None not in operands and self._is_cheap(equation):
            results = functools.cache(functools.partial(evaluate, equation, operands))
            return [functools.partial(item, results, i) for i in range(len(equation.outvars))]
        elif name == "scan" and equation.params["length"]:
            constant = scan_split(equation.params)[0]
            self.through(inner[0], [*operands[:constant], *[None] * len(operands[constant:])])
        return []

    def _is_cheap(self, equation: Any) -> bool:
        """Whether it is small and pure, and launches nothing."""
        sizes = (math.prod(getattr(var.aval, "shape", ())) for var in equation.outvars)
        if equation.effects or max(sizes, default=0) > self.rules.most_elements:
            return False
        if self.rules.is_launch(equation) or self.rules.is_source(equation):
            return False
        return all(self._is_cheap(e) for body in bodies(equation) for e in opened(body).eqns)

    def _on_each_device(self, params: dict[str, Any], operands: list[Lazy | None]) -> None:
        sizes = dict(params["mesh"].shape)
        for device, point in enumerate(np.ndindex(*sizes.values())):
            position = dict(zip(sizes, point, strict=True))
            shards = [
                whole and functools.partial(_shard, whole, spec, sizes, position)
                for whole, spec in zip(operands, params["in_specs"], strict=True)
            ]
            self._replace(device=device, position=position).through(params["jaxpr"], shards)


def given(value: Any) -> Lazy:
    return lambda: value


def item(results: Lazy, index: int) -> Any:
    return results()[index]


def evaluate(equation: Any, operands: Sequence[Any]) -> Any:
    results = equation.primitive.bind(*(operand() for operand in operands), **equation.params)
    return results if equation.primitive.multiple_results else [results]


def _shard(whole: Lazy, spec: Any, sizes: Mapping[Any, int], position: Mapping[Any, int]) -> Any:
    shard = np.asarray(whole())
    for dimension, axes in enumerate(spec):
        for axis in jax.tree.leaves(axes):
            shard = np.split(shard, sizes[axis], dimension)[position[axis]]
    return shard
