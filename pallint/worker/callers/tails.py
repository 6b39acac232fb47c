"""Excuses the end of an operand that a launch leaves out, if the caller sees to it.

It does if it slices just that end off the same array, or has broadcast the array along that axis.
"""

import contextlib
import functools
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..checking.visits import Visit
from ..compat import arrays
from ..compat.roots import CONSTANT, MOST_ROOTS, Rooted, Roots
from ..process.state import STATE
from ..process.tags import call_of
from ..protocol import Problem
from ..results import lineage


@dataclass(eq=False)
class _Root:
    ends: set[tuple[int, ...]] = field(default_factory=set)


_roots: dict[int, tuple[object, list[_Root]]] = {}  # of the program's living arrays


def after(rooted: Rooted, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    """Notes the ends that a computation has sliced off, and the roots of its launches' operands."""
    given, known = {**dict(enumerate(inputs)), **rooted.held}, dict[int, list[_Root]]()

    def resolved(roots: Roots) -> list[_Root]:
        known.update({each: _roots_of(given.get(each)) for each in roots if each not in known})
        return list(dict.fromkeys(root for each in roots for root in known[each]))[:MOST_ROOTS]

    for roots, end, start in rooted.cuts:
        if start is None or _may_start_at(given.get(start), end[end[-2]] - end[-1]):
            for root in resolved(roots):
                root.ends.add(end)
    for equation, operands in rooted.launches:
        if call := call_of(equation.params):
            for at, (atom, roots) in enumerate(zip(equation.invars, operands, strict=True)):
                call.roots.setdefault((at, getattr(atom.aval, "shape", ())), resolved(roots))
    for result, roots in zip(results, rooted.results, strict=False):
        _record(result, resolved(roots))


def pass_on(value: Any, copy: Any) -> None:
    _record(copy, _roots_of(value))


def is_excused(problem: Problem, visit: Visit) -> bool:
    source, axis, length = problem.tail
    shape, known = visit.prepared.launch.in_avals[source].shape, visit.prepared.call.roots
    # A `core_map` gets its operands only as it is lowered, and in another order.
    alike: Iterable[list[_Root]] = (roots for key, roots in known.items() if key[1] == shape)
    for roots in [known[source, shape]] if (source, shape) in known else alike:
        varying = [each for each in roots if CONSTANT not in each.ends]
        is_uniform = varying and all((*shape, axis, 0) in each.ends for each in varying)
        if is_uniform and problem.cause == "unread-input":
            return True
        if any((*shape, axis, length) in each.ends for each in roots):
            return True
    return False


def _may_start_at(start: Any, least: int) -> bool:
    """Returns whether a dynamic slice reaches the end. JAX moves back one that would pass it."""
    with STATE.standing_aside(), contextlib.suppress(RuntimeError):  # such as a donated array
        return start is None or bool(lineage.of(start).stand_in) or int(start) >= least
    return True


def _roots_of(value: Any) -> list[_Root]:
    if found := _roots.get(id(arrays.storage_of(value))):
        return found[1]
    _record(value, roots := [_Root()])
    return roots


def _record(value: Any, roots: list[_Root]) -> None:
    if (array := arrays.storage_of(value)) is not None:
        _roots[id(array)] = weakref.ref(array, functools.partial(_roots.pop, id(array))), roots
