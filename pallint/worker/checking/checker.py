"""Puts each distinct launch through lowering, the compiler, the proofs and the simulator."""

import collections
import functools
import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered

from ..build.topologies import Answer
from ..chip import backends
from ..chip.flags import as_configured
from ..compat import arrays, parameters
from ..compat.launch import SPOILT
from ..compat.names import installed_release
from ..conventions import has_triton
from ..entry_syntax import type_of
from ..errors import meshes, operations, variables
from ..process.apart import apart
from ..process.progress import Overdue, Progress
from ..process.state import STATE, Call, family_of
from ..protocol import (
    CapturedLaunch,
    CheckedLaunch,
    Context,
    Failure,
    FoundProblem,
    Location,
    NativeWork,
    Problem,
    Stage,
    Work,
    WorkFinished,
    error_text,
)
from . import history, rejections
from .proving import Proving
from .visits import LaunchFacts, Prepared, Visit, digest_of

if TYPE_CHECKING:
    from ..data import Simulation

MOST_TABLES = 32  # sets of integer operands with which one launch is proved
_NOTE = "partial-check"
_HARMLESS = (_NOTE, "unpromised-order")


class Checker:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._known: dict[str, LaunchFacts] = {}
        self._unvisited: dict[str, Prepared] = {}
        self.lately_run: dict[tuple[Location, object, tuple[str, ...]], Visit] = {}
        self._collectives: dict[int, Visit] = {}  # the last run with each `collective_id`
        self._offered: collections.deque[Visit] = collections.deque()
        self._proving = Proving()
        self._visits: dict[Call, dict[object, Visit]] = {}  # whose holes are yet to be followed
        self._tails: dict[Problem, Visit] = {}
        self.nans: dict[Problem, list[list[Any]]] = {}  # marks, for each result and device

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
        chip = as_configured(STATE.request.chips[family_of(backend)])
        values = [None] * len(avals)
        launch = CapturedLaunch(
            primitive,
            params,
            avals,
            backend,
            chip,
            call.site,
            values,
            mesh,
            call.repeats_an_operand,
            proves_all=STATE.request.proves_all,
            variable_of=variables.name_of,
        )
        is_anothers = family_of(backend) in STATE.request.skipped_families
        if is_anothers or call.expects_error:
            is_needed = not params["interpret"] and not (is_anothers and STATE.request.jobs)
            built = rejections.try_lowering(launch, call) if is_needed else None
            if isinstance(built, Exception) and not is_anothers:
                raise built
            context = call.context(backend)
            context = replace(context, key=_fingerprint(launch, context, is_split))
            known = LaunchFacts("lower" if isinstance(built, Lowered) else "trace")
            return Prepared(call, launch, context, known, is_quiet=True) if is_needed else None
        context = replace(call.context(backend), operands=tuple(map(type_of, avals)))
        context = replace(context, assumed_backend=None if shown else backend)
        if STATE.attempt:  # `jit` traces once for entries that differ only in values
            context = replace(context, attempt=STATE.attempt.id)
        with self._lock, self._guard(context):
            key = _fingerprint(launch, context, is_split)
            is_new = key not in self._known
            known = self._known.setdefault(key, LaunchFacts())
            prepared = Prepared(call, launch, replace(context, key=key), known)
            if is_new:
                if is_split and backend == "tpu":
                    self._report_split(prepared)
                self._build(prepared)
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

    def has_run_at(self, site: Location | None) -> bool:
        return any(site == each for each, _, _ in self.lately_run)

    def run_like(self, prepared: Prepared) -> Visit | None:
        """Returns a run of the same kernel from the same line, with operands of the same types.

        A library's launch has the user's line for its site, and `grad` runs it from another.
        """

        def kind(each: Prepared) -> object:
            own, launch = each.context, each.launch
            origin = (own.site, own.kernel) if own.kernel else parameters.source_of(launch.params)
            return origin, own.operands, launch.mesh

        wanted = kind(prepared)
        alike = [visit for visit in self.lately_run.values() if kind(visit.prepared) == wanted]
        return min(alike, key=lambda e: e.context.site != prepared.context.site, default=None)

    def unvisited(self) -> list[Prepared]:
        return list(self._unvisited.values())

    def offer(self, visit: Visit) -> None:
        """Have a run proved if its tables are new. A running computation may call this."""
        prepared = visit.prepared
        if prepared.is_quiet:
            return
        visit = replace(visit, operands=visit.tables)  # the others may be XLA's own memory
        self._unvisited.pop(prepared.context.key, None)
        if not prepared.call.is_dropped:
            key = prepared.call.site, prepared.call.callers, prepared.context.operands
            self.lately_run[key] = visit
        seen, digest = prepared.known.proved, digest_of(visit.tables)
        self._visits.setdefault(prepared.call, {})[prepared.context.key, digest] = visit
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

    def take_visits(self, calls: Iterable[Call] | None = None) -> list[Visit]:
        """Returns the distinct runs that have been offered since they were last taken."""
        taken = [
            self._visits.pop(call, {}) for call in (list(self._visits) if calls is None else calls)
        ]
        return [visit for visits in taken for visit in visits.values()]

    def held(self, visit: Visit) -> list[Problem]:
        """Returns the findings that hang on what the caller does with the run's results."""
        return visit.prepared.known.held.get(digest_of(visit.tables), [])

    def release(self, problem: Problem, visit: Visit) -> None:
        """Reports a finding whose holes are used."""
        self._report([replace(problem, results=(), is_padding=False, is_workspace=False)], visit)

    def report_dropped_tails(self, is_excused: Callable[[Problem, Visit], bool]) -> None:
        while self._tails:
            problem, visit = self._tails.popitem()
            if not is_excused(problem, visit):
                self._report([replace(problem, tail=())], visit)

    def _report(self, problems: Iterable[Problem], visit: Visit) -> None:
        known = visit.prepared.known
        for problem in () if visit.prepared.is_quiet else problems:
            if problem.results:
                held = known.held.setdefault(digest_of(visit.tables), [])
                held += [] if problem in held else [problem]
                continue
            known.has_mistake |= problem.rule not in _HARMLESS
            if problem.tail:
                self._tails[problem] = visit
            elif (text := repr(problem)) not in known.reported:
                known.reported.add(text)
                STATE.emit(FoundProblem(problem, visit.context))

    def _with_marks(self, problem: Problem, results: list[Any] | None) -> Problem:
        """Returns a finding on NaNs as one that the caller's code may excuse."""
        if problem.rule != "nan-from-finite-inputs" or results is None:
            return problem
        marks = [list((each != each) * np.int8(SPOILT)) for each in results]
        problem = replace(problem, results=tuple(range(len(results))))
        self.nans[problem] = marks
        return problem

    def work_off(self) -> None:
        """Begin to prove what has been offered."""
        with self._lock:
            while self._offered:
                visit = self._offered.popleft()
                if STATE.request.inspect and not visit.prepared.known.is_described:
                    self._describe(visit)
                self._proving.begin(visit, not (visit.is_simulated or STATE.request.simulate))
                self.await_proofs([])
                if STATE.request.simulate and visit.context.attempt is not None:
                    self._simulate_unknown(visit)

    def is_proving(self, visits: Iterable[Visit]) -> bool:
        """Whether a proof of one of these launches has yet to be reported."""
        keys = {each.context.key for each in self._proving.visits}
        return any(each.context.key in keys for each in visits)

    def await_proofs(self, visits: Iterable[Visit] | None = None) -> None:
        """Reports the proofs that have ended, and waits for those of these launches, or of all."""
        with self._lock:
            keys = {v.context.key for v in (self._proving.visits if visits is None else visits)}
            for visit, proof in self._proving.take(lambda each: each.context.key in keys):
                known = visit.prepared.known
                with self._guard(visit.context, is_rejected=known.stage == "trace"):
                    problems = known.proved[digest_of(visit.tables)] = proof.result()
                    self._report(
                        [p for p in problems if p.rule != _NOTE or not visit.is_simulated], visit
                    )
                    _finish(visit, "prove")

    def results_of(self, visit: Visit, is_abandoned: Callable[[], bool]) -> list[Any] | None:
        """Prove a run, then compute it. None if a stand-in has to do."""
        with self._lock:
            self.offer(visit := replace(visit, is_simulated=True))
            self.work_off()
            self.await_proofs([visit])
            if (results := history.recall(visit)) is not None:
                return results
            notes = [each for each in _proved(visit) if each.rule == _NOTE]
            try:
                done = self._simulate(visit, is_abandoned)
                notes = [] if done.settles else notes
            finally:
                self._report(notes, visit)
            # The user's own interpreter gives the results, so nothing is missing.
            is_spare = visit.prepared.launch.params["interpret"] and not STATE.request.simulate
            is_spare = is_spare and not done.settles
            # Beside a reference, a NaN matters only if it reaches the part that is compared.
            spare = [_NOTE] * bool(is_spare) + ["nan-from-finite-inputs"] * STATE.is_comparing
            problems = (each for each in done.problems if each.rule not in spare)
            self._report([self._with_marks(each, done.results) for each in problems], visit)
            if done.results is not None:
                history.keep(visit, done.results)
            return done.results

    def skip(self, visit: Visit, reason: str) -> None:
        """Say that a run is not computed."""
        if STATE.request.simulate or not visit.prepared.launch.params["interpret"]:
            message = f"the launch was not simulated: {reason}"
            self._report([Problem(_NOTE, message, evidence="simulated", cause="stand-in")], visit)

    def blame(self, visit: Visit, result: int, wrong: Any) -> Problem | None:
        """The finding for a result's `wrong` elements, unless pallint itself fails."""
        from .. import data

        launch = visit.launch_with(visit.operands)
        with self._lock, self._guard(visit.context):
            call = visit.prepared.call
            return apart(call, launch.backend, lambda: data.blame(launch, result, wrong))
        return None

    def has_mistake(self, context: Context) -> bool:
        self.await_proofs(each for each in self._proving.visits if each.context.key == context.key)
        return self._known.get(context.key, LaunchFacts()).has_mistake

    def _build(self, prepared: Prepared) -> None:
        with _step(prepared.context.key, "lower", prepared.context) as is_safe:
            if not is_safe:
                prepared.launch = replace(prepared.launch, crashes_lowering=True)
                return
            built: Lowered | Answer | Failure | Problem = rejections.lowered(
                prepared.launch, prepared.call
            )
            if isinstance(built, Failure) and prepared.context.assumed_backend == "tpu":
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

    def _report_split(self, prepared: Prepared) -> None:
        text = "the launch is part of a computation on several devices, but not inside `shard_map`"
        context = prepared.context
        if context.assumed_backend:  # only a GPU would run it, so that is what it may be meant for
            context = replace(context, assumed_backend=parameters.default_on_gpu())
        split = Failure("lower", text, (), context, attempt=context.attempt, rule="sharded-operand")
        STATE.emit(meshes.explain(split))

    def _describe(self, visit: Visit) -> None:
        from ..description import describe

        launch, known = visit.launch_with(visit.tables), visit.prepared.known
        known.is_described = True
        with self._guard(visit.context, is_rejected=known.stage == "trace"):
            work = functools.partial(describe, launch, known.compiled_vmem)
            description = apart(visit.prepared.call, launch.backend, work)
            STATE.emit(CheckedLaunch(visit.context, known.stage, description))

    def _simulate_unknown(self, visit: Visit) -> None:
        """Computes an entry's launch on random floats, unless indices would have to be invented."""
        if visit.is_simulated or not visit.prepared.known.is_accepted:
            return
        random, shards = np.random.default_rng(0), [list(each) for each in visit.tables]
        for index, aval in enumerate(map(arrays.physical, visit.prepared.launch.in_avals)):
            for shard in (each for each in shards if each[index] is None):
                if not jnp.issubdtype(aval.dtype, jnp.floating):
                    self.skip(visit, f"operand {index} is not known, since {visit.withheld[index]}")
                    return
                shard[index] = random.standard_normal(aval.shape, np.float32).astype(aval.dtype)
        done = self._simulate(replace(visit, operands=shards), lambda: False)
        self._report([p for p in done.problems if p.rule != "nan-from-finite-inputs"], visit)

    def _simulate(self, visit: Visit, is_abandoned: Callable[[], bool]) -> "Simulation":
        from .. import data

        launch, known = visit.launch_with(visit.operands), visit.prepared.known
        done = data.Simulation([], None, is_hopeless=True, settles=False)
        if known.is_beyond_simulation:
            return done
        budget, context = None if STATE.request.simulate else data.BUDGET, visit.context
        with self._guard(context), _step(context.key, "simulate", context) as is_safe:
            progress = Progress(context, is_abandoned)
            prints = not launch.params["interpret"] and visit.is_simulated
            work = functools.partial(
                data.simulate, launch, _proved(visit), budget, progress, prints
            )
            try:
                done = apart(visit.prepared.call, launch.backend, work) if is_safe else done
            except Overdue:
                self.skip(visit, f"it did not finish within {STATE.request.timeout:g} s")
            except (KeyboardInterrupt, SystemExit):
                self.skip(visit, "the program was stopped")
                raise
            finally:
                progress.close()
            _finish(visit, "simulate")
        known.is_beyond_simulation = done.is_hopeless
        return done

    @contextmanager
    def _guard(self, context: Context, is_rejected: bool = False) -> Iterator[None]:
        """Turns a bug in pallint into one finding, which never reaches the user's program."""
        try:
            yield
        except Exception as error:
            text = error_text(error)
            problem = Problem("internal-error", f"pallint failed on this launch: {text}")
            if is_rejected:  # such a kernel may be too malformed to reason about
                message = f"pallint cannot follow this kernel until JAX accepts it ({text})"
                problem = Problem("partial-check", message)
            STATE.emit(FoundProblem(problem, context))


