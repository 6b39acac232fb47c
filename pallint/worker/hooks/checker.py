"""Puts each distinct launch through lowering, the compiler, the proofs and the simulator."""

import collections
import functools
import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from jax.stages import Lowered

from ..build.topologies import Answer
from ..compat import parameters
from ..compat.names import installed_release
from ..conventions import has_triton
from ..entry_syntax import type_of
from ..protocol import (
    CapturedLaunch,
    CheckedLaunch,
    Context,
    Failure,
    FoundProblem,
    NativeWork,
    Problem,
    Stage,
    Work,
    WorkFinished,
    error_text,
)
from . import backends, meshes, operations, rejections
from .apart import apart
from .state import STATE, Call, family_of
from .visits import Known, Prepared, Visit, digest_of

MOST_TABLES = 32  # sets of integer operands with which one launch is proved
_SIMULATION_SECONDS = 60.0
_GRACE_SECONDS = 15.0
_KEPT_RESULTS = 8  # so that a timing loop is simulated once


class Checker:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._known: dict[str, Known] = {}
        self._unvisited: dict[str, Prepared] = {}
        self.lately_run: set[object] = set()
        self._collectives: dict[int, Visit] = {}  # the last run with each `collective_id`
        self._offered: collections.deque[Visit] = collections.deque()
        self._results: dict[tuple[str, bytes], list[Any] | None] = {}

    def check(
        self,
        call: Call,
        primitive: Any,
        params: dict[str, Any],
        avals: list[Any],
        mesh: Any,
        is_split: bool,
    ) -> Prepared | None:
        """Lower and compile a launch unless it has been seen. None if no proof is wanted."""
        shown = parameters.backend_of_equation(params) or call.backend or backends.requested()
        backend = shown or backends.default_for(backends.shown_family())
        backend = parameters.runnable_backend(backend, primitive, params)
        if family_of(backend) in STATE.request.skipped_families:
            return None
        chip = STATE.request.chips[family_of(backend)]
        values = [None] * len(avals)
        launch = CapturedLaunch(
            primitive, params, avals, backend, chip, call.site, values, mesh, call.caller_slices
        )
        if call.expects_error:
            built = None if params["interpret"] else rejections.try_lowering(launch, call)
            if isinstance(built, Exception):
                raise built
            return None
        context = replace(call.context(backend), operands=tuple(map(type_of, avals)))
        if STATE.attempt:  # `jit` traces once for entries that differ only in values
            context = replace(context, attempt=STATE.attempt.id)
        with self._lock, self._guard(context):
            key = _fingerprint(launch, context, is_split)
            is_new = key not in self._known
            known = self._known.setdefault(key, Known())
            prepared = Prepared(call, launch, replace(context, key=key), known)
            if is_new:
                if is_split and backend == "tpu":
                    self._report_split(prepared, is_assumed=shown is None)
                self._build(prepared, is_assumed=shown is None)
                lines = operations.lines_of(launch)
                STATE.emit(CheckedLaunch(prepared.context, known.stage, lines=lines))
            elif prepared.known.is_on_gpu:
                _move_to_gpu(prepared)
            if call.is_guessed:
                return None
            if is_new:
                self._unvisited[key] = prepared
            return prepared
        return None

    def has_run(self, call: Call, avals: list[Any]) -> bool:
        """Whether the same lines have led to a run with such operands."""
        return (call.site, call.callers, tuple(map(type_of, avals))) in self.lately_run

    def unvisited(self) -> list[Prepared]:
        return list(self._unvisited.values())

    def offer(self, visit: Visit) -> None:
        """Have a run proved if its tables are new. A running computation may call this."""
        prepared = visit.prepared
        self._unvisited.pop(prepared.context.key, None)
        self.lately_run.add((prepared.call.site, prepared.call.callers, prepared.context.operands))
        seen, digest = prepared.known.proved, digest_of(visit.tables)
        if (barrier := parameters.collective_id(prepared.launch.params)) is not None:
            last, self._collectives[barrier] = self._collectives.get(barrier), visit
            if last is not None:
                digest += last.context.key.encode()
                visit = replace(visit, previous=last.launch_with(last.tables))
        if digest in seen or len(seen) > MOST_TABLES:
            return
        seen[digest] = []
        if len(seen) <= MOST_TABLES:
            self._offered.append(visit)
            return
        message = (
            f"the launch is made with more than {MOST_TABLES} different sets of integer operands, "
            f"and was checked with the first {MOST_TABLES} only"
        )
        STATE.emit(FoundProblem(Problem("partial-check", message), visit.context))

    def work_off(self) -> None:
        """Prove what has been offered."""
        with self._lock:
            while self._offered:
                visit = self._offered.popleft()
                self._prove(visit)
                if STATE.request.simulate and not visit.is_awaited:
                    self._simulate(visit)

    def results_of(self, visit: Visit) -> list[Any] | None:
        """Prove a run, then simulate it. None if a stand-in has to do."""
        run = visit.context.key, digest_of(visit.operands)
        with self._lock:
            self.offer(replace(visit, is_awaited=True))
            self.work_off()
            if run not in self._results:
                self._results[run] = self._simulate(visit)
            if len(self._results) > _KEPT_RESULTS:
                del self._results[next(iter(self._results))]
            return self._results[run]

    def _build(self, prepared: Prepared, is_assumed: bool) -> None:
        with _step(prepared.context.key, "lower", prepared.context) as is_safe:
            if not is_safe:
                return
            built: Lowered | Answer | Failure | Problem = rejections.lowered(
                prepared.launch, prepared.call
            )
            if isinstance(built, Failure) and is_assumed and prepared.launch.backend == "tpu":
                _try_on_gpu(prepared)
        if isinstance(built, Lowered):
            prepared.known.stage = "lower"
            if STATE.request.compile and not prepared.call.is_guessed:
                with _step(prepared.context.key, "compile", prepared.context):
                    built = rejections.compiled(built, prepared.launch, prepared.call)
                if isinstance(built, Answer):
                    prepared.known.stage, prepared.known.compiled_vmem = "compile", built.vmem
        if isinstance(built, Problem):
            STATE.emit(FoundProblem(built, prepared.context))
        elif isinstance(built, Failure):
            parts = prepared.call.context().parts  # lowering a pipeline adds some
            STATE.emit(replace(built, context=replace(prepared.context, parts=parts)))

    def _report_split(self, prepared: Prepared, is_assumed: bool) -> None:
        text = "the launch is part of a computation on several devices, but not inside `shard_map`"
        context = replace(prepared.context, is_backend_assumed=is_assumed)
        split = Failure("lower", text, (), context, attempt=context.attempt, rule="sharded-operand")
        STATE.emit(meshes.explain(split))

    def _prove(self, visit: Visit) -> None:
        launch = replace(visit.launch_with(visit.tables), previous=visit.previous)
        known = visit.prepared.known

        def prove() -> list[Problem]:
            from .. import proofs

            if STATE.request.inspect and not known.is_described:
                from ..description import describe

                known.is_described = True
                description = describe(launch, known.compiled_vmem)
                STATE.emit(CheckedLaunch(visit.context, known.stage, description))
            # A compiler that has accepted the launch knows best what fits.
            return proofs.prove(launch, is_known_to_fit=known.stage == "compile")

        with self._guard(visit.context, is_rejected=known.stage == "trace"):
            problems = apart(visit.prepared.call, launch.backend, prove)
            known.proved[digest_of(visit.tables)] = problems
            _report(problems, visit.context, "prove")

    def _simulate(self, visit: Visit) -> list[Any] | None:
        from ..build.simulate import Simulation, simulate

        launch, known = visit.launch_with(visit.operands), visit.prepared.known
        if known.is_beyond_simulation or not known.is_accepted:
            return None
        seconds = STATE.request.timeout or _SIMULATION_SECONDS
        proved = known.proved.get(digest_of(visit.tables), ())
        work = functools.partial(simulate, launch, proved, seconds)
        done = Simulation([], is_hopeless=True)
        context = visit.context
        with self._guard(context), _step(context.key, "simulate", context) as is_safe:
            try:
                if is_safe:
                    done = apart(
                        visit.prepared.call, launch.backend, work, seconds + _GRACE_SECONDS
                    )
            except TimeoutError:
                done.problems.append(Problem("partial-check", "the simulation did not finish"))
            _report(done.problems, context, "simulate")
        known.is_beyond_simulation = done.is_hopeless
        return done.results

    @contextmanager
    def _guard(self, context: Context, is_rejected: bool = False) -> Iterator[None]:
        """A bug in pallint costs one finding, and never reaches the user's program."""
        try:
            yield
        except Exception as error:
            text = error_text(error)
            problem = Problem("internal-error", f"pallint failed on this launch: {text}")
            if is_rejected:  # such a kernel may be too malformed to reason about
                message = f"pallint cannot follow this kernel until JAX accepts it ({text})"
                problem = Problem("partial-check", message)
            STATE.emit(FoundProblem(problem, context))


