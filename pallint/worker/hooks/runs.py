"""Watches each computation of the program run: what it is given, and what it gives back."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax

from ..compat import computations, dataflow, names
from ..protocol import Location
from . import benchmarks, escapes, patching, reach, stand_ins
from .checker import CHECKER
from .frames import user_stack
from .state import STATE, Call
from .tags import call_of


class _Marks(NamedTuple):
    """What may derive from a stand-in."""

    results: list[bool]
    inputs: list[bool]  # the constants first, and as they are after the run
    launches: list[tuple[Any, list[bool]]]


@dataclass(eq=False)
class Run:
    """One run of a computation that has launches."""

    marks: Callable[[frozenset[Call]], _Marks]
    callers: tuple[Location, ...]
    stood_in: set[Call] = field(default_factory=set)  # those that the simulator could not run
    afterwards: set[Callable[[], None]] = field(default_factory=set)
    interruption: BaseException | None = None  # what a signal raised in a callback

    def operands_of(self, call: Call) -> Iterator[tuple[Any, list[bool]]]:
        launches = self.marks(frozenset(self.stood_in)).launches
        return (each for each in launches if call_of(each[0].params) is call)


_running: list[Run] = []


def install() -> None:
    patching.wrap(names.LOWER_COMPUTATION, computations.keeping_jaxprs)
    patching.wrap(
        names.COMPILE_COMPUTATION, functools.partial(computations.watching_runs, Computation)
    )


def runs_of(call: Call) -> list[Run]:
    """A callback cannot tell for which of several threads it runs."""
    running = list(_running)
    return [run for run in running if any(run.operands_of(call))] or running


def distrusted(call: Call, avals: Sequence[Any]) -> list[bool]:
    """For each operand of a running launch, whether it may derive from a stand-in."""
    found = [each for run in runs_of(call) for each in run.operands_of(call)]
    types = list(map(_type, avals))
    answer = [not found] * len(types)
    for equation, marks in found:
        staged = [_type(atom.aval) for atom in equation.invars]
        if staged != types:  # lowering has turned its refs into arrays, in an order of its own
            marked = {each for each, mark in zip(staged, marks, strict=True) if mark}
            marks = [each in marked or (bool(marked) and each not in staged) for each in types]
        answer = [one or other for one, other in zip(answer, marks, strict=True)]
    return answer


def _type(aval: Any) -> tuple[Any, Any]:
    return getattr(aval, "shape", None), getattr(aval, "dtype", None)


class Computation:
    """Runs a jaxpr by `execute`, and marks the results that may derive from a stand-in."""

    def __init__(self, body: Any, execute: computations.Execute) -> None:
        self._body, self._execute = body, execute
        jaxpr, self._constants = dataflow.with_constants(body)
        self._count = len(jaxpr.invars)
        self._refs = dataflow.closed_over_refs(body)
        self._known: dict[object, _Marks] = {}

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if not STATE.is_watching:
            return self._execute(*arguments)
        inputs = arguments[len(arguments) - self._count :]
        is_exposed = escapes.exposed_statement() is not None
        given = tuple(map(stand_ins.is_marked, (*inputs, *self._refs)))
        follow = functools.partial(self._follow, given, is_exposed)
        marks = follow(frozenset())
        for call in filter(None, (call_of(each.params) for each, _ in marks.launches)):
            reach.record_launch(call)
        if marks.launches:
            run = Run(follow, user_stack())
            results = self._with_launches(run, arguments)
            marks = follow(frozenset(run.stood_in))
        else:
            results = self._dispatch(arguments)
        changed = zip((*self._constants, *inputs), marks.inputs, strict=False)
        for value, mark in (*zip(results, marks.results, strict=False), *changed):
            if mark:
                stand_ins.mark(value)
        return results

    def _dispatch(self, arguments: Sequence[Any]) -> Sequence[Any]:
        STATE.thread.is_dispatching = True
        try:
            return self._execute(*arguments)
        finally:
            STATE.thread.is_dispatching = False

    def _with_launches(self, run: Run, arguments: Sequence[Any]) -> Sequence[Any]:
        _running.append(run)
        try:
            results = self._dispatch(arguments)
            # An error in the user's own interpreter is raised again where they use its result.
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                jax.effects_barrier()  # type: ignore[no-untyped-call]
            if run.interruption:
                raise run.interruption
            return results
        finally:
            for action in run.afterwards:
                action()
            _running.remove(run)
            CHECKER.work_off()

    def _follow(
        self, given: tuple[bool, ...], is_exposed: bool, stood_in: frozenset[Call]
    ) -> _Marks:
        def is_source(equation: Any) -> bool:
            if call := call_of(equation.params):
                return call.is_stand_in or call in stood_in
            if equation.primitive.name == "call_exported":  # its launches can no longer be seen
                return bool(STATE.stood_in)
            return stand_ins.makes_zeros(equation) or benchmarks.is_skipped(equation)

        key = given, is_exposed, stood_in
        if key not in self._known:
            flow = dataflow.Dataflow(stand_ins.is_marked, _is_launch, is_source)
            results, inputs = flow.through(self._body, given[: self._count], is_exposed)
            self._known[key] = _Marks(results, inputs, flow.launches)
        return self._known[key]


def _is_launch(equation: Any) -> bool:
    return call_of(equation.params) is not None
