"""An output that is wholly or partly unwritten."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..compat.launch import Operand
from ..compat.ops import Ref
from ..machine.events import Access, Overrun, TaintLeft
from ..machine.launching import execute
from ..machine.run import Run
from ..protocol import Parameter, Problem, Rebinding
from .helpers import MISPLACING, places
from .helpers.places import Places, declaration, history, line, of_result, problem
from .helpers.taints import is_padding, is_workspace
from .helpers.wording import loop_position_text, part_text, position_text, ref_text

FOLLOWS_FROM = MISPLACING


def prove(run: Run) -> Iterator[Problem]:
    launch = run.launch
    for output in launch.results:
        ref = output.ref
        is_judged = ref.dtype is not None and not output.is_aliased and run.grids[0].blocks
        if is_judged and not launch.changers(ref):
            help = f"Store the result into it: `{ref.name}[...] = value`."
            found = problem(
                f"nothing is stored to `{ref.name}`", _meant_as_stores(run, ref), help=help
            )
            yield of_result(run, ref, found)
            continue
        own = [left for left in run.all(TaintLeft) if left.buffer.ref is ref]
        padding = [each for each in own if is_padding(run, each)]
        unwritten = [e for e in own if not e.origin.first("load") and not is_padding(run, e)]
        # What is added to an unwritten output is another mistake, and has the same remedy.
        is_built_on = any(each.origin.ref is ref and each.origin.first("load") for each in own)
        if unwritten and not is_built_on:
            found = _unwritten(run, unwritten[0])
            yield of_result(run, ref, found, is_workspace=is_workspace(run, ref))
        elif padding and not unwritten and not is_workspace(run, ref):
            yield from (of_result(run, ref, each) for each in _empty(run, output, own[0]))
        if padding:
            yield of_result(
                run, ref, replace(_unwritten(run, padding[0]), cause="padding", help=None), True
            )


def _meant_as_stores(run: Run, ref: Ref) -> Places:
    function = run.launch.function
    if function is None:
        return _stores_to_inputs(run)
    return [
        (f"this rebinds the name `{ref.name}` and stores nothing", Rebinding(function, ref.name)),
        *_stores_to_inputs(run),
        (f"`{ref.name}` is declared here", Parameter(function, ref.name)),
    ]


def _stores_to_inputs(run: Run) -> Places:
    inputs = (each.ref for each in run.launch.with_role("input") if not each.is_aliased)
    label = "this stores to the input `{}`, which is discarded"
    return [
        p
        for ref in inputs
        for op in run.launch.changers(ref)
        for p in line(op, label.format(ref.name))
    ]


def _unwritten(run: Run, left: TaintLeft) -> Problem:
    buffer, source = left.buffer, left.origin.ref
    marks = buffer.cells.read(left.box)
    part = ("" if marks is None or np.all(marks) else "parts of ") + part_text(buffer, left.box)
    label = f"nothing is stored to {part}"
    label += f" on {position_text(run, buffer.owner)}" if len(run.distinct_grids) > 1 else ""
    if left.loop_position and left.loop_position.point and not buffer.in_place:
        label += f" when {loop_position_text(left.loop_position)} writes its block out"
    name, skips = ref_text(buffer.ref), places.skipping(run, source)
    message, help = f"a part of {name} is never written", ""
    if skips:
        message = f"this condition skips the store, so {message}"
        help = "Store on the other steps too, or make the condition true once for every block."
    if skips and not any(
        each.buffer.ref is source for each in run.all(Access) if each.kind != "read"
    ):
        message = f"this condition is never true, so {name} is never written"
        help = "Store on a step that the grid has: the last is `pl.num_programs(axis) - 1`."
    blamed = history(run, source, "this stores only part of it") + _stores_to_inputs(run)
    blamed += places.grid(run) if buffer.in_place else []
    return problem(message, blamed + declaration(run, source), label=label, help=help)


def _empty(run: Run, output: Operand, left: TaintLeft) -> Iterator[Problem]:
    """Padding may be left alone. But if a length of 1 has all written, one of 0 was overlooked."""
    launch, device = run.launch, run.number(left.buffer.owner, tuple(run.launch.devices))
    if output.is_whole or not is_padding(run, left):
        return
    read = dict.fromkeys(each.buffer.ref for each in run.all(Access) if each.kind == "read")
    tables = [(t, launch.argument(t.source, device)) for t in launch.operands if t.ref in read]
    # A table of nothing but 0 and 1 holds flags.
    lengths = [
        t for t, v in tables if v is not None and t.ref.is_integer and 0 in v and v.max() != 1
    ]
    for table in lengths:
        values = [
            [v if v is None or at != table.source else v + (v == 0) for at, v in enumerate(given)]
            for given in launch.values
        ]
        other = execute(replace(launch, values=values))
        is_whole = not any(each.buffer.ref is output.ref for each in other.all(TaintLeft))
        if other.is_finished and is_whole and not other.all(Overrun):
            message = (
                f"a 0 in `{table.name}` leaves a block of `{output.name}` unwritten, unlike any "
                "other length"
            )
            blamed = history(run, left.origin.ref, "stored here")
            label = f"nothing is stored to {part_text(left.buffer, left.box)}"
            yield problem(message, blamed, "zero-length", label=label, is_certain=False)
            return
