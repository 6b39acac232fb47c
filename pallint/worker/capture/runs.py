"""Watches each computation of the program run: what it is given, and what it gives back."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from ..callers import holes
from ..checking.checker import CHECKER
from ..chip import host_code
from ..compat import computations, equations, options, sources
from ..process import endings, reach
from ..process.frames import user_stack
from ..process.state import STATE, Call
from ..process.tags import call_of
from ..protocol import Context, Location, StandIn
from ..results import lineage, stand_ins
from ..results.lineage import Lineage


@dataclass(eq=False)
class ComputationRun:
    """One run of a computation that calls back."""

    calls: Sequence[Call]
    callers: tuple[Location, ...]
    stand_in: StandIn | None  # the first made-up result that it was given, or has met so far
    # Whether an operand of a launch with this many is untouched by all that may be made up.
    is_genuine: Callable[[Call, int, int], bool]
    launches: dict[object, Context] = field(default_factory=dict)
    afterwards: set[Callable[[], None]] = field(default_factory=set)
    interruption: BaseException | None = None  # XLA would turn it into an error of its own


_running: list[ComputationRun] = []


def outlining(prune: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(prune)
    def pruning(body: Any, *args: Any, **kwargs: Any) -> Any:
        if STATE.is_watching:
            _outline(body, computations.contents(body)[0])
        return prune(body, *args, **kwargs)

    return pruning


def _outline(body: Any, found: Sequence[Any]) -> tuple[computations.Outline, list[Call]]:
    """Returns the outline of a computation with these equations, and its launches, which get it."""
    outline = computations.outline(body, found)
    calls = [call for each in found if (call := call_of(each.params))]
    for call in calls:
        call.outline = outline
    return outline, calls


def runs_of(call: Call | None) -> list[ComputationRun]:
    """Returns the runs that a callback may belong to. It cannot tell which thread's."""
    running = list(_running)
    return [run for run in running if call in run.calls] or running


class Computation:
    """Runs a jaxpr, and hands the lineage of its arguments and its launches on to its results."""

    def __init__(self, body: Any, discharged: computations.Discharged | None = None) -> None:
        found, self._constants = computations.contents(body)
        self._outline, self._calls = _outline(body, found)
        self._launches, self._body, self._discharged = self._calls, body, discharged
        if discharged and discharged.body is not body:
            lowered = computations.contents(discharged.body)[0]
            self._outline, self._launches = _outline(discharged.body, lowered)
        self.sites = [call.site for call in self._calls]
        made_up = (each.params["stand_in"] for each in found if each.primitive is stand_ins.MADE_UP)
        self._stand_in = next(filter(None, [*made_up, *map(host_code.skipped, found)]), None)
        self._is_on_a_mesh = any(map(computations.spans_devices, found))
        self._runs_an_export = any(map(computations.runs_an_export, found))

    def run(self, execute: computations.Execute, *arguments: Any) -> Sequence[Any]:
        __tracebackhide__ = True  # pytest reads this
        if not STATE.is_watching:
            return execute(*arguments)
        inputs = (*arguments, *self._constants)
        given = lineage.of(*inputs)
        stand_in = given.stand_in or self._unannounced()
        STATE.trust.lose(stand_in)
        for call in self._calls:
            reach.record_launch(call)
        if self._calls or STATE.trust.stand_in:
            is_genuine = functools.partial(self._is_genuine, self._inputs(arguments))
            run = ComputationRun(self._calls, user_stack(), stand_in, is_genuine)
            work = functools.partial(_to_its_end, execute, arguments)
            is_deaf = bool(self._calls) and self._is_on_a_mesh
            results = _with_callbacks(
                run, functools.partial(_aside, run, work) if is_deaf else work
            )
            own = Lineage(tuple(reversed(run.launches.values())), run.stand_in)
            given = lineage.joined([own, given])
        else:
            results = execute(*arguments)
        self._follow_holes(arguments, results)
        if any(given):
            refs = (each for each in inputs if equations.is_ref(getattr(each, "aval", None)))
            lineage.record(given, [*results, *refs])
        return results

    @functools.cached_property
    def _sources(self) -> list[tuple[Call | None, Sequence[sources.Sources]]]:
        def is_made(equation: Any) -> bool:
            is_launch = call_of(equation.params) or computations.runs_an_export(equation)
            return bool(
                is_launch or equation.primitive is stand_ins.MADE_UP or host_code.skipped(equation)
            )

        return [(call_of(e.params), own) for e, own in sources.of_operands(self._body, is_made)]

    def _inputs(self, arguments: Sequence[Any]) -> list[Any]:
        """Returns what a run is given for each of the jaxpr's inputs."""
        if self._discharged and self._discharged.body is self._body:
            return self._discharged.inputs(arguments)
        return computations.inputs_of(self._body, arguments)

    def _is_genuine(self, arguments: Sequence[Any], call: Call, count: int, index: int) -> bool:
        found = [own[index] for each, own in self._sources if each is call and len(own) == count]
        used = frozenset[int]().union(*found)
        given = (each for at, each in enumerate(arguments) if at in used)
        is_clean = not lineage.of(*given, *self._constants * (sources.CONSTANTS in used)).stand_in
        return bool(found) and sources.OTHER not in used and is_clean

    def _follow_holes(self, arguments: Sequence[Any], results: Sequence[Any]) -> None:
        if self._discharged:
            arguments, results = self._discharged.ends(arguments, results)
        else:
            arguments = self._inputs(arguments)
        holes.after(self._outline, CHECKER.take_visits(self._launches), arguments, results)

    def _unannounced(self) -> StandIn | None:
        """A made-up result of which no callback will tell in time."""
        exported = STATE.exported if self._runs_an_export else None
        silent = (call.stand_in for call in self._calls)
        return next(filter(None, [self._stand_in, exported, *silent]), None)


def _to_its_end(execute: computations.Execute, arguments: Sequence[Any]) -> Sequence[Any]:
    __tracebackhide__ = True
    results = execute(*arguments)
    computations.await_callbacks()
    return results


def _aside(run: ComputationRun, work: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    """Returns the results of work in another thread, so that this one can take a signal."""
    outcome: Future[Sequence[Any]] = Future()
    settings = options.local_options()

    def task() -> None:
        options.set_local_options(settings)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=task, name="pallint devices", daemon=True).start()
    try:
        outcome.exception()
    except BaseException as signalled:
        run.interruption = signalled
    return outcome.result()


def _with_callbacks(run: ComputationRun, execute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    __tracebackhide__ = True
    _running.append(run)
    STATE.trust.fetched.clear()
    ending = STATE.trust.ending
    try:
        try:
            results = execute()
        except Exception:
            if run.interruption is None and STATE.trust.ending is ending:
                raise
        except BaseException as signalled:
            run.interruption = signalled  # the callbacks give up at their next chance
            computations.await_callbacks()
        if run.interruption or STATE.trust.ending is not ending:
            computations.forget_failed_callbacks()
            raise run.interruption or endings.EndedEarly(STATE.trust.ending)
        return results
    finally:
        for action in run.afterwards:
            action()
        _running.remove(run)
        CHECKER.work_off()
