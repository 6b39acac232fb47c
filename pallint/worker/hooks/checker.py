"""Puts each distinct launch through lowering, the compiler, the proofs and the simulator."""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Lowered

from ..compat import equations, parameters
from ..entry_syntax import type_of
from ..protocol import (
    CapturedLaunch,
    Checked,
    Context,
    Failure,
    Finished,
    Found,
    Problem,
    Stage,
    Step,
    Work,
    error_text,
)
from . import backends, operations, rejections
from .apart import apart
from .state import STATE, Call, family_of

_MOST_INDICES = 2**16  # a larger integer operand is data, not a table that steers the kernel
_MOST_SIMULATED = 2**26
_SIMULATION_SECONDS = 60.0
_GRACE_SECONDS = 15.0


@dataclass
class Pending:
    """A lowered launch whose proofs wait for the operands that it is run with."""

    call: Call
    launch: CapturedLaunch
    context: Context
    key: str
    stage: Stage
    wanted: list[int]
    has_values: bool = False

    def receive(self, values: Sequence[Any]) -> None:
        """Called from a running program, where JAX must not be used."""
        if not self.has_values:
            for index, value in zip(self.wanted, values, strict=True):
                self.launch.values[index] = np.array(value)
            self.has_values = True


class Checker:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._seen: set[str] = set()
        self._unproved: list[Pending] = []
        self._unsimulated: list[Pending] = []

    def check(
        self,
        call: Call,
        primitive: Any,
        params: dict[str, Any],
        avals: list[Any],
        mesh: Any,
        is_split: bool,
    ) -> Pending | None:
        """Check a launch unless it has been seen. Returns it if its operands are wanted."""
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
        with self._lock, self._guard(context):
            self._prove(only_with_values=True)
            key = _fingerprint(launch, call, is_split)
            if key in self._seen:
                return None
            self._seen.add(key)
            pending = Pending(
                call, launch, replace(context, key=key), key, "trace", _wanted(launch)
            )
            if is_split and backend == "tpu":
                self._report_split(pending, is_assumed=shown is None)
            self._build(pending, is_assumed=shown is None)
            STATE.emit(Checked(pending.context, pending.stage, lines=operations.lines_of(launch)))
            if call.is_guessed:
                return None
            self._unproved.append(pending)
            if not pending.wanted or STATE.is_abstract or STATE.has_stand_in:
                pending.has_values = True
                self._prove(only_with_values=True)
                return None
            return pending
        return None

    def flush(self) -> None:
        """Do the proofs and simulations that are still waiting."""
        if self._unproved:
            jax.effects_barrier()  # type: ignore[no-untyped-call]
        self._prove(only_with_values=False)
        was_recording, STATE.is_recording = STATE.is_recording, False
        while self._unsimulated:
            self._simulate(self._unsimulated.pop(0))
        STATE.is_recording = was_recording

    def finish(self) -> None:
        self.flush()
        STATE.is_recording = False
        rejections.compiler().stop()

    def _build(self, pending: Pending, is_assumed: bool) -> None:
        with _step(pending.key, "lower", pending.context) as is_safe:
            if not is_safe:
                return
            built: Lowered | Failure | Problem | None = rejections.lowered(
                pending.launch, pending.call
            )
            if isinstance(built, Failure) and is_assumed and pending.launch.backend == "tpu":
                self._try_on_gpu(pending)
        if isinstance(built, Lowered):
            pending.stage = "lower"
            if STATE.request.compile and not pending.call.is_guessed:
                with _step(pending.key, "compile", pending.context):
                    built = rejections.compiled(built, pending.launch, pending.call)
                pending.stage = "compile" if built is None else "lower"
        if isinstance(built, Problem):
            STATE.emit(Found(built, pending.context))
        elif isinstance(built, Failure):
            parts = pending.call.context().parts  # lowering a pipeline adds some
            STATE.emit(replace(built, context=replace(pending.context, parts=parts)))

    def _try_on_gpu(self, pending: Pending) -> None:
        """A launch that shows no backend may be meant for the one on which it works."""
        on_gpu = replace(pending.launch, backend="triton", chip=STATE.request.chips["gpu"])
        if not isinstance(rejections.try_lowering(on_gpu, pending.call), Exception):
            pending.context = replace(pending.context, is_backend_assumed=True)
            pending.launch = on_gpu

    def _report_split(self, pending: Pending, is_assumed: bool) -> None:
        text = "the launch is part of a computation on several devices, but not inside `shard_map`"
        context = replace(pending.context, is_backend_assumed=is_assumed)
        STATE.emit(
            Failure("lower", text, (), context, attempt=context.attempt, rule="sharded-operand")
        )

    def _prove(self, only_with_values: bool) -> None:
        ready = [each for each in self._unproved if each.has_values or not only_with_values]
        self._unproved = [each for each in self._unproved if all(each is not r for r in ready)]
        for pending in ready:
            self._prove_one(pending)
            if STATE.request.simulate and (
                pending.stage != "trace" or pending.context.is_backend_assumed
            ):
                self._unsimulated.append(pending)

    def _prove_one(self, pending: Pending) -> None:
        def prove() -> list[Problem]:
            from .. import proofs

            if STATE.request.inspect:
                description = proofs.describe(pending.launch)
                STATE.emit(Checked(pending.context, pending.stage, description))
            # A compiler that has accepted the launch knows best what fits.
            return proofs.prove(pending.launch, is_known_to_fit=pending.stage == "compile")

        self._collect(pending, "prove", prove, is_rejected=pending.stage == "trace")

    def _simulate(self, pending: Pending) -> None:
        seconds = STATE.request.timeout or _SIMULATION_SECONDS

        def simulate() -> list[Problem]:
            from ..build import simulate

            return simulate.simulate(pending.launch, seconds)

        with _step(pending.key, "simulate", pending.context) as is_safe:
            if is_safe:
                self._collect(pending, "simulate", simulate, seconds + _GRACE_SECONDS)

    def _collect(
        self,
        pending: Pending,
        work: Work,
        find: Callable[[], list[Problem]],
        seconds: float | None = None,
        is_rejected: bool = False,
    ) -> None:
        with self._guard(pending.context, is_rejected):
            try:
                problems = apart(pending.call, pending.launch.backend, find, seconds)
            except TimeoutError:
                problems = [Problem("partial-check", "the simulation did not finish")]
            for problem in problems:
                STATE.emit(Found(problem, pending.context))
            STATE.emit(Finished(pending.context, work))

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
            STATE.emit(Found(problem, context))


