"""Imports modules and traces calls in them, without running a kernel or making an array."""

import ast
import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import itertools
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..capture import lowering
from ..compat.frames import module_of
from ..entry_syntax import ARRAY, dtype_named, names_in, parse, with_arrays
from ..process import endings, frames
from ..process.state import STATE, Trust, family_of
from ..protocol import Attempt, AttemptStarted, Fatal, Job, JobStarted, Location, StandIn
from ..references.arguments import mesh_of, on_mesh
from ..results import stand_ins, uncaught
from .fresh_start import FreshStart

NEEDS_VALUES = (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError,
                jax.errors.TracerIntegerConversionError)  # fmt: skip
_MODULES = {"jax": jax, "jnp": jnp, "np": np, "math": math, "itertools": itertools}


def run_jobs(jobs: Sequence[Job]) -> None:
    importer = Importer()
    for index, job in enumerate(jobs):
        if (module := importer.module_of(index, job)) is None:
            continue
        for attempt in job.attempts:
            if attempt.is_needed(STATE.settled):
                run_attempt(attempt, functools.partial(trace, module, attempt))


class Importer:
    def __init__(self) -> None:
        importlib.import_module("jax.experimental.pallas")  # before the first job's clock starts
        self._start = FreshStart()
        self._package: tuple[str, str] | None = None

    def module_of(self, index: int, job: Job) -> ModuleType | None:
        """Returns the job's module, or None if the import fails, which has then been reported."""
        STATE.emit(JobStarted(index))
        if self._package != (package := (job.import_root, job.module.partition(".")[0])):
            self._start.restore(job)
            self._package = package
        STATE.attempt = None
        STATE.program_family = job.backend and family_of(job.backend)
        module: ModuleType | None = _guarded(functools.partial(_import, job), job)
        return module


def run_attempt(attempt: Attempt, action: Callable[[], object]) -> None:
    STATE.emit(AttemptStarted(attempt.id))
    STATE.attempt = attempt
    _guarded(action)


def _import(job: Job) -> ModuleType:
    sys.argv = [job.filename or job.module]
    module = _load(job)
    if flags := sys.modules.get("absl.flags"):
        flags.FLAGS.mark_as_parsed()  # as `app.run` would, for a command line without any
    return module


def _load(job: Job) -> ModuleType:
    stem = os.path.splitext(os.path.basename(job.filename or ""))[0]
    package = job.module.removesuffix(stem)
    if job.filename is None or (package and "." not in stem):
        return importlib.import_module(job.module)
    # A script's name may be no identifier, or that of a module which is loaded already.
    name = package + stem.replace(".", "_")
    name = f"{name}_pallint" if name in sys.modules else name
    loader = importlib.machinery.SourceFileLoader(name, job.filename)
    spec = importlib.util.spec_from_file_location(name, job.filename, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _guarded(action: Callable[[], Any], importing: Job | None = None) -> Any:
    STATE.trust = Trust()
    try:
        return action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        failure = uncaught.failure_of(error)
        if importing and importing.filename and not failure.trail:
            failure = replace(failure, trail=(Location(importing.filename, 1),))
        elif importing and not failure.trail:
            STATE.emit(Fatal(f"cannot import {importing.module}: {failure.text}"))
        STATE.emit(failure)
        return _as_far_as_it_ran(importing, error) if importing and failure.is_told else None
    finally:
        lowering.flush()


def _as_far_as_it_ran(job: Job, error: BaseException) -> ModuleType | None:
    """Returns what a script had defined by the time that it looked at its results."""
    for frame, _ in reversed(frames.raised_through(error)):
        if frame.f_code.co_filename == job.filename or module_of(frame) == job.module:
            vars(module := ModuleType(job.module)).update(frame.f_globals)
            return module
    return None


def entry_names(module: ModuleType, tree: ast.expr) -> dict[str, Any]:
    """What the names in an entry mean: first of all what they do in its module."""
    dtypes = {name: dtype_named(name) for name in names_in(tree) if name != "bool"}
    known = {name: getattr(jnp, dt) for name, dt in dtypes.items() if dt and hasattr(jnp, dt)}
    return {**_MODULES, **known, **vars(module), ARRAY: _array}


def trace(module: ModuleType, attempt: Attempt) -> None:
    """Checks the launches of a call, on the mesh of its arguments if they have one."""
    names, mesh = entry_names(module, call := parse(attempt.call)), None
    if isinstance(call, ast.Call) and (attempt.equals or "device_put" in attempt.call):
        with contextlib.suppress(*NEEDS_VALUES):
            mesh = mesh_of(call, names)
    with on_mesh(mesh):
        _trace(with_arrays(call), names, attempt)


def _trace(tree: ast.Expression, names: dict[str, Any], attempt: Attempt) -> None:
    code = compile(tree, "<entry>", "eval")

    def call() -> list[Any]:
        leaves = jax.tree.leaves(eval(code, names))
        return [leaf for leaf in leaves if isinstance(leaf, jax.Array)]

    if ARRAY in names_in(tree) or attempt.is_guessed or STATE.request.takes_orders:
        try:
            lowering.check_abstractly(call)
            return
        except NEEDS_VALUES:
            if attempt.derived_for:
                raise
    has_zeros = STATE.trust.is_lineage_lost = ARRAY in names_in(tree)
    try:
        jax.block_until_ready(call())  # type: ignore[no-untyped-call]
    except (AssertionError, ArithmeticError) as error:
        if not has_zeros or not (trail := uncaught.failure_of(error).trail):
            raise
        stand_in = StandIn(trail[0], "zeros stand in for the entry's arrays")
        endings.end(stand_in, "rejects a value", trail)


def _array(dtype: str, shape: tuple[int, ...]) -> Any:
    if dtype == "key":
        return jax.random.split(jax.random.key(0), shape) if shape else jax.random.key(0)
    return stand_ins.zeros(tuple(shape), dtype, None)
