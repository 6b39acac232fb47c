"""Remembers which launches an array comes from. All results of a computation count as one."""

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..compat import arrays
from ..protocol import Context, StandIn

_MOST_LAUNCHES = 4  # that a failed comparison is led back to; it fails all the same


class Lineage(NamedTuple):
    launches: tuple[Context, ...] = ()  # the latest first
    stand_in: StandIn | None = None  # if one of their results was made up


_known: dict[int, tuple[object, Lineage]] = {}


def joined(lineages: Iterable[Lineage]) -> Lineage:
    launches: dict[object, Context] = {}
    stand_in = None
    for each in lineages:
        stand_in = stand_in or each.stand_in
        for context in each.launches:
            launches.setdefault((context.site, context.kernel), context)
    return Lineage(tuple(launches.values())[:_MOST_LAUNCHES], stand_in)


def of(*values: Any) -> Lineage:
    found = (_known.get(id(arrays.storage_of(value))) for value in values)
    return joined(each[1] for each in found if each)


def record(lineage: Lineage, values: Iterable[Any]) -> None:
    for array in map(arrays.storage_of, values if any(lineage) else ()):
        if array is not None:
            key = id(array)
            _known[key] = weakref.ref(array, functools.partial(_known.pop, key)), lineage


def passing_on(device_put: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(device_put)
    def transfer(*values: Any, **options: Any) -> Any:
        results = device_put(*values, **options)
        for value, result in zip(values, results, strict=True):
            record(of(value), [result])
        return results

    return transfer