def _proved(visit: Visit) -> list[Problem]:
    return visit.prepared.known.proved.get(digest_of(visit.tables), [])


def _finish(visit: Visit, work: Work) -> None:
    if work not in visit.prepared.known.reported:
        visit.prepared.known.reported.add(work)
        STATE.emit(WorkFinished(visit.context, work))


def _try_on_gpu(prepared: Prepared) -> None:
    """Moves a launch that a TPU rejects to Triton, unless it fails or has more mistakes there."""
    from .. import proofs

    def mistakes(launch: CapturedLaunch) -> set[str]:
        found = apart(prepared.call, launch.backend, lambda: proofs.prove(launch))
        return {each.rule for each in found if each.is_certain} - set(_HARMLESS)

    on_gpu = _on_gpu(prepared.launch)
    if not has_triton(installed_release()):
        return
    if isinstance(rejections.try_lowering(on_gpu, prepared.call), Exception):
        return
    if not ((there := mistakes(on_gpu)) and there > mistakes(prepared.launch)):
        prepared.known.is_on_gpu = True
        _move_to_gpu(prepared)


def _move_to_gpu(prepared: Prepared) -> None:
    prepared.context = replace(prepared.context, assumed_backend="triton")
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
    """Returns one key for launches that must get the same verdict, in any process."""
    pieces = [
        context.site,
        context.attempt,
        is_split,
        launch.repeats_an_operand,
        launch.chip.get("flags"),
        launch.mesh and dict(launch.mesh.shape),
        launch.in_avals,
        *parameters.identity(launch.params),
    ]
    return hashlib.sha256("\n".join(map(str, pieces)).encode(errors="replace")).hexdigest()


CHECKER = Checker()
