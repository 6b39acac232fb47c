"""Runs a launch in JAX's TPU or Mosaic GPU interpreter, for the mistakes that depend on data."""

import dataclasses
import io
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from ..compat import equations, interpreters
from ..proofs import places, prove
from ..proofs.kernel import Kernel, read_kernel
from ..protocol import CapturedLaunch, Problem
from .readings import Reading, explain, spoiled_output

_STALL_SECONDS = 1.0
_POLL_SECONDS = 0.05
# What the interpreters of some JAX versions print instead of raising.
_PRINTED = re.compile(r"RACE DETECTED(?:\n .*){4}|Semaphore \d+ has non-zero count.*")
_GARBAGE_RULES = ("grid-coverage", "output-never-written", "read-before-init")


class Watch:
    """Sees each callback of an interpreter: what fails, on which line, and for how long."""

    def __init__(self, deadline: float, threads: int) -> None:
        self.deadline, self.threads = deadline, threads
        self.failure: Reading | None = None
        self.suspect_loads: dict[int, Any] = {}  # the source info of loads that saw no real value
        self.signals: dict[int, Any] = {}
        self._progress = time.monotonic()
        self._waiting: set[int] = set()

    def wrap(self, function: Callable[..., Any], source_info: Any) -> Callable[..., Any]:
        name = getattr(getattr(function, "func", function), "__name__", "")

        def watched(*arguments: Any, **options: Any) -> Any:
            try:
                self._progress = time.monotonic()
                self._stop_if_due()
                result = function(*arguments, **options)
            except Exception as error:
                self.failure = self.failure or Reading(error, source_info)
                raise
            self._progress = time.monotonic()
            if name.lstrip("_") == "get" and any(map(_is_filler, jax.tree.leaves(result)[-1:])):
                self.suspect_loads.setdefault(id(source_info), source_info)
            elif name in ("dma_start", "semaphore_signal"):
                self.signals.setdefault(id(source_info), source_info)
            return result

        return watched

    def _stop_if_due(self) -> None:
        if self.failure is not None or time.monotonic() > self.deadline:
            raise TimeoutError

    def condition(self) -> type[threading.Condition]:
        """A condition variable whose waits end at the deadline, or when all threads are waiting."""
        watch = self

        class Interruptible(threading.Condition):
            def wait(self, timeout: float | None = None) -> bool:
                watch._waiting.add(threading.get_ident())
                try:
                    watch._stop_if_due()
                    stalled = time.monotonic() - watch._progress > _STALL_SECONDS
                    if stalled and len(watch._waiting) >= watch.threads:
                        raise RuntimeError("Deadlock")
                    return super().wait(_POLL_SECONDS)
                finally:
                    watch._waiting.discard(threading.get_ident())

        return Interruptible


class Run(NamedTuple):
    outputs: list[Any]
    watch: Watch


def simulate(launch: CapturedLaunch, seconds: float) -> list[Problem]:
    kernel, deadline = read_kernel(launch), time.monotonic() + seconds
    if reason := _obstacle(kernel):
        return [_not_simulated(reason)]
    first = _run(kernel, "nan", deadline)
    suspect = first.watch.suspect_loads or any(map(_is_filler, first.outputs))
    # Unwritten memory matters only if the results change with what it holds.
    repeats = suspect and not first.watch.failure and not kernel.sized_by_data
    last = _run(kernel, "zero", deadline) if repeats else first
    if failure := last.watch.failure:
        if isinstance(failure.error, TimeoutError):
            return [_not_simulated(f"the interpreter did not finish within {seconds:g} s")]
        problem = explain(kernel, failure, list(last.watch.signals.values()))
        if problem is None:
            cause = f"{type(failure.error).__name__}: {failure.error}".splitlines()[0][:200]
            return [_not_simulated(f"JAX's interpreter stopped with {cause}")]
    else:
        loads = list(first.watch.suspect_loads.values())
        problem = spoiled_output(kernel, first.outputs, last.outputs, loads)
    return [] if problem is None else _confirmed(launch, problem)


def _confirmed(launch: CapturedLaunch, seen: Problem) -> list[Problem]:
    """A proof of the same mistake has the better witness, and must merge with this finding."""
    rules = _GARBAGE_RULES if seen.rule in _GARBAGE_RULES else (seen.rule,)
    lines = places.lines(seen)
    proved = [p for p in prove(launch) if p.rule != "partial-check"]
    if seen.rule == "output-block-revisited" and not proved:
        return []  # the proof saw the same blocks, and knows an output that serves as scratch
    same = [p for p in proved if p.rule in rules] or [p for p in proved if places.lines(p) & lines]
    return [dataclasses.replace(problem, evidence="simulated") for problem in same[:1] or [seen]]