def _report(problems: list[Problem], context: Context, work: Work) -> None:
    for problem in problems:
        STATE.emit(FoundProblem(problem, context))
    STATE.emit(WorkFinished(context, work))


def _try_on_gpu(prepared: Prepared) -> None:
    """A launch that shows no backend may be meant for the one on which it works."""
    if not has_triton(installed_release()):
        return
    if not isinstance(rejections.try_lowering(_on_gpu(prepared.launch), prepared.call), Exception):
        prepared.known.is_on_gpu = True
        _move_to_gpu(prepared)


def _move_to_gpu(prepared: Prepared) -> None:
    prepared.context = replace(prepared.context, is_backend_assumed=True)
    prepared.launch = _on_gpu(prepared.launch)


def _on_gpu(launch: CapturedLaunch) -> CapturedLaunch:
    return replace(launch, backend="triton", chip=STATE.request.chips["gpu"])


@contextmanager
def _step(launch_key: str, stage: Stage, context: Context) -> Iterator[bool]:
    """Brackets native code that may crash. Yields False if it did so in an earlier worker."""
    key = f"{stage} {launch_key}"
    STATE.emit(NativeWork(key, stage, context))
    try:
        yield key not in STATE.request.skipped_steps
    finally:
        STATE.emit(NativeWork())


def _fingerprint(launch: CapturedLaunch, context: Context, is_split: bool) -> str:
    """The same for launches that must get the same verdict, in this process or the next."""
    pieces = [
        context.site,
        context.attempt,
        is_split,
        launch.caller_slices,
        launch.mesh and dict(launch.mesh.shape),
        launch.in_avals,
        *parameters.identity(launch.params),
    ]
    return hashlib.sha256("\n".join(map(str, pieces)).encode(errors="replace")).hexdigest()


CHECKER = Checker()
