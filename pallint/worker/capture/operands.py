"""Makes a visit of the operands that are known for a run of a launch."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..checking.visits import Prepared, Visit
from ..compat import constants, equations
from ..process.tags import call_of
from ..results import lineage, stand_ins

_MOST_INDICES = 2**20  # a larger integer operand is data; if it steers the kernel, a note
_NOT_IN_ENTRY = "the entry does not give its value"


def is_table(aval: Any) -> bool:
    return not _why_no_table(aval)


def _why_no_table(aval: Any) -> str | None:
    dtype = None if equations.is_ref(aval) else getattr(aval, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biu":
        return "it is not an array of integers"
    if math.prod(aval.shape) > _MOST_INDICES:
        return f"it has more than {_MOST_INDICES:,} elements"
    return None


def without_values(prepared: Prepared, reason: str) -> Visit:
    return visit_with(prepared, {}, reason)


def visit_with(prepared: Prepared, shards: dict[int, list[Any]], reason: str) -> Visit:
    """Returns a run with these operands. `reason` is why a table is not known."""
    avals, devices = prepared.launch.in_avals, range(getattr(prepared.launch.mesh, "size", 1))
    every = [shards.get(device, [None] * len(avals)) for device in devices]
    tables = [
        [
            np.array(v) if v is not None and is_table(a) else None
            for v, a in zip(shard, avals, strict=True)
        ]
        for shard in every
    ]
    withheld = {
        index: _why_no_table(aval) or reason
        for index, aval in enumerate(avals)
        if any(shard[index] is None for shard in tables)
    }
    return Visit(prepared, every, tables, withheld, prepared.context)


def of_abstract_call(body: Any, launches: Sequence[Prepared]) -> Iterator[Visit]:
    """The launches of a jaxpr that is never run, with the tables that are constants in it."""
    rules = constants.ConstantFolder(
        lambda equation: call_of(equation.params) is not None,
        lambda equation: equation.primitive is stand_ins.MADE_UP,
        _MOST_INDICES,
    )
    for equation, devices in rules.launches(body):
        types = [(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
        for prepared in launches:
            avals = prepared.launch.in_avals
            is_same = types == [(aval.shape, aval.dtype) for aval in avals]
            if is_same and prepared.call is call_of(equation.params):
                shards = {d: list(map(_constant, lazy, avals)) for d, lazy in devices.items()}
                yield visit_with(prepared, shards, _NOT_IN_ENTRY)
                break


def _constant(compute: constants.Lazy | None, aval: Any) -> Any:
    if compute is None or not is_table(aval) or lineage.of(value := compute()).stand_in:
        return None
    return np.asarray(value, aval.dtype)