def _not_simulated(reason: str) -> Problem:
    return Problem("partial-check", f"the launch was not simulated: {reason}", evidence="simulated")


def _obstacle(kernel: Kernel) -> str | None:
    launch = kernel.launch
    if kernel.backend == "triton" or kernel.on_sparse_core:
        return "JAX has no checking interpreter for Triton or SparseCore kernels"
    devices = getattr(launch.mesh, "size", 1)
    if devices > jax.device_count():
        return f"it needs {devices} devices; raise `--devices`"
    for aval, value in zip(launch.in_avals, _values(launch), strict=True):
        # Invented indices and lengths would give invented mistakes.
        if not jax.numpy.issubdtype(aval.dtype, np.floating) and (value is None or devices > 1):
            return (
                "the values of its integer operands are not known: it is only traced, runs on "
                "several devices, or follows a launch whose result was a stand-in"
            )
    return None


def _values(launch: CapturedLaunch) -> list[Any]:
    return launch.values or [None] * len(launch.in_avals)


def _is_filler(array: Any) -> bool:
    """Whether an array holds what the interpreters put in unwritten memory."""
    array = np.asarray(array)
    if array.dtype.kind in "iu":
        return bool((array == np.iinfo(array.dtype).max).any())
    return bool((array != array).any())


def _run(kernel: Kernel, filler: str, deadline: float) -> Run:
    launch = kernel.launch
    params = {**launch.params, "debug": False}
    splits = kernel.backend == "tpu" and not kernel.is_mesh and kernel.parallel[:1] == (True,)
    cores = 2 if splits and kernel.grid[0] != 1 and None not in kernel.grid else 1
    if kernel.backend == "tpu" and kernel.setting("dimension_semantics"):
        # The interpreter only knows parallel axes that come first.
        leading = (*kernel.parallel, False).index(False)
        kinds = tuple("parallel" if a < leading else "arbitrary" for a in range(len(kernel.grid)))
        params["compiler_params"] = dataclasses.replace(
            params["compiler_params"], dimension_semantics=kinds
        )
    params["interpret"] = interpreters.interpreter_settings(
        kernel.backend, detect_races=True, uninitialized_memory=filler, num_cores_or_threads=cores
    )
    is_concurrent = kernel.is_mesh and (kernel.backend == "tpu" or kernel.clustered)
    threads = cores * math.prod(kernel.threads.values()) * getattr(launch.mesh, "size", 1)
    threads *= math.prod(size or 1 for size in kernel.grid) if is_concurrent else 1
    watch, outputs = Watch(deadline, threads), []
    watching = interpreters.watched_interpreter(kernel.backend, watch.wrap, watch.condition())
    with _quiet() as printed, watching:
        try:
            outputs = [
                np.asarray(output) for output in _program(launch, params)(*_operands(launch))
            ]
            jax.effects_barrier()  # type: ignore[no-untyped-call]
        except Exception as error:
            watch.failure = watch.failure or Reading(error, None)
    if report := _PRINTED.search(printed.getvalue()):
        watch.failure = Reading(RuntimeError(report[0]), None)
    return Run(outputs, watch)


@contextmanager
def _quiet() -> Iterator[io.StringIO]:
    before = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()) as printed:
            yield printed
    finally:
        logging.disable(before)


def _operands(launch: CapturedLaunch) -> list[Any]:
    random = np.random.default_rng(0)
    return [
        random.standard_normal(aval.shape, np.float32).astype(aval.dtype)
        if value is None
        else value
        for aval, value in zip(launch.in_avals, _values(launch), strict=True)
    ]


def _program(launch: CapturedLaunch, params: dict[str, Any]) -> Callable[..., Any]:
    def alone(*values: Any) -> list[Any]:
        operands = [
            jax.new_ref(value) if equations.is_ref(aval) else value
            for value, aval in zip(values, launch.in_avals, strict=True)
        ]
        results = launch.primitive.bind(*operands, **params)
        return [*results, *(each[...] for each in operands if equations.is_ref(jax.typeof(each)))]

    if launch.mesh is None:
        return jax.jit(alone)
    devices = np.array(jax.devices()[: launch.mesh.size]).reshape(launch.mesh.axis_sizes)
    mesh = Mesh(devices, launch.mesh.axis_names)
    whole = PartitionSpec()  # type: ignore[no-untyped-call]
    return jax.jit(
        jax.shard_map(alone, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    )
