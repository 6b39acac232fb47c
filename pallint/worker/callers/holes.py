"""Holds back a finding about holes in a result until the program shows whether it uses them.

They are used if they are in an array that the program reads or keeps. Padding, which a length or a
table has left out, may be handed on, and counts only once it is mixed with valid elements.
An output that the kernel uses as scratch may be kept, and counts only once it is read.
"""

import collections
import contextlib
import functools
import itertools
import math
import sys
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..checking.checker import CHECKER
from ..checking.visits import Visit
from ..compat import arrays, computations, equations
from ..compat.constants import Lazy, given
from ..process.frames import user_stack
from ..process.state import Call
from ..protocol import Location
from ..results import lineage
from . import crops, tails
from .following import Hole, holes_of


@dataclass(eq=False)
class _Array:
    """A result of a computation in which holes took part."""

    siblings: "list[_Array]"
    maker: tuple[Location, ...] | None  # for a launch's own result: the calls that led to its line
    holes: dict[Hole, Lazy] = field(default_factory=dict)
    heirs: "list[_Array]" = field(default_factory=list)  # the results of computations on it
    taken: float = 0  # how many of its elements those have taken
    is_used_by_maker: bool = False
    end: float = math.inf  # the same for arrays that one instruction lets go of
    key: int = 0  # in `_alive`
    watcher: object = None


@dataclass
class _Postponed:
    """A computation whose holes are not known until its launches have been proved."""

    visits: list[Visit]
    made: list[_Array]
    follow: Callable[[], None]


_alive: dict[int, _Array] = {}
_postponed: collections.deque[_Postponed] = collections.deque()
_all: list[_Array] = []
_followed: set[object] = set()
_ends: list[object] = []


def after(outline: computations.Outline, visits: list[Visit], inputs: Any, results: Any) -> None:
    """Follows the holes that a computation was given or has made, to its results."""
    tails.after(outline.rooted(), inputs, results)
    carriers = [_carrier(arrays.storage_of(each)) if _alive else None for each in inputs]
    if not (any(carriers) or visits or outline.empties):
        return
    callers = user_stack()
    is_maker = any(visit.prepared.call.callers == callers for visit in visits)
    made: list[_Array] = []
    is_made = [each is not None for each in results]
    results = list(itertools.compress(results, is_made))
    made += [_watch(each, _Array(made, callers[1:] if is_maker else None)) for each in results]
    for carrier in filter(None, carriers):
        carrier.heirs += made
        carrier.taken += sum(each.size for each in results) if outline.only_picks else math.inf
        _use(carrier, callers)
    values = list(map(_value, inputs))

    def follow() -> None:
        # The same lines are taken to do the same with the same holes.
        new = [h for h in holes_of(outline, visits, callers) if (h.key, callers) not in _followed]
        _followed.update((each.key, callers) for each in new)
        old = dict.fromkeys(hole for each in carriers if each for hole in each.holes)
        for hole in (each for each in (*old, *new) if not each.is_settled):
            marks = [each.holes.get(hole) if each else None for each in carriers]
            found = hole.follow(outline.body, visits, values, marks, callers)
            for array, own in zip(made, itertools.compress(found, is_made), strict=False):
                array.holes |= {hole: own} if own else {}
        if new or any(carriers):
            _all.extend(made)
        else:
            for array in made:
                _forget(array)

    _postponed.append(_Postponed(visits, made, follow))
    _catch_up(lambda _: any(carriers) or bool(outline.empties))


def _catch_up(is_needed: Callable[[_Postponed], bool]) -> None:
    """Follows the postponed computations in their order, as far as they are proved or needed."""
    while _postponed and (
        not CHECKER.is_proving(_postponed[0].visits) or any(map(is_needed, _postponed))
    ):
        first = _postponed.popleft()
        CHECKER.await_proofs(first.visits)
        first.follow()


def _carrier(storage: Any) -> _Array | None:
    if array := _alive.get(id(storage)):
        _catch_up(lambda each: array in each.made)
    return _alive.get(id(storage))


