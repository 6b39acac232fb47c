"""Collects the values that a lowered launch is run with, and hands them to the checker."""

import collections
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ..compat import constants, equations
from . import runs, stand_ins
from .checker import CHECKER
from .frames import user_stack
from .state import STATE
from .tags import call_of
from .visits import Prepared, Visit

_MOST_INDICES = 2**16  # a larger integer operand is data, not a table that steers the kernel
_MOST_SIMULATED = 2**26
_MEETING_SECONDS = 30.0  # after which a device that has not made the launch is given up
_FROM_STAND_IN = "it may derive from a stand-in result"
_NOT_IN_ENTRY = "the entry does not give its value"
_NOT_EVERYWHERE = "some devices do not make this launch"


def is_table(aval: Any) -> bool:
    return not _why_no_table(aval)


def _why_no_table(aval: Any) -> str | None:
    dtype = None if equations.is_ref(aval) else getattr(aval, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biu":
        return "it is not an array of integers"
    if math.prod(aval.shape) > _MOST_INDICES:
        return f"it has more than {_MOST_INDICES:,} elements"
    return None


def _is_simulated(aval: Any) -> bool:
    is_plain = isinstance(aval, jax.core.ShapedArray) and isinstance(aval.dtype, np.dtype)
    return STATE.request.simulate and is_plain and math.prod(aval.shape) <= _MOST_SIMULATED


def without_values(prepared: Prepared, reason: str) -> Visit:
    return _visit(prepared, {}, reason)


def _visit(prepared: Prepared, shards: dict[int, list[Any]], reason: str) -> Visit:
    """`reason` is why a table that some device lacks is not known."""
    avals, devices = prepared.launch.in_avals, range(getattr(prepared.launch.mesh, "size", 1))
    every = [shards.get(device, [None] * len(avals)) for device in devices]
    tables = [
        [value if is_table(aval) else None for value, aval in zip(shard, avals, strict=True)]
        for shard in every
    ]
    withheld = {
        index: _why_no_table(aval) or reason
        for index, aval in enumerate(avals)
        if any(shard[index] is None for shard in tables)
    }
    return Visit(prepared, every, tables, withheld, prepared.context)


class Receiver:
    """The callback of one lowered launch. Each device calls it whenever it makes the launch."""

    def __init__(self, prepared: Prepared) -> None:
        avals = prepared.launch.in_avals
        self.wanted = [i for i, aval in enumerate(avals) if is_table(aval) or _is_simulated(aval)]
        self.result_avals: Sequence[Any] = ()
        self._prepared, self._lock = prepared, threading.Lock()
        self._devices = getattr(prepared.launch.mesh, "size", 1)
        self._arrived: dict[int, collections.deque[list[Any]]] = {}
        # The frames that led to the computation. Those of a later run take their place.
        self._outside = set(user_stack())

    def __call__(self, device: int, *arrays: Any) -> Sequence[Any]:
        with self._lock:
            self._arrive(device, arrays)
            if len(self._arrived) == self._devices:
                CHECKER.offer(self._take(_FROM_STAND_IN))
        return ()

    def _arrive(self, device: int, arrays: Sequence[Any]) -> None:
        call, avals = self._prepared.call, self._prepared.launch.in_avals
        values: list[Any] = [None] * len(avals)
        distrusted = runs.distrusted(call, avals)
        for index, array in zip(self.wanted, arrays, strict=True):
            values[index] = None if distrusted[index] else np.array(array)
        self._arrived.setdefault(device, collections.deque()).append(values)
        for run in runs.runs_of(call):
            run.afterwards.add(self._offer_the_rest)

    def _offer_the_rest(self) -> None:
        with self._lock:
            while self._arrived:
                CHECKER.offer(self._take(_NOT_EVERYWHERE))

    def _take(self, reason: str) -> Visit:
        shards = {device: queue.popleft() for device, queue in self._arrived.items()}
        self._arrived = {device: queue for device, queue in self._arrived.items() if queue}
        call = self._prepared.call
        inside = [at for at in call.callers if at not in self._outside]
        outside = [at for run in runs.runs_of(call)[-1:] for at in run.callers]
        return _visit(self._prepared, shards, reason).called_from((*inside, *outside))


class SimulatingReceiver(Receiver):
    """Its devices wait for one another, and then for the simulator's results."""

    def __init__(self, prepared: Prepared, result_avals: Sequence[Any]) -> None:
        super().__init__(prepared)
        self.result_avals = result_avals
        self._results: list[Any] | None = None
        self._meeting = threading.Barrier(self._devices, self._simulate, _MEETING_SECONDS)

    def __call__(self, device: int, *arrays: Any) -> Sequence[Any]:
        call = self._prepared.call
        with self._lock:
            self._arrive(device, arrays)
        try:
            self._meeting.wait()
            if self._results is not None:
                return [each[device] for each in self._results]
        except threading.BrokenBarrierError:
            pass
        except BaseException as interruption:  # XLA would turn it into an error of its own
            for run in runs.runs_of(call):
                run.interruption = interruption
        stand_ins.announce(call)
        for run in runs.runs_of(call):
            run.stood_in.add(call)
        return stand_ins.arrays_for(self._prepared.launch.params, self.result_avals, arrays)

    def _simulate(self) -> None:
        with self._lock:
            visit = self._take(_FROM_STAND_IN)
        is_real = all(value is not None for shard in visit.operands for value in shard)
        if not is_real:
            CHECKER.offer(visit)
        self._results = CHECKER.results_of(visit) if is_real else None


def receiver_for(prepared: Prepared, result_avals: Sequence[Any]) -> Receiver:
    avals = (*prepared.launch.in_avals, *result_avals)
    needs_results = prepared.known.is_accepted and not prepared.launch.params["interpret"]
    if needs_results and result_avals and all(map(_is_simulated, avals)):
        return SimulatingReceiver(prepared, result_avals)
    return Receiver(prepared)


def of_abstract_call(body: Any, launches: Sequence[Prepared]) -> Iterator[Visit]:
    """The launches of a jaxpr that is never run, with the tables that are constants in it."""
    rules = constants.Constants(
        lambda equation: call_of(equation.params) is not None, stand_ins.makes_zeros, _MOST_INDICES
    )
    for equation, devices in rules.launches(body):
        types = [(atom.aval.shape, atom.aval.dtype) for atom in equation.invars]
        for prepared in launches:
            avals = prepared.launch.in_avals
            is_same = types == [(aval.shape, aval.dtype) for aval in avals]
            if is_same and prepared.call is call_of(equation.params):
                shards = {d: list(map(_constant, lazy, avals)) for d, lazy in devices.items()}
                yield _visit(prepared, shards, _NOT_IN_ENTRY)
                break


def _constant(compute: constants.Lazy | None, aval: Any) -> Any:
    if compute is None or not is_table(aval) or stand_ins.is_marked(value := compute()):
        return None
    return np.asarray(value, aval.dtype)
