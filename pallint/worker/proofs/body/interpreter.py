"""Runs one body: conditions, loops, calls and scopes, and the dispatch of all else."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...compat.equations import is_ref
from .. import jaxprs, places
from ..arithmetic import CALLS
from ..steps import grid_axis
from . import access, dma, refs, tma, values
from .buffers import Buffer, Ref
from .garbage import Origin, both
from .ops import UNKNOWN, Body, Op, Value
from .state import State
from .views import number, whole_view

_LONGEST_PURE_LOOP = 64
_MOST_ROUNDS = 8


def run(state: State, body: Body, arguments: Sequence[Any]) -> list[Any]:
    state.spend(len(body.ops) + 1)
    # Constants come first, and only some bodies are passed theirs.
    known = dict(zip(reversed(body.binders), reversed(arguments), strict=False))
    for op in body.ops:
        operands = [a if type(a) is Value else known.get(a, UNKNOWN) for a in op.operands]
        if handler := _HANDLERS.get(op.name):
            state.spend(3 * op.has_refs)
            results = handler(state, op, operands)
        elif op.has_refs or op.eqn.effects or op.bodies:
            results = _unknown(state, op, operands)
        else:
            results = values.apply(state.origins, op, operands)
            state.work -= values.cost(results[0]) if results else 0
        known.update(zip(op.eqn.outvars, results, strict=False))
    return [atom if type(atom) is Value else known.get(atom, UNKNOWN) for atom in body.results]


def _unknown(state: State, op: Op, operands: list[Any]) -> list[Any]:
    """A primitive without a model may do anything to the refs that it is given."""
    sources = values.sources_of(operands)
    state.ledger.excuse(sources)
    for operand in operands:
        if isinstance(operand, Buffer):
            state.lose(operand)
    if op.bodies or op.name == "inline_mgpu":
        state.lose_gpu_order()
    results: list[Any] = []
    for var in op.eqn.outvars:
        results.append(Value(None, None, sources))
        if is_ref(var.aval):
            results[-1] = Buffer(Ref("a ref", "scratch", var.aval, list), tuple(var.aval.shape))
            state.lose(results[-1])
    return results


def _position(state: State, op: Op, _: list[Any]) -> list[Any]:
    kernel, axis = state.kernel, grid_axis(state.kernel, op.eqn)
    if op.params.get("axis_name") in kernel.threads:
        return [Value(np.asarray(state.thread, np.int32))]
    if axis is None or kernel.grid[axis] is None:
        return [UNKNOWN]
    return [
        Value(
            np.asarray((kernel.grid if op.name == "num_programs" else state.point)[axis], np.int32)
        )
    ]


def _call(state: State, op: Op, operands: list[Any]) -> list[Any]:
    return run(state, op.bodies[0], operands)


def _cond(state: State, op: Op, operands: list[Any]) -> list[Any]:
    which, *arguments = operands
    state.use(which, op, "a condition")
    chosen = number(which)
    if chosen is None:
        with state.in_doubt():
            outcomes = [run(state, body, arguments) for body in op.bodies]
        return [
            Value(None, both(*(case.garbage for case in cases)), values.sources_of(cases))
            for cases in zip(*outcomes, strict=True)
        ]
    taken = op.bodies[min(max(chosen, 0), len(op.bodies) - 1)]
    for body in op.bodies:
        for position in body.changed if body is not taken else ():
            arguments[position].ref.skipped[op] = None
    return run(state, taken, arguments)


def _scan(state: State, op: Op, operands: list[Any]) -> list[Any]:
    constants, carried = jaxprs.scan_split(op.params)
    fixed, carry = operands[:constants], operands[constants : constants + carried]
    items = [Value(None, None, each.sources) for each in operands[constants + carried :]]
    length, before = op.params["length"], state.moment
    if length > _LONGEST_PURE_LOOP and not op.eqn.effects and not op.has_refs:
        return [Value(None, None, values.sources_of(operands))] * len(op.eqn.outvars)
    for iteration in range(length):
        state.enter_iteration(op, iteration)
        results = run(state, op.bodies[0], [*fixed, *carry, *items])
        carry = results[:carried]
        state.ledger.excuse(values.sources_of(results[carried:]))
    state.leave_loop(before)
    return carry


def _while(state: State, op: Op, operands: list[Any]) -> list[Any]:
    tests, fixed = op.params["cond_nconsts"], op.params["body_nconsts"]
    test, body = op.inner("cond_jaxpr"), op.inner("body_jaxpr")
    carry, before, iteration = operands[tests + fixed :], state.moment, 0
    while goes_on := number(run(state, test, [*operands[:tests], *carry])[0]):
        state.enter_iteration(op, iteration)
        carry = run(state, body, [*operands[tests : tests + fixed], *carry])
        iteration += 1
    state.leave_loop(before)
    if goes_on is not None:
        return carry
    sources = values.sources_of([*operands, *carry])
    state.ledger.excuse(sources)
    unknown = [Value(None, None, sources)] * len(carry)
    _repeat_in_doubt(state, body, [*operands[tests : tests + fixed], *unknown])
    return unknown


def _repeat_in_doubt(state: State, body: Body, arguments: list[Any]) -> None:
    """Runs a loop of unknown length until another round would clear no more garbage."""
    buffers = [arguments[position] for position in body.changed]
    for buffer in buffers:
        if buffer.ref.role != "prefetch":
            buffer.forget_numbers()
    for _ in range(_MOST_ROUNDS):
        before = [buffer.cells.count() for buffer in buffers]
        with state.in_doubt():
            run(state, body, arguments)
        if before == [buffer.cells.count() for buffer in buffers]:
            return
    for buffer in buffers:
        state.lose(buffer)


def _run_scoped(state: State, op: Op, operands: list[Any]) -> list[Any]:
    body = op.bodies[0]
    is_shared = state.is_threaded and bool(op.params.get("collective_axes"))
    # The threads of a program share the allocations that they make in the same order.
    visit = state.shared[op, state.thread] = state.shared.get((op, state.thread), 0) + 1
    buffers = state.shared.get((op, visit, "buffers")) if is_shared else None
    if buffers is None:
        buffers = _allocate(state, op, len(body.binders) - len(operands))
    if is_shared:
        state.shared[op, visit, "buffers"] = buffers
    results = run(state, body, [*operands, *buffers])
    if any(buffer.ref.space == "regs" for buffer in buffers):
        state.multiplying = []
    if not is_shared:
        for buffer in buffers:
            settle(state, buffer)
    return results


def settle(state: State, buffer: Buffer) -> None:
    if buffer in state.counters:
        (dma if state.kernel.backend == "tpu" else tma).settle(state, buffer)
        state.counters.pop(buffer, None)


def _allocate(state: State, op: Op, count: int) -> list[Buffer]:
    body = op.bodies[0]
    if op not in state.scoped_refs:
        names = jaxprs.argument_names(body.jaxpr, count)
        state.scoped_refs[op] = [
            Ref(
                "the pipeline's block" if op.in_pipeline else name or "scratch",
                "scratch",
                var.aval,
                partial(_declared, state, op, position),
                in_pipeline=op.in_pipeline,
            )
            for position, (name, var) in enumerate(
                zip(names, body.binders[len(body.binders) - count :], strict=True)
            )
        ]
    transforms = op.params.get("ref_transforms") or [()] * count
    return [
        scratch_buffer(state, ref, jaxprs.logical_shape(ref.aval.shape, own))
        for ref, own in zip(state.scoped_refs[op], transforms, strict=True)
    ]


def _declared(state: State, op: Op, position: int) -> list[places.Related]:
    if op.in_pipeline:
        return places.pipeline_arguments(op.location, "in_specs", "out_specs")
    if op.eqn is state.kernel.wrapper:
        return state.kernel.scratch_places("allocated here", position)
    return op.at("allocated here")


def scratch_buffer(state: State, ref: Ref, shape: tuple[int, ...]) -> Buffer:
    kernel = state.kernel
    is_memory = jaxprs.item_bits(ref.aval.dtype) > 0 and ref.space != "regs"
    buffer = Buffer(
        ref, shape, state.origins.mark(Origin("unwritten", ref, "")) if is_memory else 0
    )
    others_write = (
        state.is_threaded or kernel.clustered or ref.space in ("hbm", "gmem", "vmem_shared")
    )
    if is_memory and others_write:
        state.lose(buffer)
    return buffer


def _run_state(state: State, op: Op, operands: list[Any]) -> list[Any]:
    body = op.bodies[0]
    if len(operands) != len(body.binders):
        return _unknown(state, op, operands)
    buffers = list(operands)
    for position, (operand, var) in enumerate(zip(operands, body.binders, strict=True)):
        if isinstance(operand, Value):
            buffers[position] = Buffer(
                Ref("the state", "scratch", var.aval, list), tuple(var.aval.shape)
            )
            access.store(state, op, whole_view(buffers[position]), operand)
    run(state, body, buffers)
    state.multiplying = []  # an accumulator is awaited when its scope ends
    return [
        access.load(state, op, whole_view(buffer)) if isinstance(operand, Value) else buffer
        for operand, buffer in zip(operands, buffers, strict=True)
    ]


_HANDLERS: dict[str, refs.Handler] = {
    **refs.HANDLERS,
    **dma.HANDLERS,
    **tma.HANDLERS,
    **dict.fromkeys(CALLS, _call),
    **dict.fromkeys(("axis_index", "num_programs", "program_id"), _position),
    "cond": _cond,
    "run_scoped": _run_scoped,
    "run_state": _run_state,
    "scan": _scan,
    "while": _while,
}
