"""Runs a launch in JAX's interpreters, for its true results and the mistakes that data decides."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from ..compat import equations, interpreters, parameters, probes
from ..protocol import CapturedLaunch, Location, Problem, error_text
from . import nans, readings
from .interpreting import Interpretation, has_filler

_GARBAGE_RULES = ("grid-coverage", "output-never-written", "read-before-init")
_LONGEST_CAUSE = 200


class Simulation(NamedTuple):
    problems: list[Problem]
    results: list[Any] | None = None  # each with a first axis for the devices
    is_hopeless: bool = False  # other operands would fare no better


def simulate(launch: CapturedLaunch, proved: Sequence[Problem], seconds: float) -> Simulation:
    """`proved` is what the proofs found with these integers. Unknown floats are made up."""
    if any(problem.hangs for problem in proved):
        return Simulation([_not_simulated("it would never end")])
    if reason := _obstacle(launch):
        return Simulation([_not_simulated(reason)], is_hopeless=True)
    shards = list(launch.shard_values.values()) or [launch.values]
    for index, aval in enumerate(launch.in_avals):
        # Invented indices and lengths would give invented mistakes.
        if not _holds_floats(aval) and any(shard[index] is None for shard in shards):
            reason = launch.withheld.get(index, "it was not captured")
            return Simulation([_not_simulated(f"operand {index} is not known, since {reason}")])
    return _Simulator(launch, shards, proved, seconds).run()


def _not_simulated(reason: str) -> Problem:
    return Problem("partial-check", f"the launch was not simulated: {reason}", evidence="simulated")


def _obstacle(launch: CapturedLaunch) -> str | None:
    if parameters.is_on_sparse_core(launch.params):
        return "JAX has no interpreter for SparseCore kernels"
    for aval in launch.in_avals:
        if not isinstance(aval.dtype, np.dtype):
            return f"the interpreter cannot be given an operand of type {aval.dtype}"
    if (devices := getattr(launch.mesh, "size", 1)) > jax.device_count():
        return f"it needs {devices} devices; raise `--devices`"
    return None


def _holds_floats(aval: Any) -> bool:
    return probes.is_float(getattr(aval, "inner_aval", aval))


class _Simulator:
    def __init__(
        self,
        launch: CapturedLaunch,
        shards: list[list[Any]],
        proved: Sequence[Problem],
        seconds: float,
    ) -> None:
        self._launch, self._proved, self._seconds = launch, proved, seconds
        self._deadline = time.monotonic() + seconds
        self._is_real = all(value is not None for shard in shards for value in shard)
        random = np.random.default_rng(0)
        self._operands = [
            [
                random.standard_normal(aval.shape).astype(aval.dtype) if value is None else value
                for value, aval in zip(shard, launch.in_avals, strict=True)
            ]
            for shard in shards
        ]

    def run(self) -> Simulation:
        first = self._interpret(self._launch, "nan")
        signals = list(first.signals.values())
        explained = (readings.explain(self._launch, each, signals) for each in first.complaints)
        seen = next(filter(None, explained), None)
        if seen is None and first.stopped_by:
            return self._given_up(first.stopped_by.error)
        problems = self._confirmed(seen) if seen else self._in_results(first)
        if not interpreters.has_checking_interpreter(self._launch.backend):
            message = "the simulation computed results only: on Triton it sees no races or bounds"
            problems.append(Problem("partial-check", message, evidence="simulated"))
        return Simulation(problems, first.results if self._is_real else None)

    def _interpret(self, launch: CapturedLaunch, filler: str) -> Interpretation:
        return Interpretation(launch, self._operands, filler, self._deadline)

    def _given_up(self, error: Exception) -> Simulation:
        lines = error_text(error).strip().splitlines()
        cause = lines[-1 if "Traceback" in lines[0] else 0][:_LONGEST_CAUSE]
        reason = f"JAX's interpreter stopped with {cause}"
        if isinstance(error, TimeoutError):
            reason = f"the interpreter did not finish within {self._seconds:g} s"
        is_hopeless = isinstance(error, TimeoutError | NotImplementedError)
        return Simulation([_not_simulated(reason)], is_hopeless=is_hopeless)

    def _confirmed(self, seen: Problem) -> list[Problem]:
        """A proof of the same mistake has the better witness, and merges with this finding."""
        mistakes = [each for each in self._proved if each.rule != "partial-check"]
        rules = _GARBAGE_RULES if seen.rule in _GARBAGE_RULES else (seen.rule,)
        lines = _lines(seen)
        same = [each for each in mistakes if each.rule in rules or _lines(each) & lines]
        return [replace(each, evidence="simulated") for each in same[:1] or [seen]]

    def _in_results(self, first: Interpretation) -> list[Problem]:
        """Unwritten memory matters only if the results change with what it holds."""
        assert first.results is not None
        if not (first.suspect_loads or any(map(has_filler, first.results))):
            return []
        second = self._interpret(self._launch, "zero")
        if second.stopped_by or second.results is None:
            return []
        pairs = zip(first.results, second.results, strict=True)
        differs = self._count([(a != b) & ((a == a) | (b == b)) for a, b in pairs])
        if differs and (seen := self._unwritten(first)):
            return self._confirmed(seen)
        has_nans = self._count([each != each for each in second.results])
        is_finite = all(np.isfinite(value).all() for shard in self._operands for value in shard)
        if has_nans and self._is_real and is_finite:
            return list(filter(None, [nans.origin(self._launch, self._count_nans)]))
        return []

    def _unwritten(self, run: Interpretation) -> Problem | None:
        """Where the proofs see all that steers a kernel, they know what is padding on purpose."""
        rules = {each.rule for each in self._proved}
        is_open = not rules.isdisjoint(_GARBAGE_RULES) or _is_steered_by_floats(self._launch)
        loads = {at for _, at in readings.uses(self._launch, "", "get")}
        read = readings.places_of("this reads unwritten memory", run.suspect_loads.values())
        read = [each for each in read if each[1] in loads]
        if read and (is_open or "partial-check" in rules):
            message = "a result depends on memory that was never written"
            return readings.simulated("read-before-init", message, read)
        stores = readings.uses(self._launch, "here", "swap", "dma_start", "cond")
        message = "nothing is stored to some or all of an output"
        return readings.simulated("output-never-written", message, stores) if is_open else None

    def _count_nans(self, launch: CapturedLaunch) -> int | None:
        results = self._interpret(launch, "zero").results
        return None if results is None else self._count([each != each for each in results])

    def _count(self, masks: Sequence[Any]) -> int:
        """The marked elements of the results that the caller keeps."""
        leading = (slice(None),) * (1 + parameters.batch_axes(self._launch.params))
        total = 0
        for position, mask in enumerate(masks):
            kept = np.zeros_like(mask)
            for subscript in self._launch.caller_slices.kept.get(position, [()]):
                kept[(*leading, *subscript)] = True
            total += int((mask & kept).sum())
        return total


def _lines(problem: Problem) -> set[tuple[str, int]]:
    places = (at for _, at in problem.places)
    return {(at.filename, at.row) for at in places if isinstance(at, Location)}


def _is_steered_by_floats(launch: CapturedLaunch) -> bool:
    """Whether a scalar condition or index is made of a float, or of a whole vector."""
    return any(
        not _holds_floats(result.aval)
        and getattr(result.aval, "shape", None) == ()
        and not equations.is_ref(operand.aval)
        and (probes.is_float(operand.aval) or math.prod(getattr(operand.aval, "shape", ())) > 1)
        for equation in readings.equations_of(launch)
        for result in equation.outvars
        for operand in equation.invars
    )