@contextmanager
def _step(launch_key: str, stage: Stage, context: Context) -> Iterator[bool]:
    """Brackets native code that may crash. Yields False if it did so in an earlier worker."""
    key = f"{stage} {launch_key}"
    STATE.emit(Step(key, stage, context))
    try:
        yield key not in STATE.request.skipped_steps
    finally:
        STATE.emit(Step())


def _fingerprint(launch: CapturedLaunch, call: Call, is_split: bool) -> str:
    """The same for launches that must get the same verdict, in this process or the next."""
    pieces = [
        call.site,
        call.attempt and call.attempt.id,
        is_split,
        call.caller_slices,
        launch.in_avals,
        *parameters.identity(launch.params),
    ]
    return hashlib.sha256("\n".join(map(str, pieces)).encode(errors="replace")).hexdigest()


def _wanted(launch: CapturedLaunch) -> list[int]:
    """The operands whose values help: index tables for the proofs, all for the simulator."""

    def is_wanted(aval: Any) -> bool:
        if equations.is_ref(aval) or jnp.issubdtype(aval.dtype, jax.dtypes.extended):
            return False
        if STATE.request.simulate:
            return math.prod(aval.shape) <= _MOST_SIMULATED
        return jnp.issubdtype(aval.dtype, jnp.integer) and math.prod(aval.shape) <= _MOST_INDICES

    return [index for index, aval in enumerate(launch.in_avals) if is_wanted(aval)]


CHECKER = Checker()
