"""Keeps the operands and results of the latest launches, for a repeat and for a wrong result."""

import collections
import gc
import operator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..compat import parameters
from .visits import Visit

_MOST_LAUNCHES = 32  # an older one is computed again, and a comparison is not led back to it
_MOST_BYTES = 2**26  # beside those of the last launch


class Computed(NamedTuple):
    visit: Visit
    results: list[Any]  # each with a first axis for the devices

    @property
    def size(self) -> int:
        held = (*self.results, *(each for shard in self.visit.operands for each in shard))
        return sum(each.nbytes for each in held)


_kept: collections.deque[Computed] = collections.deque(maxlen=_MOST_LAUNCHES)


def latest() -> list[Computed]:
    return list(_kept)[::-1]


def recall(visit: Visit) -> list[Any] | None:
    """The results of an earlier run with the same operands. If there is none, room is made."""
    prints = parameters.prints(visit.prepared.launch.params)
    for index, earlier in enumerate(() if prints else _kept):
        if _same_launch(earlier.visit, visit) and _same_operands(earlier.visit, visit):
            del _kept[index]
            _kept.append(Computed(replace(visit, operands=earlier.visit.operands), earlier.results))
            return earlier.results
    has_large = any(each.size > _MOST_BYTES for each in _kept)
    while sum(each.size for each in _kept) > _MOST_BYTES:
        _kept.popleft()
    if has_large:  # cycles may hold its arrays, and the collector counts only objects
        gc.collect()
    return None


def keep(visit: Visit, results: list[Any]) -> None:
    copies = [[np.array(each) for each in shard] for shard in visit.operands]
    _kept.append(Computed(replace(visit, operands=copies), results))


def _same_launch(one: Visit, other: Visit) -> bool:
    """Returns whether they share their kernels. Two that print alike may differ in constants."""
    kernels = (parameters.kernels(each.prepared.launch.params) for each in (one, other))
    return one.context.key == other.context.key and all(map(operator.is_, *kernels))


def _same_operands(one: Visit, other: Visit) -> bool:
    return all(
        memoryview(_bytes(a)) == memoryview(_bytes(b))
        for shards in zip(one.operands, other.operands, strict=True)
        for a, b in zip(*shards, strict=True)
    )


def _bytes(array: Any) -> Any:
    return np.ravel(array).view(np.uint64 if array.nbytes % 8 == 0 else np.uint8)
