"""Serves sweeps: takes one order after another, and imports each module only once for them."""

import functools
import gc
import itertools
import os
from collections.abc import Sequence
from types import ModuleType

import jax

from ..entry_syntax import parse, split_clauses
from ..process.frames import adopt, is_authored
from ..process.state import STATE
from ..protocol import Job, Order, OrderServed, Round, Variant, decode
from ..sweep.planner import Planner
from ..sweep.space import ClauseError
from .equals import compare
from .tracing import Importer, entry_names, run_attempt, trace

_CACHED_ORDERS = 500  # JAX keeps what it has traced for every shape


def serve(jobs: Sequence[Job]) -> None:
    with open(os.dup(0), "rb") as lines, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)  # the user's code must not read the orders
        importer, orders = Importer(), map(decode, lines)
        for index, group in itertools.groupby(orders, lambda order: order.job):
            module = importer.module_of(index, jobs[index])
            gc.freeze()  # or each collection would visit all that has been imported
            for count, order in enumerate(group, 1):
                if module is not None:
                    _carry_out(order, module)
                if count % _CACHED_ORDERS == 0:
                    jax.clear_caches()  # type: ignore[no-untyped-call]
                STATE.emit(OrderServed(order.attempt.id))


def _carry_out(order: Order, module: ModuleType) -> None:
    adopt(getattr(module, "__file__", None) or "")  # it may fail before it launches
    if order.history is not None:
        run_attempt(order.attempt, lambda: STATE.emit(_next_round(order, module)))
        return
    check = trace if order.attempt.equals is None else compare
    run_attempt(order.attempt, lambda: check(module, order.attempt))
    if STATE.has_stood_in:
        STATE.has_stood_in = False
        # `jit` would remember the stand-in for a launch that failed, and the next variant pass.
        jax.clear_caches()  # type: ignore[no-untyped-call]


def _next_round(order: Order, module: ModuleType) -> Round:
    if not split_clauses(call := order.attempt.call)[1]:  # a call with a reference: one variant
        return Round(() if order.history else (Variant((), call, (), order.attempt.equals),), 1)
    try:
        planner = _planner(module, order.attempt.call, order.attempt.equals)
        return planner.next_round(order.history or (), order.budget)
    except ClauseError as error:
        return Round(problem=str(error))


@functools.lru_cache(1)
def _planner(module: ModuleType, sweep: str, equals: str | None) -> Planner:
    return Planner(sweep, entry_names(module, parse(sweep)), is_authored, equals)