def passing_on(device_put: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a transfer whose copy of an array has its holes, and takes its place."""

    @functools.wraps(device_put)
    def transfer(*values: Any, **options: Any) -> Any:
        results = device_put(*values, **options)
        for value, result in zip(values, results, strict=True):
            tails.pass_on(value, result)
            if result is not value and (array := _carrier(arrays.storage_of(value))):
                array.heirs.append(_watch(result, _Array([], None, dict(array.holes))))
                _all.append(array.heirs[-1])
                array.taken = math.inf
        return results

    return transfer


def _value(value: Any) -> Lazy | None:
    """Returns None for a made-up array, and for a ref, which may have changed by now."""
    is_lost = lineage.of(value).stand_in or equations.is_ref(getattr(value, "aval", None))
    return None if is_lost else given(value)


def read(value: Any) -> None:
    """Notes that the program takes an array's contents out of JAX."""
    if array := _carrier(value):
        _use(array, user_stack())
        indices = crops.indices_of_read()
        if indices:
            array.heirs.append(_Array([], None, end=0))
            with contextlib.suppress(IndexError, TypeError, ValueError):
                whole = np.broadcast_to(0, value.shape)
                array.taken = max(array.taken, sum(whole[each].size for each in indices))
        for hole, marks in array.holes.items():
            parts: list[Lazy] = [functools.partial(_part, marks, each) for each in indices]
            for part in parts or [marks]:
                hole.leave(part, is_read=True)


def _part(marks: Lazy, index: Any) -> Any:
    return marks()[index]


def settle(visits: Iterable[Visit]) -> None:
    """Reports what the program has kept, and follows the launches that it has never run."""
    _catch_up(lambda _: True)
    for array in _all:
        for hole, marks in array.holes.items():
            if hole.may_be_reported and not _is_replaced(array, hole):
                hole.leave(marks)
    by_body: dict[int, list[Visit]] = {}
    for visit in visits:
        by_body.setdefault(id(visit.prepared.call.outline), []).append(visit)
    for own in by_body.values():
        _follow_unrun(own[0].prepared.call, own)
    CHECKER.report_dropped_tails(tails.is_excused)
    for each in (_alive, _all, _followed, _ends):
        each.clear()


def _follow_unrun(call: Call, visits: list[Visit]) -> None:
    outline = call.outline
    if outline:
        tails.after(outline.rooted(), (), ())
    for hole in holes_of(outline, visits, ()):
        if outline is None:  # nothing shows its caller, unless the same line has run too
            if not CHECKER.has_run_at(hole.site):
                hole.leave(None)
            continue
        unknown = [None] * outline.inputs
        for marks in filter(None, hole.follow(outline.body, visits, unknown, unknown, ())):
            hole.leave(marks)


def _is_replaced(array: _Array, hole: Hole) -> bool:
    """Whether the program has gone on with something else in its place. A sample is not that."""
    if any(each.end > array.end for each in (*array.heirs, *array.siblings)):
        return True
    if not array.heirs:
        return any(each.is_used_by_maker for each in array.siblings)
    return array.taken == math.inf or 2 * array.taken >= hole.count_valid(array.holes[hole])


def _use(array: _Array, callers: tuple[Location, ...]) -> None:
    if array.maker is not None and callers[len(callers) - len(array.maker) :] == array.maker:
        array.is_used_by_maker = True


def _watch(value: Any, array: _Array) -> _Array:
    if (storage := arrays.storage_of(value)) is not None:
        array.key = id(storage)
        array.watcher = weakref.ref(storage, functools.partial(_let_go, array))
        _alive[array.key] = array
    return array


def _forget(array: _Array) -> None:
    array.watcher = None
    if _alive.get(array.key) is array:
        del _alive[array.key]


def _let_go(array: _Array, _: object) -> None:
    frame = sys._getframe().f_back
    instruction = frame and (id(frame.f_code), frame.f_lasti)
    _ends.extend([instruction] if _ends[-1:] != [instruction] else [])
    array.end = len(_ends)
    _forget(array)
