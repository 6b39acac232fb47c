"""Computes a launch's true results, for one set of operands.

It runs the ops that the machine runs, but with their data, and records no accesses: races are the
proofs' business. Whatever it cannot compute ends the run with a note, so a result is never a guess.

May import: compat, machine, proofs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..compat.launches import decode
from ..compat.ops import Array
from ..proofs.helpers.places import line
from ..protocol import CapturedLaunch, Problem
from . import nans, steering, trace_back
from .execution import Execution, NotComputed
from .launching import execute
from .work import BUDGET, Meter

__all__ = ["BUDGET", "Simulation", "blame", "simulate"]


class Simulation(NamedTuple):
    problems: list[Problem]
    results: list[Array] | None = None  # each with a first axis for the devices
    is_hopeless: bool = False  # other operands would fare no better
    settles: bool = False  # the proofs were made again, and `problems` replaces their notes


def simulate(
    captured: CapturedLaunch,
    proved: Sequence[Problem],
    budget: int | None,
    progress: Callable[[float], None] | None = None,
    prints: bool = True,
) -> Simulation:
    """Returns the results, and what this data shows beyond `proved`, which the proofs found."""
    launch = decode(captured)
    recorder = steering.Recorder(launch) if steering.is_wanted(proved) else None
    try:
        for unknown in (each for each in launch.unknown if not each.is_pure):
            raise NotComputed(unknown.reason, "release", op=unknown.op)
        if any(problem.hangs and problem.is_certain for problem in proved):
            raise NotComputed("it would never end", is_for_good=False)
        meter = Meter(launch, budget, progress)
        results = execute(Execution(launch, meter.spend, prints=prints), meter, recorder)
    except NotComputed as stop:
        # A wait that the data leaves hanging is the proofs' to tell, as is a stray write.
        found = recorder.prove(proved) if recorder and not stop.is_for_good else []
        mistakes = [each for each in found if each.rule != "partial-check"]
        return Simulation([*mistakes, _note(launch.name, stop)], None, stop.is_for_good)
    problems = nans.from_finite_inputs(launch, results, budget)
    if recorder is None:
        return Simulation(problems, results)
    return Simulation([*recorder.prove(proved), *problems], results, settles=True)


def blame(captured: CapturedLaunch, result: int, wrong: Array) -> Problem:
    """Returns the finding on the store that made the elements of a result that `wrong` marks."""
    return replace(trace_back.to_store(decode(captured), result, wrong), rule="wrong-result")


def _note(name: str, stop: NotComputed) -> Problem:
    places = line(stop.op, "not computed") if stop.op and stop.cause != "budget" else []
    message = f"the results of `{name}` were not computed, because {stop}"
    return Problem("partial-check", message, tuple(places), "simulated", cause=stop.cause)
